#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# suite.sh SUITE BUILD DEPS COLLECTION/TEST...
# Lays tests out in SUITE for run_kselftest.sh, runs that, and tallies the results.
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

"$suite/run_kselftest.sh" </dev/null 2>&1 | tee "$suite/results.tap"
awk -v root=$((EUID == 0)) -f "$here/tally.awk" "$suite/results.tap"
