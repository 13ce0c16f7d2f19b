# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

.PHONY: guest guest-programs guest-switch test-kernels test-virtio test-igb test-newest-kernel

# What the guests boot, and their emulator.
guest: $(GUEST_KERNELS:%=$(DEPS)/linux-%/release) $(DEPS)/qemu/usr/bin/qemu-system-x86_64

# What guest.sh runs in them.
guest-programs: $(patsubst %,$(O)/selftests/xdp/%_test,adder cache guard reduce router stress transit) \
	$(GUEST_KERNELS:%=$(O)/module-%/xgather.ko) guest-switch

# What a guest that is the switch installs.
guest-switch: $(O)/guest.deb $(GUEST_KERNELS:%=$(O)/modules-%/.built)

$(O)/module-%/xgather.ko: Kbuild $(wildcard kmod/* include/xg_*.h) $(DEPS)/linux-%/release
	+$(call short,KMOD)VMLINUZ=$(DEPS)/linux-$*/vmlinuz kmod/build.sh $(DEPS)/linux-$*/build $(@D)

# A copy, since another test remakes $(O)/deb/ meanwhile.
$(O)/guest.deb: $(O)/xgather $(O)/xgatherd $(wildcard userspace/*/*.service userspace/*/*/*.service)
	+@$(SUBMAKE) deb >/dev/null 2>&1 || $(SUBMAKE) deb
	@cp $(O)/deb/xgather_*.deb $@

# The kernel's modules, with xgather.ko and the tests' driver installed among them.
$(O)/modules-%/.built: $(O)/module-%/xgather.ko $(wildcard selftests/vm/driver/*)
	$(call short,KMOD,$(@D))$(RM) -r $(@D) && mkdir -p $(@D)
	$(Q)cp -rs $(realpath $(DEPS)/linux-$*/lib) $(CURDIR)/selftests/vm/driver $(@D)
	$(Q)MAKEFLAGS= make -s -C $(DEPS)/linux-$*/build M=$(abspath $(@D))/driver CONFIG_DEBUG_INFO_BTF_MODULES= modules
	$(Q)release=$$(cat $(DEPS)/linux-$*/release) && \
		install -D -t $(@D)/lib/modules/$$release/updates $< $(@D)/driver/fussy.ko && \
		/sbin/depmod -b $(@D) $$release
	@touch $@

test-kernels:
	+@XG_ALL_CASES=1 $(SUBMAKE) test TESTS=vm/kernels_test

$(DEPS)/qemu/usr/bin/qemu-system-x86_64:
	$(call short,FETCH,$(DEPS)/qemu)selftests/tools/fetch.sh qemu $(DEPS)/qemu

test-virtio test-igb: test-%: all guest guest-switch $(KSELFTEST)/run_kselftest.sh
	@for kernel in $(GUEST_KERNELS); do \
		echo "Linux $$kernel"; \
		XG_VM_KERNEL=$$kernel XG_VM_SECONDS=1200 XG_BUILD=$(O) XG_DEPS=$(DEPS) selftests/vm/$*.sh $(CASES) || exit; \
	done

$(DEPS)/unstable/usr/sbin/dkms:
	$(call short,FETCH,$(DEPS)/unstable)selftests/tools/fetch.sh unstable $(DEPS)/unstable

test-newest-kernel: $(DEPS)/unstable/usr/sbin/dkms
	$(Q)$(RM) -r $(DEPS)/unstable/var/lib/dkms/xgather
	+@$(SUBMAKE) install-dkms DESTDIR=$(DEPS)/unstable
	$(Q)unshare --mount --pid --fork --mount-proc --root $(DEPS)/unstable sh -ec '\
		dkms build xgather/$(VERSION) -k "$$(ls /lib/modules)" || ! cat /var/lib/dkms/xgather/*/build/make.log; \
		dkms status'
