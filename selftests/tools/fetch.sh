#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Unpacks what the tests need from Debian's packages, without installing any.
#   fetch.sh kselftest DIR       kselftest's harness and runner, and checkpatch
#   fetch.sh kernel DIR VERSION  Linux 6.1 or 6.12, with its modules and headers, for the guest
#   fetch.sh prometheus DIR      promtool; installing its package would start a server
#   fetch.sh qemu DIR            the QEMU of bookworm-backports, for the guests
#   fetch.sh unstable DIR        a root of Debian unstable, with DKMS and its kernel's headers (root)
set -euo pipefail

# Writes a package's files to standard output as a tar archive.
package_files() {
	(cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1" >&2)
	dpkg-deb --fsys-tarfile "$work/$1"_*.deb
}

fetch_kselftest() {
	local tests=(kselftest kselftest.h kselftest_harness.h run_kselftest.sh)
	local scripts=(checkpatch.pl const_structs.checkpatch spelling.txt)

	package_files linux-source-6.12 | tar -xO ./usr/src/linux-source-6.12.tar.xz | xz -dT0 |
		tar -x -C "$1" --no-same-owner --touch --strip-components=1 \
			--transform 's|/tools/testing/selftests||' \
			"${tests[@]/#/linux-source-6.12/tools/testing/selftests/}" \
			"${scripts[@]/#/linux-source-6.12/scripts/}"
}

# dependencies PACKAGE REGEX
dependencies() {
	apt-cache depends "$1" | sed -En "s/.*Depends: ($2)$/\1/p"
}

fetch_kernel() {
	local series=linux-image-$2-amd64 release headers package

	[ "$2" != 6.1 ] || series=linux-image-amd64
	release=$(dependencies "$series" "linux-image-$2\..*") || true
	if [ -z "$release" ]; then
		echo "$0: apt offers no Linux $2; the guest needs Debian 12 on x86-64" >&2
		exit 1
	fi
	release=${release#linux-image-} headers=linux-headers-$release
	package_files "linux-image-$release" | tar -x -C "$1" --no-same-owner --touch \
		--exclude=gpu --exclude=media --exclude=scsi --exclude=sound --exclude=wireless \
		./boot ./lib/modules
	for package in "$headers" $(dependencies "$headers" 'linux-(headers|kbuild)-.*'); do
		package_files "$package" | tar -x -C "$1" --no-same-owner ./usr
	done
	# The package names its other half by an absolute path.
	# shellcheck disable=SC2016
	sed -i 's|include /usr/src|include $(dir $(realpath $(lastword $(MAKEFILE_LIST))))..|' \
		"$1/usr/src/$headers/Makefile"
	ln -s "../../../usr/src/$headers" "$1/lib/modules/$release/build"
	ln -s "usr/src/$headers" "$1/build"
	ln -s "boot/vmlinuz-$release" "$1/vmlinuz"
	/sbin/depmod -b "$1" "$release"
	echo "$release" >"$1/release"
}

mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p
}

# apt gets lists of its own, so that this machine's stay as they are.
fetch_qemu() {
	mkdir -p "$work/lists/partial"
	echo "deb $(mirror) bookworm-backports main" >"$work/sources.list"
	printf '%s "%s";\n' Dir::Etc::SourceList "$work/sources.list" Dir::Etc::SourceParts - \
		Dir::State::Lists "$work/lists" Dir::Cache "$work" APT::Sandbox::User "$(id -un)" \
		APT::Default-Release bookworm-backports >"$work/apt.conf"
	export APT_CONFIG=$work/apt.conf
	apt-get -qq update
	for package in qemu-system-{x86,common,data} seabios; do
		package_files "$package" | tar -x -C "$1" --no-same-owner --touch
	done
}

# mmdebstrap reads none of this machine's apt settings, one of which a lagging mirror may need.
fetch_unstable() {
	mmdebstrap --quiet --variant=apt --include=linux-headers-amd64,dkms,bpftool,pahole,xz-utils,zstd \
		--aptopt="$(apt-config dump Acquire::Check-Valid-Until) //" unstable "$1" "$(mirror)"
}

mkdir -p "$(dirname "$2")"
work=$(realpath "$(mktemp -d "$2.XXXXXX")")
trap 'rm -rf "$work"' EXIT
mkdir "$work/files"
case $1 in
kselftest) fetch_kselftest "$work/files" ;;
kernel) fetch_kernel "$work/files" "$3" ;;
qemu) fetch_qemu "$work/files" ;;
unstable) fetch_unstable "$work/files" ;;
prometheus) package_files prometheus | tar -x -C "$work/files" --no-same-owner --touch \
	--strip-components=3 ./usr/bin/promtool ;;
esac
rm -rf "$2"
mv "$work/files" "$2"
