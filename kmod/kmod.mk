# SPDX-License-Identifier: GPL-2.0-only
# docs/install.md describes these targets.

KDIR ?= /lib/modules/$(shell uname -r)/build
DKMS_SOURCE = $(DESTDIR)/usr/src/xgather-$(VERSION)

.PHONY: kmod install-dkms

kmod:
	+$(call short,KMOD,$(O)/module/xgather.ko)kmod/build.sh $(KDIR) $(O)/module

install-dkms:
	$(call short,INSTALL,$(DKMS_SOURCE))install -D -m 644 -t $(DKMS_SOURCE) Kbuild
	$(Q)$(call install_filled,kmod/dkms.conf,/usr/src/xgather-$(VERSION)/dkms.conf)
	$(Q)install -D -m 644 -t $(DKMS_SOURCE)/include $(wildcard include/xg_*.h)
	$(Q)install -D -m 644 -t $(DKMS_SOURCE)/kmod $(wildcard kmod/*.[ch])
	$(Q)install -t $(DKMS_SOURCE)/kmod kmod/build.sh

# The adders in user space, for tests and benchmarks.
ADDER_OBJECTS := $(patsubst %,$(O)/kmod/%.o,integer $(if $(filter x86_64,$(shell uname -m)),avx2 avx512))
