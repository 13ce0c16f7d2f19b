#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# suite.sh SUITE BUILD DEPS COLLECTION/TEST...
# Lays tests out in SUITE for run_kselftest.sh, runs several at a time, and tallies the results.
set -euo pipefail

TIMEOUT_SECONDS=1200

here=$(dirname "$(realpath "$0")")
suite=$1 build=$(realpath -m "$2") deps=$(realpath "$3")
shift 3
if [ $# -eq 0 ]; then
	echo "no test matches" >&2
	exit 1
fi

rm -rf "$suite"
mkdir -p "$suite"
cp -r "$deps/kselftest/run_kselftest.sh" "$deps/kselftest/kselftest" "$suite"
for name; do
	mkdir -p "$suite/${name%/*}"
	echo "timeout=$TIMEOUT_SECONDS" >"$suite/${name%/*}/settings"
	printf '#!/bin/bash\nexec %q %q %q %q "$@"\n' "$here/launch.sh" "$build" "$deps" "$name" \
		>"$suite/$name"
	chmod +x "$suite/$name"
	echo "${name/\//:}" >>"$suite/kselftest-list.txt"
done

# run_test SUITE NAME: prints its output in one piece when it ends, with the time that it took.
run_test() {
	local TIMEFORMAT="# time: $2: %0R s, CPU %0U + %0S s" log=$1/$2.log

	{ time "$1/run_kselftest.sh" -t "${2/\//:}" </dev/null; } &>>"$log"
	flock "$1" tail -n +3 "$log"
}

# run_lane AT_ONCE: runs the tests that are named on standard input.
run_lane() {
	# shellcheck disable=SC2016
	xargs -r -n 1 -P "$1" bash -c 'run_test "$0" "$1"' "$suite"
}

# Most tests wait more than they compute, but a guest keeps a core busy, and two would starve them.
run_all() {
	printf 'TAP version 13\n1..%d\n' $#
	printf '%s\n' "$@" | sed -n '/^vm\//p' | run_lane 1 &
	printf '%s\n' "$@" | sed '/^vm\//d' | run_lane "${XG_JOBS:-2}"
	wait $!
}

export -f run_test
run_all "$@" | perl -pe 'BEGIN { $| = 1 } s/^(not )?ok \K1/++$number/e' | tee "$suite/results.tap"
awk -v root=$((EUID == 0)) -f "$here/tally.awk" "$suite/results.tap"
