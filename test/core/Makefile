# Tests of the core alone, under the sanitizers.
#
#   make -C test/core check BUILD=/some/dir [ONLY='pattern*'] [BWTREE_SEED=n]

top := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../..)
BUILD ?= $(or $(TMPDIR),/tmp)/bwtree-core-tests-$(shell id -u)

sources := $(wildcard $(top)/bwtree_core/*.c $(top)/test/core/*.c)
headers := $(wildcard $(top)/bwtree_core/*.h $(top)/test/core/*.h)

flags := -std=c23 -D_GNU_SOURCE -DBW_TEST_HOOKS -U_FORTIFY_SOURCE -I$(top) \
	-O1 -g -pthread -Wall -Wextra -Wno-unused-parameter \
	-Wno-missing-field-initializers \
	-Wdeclaration-after-statement -Werror
asan_flags := -fsanitize=address,undefined -fno-sanitize-recover=all -DUNDER_ASAN
tsan_flags := -fsanitize=thread

export TSAN_OPTIONS ?= halt_on_error=1
export UBSAN_OPTIONS ?= print_stacktrace=1

.PHONY: check
check: check-asan check-tsan

define variant
$(BUILD)/$(1)/%.o: $(top)/%.c $(headers)
	@mkdir -p $$(@D)
	@$(CC) $(flags) $($(1)_flags) $(CFLAGS) -c -o $$@ $$<

$(BUILD)/$(1)/run: $(sources:$(top)/%.c=$(BUILD)/$(1)/%.o)
	@$(CC) $(flags) $($(1)_flags) $(LDFLAGS) -o $$@ $$^ -lcmocka

.PHONY: check-$(1)
check-$(1): $(BUILD)/$(1)/run
	$$< '$(or $(ONLY),*)'
endef

$(eval $(call variant,asan))
$(eval $(call variant,tsan))
