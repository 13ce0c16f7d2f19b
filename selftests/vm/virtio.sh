#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The installed switch on virtio-net, on Linux $XG_VM_KERNEL. `make test-virtio` runs it.
# shellcheck disable=SC2016
# shellcheck source=machine.sh
source "$(dirname "$0")/machine.sh"

PORTS=(eth0 eth1 eth2)
RESETS=/sys/module/fussy/parameters/resets

for queues in 4 4 2; do
	add_host virtio-net-pci,mq=on,vectors=10 queues=$queues
done
add_host virtio-net-pci,mrg_rxbuf=off
add_host virtio-net-pci,ctrl_guest_offloads=off
# eth5 is cabled to eth6, and eth7 to eth8.
for hub in 1 1 2 2; do
	add_nic virtio-net-pci hubport,hubid=$hub
done

# assert_refused REGEX: the service fails for that reason, and systemd doesn't try again.
assert_refused() {
	guest '! systemctl start xgatherd'
	guest 'systemctl show xgatherd -p ActiveState -p StatusText' >state
	assert_match '^ActiveState=failed$' "$(cat state)"
	assert_match "$1" "$(cat state)"
}

# Prints the daemon's permitted and effective CAP_SYS_ADMIN.
sys_admin() {
	local set

	for set in $(guest 'sed -n "s/^Cap\(Prm\|Eff\):\s//p" /proc/$(systemctl show xgatherd -P MainPID)/status'); do
		echo $((0x$set >> 21 & 1))
	done | xargs
}

test_starting_without_a_fabric_file_says_so() {
	guest '! systemctl enable --now xgatherd'
	assert_refused '/etc/xgather/fabric.ini: No such file'
}

test_jobs_run_over_several_queues() {
	make_switch 1500 "${PORTS[@]}"
	guest 'echo blacklist xgather >/etc/modprobe.d/later.conf; modprobe -r xgather
		systemctl enable --now xgatherd; rm /etc/modprobe.d/later.conf'
	assert_eq "0 0" "$(sys_admin)"
	check_lookups '.adder == "bpf"'
	check_sort
	assert_match 'frames for h1 and 1 more arrive through the switches' \
		"$(ip netns exec h0 xgather doctor --config "$MACHINE/fabric.ini" --interface eth0)"
	assert_match 'rx_queue_1_xdp_packets|rx1_xdp_packets' \
		"$(guest 'for n in 0 1 2; do ethtool -S eth$n; done' | grep -v ': 0$')"
}

test_the_doctor_turns_an_installed_module_on() {
	guest 'sysctl -w net.core.bpf_jit_enable=0'
	assert_cured "jit module"
	assert_eq 3 "$(grep -o 'receives and redirects' findings.json | wc -l)"
	assert_eq "1 0" "$(sys_admin)"
	guest 'systemctl reload xgatherd'
	check_lookups '.adder == "avx2" and .module_adds > 0'
}

test_metrics_are_served_and_the_group_may_detach() {
	guest 'systemctl start xgather-metrics
		until busybox wget -qO /run/metrics http://127.0.0.1:9792/metrics; do
			systemctl is-active -q xgather-metrics; sleep 0.2
		done
		grep "^xgather_up{switch=\"sw0\"} 1" /run/metrics; systemctl stop xgather-metrics
		setpriv --reuid nobody --regid nogroup --groups xgather xgather detach
		! ip link | grep xdp'
}

test_a_driver_that_refuses_is_quoted() {
	make_switch 1500 "${PORTS[@]}" eth4
	assert_refused "cannot attach to eth4: virtio_net: Can't set XDP while host is implementing"
	assert_found "offload daemon"
	assert_match 'ctrl_guest_offloads=on' "$(found finding)"
}

test_unfit_ports_and_reloads_reset_no_port() {
	guest 'modprobe fussy'
	make_switch 1500 fussy{0..3}
	assert_refused 'cannot attach to fussy3: the driver cannot send redirected frames$'
	assert_found "driver daemon"
	make_switch 1500 fussy{0..2}
	guest 'ip link set fussy1 mtu 9000; ip link set fussy2 mtu 9000'
	assert_refused 'cannot attach to fussy1, fussy2: fussy: no jumbo frames with XDP$'
	assert_eq 0 "$(guest "cat $RESETS")"
	guest 'ip link set fussy1 mtu 1500; ip link set fussy2 mtu 1500; systemctl start xgatherd
		sed -i s/8192/4096/ /etc/xgather/fabric.ini; xgather reload; systemctl restart xgatherd'
	assert_eq 3 "$(guest "cat $RESETS")"
}

test_frames_show_a_driver_that_hides_them() {
	make_switch 1500 "${PORTS[@]}" eth3
	guest 'systemctl start xgatherd'
	assert_found ingress
	assert_match 'mrg_rxbuf=on' "$(found finding)"
}

# virtio-net takes several buffers for a frame on 6.12, and not on 6.1.
test_the_doctor_mends_a_jumbo_fabric() {
	make_switch 9000 "${PORTS[@]}"
	for n in 0 1 2; do ip -n h$n link set eth0 mtu 9000; done
	if [ "$XG_VM_KERNEL" = 6.1 ]; then
		assert_refused 'eth0, eth1, eth2: virtio_net: MTU too large'
		assert_cured "fabric_mtu mtu mtu mtu daemon"
	else
		assert_cured daemon
	fi
	guest 'cat /etc/xgather/fabric.ini' >"$MACHINE/fabric.ini"
	check_lookups true
}

test_the_doctor_mends_queues_and_a_host() {
	make_switch 1500 "${PORTS[@]}"
	guest 'ethtool -L eth2 combined 1; systemctl start xgatherd'
	assert_cured queues
	guest 'ethtool -K eth0 gro off'
	assert_cured "buffers gro" --interface eth0
}

# The generator is at the other ends of the switch's two cables.
test_pktgen_over_virtio() {
	write_fabric 1500 eth5 eth7 absent
	guest 'sed -i "s/^cache_lines.*/cache_lines = 2048/" /etc/xgather/fabric.ini; modprobe pktgen
		systemctl stop xgatherd; xgather detach
		for n in 5 6 7 8; do ip link set eth$n up promisc on; done; systemctl start xgatherd'
	pktgen='xgather bench pktgen --fabric /etc/xgather/fabric.ini --interfaces eth6,eth8 --json --rows 1000'
	guest "$pktgen --scenario hit --bag 4 --frames 200 --rate 50" >hit.json
	assert_json hit.json '.drops == [] and (.results[0] | .handled_mpps == .offered_mpps and
		.out_gbit_per_s > .gbit_per_s and 0 < .median_us and .median_us <= .max_us)'
	guest '! tc qdisc | grep clsact'
}

# Nothing loads the module but the daemon's unit.
test_the_switch_and_its_module_come_back_after_a_reboot() {
	guest 'until systemctl is-active -q xgatherd; do ! systemctl is-failed -q xgatherd || exit; sleep 0.2; done
		ip link add br0 up type bridge
		for n in 0 1 2; do ip link set eth$n master br0 up; done'
	check_lookups '.adder == "avx2" and .module_adds > 0'
}

before_reboot() {
	make_switch 1500 "${PORTS[@]}"
	guest 'systemctl enable xgatherd'
}

boot virtio_net
install_package
run_cases "$@"
