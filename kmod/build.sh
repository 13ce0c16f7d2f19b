#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# build.sh KDIR OUT [MAKE_ARGUMENT...]
# Builds OUT/xgather.ko against the kernel headers in KDIR, and fails unless it has BTF.
set -euo pipefail
PATH=$PATH:/usr/sbin

die() {
	rm -f "$module"
	echo "$0: $*" >&2
	exit 1
}

# Prints the name of a file that has the kernel's own BTF, of which a module's is an extension.
find_base_btf() {
	local release image format offset

	release=$(cut -d'"' -f2 "$kdir/include/generated/utsrelease.h")
	if [ -z "${VMLINUZ:-}" ] && [ "$release" = "$(uname -r)" ]; then
		echo /sys/kernel/btf/vmlinux
		return
	fi
	image=${VMLINUZ:-/boot/vmlinuz-$release}
	[ -r "$image" ] || die "no BTF: cannot read $image; set VMLINUZ to the image of Linux $release"
	for format in 'xz \xfd7zXZ\x00' 'zstd \x28\xb5\x2f\xfd' 'gzip \x1f\x8b\x08'; do
		offset=$(LC_ALL=C grep -obUaP "${format#* }" "$image" | cut -d: -f1 | sed -n 1p) || continue
		# They all complain of what follows the compressed kernel.
		tail -c +$((offset + 1)) "$image" | "${format%% *}" -dc >"$out/base" 2>/dev/null || true
		if readelf -S "$out/base" 2>/dev/null | grep '\.BTF' >/dev/null; then
			echo "$out/base"
			return
		fi
	done
	die "no BTF: $image holds no kernel that has it"
}

# Does the work of resolve_btfids, which these headers may lack, for the module's one set of kfuncs:
# a count, flags, then an id and flags for each function, sorted by id.
resolve_kfunc_ids() {
	local ids=$out/btf_ids types name id offset pairs=()

	types=$(bpftool -B "$1" btf dump file "$module")
	objcopy --dump-section .BTF_ids="$ids" "$module"
	while read -r offset name; do
		id=$(sed -n "s/^\[\([0-9]*\)\] FUNC '$name' .*/\1/p" <<<"$types")
		[ -n "$id" ] || die "the BTF of xgather.ko lacks $name"
		pairs+=("$id $(od -An -tu4 -N4 -j$((16#$offset + 4)) "$ids")")
	done < <(nm "$module" | sed -n 's/^\([0-9a-f]*\) . __BTF_ID__func__\(.*\)__[0-9]*$/\1 \2/p')
	# shellcheck disable=SC2046 # one word for each number
	perl -e 'print pack "L*", @ARGV' ${#pairs[@]} $(od -An -tu4 -N4 -j4 "$ids") \
		$(printf '%s\n' "${pairs[@]}" | sort -n) >"$ids.resolved"
	objcopy --update-section .BTF_ids="$ids.resolved" "$module"
}

has_btf() {
	readelf -SW "$module" | grep ' \.BTF ' >/dev/null
}

if [ $# -lt 2 ]; then
	echo "usage: $0 KDIR OUT [MAKE_ARGUMENT...]" >&2
	exit 2
fi
source=$(realpath "$(dirname "$0")/..") kdir=$1 out=$(realpath -m "$2")
module=$out/xgather.ko
shift 2
[ -f "$kdir/Makefile" ] || die "$kdir has no kernel headers; install them, or set KDIR"
for tool in pahole bpftool; do
	command -v $tool >/dev/null || die "no BTF: $tool is not installed"
done

# Before Linux 6.13, kbuild writes next to the sources, so it gets links to them.
mkdir -p "$out"
cp -rsf "$source"/{Kbuild,kmod,include} "$out"
rm -f "$module"
# Variables given to our own make, such as O, mean something else to kbuild.
MAKEFLAGS=${MAKEFLAGS:-}
MAKEFLAGS=${MAKEFLAGS%%-- *} make -C "$kdir" M="$out" XG_BTF_FOLLOWS=1 "$@" modules
if ! has_btf; then
	base=$(find_base_btf)
	LLVM_OBJCOPY=objcopy pahole -J --btf_gen_floats --btf_base "$base" "$module" ||
		die "no BTF: pahole failed"
	resolve_kfunc_ids "$base"
	rm -f "$out/base"
fi
has_btf || die "no BTF: xgather.ko has none"
