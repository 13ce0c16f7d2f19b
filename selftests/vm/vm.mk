# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# What the guest boots, and the programs that the tests run in it.
.PHONY: guest
guest: $(GUEST_KERNEL)/vmlinuz $(addprefix $(O)/selftests/,$(filter xdp/%,$(C_TESTS)))
