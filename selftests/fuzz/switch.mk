# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
$(O)/selftests/fuzz/switch_fuzz: $(O)/selftests/xdp/support.a
$(O)/selftests/fuzz/native_switch.o: XG_CFLAGS += -fno-strict-aliasing

# Watching the code that builds frames would only slow the fuzzer.
ifneq ($(findstring fuzzer,$(SANITIZE)),)
$(O)/selftests/xdp/%.o: SANITIZERS :=
endif
