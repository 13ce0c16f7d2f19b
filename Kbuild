# SPDX-License-Identifier: GPL-2.0-only
# xgather.ko. `make kmod` and DKMS both build it through kmod/build.sh.

obj-m := xgather.o
xgather-y := kmod/module.o kmod/integer.o
xgather-$(CONFIG_X86_64) += kmod/avx2.o kmod/avx512.o
ccflags-y := -I$(src)/include

# With no vmlinux, kbuild skips BTF, and the module would load but offer no kfunc.
ifeq ($(wildcard $(objtree)/vmlinux)$(XG_BTF_FOLLOWS)$(filter %clean,$(MAKEFILE_LIST)),)
$(error these headers cannot give xgather.ko its BTF; build it with 'make kmod')
endif
