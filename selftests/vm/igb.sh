#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The installed switch on Intel's igb driver, on Linux $XG_VM_KERNEL. `make test-igb` runs it.
# shellcheck source=machine.sh
source "$(dirname "$0")/machine.sh"

PORTS=(eth0 eth1 eth2)

for _ in "${PORTS[@]}"; do
	add_host igb
done

link_changes() {
	guest 'cat /sys/class/net/eth?/carrier_changes'
}

test_the_doctor_mends_a_jumbo_fabric_and_short_rings() {
	make_switch 9000 "${PORTS[@]}"
	wait_until 60 await_links
	guest '! systemctl start xgatherd'
	assert_match 'eth0, eth1, eth2: .*(too small|too large|Invalid)' "$(guest 'systemctl show xgatherd -P StatusText')"
	assert_cured "fabric_mtu mtu ring offload mtu ring offload mtu ring offload daemon"
	assert_eq 3 "$(grep -o 'MTU 3000, native XDP; it receives and redirects' findings.json | wc -l)"
}

test_jobs_run() {
	guest 'cat /etc/xgather/fabric.ini' >"$MACHINE/fabric.ini"
	for n in 0 1 2; do ip -n h$n link set eth0 mtu 3000; done
	check_lookups '.adder == "avx2"'
	check_sort
}

test_a_reload_and_a_restart_keep_the_links_up() {
	before=$(link_changes)
	guest 'systemctl reload xgatherd; systemctl restart xgatherd'
	check_lookups true
	assert_eq "$before" "$(link_changes)"
	assert_found ""
}

test_the_doctor_mends_a_running_port() {
	guest 'ethtool -G eth0 rx 256'
	wait_until 60 await_links
	assert_cured ring
	check_lookups true
}

boot igb
install_package
run_cases "$@"
