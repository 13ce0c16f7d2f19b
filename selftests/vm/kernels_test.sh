#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The switch, the module and pktgen on Debian's kernels. They share out the cases of guest.sh.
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

# run_guest_tests KERNEL CASE...: with $XG_ALL_CASES, every case of guest.sh runs instead.
# The guest's files vanish with it, so its results come out as text.
run_guest_tests() {
	local sums

	export XG_VM_KERNEL=$1 XG_INPUTS=$PWD
	shift
	[ -z "${XG_ALL_CASES:-}" ] || set --
	xgather generate --table table.npy --bags bags --rows 2000 --count 1024
	xgather lookup --table table.npy --bags bags --precision fixed --out alone.npy
	# shellcheck disable=SC2016
	in_guest sh -c 'bash "$0" "$@"; status=$?; echo SUMS; tar -c ./*-*.* | base64; exit $status' \
		"$XG_SOURCE/selftests/vm/guest.sh" "$@" >output || fail "$(sed '/^SUMS/,$d' output)"
	sed '1,/^SUMS/d' output | base64 -d | tar -x
	check_sums auto
	check_sums ieee
	for sums in fixed-*.npy; do
		cmp alone.npy "$sums"
	done
}

# Its verifier is the stricter, so it gets the frame tests.
test_linux_6_1() {
	run_guest_tests 6.1 test_kernel_is_the_one_asked_for \
		test_frames_{without_the_module,with_the_module,when_the_fpu_is_unusable} \
		test_lookups_with_the_module test_module_loads_and_unloads_repeatedly
}

test_linux_6_12() {
	run_guest_tests 6.12 test_kernel_is_the_one_asked_for \
		test_lookups_{without_the_module,with_the_module,when_the_fpu_is_unusable} \
		test_module_in_use_is_shown_and_stays test_pktgen_{on_its_own_veths,sweeps,on_named_interfaces}
	"$XG_SOURCE/userspace/tools/bench/plot-pktgen.py" pktgen-sweep.json sweep.svg
	grep -q 'forward, threads: 2' sweep.svg
}

run_tests "$@"
