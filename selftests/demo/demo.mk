# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

.PHONY: demo
demo:
	+$(call short,BUILD,$(O)/)$(SUBMAKE) all $(O)/bench/mpi_steps $(O)/bench/libinputs.so
	@echo
	@XG_BUILD=$(O) PYTHONPATH=selftests /usr/bin/python3 -B selftests/demo/demo.py
