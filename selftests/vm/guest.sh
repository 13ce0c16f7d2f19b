#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# What kernels_test.sh runs in each guest. It checks the sums that this leaves in $XG_INPUTS.
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

PARAMETERS=/sys/module/xgather/parameters
MODULE=$XG_BUILD/module-$XG_VM_KERNEL/xgather.ko

# A program that has just been closed holds the module for a moment longer.
unload_module() {
	wait_until 20 rmmod xgather 2>/dev/null
}

load_module() {
	insmod "$MODULE" "$@"
	defer unload_module
}

run_programs() {
	local name

	for name; do
		"$XG_BUILD/selftests/${name}_test" | tee output
		assert_match '^# Totals: .* fail:0 .* skip:0 ' "$(cat output)"
	done
}

# look_up NAME JQ_CONDITION LAB_OPTION...: at each precision, with a condition on the counters.
look_up() {
	local name=$1 condition=$2

	shift 2
	# shellcheck disable=SC2016
	xgather lab run --report report.json "$@" -- sh -ec '
		for precision in auto fixed ieee; do
			xgather lookup --table "$XG_INPUTS/table.npy" --bags "$XG_INPUTS/bags" \
				--layout rows,switched --precision $precision --out "$XG_INPUTS/$precision-$0.npy"
		done' "$name"
	assert_json report.json '.cache_hits > 1000 and .vectors_merged > 1000 and .proof_failures == 0
		and (.switch_total | .frames_emitted > 0 and ('"$condition"') and
		([to_entries[] | select(.key | startswith("drop_")).value] | add == 0))'
}

test_kernel_is_the_one_asked_for() {
	assert_match "^$XG_VM_KERNEL\\..* 2\$" "$(uname -r) $(nproc)"
}

test_frames_without_the_module() {
	run_programs xdp/{cache,guard,reduce,router,stress,transit,adder}
	assert_match 'adder bpf' "$(cat output)"
}

test_frames_with_the_module() {
	load_module
	# The other programs add little, and each switch takes the verifier a while.
	run_programs xdp/{cache,stress,adder}
	assert_match 'adder avx2: ([0-9]+) adds, \1 in SIMD' "$(cat output)"
}

test_frames_when_the_fpu_is_unusable() {
	load_module busy_fpu=1
	run_programs xdp/adder
	assert_match 'adder avx2: [0-9]+ adds, 0 in SIMD' "$(cat output)"
}

test_lookups_without_the_module() {
	look_up bpf '.module_adds == 0 and .requests > 0' --topology fattree:2x2
	assert_json report.json '.switches.spine0.requests > 0'
}

test_lookups_with_the_module() {
	load_module
	look_up avx2 '.module_adds == .vectors_merged and .simd_adds > 4 * .fpu_sections and
		.fpu_sections > 0' --topology star:4
}

test_lookups_when_the_fpu_is_unusable() {
	load_module busy_fpu=1
	look_up busy '.module_adds == .vectors_merged and .simd_adds == 0' --topology star:3
}

test_module_in_use_is_shown_and_stays() {
	load_module adder=integer
	# shellcheck disable=SC2016
	xgather lab run --topology star:2 -- sh -ec '[ "$RANK" = 0 ] || exit 0
		xgather show stats --json >integer.json
		echo avx2 >"$0/adder"
		xgather show stats >text
		! rmmod xgather 2>refusal' $PARAMETERS
	assert_json integer.json '.adder == "integer"'
	assert_match '^adder +avx2$' "$(cat text)"
	assert_match 'in use' "$(cat refusal)"
}

# Slowly, or a guest whose emulator is starved of CPU overruns its veth rings.
bench_pktgen() {
	xgather bench pktgen --json --frames 1000 --rate 500 --rows 500 --bag 4 "$@" >bench.json
	assert_json bench.json 'all(.drops[]; .reason == "after_the_switch") and (.results | length > 0 and
		all(.frames >= 1000 and .gbit_per_s > 0 and .handled_mpps == .offered_mpps and
		.unmerged < .frames))'
}

test_pktgen_on_its_own_veths() {
	assert_error 'modprobe pktgen' xgather bench pktgen
	modprobe pktgen
	bench_pktgen --ids zipf
	assert_json bench.json '.adder == "bpf" and (.results | length) == 5 and
		all(.results[1:][]; .out_gbit_per_s > 0 and .median_us > 0)'
	load_module
	bench_pktgen --threads 2 --scenario reduce --precision ieee --frame-bytes 3000 --rate 200
	assert_json bench.json '.adder == "avx2"'
}

test_pktgen_sweeps() {
	modprobe pktgen
	assert_error 'takes up to 32 numbers' xgather bench pktgen --sweep-bytes 200,
	assert_error 'needs --frame-bytes' xgather bench pktgen --sweep-bytes 1500,100
	bench_pktgen --scenario forward --sweep-bytes 200,1000 --sweep-threads 1,2 --rate 2000
	assert_json bench.json '[.results[] | [.threads, .frame_bytes]] == [[1, 200], [1, 1000], [2, 200], [2, 1000]]
		and .results[1].out_gbit_per_s > .results[0].out_gbit_per_s'
	cp bench.json "$XG_INPUTS/pktgen-sweep.json"
}

# As on two servers: the daemon is in another namespace, and only its socket is shared.
test_pktgen_on_named_interfaces() {
	local generator switch port status=0

	make_netns generator
	make_netns switch
	for port in 0 1; do
		ip -n "$generator" link add g$port up type veth peer name s$port netns "$switch"
		ip -n "$switch" link set s$port up
		ip netns exec "$generator" ethtool -K g$port gro on
	done
	printf '%s\n' '[switch top]' 'cache_lines = 1024' 'port = s0 a' 'port = s1 b' '[host a]' \
		'address = 10.0.0.1' '[host b]' 'address = 10.0.0.2' '[job j]' 'key = 1' \
		'hosts = a b' >fabric.ini
	nsenter --net="/run/netns/$switch" xgatherd --config fabric.ini --run-dir . &
	defer kill $!
	wait_until 60 test -S top.sock
	xgather() {
		nsenter --net="/run/netns/$generator" xgather "$@" --fabric fabric.ini --run-dir .
	}
	bench_pktgen --interfaces g0,g1 --scenario reduce
	assert_error 'cached [0-9]+ of 2000 rows|cache_(hits|misses), but was sent' \
		xgather bench pktgen --interfaces g0,g1 --scenario hit --rows 2000 --frames 1
	assert_error 'drop_source, but was sent' \
		xgather bench pktgen --interfaces g1,g0 --scenario forward --frames 100
	xgather bench pktgen --interfaces g0,g1 --scenario miss --frames 1000 --json >flood.json
	assert_json flood.json '.results[0] | .handled_mpps > 0 and .handled_mpps <= .offered_mpps'
	# The owner's link takes 500 frames a second, and drops the rest.
	tc -n "$generator" qdisc add dev g0 clsact
	tc -n "$generator" filter add dev g0 ingress prio 1 matchall \
		action police pkts_rate 500 pkts_burst 20 conform-exceed drop/continue
	xgather bench pktgen --interfaces g0,g1 --scenario forward --search --rate 2000 --trial-ms 300 --json >search.json
	assert_json search.json '(.results[0] | .limit == "loss" and .lost == 0) and .trials[0].lost > 0 and
		([.trials[] | select(.lost == 0).offered_per_s] | max | 100 < . and . < 650)'
	tc -n "$generator" qdisc delete dev g0 clsact
	nsenter --net="/run/netns/$generator" xgather bench pktgen --fabric fabric.ini --run-dir . \
		--interfaces g0,g1 --scenario forward --rate 100 &
	wait_until 60 grep -qs '^Running: g1' "/proc/$!/net/pktgen/kpktgend_0"
	kill $!
	wait $! || status=$?
	assert_eq 143 $status 'status after SIGTERM'
	nsenter --net="/run/netns/$generator" test ! -e /proc/net/pktgen/g1@0
	assert_eq '' "$(tc -n "$generator" qdisc show | grep clsact)" 'qdiscs left behind'
}

test_module_loads_and_unloads_repeatedly() {
	for _ in 1 2 3 4 5; do
		insmod "$MODULE"
		test -s /sys/kernel/btf/xgather
		rmmod xgather
	done
	assert_error 'Invalid parameters' insmod "$MODULE" adder=abacus
	# QEMU has no AVX-512.
	assert_error 'not supported' insmod "$MODULE" adder=avx512
}

run_tests "$@"
