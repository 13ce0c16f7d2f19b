#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# manuals.sh BUILD VERSION OUT
# Makes the programs' man pages from their --help, so that the two cannot drift apart.
set -euo pipefail

here=$(dirname "$0") build=$1 version=$2 out=$3

# page FILE SUMMARY PROGRAM [WORD...]
page() {
	local name=${1%.*}

	help2man --no-info --version-string "$version" --source "xgather $version" --section "${1##*.}" \
		--name "$2" --include "$here/manual-end.roff" --help-option "${*:4} --help" "$build/$3" |
		sed -e "s/^\.TH [A-Z]*/.TH ${name^^}/" -e "/^\.SH NAME/{n;s/^[a-z]*/$name/}" >"$out/$1"
}

mkdir -p "$out"
"$build/xgather" help | sed -n '/^  help /d; s/^  //p' | while read -r command summary; do
	page "xgather-$command.1" "${summary,}" xgather "$command"
done
page xgather-lab-run.1 "run a command on each host of a lab" xgather lab run
page xgather-bench-switch.1 "time the switch with test runs" xgather bench switch
page xgather-bench-pktgen.1 "load a switch with pktgen" xgather bench pktgen
page xgatherd.8 "run one switch of an xgather fabric" xgatherd
cp "$here/manual-library.roff" "$out/libxgather.3"
page xgather.1 "embedding lookups through XDP switches" xgather
