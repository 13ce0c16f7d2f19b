#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The switch, the module and pktgen on Debian's kernels. A boot is dear, so each kernel gets one.
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

in_guest() {
	"$XG_SOURCE/selftests/vm/run.sh" "$@"
}

# assert_guest_ends STATUS REGEX SCRIPT
assert_guest_ends() {
	local status=0

	in_guest sh -c "$3" &>output || status=$?
	assert_match "$2" "$(cat output)"
	assert_eq "$1" $status status
}

test_guest_that_warns_or_hangs_fails() {
	assert_guest_ends 125 'reported a fault' 'echo "<4>WARNING: from the test" >/dev/kmsg'
	XG_VM_SECONDS=1 assert_guest_ends 125 'hung' 'sleep 100'
}

check_sums() {
	/usr/bin/python3 "$XG_SOURCE/selftests/oracle.py" --table table.npy --bags bags \
		--precision "$1" --sums "$1"-*.npy
}

# The guest's files vanish with it, so its sums come out as text.
run_guest_tests() {
	mkdir "$1"
	cd "$1"
	export XG_VM_KERNEL=$1 XG_INPUTS=$PWD
	xgather generate --table table.npy --bags bags --rows 2000 --count 1024
	xgather lookup --table table.npy --bags bags --precision fixed --out alone.npy
	# shellcheck disable=SC2016
	in_guest sh -c 'bash "$0"; status=$?; echo SUMS; tar -c ./*-*.npy sweep.json | base64; exit $status' \
		"$XG_SOURCE/selftests/vm/guest.sh" >output || fail "$(sed '/^SUMS/,$d' output)"
	sed '1,/^SUMS/d' output | base64 -d | tar -x
	"$XG_SOURCE/userspace/tools/bench/plot-pktgen.py" sweep.json sweep.svg
	grep -q 'forward, threads: 2' sweep.svg
	check_sums auto
	check_sums ieee
	for adder in bpf avx2 busy; do
		cmp alone.npy fixed-$adder.npy
	done
}

# Side by side, since a guest seldom keeps two CPUs busy.
test_linux_6_1_and_6_12() {
	local version guest guests=() failures=0

	for version in 6.1 6.12; do
		(run_guest_tests $version 2>&1 | sed "s/^/$version: /") &
		guests+=($!)
	done
	for guest in "${guests[@]}"; do
		wait "$guest" || failures=$((failures + 1))
	done
	assert_eq 0 $failures 'kernels that failed'
}

run_tests "$@"
