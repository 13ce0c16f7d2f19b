# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# make bench|bench-train|bench-fabric|bench-torch [TRACES=DIR] [BENCH='--regimes link --runs 3']

MPICC ?= mpicc
DRIVER := $(addprefix selftests/bench/,driver.c driver.h) $(call objects,files)
PEERS := $(addprefix selftests/bench/,distinct.c exchange.c partial.c peer.h)

$(O)/xg_train: selftests/bench/xg_train.c $(DRIVER) $(O)/libxgather.a
	$(CC) $(XG_CPPFLAGS) $(XG_CFLAGS) -O3 -o $@ $(filter %.c %.o %.a,$^) $(LIB_LDLIBS)

$(O)/mpi_lookup $(O)/mpi_train: $(O)/%: selftests/bench/%.c $(PEERS) $(DRIVER)
	$(MPICC) $(XG_CPPFLAGS) $(XG_CFLAGS) -O3 -march=native -o $@ $(filter %.c %.o,$^)

tidy/selftests/bench/%: XG_CPPFLAGS += $(addprefix -isystem ,$(shell $(MPICC) --showme:incdirs))

test-programs: $(O)/mpi_lookup $(O)/mpi_train $(O)/xg_train

.PHONY: bench
bench: all $(O)/mpi_lookup
	@XG_BUILD=$(O) PYTHONPATH=selftests /usr/bin/python3 -B selftests/bench/bench.py \
		$(if $(TRACES),--traces "$$TRACES") $(BENCH)

.PHONY: bench-train
bench-train: all $(O)/mpi_train $(O)/xg_train
	@XG_BUILD=$(O) PYTHONPATH=selftests /usr/bin/python3 -B selftests/bench/train.py \
		$(if $(TRACES),--traces "$$TRACES") $(BENCH)

.PHONY: bench-fabric
bench-fabric: all $(O)/selftests/netns/training_rank
	@XG_BUILD=$(O) PYTHONPATH=selftests /usr/bin/python3 -B selftests/bench/fabric.py \
		$(if $(TRACES),--traces "$$TRACES") $(BENCH)

.PHONY: bench-torch
bench-torch: all $(O)/xg_train
	@XG_BUILD=$(O) PYTHONPATH=selftests /usr/bin/python3 -B selftests/bench/pytorch.py \
		$(if $(TRACES),--traces "$$TRACES") $(BENCH)
