# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# make performance [TRACES=DIR] [PARTS='switch sort' | PARTS=none] [BENCH='--runs 1']

.PHONY: performance
performance: all $(EXCHANGER_PROGRAMS) $(XG_PROGRAMS) $(O)/mpi_lookup $(O)/mpi_train \
	$(O)/bench_adders $(if $(filter soak,$(PARTS)),$(O)/selftests/netns/training_rank)
	$(call benchmark,performance,$(ON_TRACES) $(if $(PARTS),--parts $(PARTS)))
