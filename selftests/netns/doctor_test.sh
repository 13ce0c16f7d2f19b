#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# xgather doctor finds what is broken, and its commands mend it.
# shellcheck disable=SC2016
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

box=

in_box() {
	ip netns exec "$box" "$@"
}

# A healthy bridge. The second port's name means something to a shell.
make_box() {
	make_netns box
	ip -n "$box" link add br0 up type bridge
	for port in p0 'p$(x)'; do
		ip -n "$box" link add "$port" numrxqueues 2 numtxqueues 2 master br0 up type veth peer "e$port"
		ip -n "$box" link set "e$port" up
		in_box ethtool -K "$port" rxvlan off
		in_box ethtool -K "e$port" gro on
	done
	export XGATHER_RUN_DIR=$PWD/run XGATHER_FABRIC=$PWD/fabric.ini
	printf '%s\n' '[switch top]' 'cache_lines = 64' 'port = p0 a' 'port = p$(x) b' \
		'[host a]' 'address = 10.0.0.1' '[host b]' 'address = 10.0.0.2' \
		'[job train]' 'key = 7' 'hosts = a b' >fabric.ini
	wait_until 5 has_carrier
}

has_carrier() {
	! ip -n "$box" link show type veth | grep 'state DOWN\|state LOWERLAYERDOWN'
}

start_daemon() {
	ip netns exec "$box" xgatherd --config fabric.ini &
	defer kill $!
	wait_until 30 xgather show jobs
}

# problems FIELD [OPTION...]: those of the box itself. `ip netns exec` always hides bpffs.
problems() {
	{ in_box xgather doctor --json "${@:2}" || true; } |
		jq -r "[.findings[] | select(.status != \"ok\" and .subject != \"machine\") | .$1] | join(\"\\n\")"
}

# assert_cured CHECKS [OPTION...]
assert_cured() {
	assert_eq "$1" "$(problems check "${@:2}" | xargs)"
	in_box sh -ec "$(problems fix "${@:2}")"
	wait_until 5 has_carrier
	assert_eq "" "$(problems check "${@:2}")"
}

test_a_healthy_switch_passes() {
	make_box
	assert_eq daemon "$(problems check)"
	if in_box xgather doctor; then fail "it passed with no daemon"; fi
	start_daemon
	assert_eq "" "$(problems check)"
	assert_match '^ok +p0 +veth, MTU 1500, native XDP$' "$(in_box xgather doctor)"
	assert_match 'mount -t bpf' "$(in_box xgather doctor)"
	in_box sh -c 'mount -t bpf bpf /sys/fs/bpf; xgather doctor' | grep 'bpffs is mounted'
}

test_its_commands_mend_ports() {
	make_box
	start_daemon
	ip -n "$box" link set 'p$(x)' down mtu 1400
	assert_cured "link mtu"
	in_box ethtool -K p0 rxvlan on
	assert_cured offload
	ip -n "$box" link set 'p$(x)' nomaster
	in_box sysctl -w net.ipv4.ip_forward=0
	assert_cured forwarding
	if (($(nproc) > 1)); then
		in_box ethtool -L ep0 tx 1
		in_box ethtool -L p0 rx 1 tx 1
		assert_cured queues
	fi
}

test_a_foreign_program_is_taken_off_in_its_own_mode() {
	make_box
	echo '__attribute__((section("xdp"))) int other(void *frame) { return 2; }' |
		clang-19 -target bpf -O2 -g -c -x c -o other.o -
	for mode in generic drv; do
		ip -n "$box" link set p0 "xdp$mode" object other.o section xdp
		assert_match "in $mode mode: other" "$(problems finding)"
		in_box sh -ec "$(problems fix | grep xdp)"
		assert_eq daemon "$(problems check)"
	done
}

test_a_switch_that_outlived_its_daemon_is_found() {
	make_box
	in_box bash -ec '
		mount -t bpf bpf /sys/fs/bpf
		xgatherd --config fabric.ini --pin &
		until xgather show jobs; do kill -0 $!; sleep 0.05; done
		kill -KILL $!
		wait
		xgather doctor >before || xgather detach
		xgather doctor >after || true'
	assert_eq 2 "$(grep -c '\$ xgather detach' before)"
	assert_eq 0 "$(grep -c detach after)"
}

test_unfit_and_missing_interfaces_are_named() {
	make_box
	ip -n "$box" link delete p0
	assert_match 'No such device' "$(problems finding)"
	ip -n "$box" link add p0 mtu 9000 type ifb
	assert_eq "daemon link driver jumbo" "$(problems check | grep -v 'forwarding\|offload' | xargs)"
	assert_error 'no switch named spine' xgather doctor --switch spine
	assert_error 'absent.ini: No such file' xgather doctor --config absent.ini
}

test_its_commands_mend_a_host() {
	make_box
	in_box ethtool -K ep0 gro off
	ip -n "$box" link set ep0 mtu 1280
	assert_cured "mtu gro" --interface ep0
}

test_drops_are_explained() {
	make_box
	start_daemon
	in_box ethtool -K ep0 gro off
	# Rank 1 asks to join, first from the wrong port, and then towards a veth that is deaf.
	in_box /usr/bin/python3 - <<-'EOF'
		import struct
		from scapy.all import IP, UDP, Ether, sendp
		join = struct.pack(">BxHII", 0xD0, 7, 0, 0) + struct.pack("<BxHQ", 3, 1, 0) + bytes(24)
		packet = IP(src="10.0.0.2", dst="10.0.0.1") / UDP(sport=4792, dport=4792) / join
		for end in "ep0", "ep$(x)":
		    sendp(Ether(src="02:00:00:00:00:02", dst="02:00:00:00:00:01") / packet, iface=end)
	EOF
	assert_eq "drop_source drops" "$(problems check | xargs)"
}

run_tests "$@"
