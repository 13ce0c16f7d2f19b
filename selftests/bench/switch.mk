# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

$(O)/bench_adders: $(O)/selftests/bench/adders.o $(ADDER_OBJECTS)
	$(LINK)

test-programs: $(O)/bench_adders

.PHONY: bench-switch
bench-switch: all $(O)/bench_adders
	$(call benchmark,switch)
