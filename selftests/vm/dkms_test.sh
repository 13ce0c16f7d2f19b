#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Building the module as users do. Linux 6.1 is the hard case, since its headers give it no BTF.
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

KERNEL=$XG_DEPS/linux-6.1

# DKMS sees the guest's kernel as if it were installed, and changes nothing on this machine.
install_with_dkms() {
	mkdir -p src state etc "modules/$1"
	mount --bind src /usr/src
	mount --bind state /var/lib/dkms
	mount --bind etc /etc/dkms
	mount --bind "$KERNEL/boot" /boot
	make -s -C "$XG_SOURCE" install-dkms
	dkms install "xgather/$(xgather --version | cut -d" " -f2)" -k "$1" --kernelsourcedir "$KERNEL/build" \
		--installtree "$PWD/modules" --no-depmod
}

test_dkms_installs_a_module_with_kfuncs() {
	local release section

	release=$(cat "$KERNEL/release")
	export KERNEL
	export -f install_with_dkms
	# shellcheck disable=SC2016
	unshare --map-root-user --mount bash -ec 'install_with_dkms "$0"' "$release"
	# The guests test the module that make builds.
	for section in .BTF_ids .text; do
		assert_eq "$(readelf -x $section "$XG_BUILD/module-6.1/xgather.ko")" \
			"$(readelf -x $section "modules/$release/updates/dkms/xgather.ko")" $section
	done
	assert_match xg_section_add "$(readelf -p .BTF "modules/$release/updates/dkms/xgather.ko")"
}

test_build_that_would_lack_btf_fails() {
	VMLINUZ=/dev/null assert_error 'no BTF' make -s -C "$XG_SOURCE" kmod O="$PWD" KDIR="$KERNEL/build"
	test ! -e module/xgather.ko
	assert_error 'cannot give xgather.ko its BTF' make -s -C "$KERNEL/build" M="$PWD/module" modules
	assert_error 'no kernel headers' make -s -C "$XG_SOURCE" kmod O="$PWD" KDIR="$PWD"
}

run_tests "$@"
