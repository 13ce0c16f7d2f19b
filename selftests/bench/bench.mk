# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# make bench [TRACES=DIR] [BENCH='--regimes link --runs 3']

MPICC ?= mpicc
PEER_SOURCES := $(wildcard selftests/bench/*.c)

$(O)/mpi_lookup: $(PEER_SOURCES) selftests/bench/peer.h $(call objects,files)
	$(MPICC) $(XG_CPPFLAGS) $(XG_CFLAGS) -O3 -march=native -o $@ $(filter %.c %.o,$^)

tidy/selftests/bench/%: XG_CPPFLAGS += $(addprefix -isystem ,$(shell $(MPICC) --showme:incdirs))

test-programs: $(O)/mpi_lookup

.PHONY: bench
bench: all $(O)/mpi_lookup
	@XG_BUILD=$(O) PYTHONPATH=selftests /usr/bin/python3 -B selftests/bench/bench.py \
		$(if $(TRACES),--traces "$$TRACES") $(BENCH)
