#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# run.sh FUZZER [SECONDS]
# With SECONDS, explores and keeps the corpus beside the fuzzer. Without, makes a short seeded run.
set -euo pipefail

QUICK_RUNS=20000

fuzzer=$1
here=$(dirname "$0")
name=$(basename "$fuzzer" _fuzz)
options=(-artifact_prefix="$fuzzer-" -timeout=20 -print_final_stats=1)

if [ $# -gt 1 ]; then
	corpus=$fuzzer.corpus
	mkdir -p "$corpus"
	options+=(-max_total_time="$2")
else
	corpus=$(mktemp -d)
	trap 'rm -rf "$corpus"' EXIT
	options+=(-seed=1 -runs="$QUICK_RUNS" -verbosity=0 -print_funcs=0)
fi
options+=("$corpus")
if [ -d "$here/corpus/$name" ]; then
	options+=("$here/corpus/$name")
fi
if [ -f "$here/$name.dict" ]; then
	options+=(-dict="$here/$name.dict")
fi
"$fuzzer" "${options[@]}" 2>&1 | sed -u '/^#* Recommended dictionary/,/End of recommended/d'
