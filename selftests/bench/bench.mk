# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# make bench|bench-train|bench-fabric|bench-torch [TRACES=DIR] [BENCH='--regimes link --runs 3']

MPICC ?= mpicc
DRIVER := $(addprefix selftests/bench/,driver.c driver.h) $(call objects,common/files) \
	$(O)/userspace/common/error.o $(O)/userspace/common/command/ticker.o
PEERS := $(addprefix selftests/bench/,distinct.c exchange.c partial.c peer.h)
MODEL := $(addprefix selftests/bench/,model.c model.h) $(DRIVER) $(LIB_OBJECTS)
XG_PROGRAMS := $(O)/xg_lookup $(O)/xg_train $(O)/xg_table_calls

$(XG_PROGRAMS): $(O)/%: selftests/bench/%.c $(MODEL)
	$(call short,CCLD)$(CC) $(XG_CPPFLAGS) $(XG_CFLAGS) -O3 -o $@ $(filter %.c %.o %.a,$^) $(LIB_LDLIBS)

$(O)/mpi_lookup $(O)/mpi_train: $(O)/%: selftests/bench/%.c $(PEERS) $(DRIVER)
	$(call short,MPICC)$(MPICC) $(XG_CPPFLAGS) $(XG_CFLAGS) -O3 -march=native -o $@ $(filter %.c %.o,$^)

tidy/selftests/bench/%: XG_CPPFLAGS += $(addprefix -isystem ,$(shell $(MPICC) --showme:incdirs))

test-programs: $(O)/mpi_lookup $(O)/mpi_train $(XG_PROGRAMS)

benchmark = @XG_BUILD=$(O) PYTHONPATH=selftests /usr/bin/python3 -B selftests/bench/$(1).py $(2) $(BENCH)
ON_TRACES = $(if $(TRACES),--traces "$$TRACES")

.PHONY: bench bench-train bench-fabric bench-torch bench-wide
bench: all $(O)/mpi_lookup
	$(call benchmark,bench,$(ON_TRACES))

bench-train: all $(O)/mpi_train $(O)/xg_train
	$(call benchmark,train,$(ON_TRACES))

bench-fabric: all $(O)/selftests/netns/training_rank
	$(call benchmark,fabric,$(ON_TRACES))

bench-torch: all $(O)/mpi_train $(O)/xg_train
	$(call benchmark,pytorch,$(ON_TRACES))

bench-wide: all $(O)/mpi_lookup $(O)/xg_lookup
	$(call benchmark,wide)
