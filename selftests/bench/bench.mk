# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# docs/performance.md describes these targets. Each takes BENCH=--help.

MPICC ?= mpicc
BENCH_DIR := selftests/bench
BENCH_HEADERS := $(wildcard $(BENCH_DIR)/*.h $(BENCH_DIR)/*/*.h)
BENCH_BASE := $(BENCH_DIR)/inputs/inputs.c $(BENCH_HEADERS) $(O)/common.a
BENCH_FLAGS = $(XG_CPPFLAGS) -Iselftests $(XG_CFLAGS) -O3 -march=native -o $@ \
	$(filter %.c %.o,$^) $(filter %.a,$^)
XG_PROGRAMS := $(addprefix $(O)/bench/xg_,steps collectives table_calls)
MPI_PROGRAMS := $(addprefix $(O)/bench/mpi_,steps collectives sort)
BENCH_PROGRAMS := $(XG_PROGRAMS) $(MPI_PROGRAMS) $(O)/bench/libinputs.so $(O)/bench/adders \
	$(O)/bench/simd_switch

$(O)/bench/xg_steps: $(BENCH_DIR)/steps.c $(addprefix $(BENCH_DIR)/xgather/,tables.c publisher.c)
$(O)/bench/xg_table_calls: $(BENCH_DIR)/xgather/table_calls.c
$(O)/bench/mpi_steps: $(BENCH_DIR)/steps.c $(addprefix $(BENCH_DIR)/mpi/,tables.c layout.c router.c vectors.c)
$(O)/bench/mpi_sort: $(BENCH_DIR)/mpi/sort.c $(O)/bench/vqsort.o
$(O)/bench/xg_collectives $(O)/bench/mpi_collectives: $(BENCH_DIR)/collectives.c
$(BENCH_PROGRAMS) $(O)/bench/vqsort.o: | $(O)/bench

$(O)/bench:
	@mkdir -p $@

$(XG_PROGRAMS): $(BENCH_DIR)/xgather/job.c $(BENCH_BASE) $(LIB_OBJECTS)
	$(call short,CCLD)$(CC) $(BENCH_FLAGS) -Wl,--as-needed $(LDLIBS)

$(MPI_PROGRAMS): $(BENCH_DIR)/mpi/job.c $(BENCH_BASE)
	$(call short,MPICC)$(MPICC) $(BENCH_FLAGS) -Wl,--as-needed -lhwy_contrib -lhwy -lstdc++ $(LIB_LDLIBS)

$(O)/bench/vqsort.o: $(BENCH_DIR)/mpi/vqsort.cc $(BENCH_DIR)/mpi/vqsort.h
	$(call short,CXX)$(CXX) $(WARNINGS) -O2 -c -o $@ $<

# What Python needs of the C: cells, the check of sums, and the peer's byte counts.
$(O)/bench/libinputs.so: $(BENCH_DIR)/inputs/inputs.c $(BENCH_DIR)/inputs/check.c $(BENCH_DIR)/mpi/router.c $(BENCH_HEADERS)
	$(call short,CCLD)$(CC) $(BENCH_FLAGS) -shared -fvisibility=default

$(O)/$(BENCH_DIR)/switch_with_module.o: selftests/fuzz/native_switch.c
	@mkdir -p $(@D)
	$(call short,CC)$(CC) $(XG_CPPFLAGS) $(XG_CFLAGS) -Wno-unknown-pragmas -Wno-unused-parameter \
		-DNATIVE_WITH_MODULE -MD -MP -c -o $@ $<

$(O)/bench/simd_switch: $(O)/$(BENCH_DIR)/simd_switch.o $(O)/$(BENCH_DIR)/switch_with_module.o \
		$(O)/selftests/userspace.a
	@mkdir -p $(@D)
	$(LINK)

$(O)/bench/adders: $(O)/$(BENCH_DIR)/adders.o $(ADDER_OBJECTS)
	$(LINK)

test-programs: $(BENCH_PROGRAMS)

# A current PyTorch with TorchRec. PyPI's own torch would bring several GB of CUDA.
TORCH_ENV := $(or $(DEPS),.deps)/torch
TORCH_PYTHON := $(TORCH_ENV)/bin/python

$(TORCH_ENV)/pins: $(BENCH_DIR)/torch-conda.txt $(BENCH_DIR)/torch-pip.txt
	$(call short,ENV,$(@D))cat $^ | cmp -s - $@ || { set -e; \
		command -v micromamba >/dev/null || { echo "$(@D) needs micromamba on PATH" >&2; exit 1; }; \
		$(RM) -r $(@D); \
		micromamba create -y --log-level error -p $(abspath $(@D)) --override-channels -c conda-forge \
			-f $< $(if $(Q),>/dev/null); \
		$(TORCH_PYTHON) -m pip install -q --root-user-action=ignore --no-deps -r $(word 2,$^); \
		cat $^ >$@; }

BENCH_PYTHON = /usr/bin/python3
benchmark = @XG_BUILD=$(O) TORCH_PYTHON=$(abspath $(TORCH_PYTHON)) PYTHONPATH=selftests \
	$(BENCH_PYTHON) -B $(BENCH_DIR)/$(1).py $(2) $(BENCH)
ON_TRACES = $(if $(TRACES),--traces "$$TRACES")
BENCHMARKS := bench bench-torch bench-exchange bench-calls bench-switch bench-fabric performance

.PHONY: torch-env $(BENCHMARKS)
torch-env: $(TORCH_ENV)/pins
$(BENCHMARKS): all $(BENCH_PROGRAMS)

bench-torch: BENCH_PYTHON = $(TORCH_PYTHON)
bench-torch: torch-env
bench bench-torch:
	$(call benchmark,bench,$(ON_TRACES) \
		$(if $(findstring torch,$@),--workloads dlrm --regimes link --contenders torch torchrec))

bench-exchange:
	$(call benchmark,exchanger)

bench-calls bench-switch:
	$(call benchmark,$(@:bench-%=%))

bench-fabric: $(O)/selftests/netns/layouts_rank
	$(call benchmark,fabric,$(ON_TRACES))

performance: $(if $(filter soak,$(PARTS)),$(O)/selftests/netns/layouts_rank) \
	$(if $(filter torchrec% model binding,$(PARTS)),torch-env)
	$(call benchmark,performance,$(ON_TRACES) $(if $(PARTS),--parts $(PARTS)))
