#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The lab's topologies, ranks, refusals and clean-up. lab_links_test.py measures its links.
# The ranks, and not this script, expand the variables in their commands:
# shellcheck disable=SC2016
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
require_root

PING_ALL='for h in $(seq $WORLD_SIZE); do ping -qnc1 -W5 10.0.0.$h >/dev/null || exit; done'

lab() {
	xgather lab run --switch bridge "$@"
}

test_ranks_keep_the_callers_directory_and_stdio() {
	assert_eq "0/3 a b,1/3 a b,2/3 a b" "$(lab --topology star:3 -- \
		sh -c 'echo "$RANK/$WORLD_SIZE $1"; touch $RANK' sh 'a b' | sort | paste -sd,)"
	assert_eq "0 1 2" "$(echo *)"
	assert_eq text "$(echo text | lab --topology star:1 -- cat)"
}

test_jobs_share_out_the_hosts() {
	assert_eq "job0 0/2,job0 1/2,job1 0/1" "$(lab --topology star:3 --jobs 2 -- \
		sh -c 'echo $XGATHER_JOB $RANK/$WORLD_SIZE' | sort | paste -sd,)"
}

test_options_reach_the_fabric_file() {
	lab --topology star:1 --mtu 3000 --slots 5 --cache-lines 7 -- \
		sh -c 'cat $XGATHER_FABRIC; ip link show eth0' >seen
	assert_eq 5 "$(grep -cE '^(mtu = 3000|(transit_)?slots = 5|cache_lines = 7)$|mtu 3000' seen)"
}

test_ping_and_tcp_cross_every_topology() {
	local topology options

	for topology in star:4 fattree:2x2x1 fattree:3x2 mesh:2x2x2; do
		for options in "bridge" "full" "full --rate 1gbit --offload off"; do
			# shellcheck disable=SC2086
			xgather lab run --topology $topology --switch $options --report report -- \
				sh -c "$PING_ALL"'; exec /usr/bin/python3 "$0"' \
				"$XG_SOURCE/selftests/netns/lab_streams.py"
			assert_json report "(.switch_total.passed > 0) == (\"$options\" != \"bridge\")"
		done
	done
}

test_large_fabrics() {
	local topology

	for topology in star:64 mesh:4x4x4 fattree:16x16; do
		lab --topology $topology -- \
			sh -c 'n=$((WORLD_SIZE - RANK)); ping -qnc1 -W20 10.0.$((n / 256)).$((n % 256))' \
			>/dev/null
	done
}

test_an_idle_lab_is_silent() {
	lab --topology star:2 --report report -- sleep 1.2
	assert_json report '.link_bytes == 0 and (.links | map(.name)) == ["h0-s0", "h1-s0"]'
	assert_json report '[.cache_hits, .vectors_merged, .proof_failures, .retries] == [0, 0, 0, 0]'
}

test_the_report_sums_the_ranks_stats() {
	lab --topology star:4 --jobs 2 --report report -- sh -c \
		'echo "{\"rank\": $RANK, \"retries\": $RANK, \"proof_failures\": 3}" >>$XGATHER_STATS_FILE'
	assert_json report '.retries == 2 and .proof_failures == 12 and .jobs.job1.retries == 1'
}

test_mean_hops_fall_from_the_path_length() {
	local lookup=(xgather lookup --table table.npy --bags bags --out sums.npy)

	xgather generate --table table.npy --bags bags --rows 2000 --count 2048
	lab --topology fattree:2x2 --report per-row -- "${lookup[@]}" --per-row
	xgather lab run --topology fattree:2x2 --report full -- "${lookup[@]}"
	# One owner in three is two links away, and the others four.
	assert_json per-row '.mean_hops - 10 / 3 | fabs < 0.1'
	assert_json full '.mean_hops > 0 and .mean_hops < 2 and .cache_hits > 0'
	assert_json full ".bisection_bytes < $(jq .bisection_bytes per-row) / 2"
}

test_plain_switches_run_no_daemon() {
	xgather lab run --topology fattree:2x1 --plain leaf1,spine0 --report report -- sh -c "$PING_ALL"
	assert_json report '.switches | map(.mode) == ["full", "plain", "plain"]'
	assert_json report '.switches | .leaf0.passed == 4 and .leaf1.passed == null'
}

test_a_link_goes_down_and_up() {
	local options

	for options in "" "--rate 1gbit" "--duplicate 0.01"; do
		# shellcheck disable=SC2086
		lab --topology fattree:2x2 $options -- sh -ec '[ $RANK = 0 ] || exit 0
			for link in leaf0-h0 leaf0-spine1 spine0-leaf1; do
				xgather lab link $link down
				ping -qnc1 -W0.1 10.0.0.3 && exit 1
				xgather lab link $link up
				ping -qnc1 -W5 10.0.0.3
			done'
	done
}

test_a_daemon_stops_and_starts() {
	xgather lab run --topology star:2 --report report -- sh -ec '[ $RANK = 0 ] || exit 0
		for action in restart stop start kill start; do
			xgather lab switch s0 $action
			xgather lab exec s0 ip link show p0 | grep -c " xdp " >>attached || true
			ping -qnc1 -W5 10.0.0.2
		done'
	assert_eq 1,0,1,0,1 "$(paste -sd, attached)"
	assert_json report '.switches.s0.passed == 6'
}

test_a_daemon_that_dies_fails_the_run() {
	assert_error 'daemon of switch s0 exited' xgather lab run --topology star:1 -- sh -c '
		pid=$(ip netns pids s0); kill $pid; while [ -e /proc/$pid ]; do sleep 0.02; done'
}

test_a_failed_rank_fails_the_run() {
	local status=0

	lab --topology star:3 --grace 1 --report report -- sh -c 'case $RANK in
		0) sleep 0.2; echo mine >&2; exit 1;; 1) exit 7;; 2) exec sleep 100;; esac' 2>errors ||
		status=$?
	assert_eq 7 $status
	assert_eq "mine,xgather lab: rank 1 exited with status 7" "$(paste -sd, errors)"
	assert_json report '.links | length == 3'
}

test_a_failed_rank_spares_other_jobs() {
	assert_error 'rank 0 of job1 exited' lab --topology star:2 --jobs 2 --grace 0 -- \
		sh -c '[ $XGATHER_JOB = job0 ] && sleep 0.3 && touch finished'
	test -e finished
}

test_mpi_ranks_run_on_their_hosts() {
	lab --topology fattree:2x2 --mpi --report report -- \
		sh -c 'echo $OMPI_COMM_WORLD_RANK $RANK $1 $(ip -br -4 address show eth0)' sh : >seen
	assert_eq 4 "$(wc -l <seen)"
	assert_match '^2 2 : eth0.* 10.0.0.3/16' "$(cat seen)"
	assert_json report '.link_bytes == 0'
}

# Each rank leaves a child in a session of its own. All that runs in the lab is then listed.
start_busy_lab() {
	rm -f ready.*
	setsid xgather lab run --topology star:2 --reorder 0.1 --report report -- \
		sh -c 'setsid sleep 100 & touch ready.$RANK; sleep 100' &
	pid=$!
	defer kill -KILL $pid
	wait_until 60 test -e ready.0 -a -e ready.1
	nsenter -m -r -w -t $pid sh -c 'for name in hub h0 h1 s0; do ip netns pids $name; done' >residents
	(($(wc -l <residents) >= 8)) || fail "too few processes: $(cat residents)"
	nsenter -m -r -w -t $pid xgather lab exec s0 ip -j link show p0 | jq -e '.[0].xdp.prog.id' >program
}

# The program lasts as long as the daemon, or the switch's namespace.
all_gone() {
	! ps -o stat= -p "$(paste -sd, residents)" | grep -qv Z &&
		! bpftool prog show id "$(cat program)" >/dev/null 2>&1
}

test_nothing_outlives_a_signal() {
	local how status

	for how in "INT -" "TERM " "KILL " "KILL -"; do
		start_busy_lab
		kill -s "${how% *}" -- "${how#* }$pid"
		status=0
		wait $pid || status=$?
		assert_eq "${how% *}" "$(kill -l $status)"
		wait_until 10 all_gone
		assert_eq "program ready.0 ready.1 residents" "$(shopt -s dotglob && echo *)"
	done
}

test_nothing_outlives_a_run() {
	lab --topology star:1 -- sh -c 'setsid sleep 100 & echo $! >stray'
	test ! -e "/proc/$(cat stray)"
	test ! -e /run/xgather/lab -a ! -e /run/netns/h0
}

test_two_labs_run_at_once() {
	local script='touch $0.up; until [ -e $1.up ]; do sleep 0.02; done; '$PING_ALL

	lab --topology star:2 --report a -- sh -c "$script" a b &
	lab --topology star:3 --report b -- sh -c "$script" b a
	wait $!
	assert_json a '.links | map(.tx_frames) == [2, 2]'
	assert_json b '.links | map(.tx_frames) == [4, 4, 4]'
}

test_without_root_it_says_what_it_needs() {
	assert_error 'needs root' setpriv --bounding-set -all --inh-caps -all xgather lab run -- true
}

test_bad_options_get_one_error() {
	local topology

	for topology in ring:4 star:0 star:4x star:2x2 mesh:2x2 fattree:2x2x2x2 star:-1; do
		assert_error "not '$topology'" lab --topology "$topology" -- true
	done
	assert_error 'more than 256 ports' lab --topology star:99999999999999999999 -- true
	assert_error 'more than 1024 hosts' lab --topology mesh:16x16x16 -- true
	assert_error 'as in 100mbit' lab --rate 100 -- true
	assert_error 'from 0 to 1' lab --loss 5% -- true
	assert_error 'from 0 to 1' lab --corrupt nan -- true
	assert_error 'from 0 to 1024' lab --slots 1025 -- true
	assert_error "no switch named 'leaf0'" lab --plain leaf0 -- true
	assert_error 'too few hosts' lab --jobs 9 -- true
	assert_error 'command to run after --' lab
	assert_error 'no/report: cannot write' lab --report no/report -- touch ran
	assert_error "no link is named 'h0-h1'" lab --topology star:1 -- xgather lab link h0-h1 down
	assert_error 'works inside a lab' xgather lab exec s0 true
	test ! -e ran
	assert_eq "xgather lab: cannot run no-such: no such program" "$(lab -- no-such 2>&1 || true)"
}

run_tests "$@"
