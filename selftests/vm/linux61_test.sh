#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The switch on the oldest supported kernel, whose verifier is the strictest.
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

test_guest_runs_linux_6_1_and_returns_the_status() {
	assert_guest_ends 3 '^6\.1\..* 2$' "echo \$(uname -r) \$(nproc); exit 3"
}

test_guest_that_warns_or_hangs_fails() {
	assert_guest_ends 125 'reported a fault' 'echo "<4>WARNING: from the test" >/dev/kmsg'
	XG_VM_SECONDS=1 assert_guest_ends 125 'hung' 'sleep 100'
}

test_frame_tests() {
	local programs=("$XG_BUILD"/selftests/xdp/{cache,guard,reduce,router,stress,transit}_test)

	in_guest sh -c "$(printf '%q && ' "${programs[@]}") true" | tee output
	assert_eq ${#programs[@]} "$(grep -c '^# Totals: .* fail:0 .* skip:0 ' output)"
}

# The guest's files vanish with it, so its results come out as text.
lookup_in_guest() {
	xgather generate --table table.npy --bags bags --rows 2000 --count 1024
	in_guest sh -ec 'xgather lab run --report report.json "$@" -- \
		xgather lookup --table table.npy --bags bags --out sums.npy
		echo RESULTS; tar -c report.json sums.npy | base64' sh "$@" >output ||
		fail "$(cat output)"
	sed '1,/^RESULTS/d' output | base64 -d | tar -x
	/usr/bin/python3 "$XG_SOURCE/selftests/oracle.py" --table table.npy --bags bags --sums sums.npy
	assert_json report.json '.cache_hits > 1000 and .vectors_merged > 1000 and .proof_failures == 0'
	assert_json report.json '.switch_total | .frames_emitted > 0 and
		([to_entries[] | select(.key | startswith("drop_")).value] | add == 0)'
}

test_lookup_on_a_star() {
	lookup_in_guest --topology star:4
}

test_lookup_on_a_routed_fat_tree() {
	lookup_in_guest --topology fattree:2x2
	assert_json report.json '.switches.spine0.requests > 0'
}

run_tests "$@"
