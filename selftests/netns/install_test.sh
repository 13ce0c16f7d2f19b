#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# make install and make deb, and the installed files in use, away from the checkout.
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

make_goal() {
	env -u MAKEFLAGS make -s -C "$XG_SOURCE" O="$(realpath --relative-base="$XG_SOURCE" "$XG_BUILD")" "$@"
}

# use_installed ROOT PREFIX LIBDIR
use_installed() {
	export PATH=$1$2/bin:$1$2/sbin:/usr/bin:/usr/sbin LD_LIBRARY_PATH=$1$3
	export PKG_CONFIG_SYSROOT_DIR=$1 PKG_CONFIG_PATH=$1$3/pkgconfig
	"$XG_SOURCE/selftests/tools/try-installed.sh" "$1$2"
}

test_install_under_a_prefix() {
	make_goal install DESTDIR="$PWD/root" PREFIX=/opt/xg
	assert_eq opt "$(ls root)"
	assert_match '^ExecStart=/opt/xg/sbin/xgatherd ' "$(cat root/opt/xg/lib/systemd/system/xgatherd.service)"
	use_installed "$PWD/root" /opt/xg /opt/xg/lib
	assert_match 'NEEDED +libxgather.so.0$' "$(objdump -p example)"
	for page in xgather xgather-estimate xgather-lab-run xgatherd libxgather; do
		man --warnings -M root/opt/xg/share/man $page 2>warnings >$page.txt
		assert_eq "" "$(cat warnings)"
		assert_match "^ +$page +- " "$(cat $page.txt)"
	done
	assert_match --cache-lines "$(cat xgather-estimate.txt)"
}

test_debian_packages() {
	make_goal deb
	for package in xgather libxgather0 libxgather-dev xgather-dkms; do
		dpkg-deb -x "$XG_BUILD/deb/$package"_*.deb root
	done
	version=$(dpkg-deb -f "$XG_BUILD"/deb/xgather_*.deb Version)
	assert_eq "xgather $version xgatherd $version" "$(root/usr/bin/xgather --version) $(root/usr/sbin/xgatherd --version)"
	grep -x "PACKAGE_VERSION=$version" "root/usr/src/xgather-$version/dkms.conf"
	assert_match 'libbpf1' "$(dpkg-deb -f "$XG_BUILD"/deb/xgather_*.deb Depends)"
	assert_match 'common.postinst' "$(dpkg-deb -I "$XG_BUILD"/deb/xgather-dkms_*.deb postinst)"
	ls root/lib/systemd/system/xgatherd.service
	use_installed "$PWD/root" /usr "/usr/lib/$(gcc -print-multiarch)"
}

# completions WORD...: for the last one.
completions() {
	COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
	_xgather "$1" "${*: -1}"
	echo "${COMPREPLY[*]}"
}

test_completion() {
	# shellcheck source=/dev/null
	source "$XG_SOURCE/userspace/package/completion.sh"
	assert_eq "lookup lab" "$(completions xgather l)"
	assert_eq "routes reduce" "$(completions xgather show r)"
	assert_eq "--json" "$(completions xgather show stats --j)"
	assert_eq "--topology" "$(completions xgather lab run --top)"
	assert_eq "mean max" "$(completions xgather lookup --mode m)"
	assert_eq "--check --config" "$(completions xgatherd --c)"
	assert_eq "" "$(completions xgather lookup --table '')"
	assert_eq "" "$(completions xgather lab run -- --)"
}

run_tests "$@"
