# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# The fixtures stay as older releases wrote them.
sources = $(filter-out selftests/fixtures/%,\
	$(sort $(shell find $(wildcard bpf include kmod selftests userspace) -name '$(1)')))
TIDY := clang-tidy-19 --quiet --extra-arg=-fno-caret-diagnostics
TIDY_FLAGS = $(XG_CPPFLAGS) -std=gnu11

.PHONY: lint lint-kmod lint-format lint-shell lint-python
lint:
	+@$(SUBMAKE) -k lint-kmod lint-format lint-shell lint-python \
		$(patsubst %,$(O)/tidy/%.ok,$(filter-out kmod/module.c selftests/vm/driver/%,$(call sources,*.c)))

lint-format:
	$(call short,LINT,clang-format)clang-format-19 --dry-run --Werror $(call sources,*.[ch])

lint-kmod: $(KSELFTEST)/run_kselftest.sh $(DEPS)/linux-6.12/release
	$(call short,LINT,checkpatch)$(KSELFTEST)/scripts/checkpatch.pl \
		--no-tree --terse --quiet --no-summary -f kmod/*.[ch]
	+$(call short,LINT,sparse)kmod/build.sh $(DEPS)/linux-6.12/build $(O)/module-lint W=1 C=2 CF=-Wsparse-error

lint-shell:
	$(call short,LINT,shellcheck)shellcheck .ci/run $(call sources,*.sh)

lint-python:
	$(call short,LINT,flake8)/usr/bin/python3 -m flake8 $(call sources,*.py)
	$(call short,LINT,mypy)/usr/bin/python3 -m mypy \
		--disallow-untyped-defs --ignore-missing-imports --no-error-summary \
		--cache-dir $(O)/mypy $(filter-out %_test.py,$(call sources,*.py))

# The analyser can't see that libbpf frees what a generated skeleton allocates.
$(O)/tidy/userspace/tools/lab/cpu_time.c.ok \
$(patsubst %,$(O)/tidy/userspace/%.c.ok,common/switch/switch common/switch/attach \
	common/nic/abilities daemon/drops tools/doctor/probe): \
	TIDY += --checks=-clang-analyzer-unix.Malloc
# Nor can it get through the harness's macros in reasonable time.
$(O)/tidy/%_test.c.ok: TIDY += '--checks=-clang-analyzer-*'
# These two only include the switch's code again.
$(O)/tidy/bpf/switch_alone.bpf.c.ok $(O)/tidy/selftests/fuzz/native_switch.c.ok: \
	TIDY += '--checks=-clang-analyzer-*'
$(O)/tidy/%.bpf.c.ok: TIDY_FLAGS = $(BPF_CFLAGS)
$(O)/tidy/selftests/%: TIDY_FLAGS += $(TEST_CPPFLAGS) $(TEST_CFLAGS) \
	$(addprefix -isystem ,$(shell $(MPICC) --showme:incdirs))
$(O)/tidy/%.ok: % .clang-tidy $(call sources,*.h) | $(SKELETONS) $(KSELFTEST)/run_kselftest.sh
	$(call short,TIDY,$<)$(TIDY) $< -- $(TIDY_FLAGS)
	@mkdir -p $(@D) && touch $@
