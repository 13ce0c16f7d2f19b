#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The test framework must not let a failure pass.
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

# assert_tally STATUS LAST_LINE OUTPUT_LINE...
assert_tally() {
	local status=0

	printf '%s\n' "# selftests: unit: x" "${@:3}" |
		awk -v root=1 -f "$XG_SOURCE/selftests/tally.awk" >summary || status=$?
	assert_eq "$1 $2" "$status $(tail -n 1 summary)"
}

test_tally_counts_each_case_once() {
	assert_tally 0 "2 passed, 0 failed" "# ok 1 a" "# ok 2 b" "ok 1 x"
	assert_tally 1 "1 passed, 1 failed" "# ok 1 a" "# not ok 2 b" "not ok 1 x # exit=1"
	assert_tally 0 "1 passed, 0 failed" "ok 1 x"
}

test_tally_fails_crashes_skips_and_silence() {
	assert_tally 1 "1 passed, 1 failed" "# ok 1 a" "not ok 1 x # exit=139"
	assert_tally 1 "1 passed, 1 failed" "# ok 1 a" "# ok 2 b # SKIP why" "ok 1 x"
	assert_tally 1 "0 passed, 1 failed" "ok 1 x # SKIP"
	assert_tally 1 "0 passed, 0 failed"
}

test_a_failing_command_ends_its_case_and_cleans_up() {
	local status=0

	printf '%s\n' "source '$XG_SOURCE/selftests/lib.sh'" \
		"test_bad() { defer touch '$PWD/cleaned'; false; true; }" \
		"test_good() { true; }" run_tests >inner.sh
	bash inner.sh >output || status=$?
	assert_eq 1 $status
	assert_match '^not ok 1 bad' "$(cat output)"
	assert_match '^ok 2 good' "$(cat output)"
	[ -e cleaned ]
}

run_tests "$@"
