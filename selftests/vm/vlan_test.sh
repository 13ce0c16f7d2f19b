#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# 802.1Q on the data path, with the kernel's own VLAN devices at each end. It runs in a 6.1 guest.
if [ -z "${XG_IN_GUEST:-}" ]; then
	exec "$(dirname "$0")/run.sh" env XG_IN_GUEST=1 bash "$(realpath "$0")" "$@"
fi
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

box=
hosts=()

# add_host RANK VLAN ADDRESS: its end of the link is named "data". VLAN 0 is no tag.
add_host() {
	local host

	make_netns host
	hosts[$1]=$host
	ip -n "$box" link add "p$1" up type veth peer eth0 netns "$host"
	ip netns exec "$host" ethtool -K eth0 gro on txvlan off >/dev/null
	printf '[host h%d]\naddress = %s\n' "$1" "$3" >>hosts.ini
	if (($2)); then
		ip -n "$host" link set eth0 up
		ip -n "$host" link add data link eth0 type vlan id "$2"
		echo "port = p$1 h$1 vlan $2" >>ports.ini
	else
		ip -n "$host" link set eth0 name data
		echo "port = p$1 h$1" >>ports.ini
	fi
	ip -n "$host" link set data up
	ip -n "$host" address add "$3/24" dev data
}

make_box() {
	modprobe -a 8021q bridge veth
	make_netns box
	export XGATHER_RUN_DIR=$PWD/run XGATHER_FABRIC=$PWD/fabric.ini XGATHER_WAIT=60
	printf '[job j]\nkey = 1\nhosts = h0 h1 h2\n[switch s]\ncache_lines = 1024\n' >ports.ini
}

check_lookup() {
	local lookup=(xgather lookup --table table.npy --bags bags --precision fixed)
	local ranks=() rank

	cat ports.ini hosts.ini >fabric.ini
	ip netns exec "$box" xgatherd --config fabric.ini &
	defer kill $!
	xgather generate --table table.npy --bags bags --rows 500 --count 256
	XGATHER_FABRIC='' "${lookup[@]}" --out alone.npy
	wait_until 120 test -S run/s.sock
	for rank in 0 1 2; do
		RANK=$rank ip netns exec "${hosts[rank]}" "${lookup[@]}" --layout rows,switched --out sums.npy &
		ranks+=($!)
	done
	for rank in "${ranks[@]}"; do
		wait "$rank"
	done
	cmp alone.npy sums.npy
	xgather show stats --json >stats.json
	assert_json stats.json '.jobs.j | .cache_hits > 0 and .vectors_merged > 0 and .passed < 10'
	assert_json stats.json '[.total | to_entries[] | select(.key | test("drop")).value] | add == 0'
}

test_bridge_of_trunks_refuses_another_tag() {
	make_box
	ip -n "$box" link add br0 up type bridge
	for rank in 0 1 2; do
		add_host $rank 10 "10.0.0.$((rank + 1))"
		ip -n "$box" link set "p$rank" master br0
	done
	check_lookup
	ip -n "${hosts[0]}" link add other up link eth0 type vlan id 11
	ip -n "${hosts[0]}" route add 10.0.0.2 dev other
	ip -n "${hosts[0]}" neigh add 10.0.0.2 lladdr 02:00:00:00:00:02 dev other
	# Anything shorter than the headers would count as malformed.
	ip netns exec "${hosts[0]}" bash -c 'printf %200s >/dev/udp/10.0.0.2/4792'
	wait_until 20 sh -c 'xgather show stats --json | jq -e ".total.drop_tagged == 1"'
}

test_router_changes_tags() {
	local vlans=(10 20 0) device

	make_box
	ip netns exec "$box" sysctl -w net.ipv4.ip_forward=1
	for rank in 0 1 2; do
		add_host $rank "${vlans[rank]}" "10.0.$rank.2"
		device=p$rank
		if ((vlans[rank])); then
			device=v$rank
			ip -n "$box" link add "$device" up link "p$rank" type vlan id "${vlans[rank]}"
		fi
		ip -n "$box" address add "10.0.$rank.1/24" dev "$device"
		ip -n "${hosts[rank]}" route add default via "10.0.$rank.1"
	done
	check_lookup
}

run_tests "$@"
