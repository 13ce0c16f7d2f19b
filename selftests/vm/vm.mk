# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# What the guest boots.
.PHONY: guest
guest: $(GUEST_KERNEL)/vmlinuz

# The frame tests that linux61_test.sh runs in it.
guest-programs: $(patsubst %,$(O)/selftests/xdp/%_test,cache guard reduce router stress transit)
.PHONY: guest-programs
