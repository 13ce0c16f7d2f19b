#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# switch.sh BUILD
# Prints the tables of docs/performance-switch.md.
set -euo pipefail

RUNS=5
SETTINGS=(
	'pass' 'forward' 'forward --frame-bytes 80'
	'hit' 'hit --ids zipf' 'hit --precision fixed' 'hit --precision ieee' 'hit --bag 2'
	'hit --dim 16' 'hit --rows 100000' 'hit --frame-bytes 3400'
	'miss' 'reduce' 'reduce --precision ieee' 'reduce --bag 2' 'reduce --frame-bytes 3400'
	'forward --threads 2' 'hit --threads 2' 'hit --ids zipf --threads 2' 'reduce --threads 2'
)

# The run with the median time, as a row.
summarise() {
	jq -rs --arg name "$1" 'map(.results[0]) | sort_by(.ns_per_frame)[length / 2 | floor] |
		[$name, .ns_per_frame, .ns_per_row, (.rows_per_s | numbers |= . / 1e6), .handled_mpps,
		.gbit_per_s, .bare, .bare_ns, .ratio] |
		map(numbers |= (if . < 10 then (. * 100 | round) / 100 else round end) | . // "") |
		"| `\(.[0])` | \(.[1:] | join(" | ")) |"'
}

echo '| Scenario | ns a frame | ns a row | M rows/s | Mpps | Gbit/s | Bare program | Its ns | Ratio |'
echo '|---|--:|--:|--:|--:|--:|---|--:|--:|'
for setting in "${SETTINGS[@]}"; do
	read -ra words <<<"$setting"
	case $setting in
	pass* | forward*) frames=200000 ;;
	reduce*) frames=20000 ;;
	*) frames=3000 ;;
	esac
	for _ in $(seq $RUNS); do
		"$1/xgather" bench switch --json --frames $frames --scenario "${words[@]}"
	done | summarise "$setting"
done
echo
"$1/bench_adders"
