#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Unpacks what the tests need from two Debian packages, without installing either.
#   fetch.sh kselftest DIR    kselftest's harness and runner
#   fetch.sh kernel DIR       Linux 6.1 and its modules, for the guest
set -euo pipefail

# Writes a package's files to standard output as a tar archive.
package_files() {
	(cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1" >&2)
	dpkg-deb --fsys-tarfile "$work/$1"_*.deb
}

fetch_kselftest() {
	local wanted=(kselftest kselftest.h kselftest_harness.h run_kselftest.sh)

	package_files linux-source-6.12 | tar -xO ./usr/src/linux-source-6.12.tar.xz | xz -dT0 |
		tar -x -C "$1" --no-same-owner --touch --strip-components=4 \
			"${wanted[@]/#/linux-source-6.12/tools/testing/selftests/}"
}

fetch_kernel() {
	local package

	package=$(apt-cache depends linux-image-amd64 | grep -o 'linux-image-6\.1\.[^ ]*-amd64') || {
		echo "$0: apt offers no Linux 6.1; the guest needs Debian 12 on x86-64" >&2
		exit 1
	}
	package_files "$package" | tar -x -C "$1" --no-same-owner --touch \
		--exclude=gpu --exclude=ethernet --exclude=media --exclude=scsi --exclude=sound \
		--exclude=wireless ./boot ./lib/modules
	/sbin/depmod -b "$1" "${package#linux-image-}"
	mv "$1"/boot/vmlinuz-* "$1/vmlinuz"
}

mkdir -p "$(dirname "$2")"
work=$(mktemp -d "$2.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir "$work/files"
case $1 in
kselftest) fetch_kselftest "$work/files" ;;
kernel) fetch_kernel "$work/files" ;;
esac
rm -rf "$2"
mv "$work/files" "$2"
