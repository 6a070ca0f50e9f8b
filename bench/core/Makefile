# The core alone, beside absl::btree_map.  Needs g++ and libabsl-dev.
#
#   make -C bench/core run [KEYS=10000000] [ROUNDS=3] [BUILD=/some/dir]

top := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../..)
BUILD ?= $(or $(TMPDIR),/tmp)/bwtree-core-bench-$(shell id -u)
KEYS ?= 10000000
ROUNDS ?= 3

sources := $(wildcard $(top)/bwtree_core/*.c $(top)/bench/core/*.c \
	$(top)/bench/core/*.cc)
headers := $(wildcard $(top)/bwtree_core/*.h $(top)/bench/core/*.h)

# The same optimization for both sides, and as PostgreSQL builds extensions.
flags := -O2 -g -fno-strict-aliasing -fwrapv -DNDEBUG -I$(top) -pthread -Wall

.PHONY: run
run: $(BUILD)/core-bench
	$< $(KEYS) $(ROUNDS)

$(BUILD)/core-bench: $(sources:$(top)/%=$(BUILD)/%.o)
	@$(CXX) $(flags) $(LDFLAGS) -o $@ $^

$(BUILD)/%.c.o: $(top)/%.c $(headers)
	@mkdir -p $(@D)
	@$(CC) -std=c23 -D_GNU_SOURCE $(flags) $(CFLAGS) -c -o $@ $<

# Debian's Abseil includes <ciso646>, which warns since C++20.
$(BUILD)/%.cc.o: $(top)/%.cc $(headers)
	@mkdir -p $(@D)
	@$(CXX) -std=c++23 -Wno-cpp $(flags) $(CXXFLAGS) -c -o $@ $<
