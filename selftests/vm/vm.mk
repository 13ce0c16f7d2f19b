# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

.PHONY: guest guest-programs

# What the guests boot.
guest: $(GUEST_KERNELS:%=$(DEPS)/linux-%/release)

# What guest.sh runs in them.
guest-programs: $(patsubst %,$(O)/selftests/xdp/%_test,adder cache guard reduce router stress transit) \
	$(GUEST_KERNELS:%=$(O)/module-%/xgather.ko)

$(O)/module-%/xgather.ko: Kbuild $(wildcard kmod/* include/xg_*.h) $(DEPS)/linux-%/release
	+$(call short,KMOD)VMLINUZ=$(DEPS)/linux-$*/vmlinuz kmod/build.sh $(DEPS)/linux-$*/build $(@D)
