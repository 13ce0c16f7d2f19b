# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# docs/testing.md describes these targets.

DEPS ?= .deps
FUZZ_SECONDS ?= 60
KSELFTEST := $(DEPS)/kselftest
GUEST_KERNELS := 6.1 6.12
SUITE := $(O)/kselftest

.PHONY: build-tests test test-vm test-torch fuzz

$(KSELFTEST)/run_kselftest.sh:
	$(call short,FETCH,$(@D))selftests/tools/fetch.sh kselftest $(@D)

$(DEPS)/linux-%/release:
	$(call short,FETCH,$(@D))selftests/tools/fetch.sh kernel $(@D) $*

# Building

TEST_SOURCES := $(wildcard selftests/*/*_test.c)
FUZZ_SOURCES := $(wildcard selftests/fuzz/*_fuzz.c)
support_objects = $(patsubst %.c,$(O)/%.o,\
	$(filter-out %_test.c %_fuzz.c %_rank.c %.bpf.c,$(wildcard selftests/$(1)/*.c)))

# The harness's macros trip these warnings.
TEST_CPPFLAGS := -Iselftests -isystem $(KSELFTEST)
TEST_CFLAGS := -Wno-sign-compare -Wno-unused-parameter -Wno-missing-field-initializers
$(O)/selftests/%.o: XG_CPPFLAGS += $(TEST_CPPFLAGS)
$(O)/selftests/%.o: XG_CFLAGS += $(TEST_CFLAGS)
$(patsubst %.c,$(O)/%.o,$(wildcard selftests/*/*.c)): | $(KSELFTEST)/run_kselftest.sh

LINK_TEST = $(call short,LD)$(CC) $(XG_CFLAGS) $(LDFLAGS) -o $@ \
	-Wl,--start-group $(filter %.o %.a,$^) -Wl,--end-group -Wl,--as-needed $(LDLIBS)

$(O)/selftests/userspace.a: $(filter-out %/main.o,$(call objects,* */*)) $(ADDER_OBJECTS)
	$(ARCHIVE)

.SECONDEXPANSION:
$(O)/selftests/%/support.a: $$(call support_objects,$$*)
	$(ARCHIVE)

$(TEST_SOURCES:%.c=$(O)/%): %: %.o $$(@D)/support.a $(O)/selftests/userspace.a
	$(LINK_TEST)

$(FUZZ_SOURCES:%.c=$(O)/%): %: %.o $$(@D)/support.a $(O)/selftests/userspace.a
	$(LINK_TEST) -fsanitize=fuzzer

# Choosing. A test is named COLLECTION/FILE, and DIR-asan is DIR under the sanitizers.

C_TESTS := $(TEST_SOURCES:selftests/%.c=%)
SCRIPT_TESTS := $(patsubst selftests/%,%,$(wildcard selftests/*/*_test.sh selftests/*/*_test.py))
FUZZ_TESTS := $(FUZZ_SOURCES:selftests/%.c=%)
# A directory's own .mk file may add to this.
SANITIZED_SCRIPTS += $(filter unit/%,$(SCRIPT_TESTS))

ALL_TESTS = $(C_TESTS) $(SCRIPT_TESTS) $(FUZZ_TESTS) \
	$(subst /,-asan/,$(C_TESTS) $(SANITIZED_SCRIPTS))
matches = $(strip $(foreach pattern,$(or $(TESTS),/),$(findstring $(pattern),$(1))))
CHOSEN = $(sort $(foreach name,$(ALL_TESTS),$(if $(call matches,$(name)),$(name))))
CHOSEN_SANITIZED = $(subst -asan/,/,$(filter $(subst /,-asan/,$(C_TESTS) $(SCRIPT_TESTS)),$(CHOSEN)))

# The goals that some tests need, in a build directory. Scripts use everything.
goals = $(addprefix $(1)/selftests/,$(filter $(C_TESTS),$(2))) \
	$(if $(filter $(SCRIPT_TESTS),$(2)),all test-programs)

# A directory's own .mk file lists here the other programs that its scripts run.
.PHONY: test-programs
test-programs: ;

# Running

MAKE_SANITIZED = $(SUBMAKE) O=$(O)/asan SANITIZE=address,undefined
MAKE_FUZZERS = $(SUBMAKE) O=$(O)/fuzz CC=$(CLANG) SANITIZE=fuzzer-no-link,address,undefined
FUZZERS = $(addprefix $(O)/fuzz/selftests/,$(filter fuzz/%_fuzz,$(CHOSEN)))

build-tests: $(KSELFTEST)/run_kselftest.sh
	+@$(SUBMAKE) $< $(call goals,$(O),$(CHOSEN)) $(if $(filter vm/%,$(CHOSEN)),guest guest-programs)
	+@$(MAKE_SANITIZED) $< $(call goals,$(O)/asan,$(CHOSEN_SANITIZED))
	+@$(MAKE_FUZZERS) $< $(FUZZERS)

test-vm: TESTS := vm/
test test-vm: build-tests
	@selftests/suite.sh $(SUITE) $(O) $(DEPS) $(CHOSEN)

test-torch: all torch-env $(KSELFTEST)/run_kselftest.sh
	@XG_PYTHON=$(abspath $(TORCH_PYTHON)) selftests/suite.sh $(SUITE)-torch $(O) $(DEPS) \
		$(filter netns/torch_%,$(SCRIPT_TESTS))

fuzz: $(KSELFTEST)/run_kselftest.sh
	+@$(MAKE_FUZZERS) $< $(FUZZERS)
	@for fuzzer in $(FUZZERS); do \
		selftests/fuzz/run.sh $$fuzzer $(FUZZ_SECONDS) || exit; \
	done
