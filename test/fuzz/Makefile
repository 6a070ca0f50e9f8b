# The fuzzer of the store, which scripts/fuzz builds and runs.
#
#   make -C test/fuzz BUILD=/some/dir PG_CONFIG=... [COVERAGE=1]

top := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../..)
CLANG ?= clang-22

# test/fuzz/dead_cache.c includes the store's file of that name.
store := $(filter-out %/buffer_hint.c %/dead_cache.c %/external_sort.c %/stream_chunk.c, \
	$(shell find $(top)/src/sort $(top)/src/storage -name '*.c'))
sources := $(store) $(wildcard $(top)/test/fuzz/*.c)
headers := $(shell find $(top)/bwtree_core $(top)/src $(top)/test/fuzz -name '*.h')

sanitizers := -fsanitize=address,undefined -fno-sanitize-recover=all
ifdef COVERAGE
sanitizers := -fprofile-instr-generate -fcoverage-mapping
endif

flags := -std=gnu23 -D_GNU_SOURCE -DUSE_ASSERT_CHECKING \
	-I$(top) -isystem $(shell $(PG_CONFIG) --includedir-server) \
	-O1 -gline-tables-only -fno-strict-aliasing -fwrapv \
	-Wall -Wdeclaration-after-statement -Werror $(sanitizers)

$(BUILD)/fuzzer: $(sources:$(top)/%.c=$(BUILD)/%.o)
	$(CLANG) $(flags) -fsanitize=fuzzer -o $@ $^ \
		-L$(shell $(PG_CONFIG) --pkglibdir) -lpgcommon -lpgport

# Only the branches in $(store) guide the fuzzer.
$(store:$(top)/%.c=$(BUILD)/%.o): guidance := -fsanitize=fuzzer-no-link

# Tracing each comparison of these inner loops would take most of the time.
loops := $(addprefix sort/,sort sort_by_reference sort_radix stream_merge) \
	$(addprefix storage/,dead/dead_lookup dead/dead_set read space space_reclaim wal) \
	$(addprefix storage/run/run_,filter group group_write writer)
$(loops:%=$(BUILD)/src/%.o): guidance += -fno-sanitize-coverage=trace-cmp

$(BUILD)/test/fuzz/dead_cache.o: $(top)/src/storage/dead/dead_cache.c

$(BUILD)/%.o: $(top)/%.c $(headers)
	@mkdir -p $(@D)
	$(CLANG) $(flags) $(guidance) -c -o $@ $<
