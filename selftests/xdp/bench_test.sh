#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# xgather bench switch. It fails by itself unless the switch's counters match its frames exactly.
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

bench() {
	xgather bench switch --json --frames 200 "$@" >bench.json
	assert_json bench.json '.drops == [] and (.results | all(.frames >= 200 and .ns_per_frame > 0))'
}

test_every_scenario_has_a_bare_program_beside_it() {
	bench
	assert_json bench.json '[.results[] | .scenario + " " + .bare] ==
		["pass pass", "forward redirect", "hit add", "miss add", "reduce add"]'
	assert_json bench.json '.results[2:] | all(.ns_per_row < .ns_per_frame and .rows_per_s > 0)'
	assert_match '^scenario +frames .* ratio$' "$(xgather bench switch --frames 1 --scenario miss)"
}

test_counters_match_at_the_extremes() {
	bench --ids zipf --cells decayed --threads "$(($(nproc) > 1 ? 2 : 1))"
	bench --one-requester --threads "$(($(nproc) > 1 ? 2 : 1))"
	bench --precision fixed --bag 1 --dim 1 --rows 1 --frame-bytes 96
	bench --bag 127 --dim 3 --rows 70000 --frame-bytes 3400
}

test_bad_options_are_refused() {
	assert_error 'needs --frame-bytes 336 or more' xgather bench switch --frame-bytes 300
	assert_error 'needs as many CPUs' taskset 1 xgather bench switch --threads 2
	assert_error "unknown option '--rate'" xgather bench switch --rate 1
	assert_error 'go together' xgather bench pktgen --interfaces a,b
	assert_error 'No such file' xgather bench pktgen --interfaces a,b --fabric missing
	assert_error 'needs root' setpriv --bounding-set -all --inh-caps -all xgather bench switch
}

run_tests "$@"
