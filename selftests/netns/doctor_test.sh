#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# xgather doctor finds what is broken, and its commands mend it.
# shellcheck disable=SC2016
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

box=
hosts=()
# These mean something to a shell, or aren't UTF-8.
PORTS=(p0 $'p$(x)\xff')

in_box() {
	ip netns exec "$box" "$@"
}

# make_box [PREFIX]: a healthy bridge between two hosts, whose addresses start with that.
make_box() {
	local host prefix=${1:-10.0.0.}

	make_netns box
	ip -n "$box" link add br0 up type bridge
	for i in 0 1; do
		make_netns host
		hosts[i]=$host
		ip -n "$box" link add "${PORTS[i]}" index $((100 + i)) numrxqueues 2 numtxqueues 2 master br0 up \
			type veth peer eth0 index $((200 + i)) netns "$host"
		ip -n "$host" link set eth0 up
		ip -n "$host" address add "$prefix$((i + 1))/24" dev eth0 nodad
		in_box ethtool -K "${PORTS[i]}" rxvlan off
		ip netns exec "$host" ethtool -K eth0 gro on
	done
	export XGATHER_RUN_DIR=$PWD/run XGATHER_FABRIC=$PWD/fabric.ini
	printf '%s\n' '[switch top]' 'cache_lines = 64' 'port = p0 a' "port = ${PORTS[1]} b" \
		'[host a]' "address = ${prefix}1" '[host b]' "address = ${prefix}2" \
		'[job train]' 'key = 7' 'hosts = a b' >fabric.ini
	wait_until 5 has_carrier
}

has_carrier() {
	! ip -n "$box" link show type veth | grep -a 'state DOWN\|state LOWERLAYERDOWN'
}

start_daemon() {
	ip netns exec "$box" xgatherd --config fabric.ini &
	defer kill $!
	wait_until 30 xgather show jobs
}

examine() {
	in_box xgather doctor --json "$@" >findings.json || true
	iconv -f UTF-8 findings.json >/dev/null
}

# found FIELD: of the problems of the box itself. `ip netns exec` always hides bpffs.
found() {
	jq -r ".findings[] | select(.status != \"ok\" and .subject != \"machine\") | .$1 // empty" findings.json
}

# assert_found CHECKS [OPTION...]
assert_found() {
	examine "${@:2}"
	assert_eq "$1" "$(found check | xargs)" "$(found finding)"
}

# assert_cured CHECKS [OPTION...]
assert_cured() {
	assert_found "$@"
	in_box sh -ec "$(found fix)"
	wait_until 5 has_carrier
	assert_found "" "${@:2}"
}

assert_hosts_talk() {
	ip netns exec "${hosts[0]}" ping -c 1 -w 10 10.0.0.2
}

# look_up HOST RANK
look_up() {
	RANK=$2 WORLD_SIZE=2 ip netns exec "$1" xgather lookup --table table.npy --bags bags --out sums.npy
}

# The host asks rank 0 to let it join, in vain.
join_alone() {
	xgather generate --table table.npy --bags bags --rows 10 --count 2
	XGATHER_WAIT=0.2 XGATHER_TIMEOUT=0.2 assert_error 'rank 0' look_up "$1" 1
}

test_a_healthy_switch_passes() {
	make_box
	assert_found daemon
	if in_box xgather doctor; then fail "it passed with no daemon"; fi
	start_daemon
	assert_found ""
	in_box xgather doctor >text
	assert_match '^ok +p0 +veth, MTU 1500, native XDP; it receives ' "$(cat text)"
	in_box sh -ec "$(sed -n 's/^ *\$ //p' text); xgather doctor" | grep 'bpffs is mounted'
}

test_an_ipv6_switch_is_tried_with_frames() {
	make_box fd00::
	start_daemon
	assert_eq 2 "$(in_box xgather doctor | grep -c 'it receives')"
}

# paths HOST: what its doctor says of them.
paths() {
	box=${hosts[$1]} examine --interface eth0
	jq -r '.findings[] | select(.check == "path") | "\(.status) \(.finding)"' findings.json
}

# check_paths [PREFIX]
check_paths() {
	make_box "$@"
	assert_match '^fail frames for b arrive, but no xgather switch' "$(paths 0)"
	start_daemon
	assert_eq 'ok frames for b arrive through the switches' "$(paths 0)"
	xgather show stats --json >stats.json
	assert_json stats.json '.jobs.train.forwarded >= 1 and .total.drop_checksum == 0'
	ip netns exec "${hosts[1]}" ethtool -K eth0 gro off
	assert_match '^warn frames for b get no answer' "$(paths 0)"
}

test_a_host_sends_frames_through_the_switch() {
	check_paths
}

test_a_host_of_ipv6_sends_frames_through_the_switch() {
	check_paths fd00::
}

# Host b's doctor holds its port while it waits for a host that doesn't exist.
test_doctors_that_run_at_once_answer_each_other() {
	make_box
	sed -i 's/^hosts = a b/& c\n[host c]\naddress = 10.0.0.3/; /^port = p0/a port = p2 c' fabric.ini
	start_daemon
	ip netns exec "${hosts[1]}" xgather doctor --interface eth0 &
	defer kill $!
	wait_until 10 sh -c "ip netns exec ${hosts[1]} ss -Hlun | grep -q :4792"
	assert_match '^ok frames for b arrive through' "$(paths 0)"
}

test_its_commands_mend_ports() {
	make_box
	start_daemon
	ip -n "$box" link set "${PORTS[1]}" down mtu 1400
	assert_cured "link mtu"
	in_box ethtool -K p0 rxvlan on
	assert_cured offload
	ip -n "$box" link set "${PORTS[1]}" nomaster
	in_box sysctl -w net.ipv4.ip_forward=0
	assert_cured forwarding
	assert_hosts_talk
	ip -n "$box" link set p0 nomaster
	ip -n "$box" address add 10.0.0.9/24 dev p0
	assert_cured forwarding
	assert_eq 1 "$(in_box sysctl -n net.ipv4.conf.p0.forwarding)"
	if (($(nproc) > 1)); then
		ip netns exec "${hosts[0]}" ethtool -L eth0 tx 1
		in_box ethtool -L p0 rx 1 tx 1
		assert_cured queues
	fi
}

test_a_foreign_program_is_taken_off_as_it_was_put_on() {
	make_box
	echo '__attribute__((section("xdp"))) int other(void *frame) { return 2; }' |
		clang-19 -target bpf -O2 -g -c -x c -o other.o -
	for mode in generic drv; do
		ip -n "$box" link set p0 "xdp$mode" object other.o section xdp
		assert_found "xdp daemon"
		assert_match "in $mode mode: other" "$(found finding)"
		in_box sh -ec "$(found fix | grep xdp)"
		assert_found daemon
	done
	ip netns exec "$box" /usr/bin/python3 - <<-'EOF' &
		import ctypes, signal, socket
		bpf = ctypes.CDLL("libbpf.so.1")
		bpf.bpf_object__open.restype = bpf.bpf_object__next_program.restype = ctypes.c_void_p
		other = ctypes.c_void_p(bpf.bpf_object__open(b"other.o"))
		bpf.bpf_object__load(other)
		program = ctypes.c_void_p(bpf.bpf_object__next_program(other, None))
		bpf.bpf_program__attach_xdp(program, socket.if_nametoindex("p0"))
		signal.pause()
	EOF
	defer kill $!
	wait_until 20 sh -c "ip -n $box link show p0 | grep xdp"
	assert_found "xdp daemon"
	in_box sh -ec "$(found fix | grep link)"
	assert_found daemon
}

test_a_switch_that_outlived_its_daemon_is_recognised() {
	make_box
	in_box bash -ec '
		mount -t bpf bpf /sys/fs/bpf
		xgatherd --config fabric.ini --pin &
		until xgather show jobs; do kill -0 $!; sleep 0.05; done
		kill -KILL $!
		wait
		xgather doctor >text || xgather detach'
	assert_eq 2 "$(grep -c 'an xgather switch is on it' text)"
}

test_unfit_and_missing_interfaces_are_named() {
	make_box
	ip -n "$box" link delete p0
	assert_found "link daemon"
	assert_match 'No such device' "$(found finding)"
	ip -n "$box" link add p0 mtu 9000 type ifb
	examine
	assert_match "driver 'ifb' has no native XDP" "$(found finding)"
	assert_error 'no switch named spine' xgather doctor --switch spine
	assert_error 'absent.ini: No such file' xgather doctor --config absent.ini
}

test_a_deaf_veth_is_found_and_the_host_mends_it() {
	make_box
	start_daemon
	ip netns exec "${hosts[0]}" ethtool -K eth0 gro off
	ip -n "${hosts[0]}" link set eth0 mtu 1280
	join_alone "${hosts[1]}"
	assert_found redirect
	box=${hosts[0]} assert_cured "mtu gro" --interface eth0
	look_up "${hosts[0]}" 0 &
	look_up "${hosts[1]}" 1
	wait $!
}

test_crossed_cables_are_found_and_their_drops_explained() {
	make_box
	ip -n "${hosts[0]}" address flush eth0
	ip -n "${hosts[1]}" address flush eth0
	ip -n "${hosts[0]}" address add 10.0.0.2/24 dev eth0
	ip -n "${hosts[1]}" address add 10.0.0.1/24 dev eth0
	start_daemon
	join_alone "${hosts[0]}"
	assert_found "neighbour neighbour drop_source"
}

run_tests "$@"
