#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# run.sh COMMAND [ARGUMENT...]
# Runs a command as root in an emulated guest with two CPUs and no network, on Linux $XG_VM_KERNEL:
# 6.1, the default, or 6.12. The guest sees this machine's files, but what it writes is discarded.
# The status is the command's, or 125 if the guest panicked, warned, or outlasted $XG_VM_SECONDS.
#   XG_VM_DISK     an ext4 image that keeps what the guest writes; the guest then boots systemd
#   XG_VM_DRIVERS  modules to load at boot
#   XG_VM_MODULES  a root whose lib/modules replaces the kernel's own
#   XG_VM_OPTIONS  more options for QEMU
set -euo pipefail

GUEST_FAILED=125

here=$(dirname "$(realpath "$0")")
deps=$(realpath -m "${XG_DEPS:-$here/../../.deps}")
kernel=$deps/linux-${XG_VM_KERNEL:-6.1}
# Debian 12's QEMU 7.2 may run code that another CPU has since patched, which crashes the guest.
qemu=$deps/qemu/usr
export QEMU_MODULE_DIR=$qemu/lib/x86_64-linux-gnu/qemu

make_initramfs() {
	local root=$work/root module

	mkdir -p "$root"/{bin,modules}
	cp /bin/busybox "$root/bin"
	cp "$here/init.sh" "$root/init"
	ln -s "${XG_VM_MODULES:-$kernel}/lib/modules" "$root/host-modules"
	# shellcheck disable=SC2086 # a list of words
	/sbin/modprobe -d "$kernel" -S "$(ls "$kernel/lib/modules")" --show-depends -a \
		virtio_pci 9pnet_virtio 9p overlay ${XG_VM_DISK:+virtio_blk crc32c_generic ext4} ${XG_VM_DRIVERS:-} |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
		while read -r module; do
			xz -dcf "$module" >"$root/modules/${module##*/}.raw"
			echo "${module##*/}.raw"
		done >"$root/modules/order"
	{
		declare -p PATH "${!XG_@}" "${!PYTHON@}"
		printf 'cd %q && exec' "$PWD"
		printf ' %q' "$@"
	} >"$root/command"
	(cd "$root" && find . | cpio --quiet -o -H newc) >"$work/initramfs"
}

# The serial ports carry the kernel's log, the command's output and its status.
boot() {
	local options

	read -ra options <<<"${XG_VM_OPTIONS:-}"
	[ -z "${XG_VM_DISK:-}" ] || options+=(-drive "file=$XG_VM_DISK,format=raw,if=virtio,cache=unsafe")
	timeout --foreground "${XG_VM_SECONDS:-800}" "$qemu/bin/qemu-system-x86_64" \
		-L "$qemu/share/qemu" -L "$qemu/share/seabios" \
		-accel tcg,thread=multi -cpu max -smp 2 -m 2G \
		-nodefaults -display none -no-reboot \
		-kernel "$kernel/vmlinuz" -initrd "$work/initramfs" \
		-append "console=ttyS0 loglevel=5 panic=-1 oops=panic mitigations=off no_timer_check" \
		-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
		-serial "file:$work/console" -serial stdio -serial "file:$work/status" "${options[@]}" </dev/null &
	wait $!
}

guest_failed() {
	tail -n 80 "$work/console" >&2
	echo "$0: $1" >&2
	exit $GUEST_FAILED
}

if [ $# -eq 0 ] || [ ! -f "$kernel/vmlinuz" ] || [ ! -d "$qemu" ]; then
	echo "usage: $0 COMMAND [ARGUMENT...], after 'make guest'" >&2
	exit $GUEST_FAILED
fi
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
trap 'guest_failed "the guest was stopped"' TERM
touch "$work/console"
make_initramfs "$@"
boot || guest_failed "the guest hung or did not start"
if grep -qE 'WARNING:|BUG:|Oops|Kernel panic|detected stall' "$work/console"; then
	guest_failed "the guest's kernel reported a fault"
fi
[ -s "$work/status" ] || guest_failed "the guest stopped before the command ended"
exit "$(tr -dc 0-9 <"$work/status")"
