# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# make bench-exchange [BENCH='--sections sort --regimes link --runs 3']

EXCHANGER := selftests/bench/exchanger
EXCHANGER_PROGRAMS := $(O)/mpi_sort $(O)/mpi_collectives $(O)/xg_collectives
BENCH_FLAGS = $(XG_CPPFLAGS) -Iselftests $(XG_CFLAGS) -O3 -march=native -o $@ $(filter-out %.h,$^)

$(EXCHANGER_PROGRAMS): $(wildcard $(EXCHANGER)/*.h)

$(O)/vqsort.o: $(EXCHANGER)/vqsort.cc $(EXCHANGER)/vqsort.h
	@mkdir -p $(@D)
	$(call short,CXX)$(CXX) $(WARNINGS) -O2 -c -o $@ $<

$(O)/mpi_sort: $(EXCHANGER)/mpi_sort.c $(O)/vqsort.o $(PEERS) $(DRIVER)
	$(call short,MPICC)$(MPICC) $(BENCH_FLAGS) -lhwy_contrib -lhwy -lstdc++

$(O)/mpi_collectives: $(EXCHANGER)/mpi_collectives.c $(EXCHANGER)/collectives.c $(PEERS) $(DRIVER)
	$(call short,MPICC)$(MPICC) $(BENCH_FLAGS)

$(O)/xg_collectives: $(EXCHANGER)/xg_collectives.c $(EXCHANGER)/collectives.c $(MODEL)
	$(call short,CCLD)$(CC) $(BENCH_FLAGS) $(LIB_LDLIBS)

test-programs: $(EXCHANGER_PROGRAMS)

.PHONY: bench-exchange bench-calls
bench-exchange: all $(EXCHANGER_PROGRAMS)
	$(call benchmark,exchanger)

bench-calls: all $(EXCHANGER_PROGRAMS) $(XG_PROGRAMS) $(O)/mpi_lookup
	$(call benchmark,calls)
