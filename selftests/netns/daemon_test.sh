#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# xgatherd's life cycle and admin socket, and xgather show.
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

box=

# A box with ports p0 and p1, whose far ends are e0 and e1.
make_box() {
	make_netns box
	for i in 0 1; do
		ip -n "$box" link add "p$i" up type veth peer "e$i"
		ip -n "$box" link set "e$i" up
	done
	export XGATHER_RUN_DIR=$PWD/run
	cat >fabric.ini <<-EOF
		[switch top]
		cache_lines = 64
		port = p0 a
		port = p1 b
		[host a]
		address = 10.0.0.1
		[host b]
		address = 10.0.0.2
		[job train]
		key = 7
		hosts = a b
	EOF
}

in_box() {
	ip netns exec "$box" "$@"
}

start_daemon() {
	start_daemon_with fabric.ini "$@"
}

start_daemon_with() {
	ip netns exec "$box" xgatherd --config "$1" "${@:2}" &
	daemon=$!
	defer stop_daemon KILL "$daemon"
	wait_until 30 xgather show jobs "${@:2}"
}

# stop_daemon SIGNAL PID: the status is the daemon's.
stop_daemon() {
	jobs -p | grep -qx "$2" || return 0
	kill "-$1" "$2"
	wait "$2"
}

# The interfaces that have an XDP program in native mode.
attached() {
	ip -n "$box" -j link show | jq -r '[.[] | select(.xdp.mode == 1) | .ifname] | join(" ")'
}

detached() {
	[ -z "$(attached)" ]
}

test_attaches_natively_and_leaves_nothing() {
	make_box
	start_daemon
	assert_eq "p0 p1" "$(attached)"
	stop_daemon TERM "$daemon"
	assert_eq "" "$(attached)"
	assert_eq "" "$(ls run)"
}

test_death_detaches_and_a_successor_starts() {
	make_box
	start_daemon
	stop_daemon KILL "$daemon" || true
	wait_until 5 detached
	assert_error 'no xgatherd is running' xgather show stats
	start_daemon
	assert_eq "p0 p1" "$(attached)"
}

test_second_daemon_is_refused() {
	make_box
	start_daemon
	assert_error 'another xgatherd is running for switch top' in_box xgatherd --config fabric.ini
	xgather show stats
}

test_port_with_another_program_is_refused() {
	make_box
	sed 's/top/other/; s/p0/e0/' fabric.ini >other.ini
	start_daemon
	assert_error 'p1.*XDP program' in_box xgatherd --config other.ini
	assert_eq "p0 p1" "$(attached)"
	assert_eq "top.lock top.sock" "$(cd run && echo *)"
}

test_every_unfit_port_is_named() {
	make_box
	for i in 2 3; do
		ip -n "$box" link add p$i type ifb
		printf '[host h%d]\naddress = 10.0.1.%d\n' $i $i >>fabric.ini
		sed -i "/p1 b/a port = p$i h$i" fabric.ini
	done
	assert_error 'to p3, p2: the driver has no native XDP$' in_box xgatherd --config fabric.ini
}

# Frames for such a port would vanish, so the kernel must forward them all.
test_a_late_port_that_refuses_makes_the_switch_stand_aside() {
	make_box
	ip -n "$box" link set p1 down
	ip -n "$box" link set p1 name spare
	start_daemon
	ip -n "$box" link add p1 type ifb
	wait_until 10 sh -c 'xgather show ports --json | jq -e ".refusal // empty"'
	xgather show ports --json >ports.json
	assert_json ports.json '(.refusal | test("p1: the driver has no")) and all(.ports[]; .attached | not)'
	ip -n "$box" link delete p1
	ip -n "$box" link set spare name p1
	wait_until 10 sh -c 'xgather show ports --json | jq -e ".refusal == null and all(.ports[]; .attached)"'
}

test_a_late_port_with_another_program_is_said_to_be_unchecked() {
	make_box
	sed 's/top/other/; s/p0/e0/; s/p1/spare/' fabric.ini >other.ini
	ip -n "$box" link set p1 down
	ip -n "$box" link set p1 name spare
	start_daemon
	start_daemon_with other.ini --run-dir other
	kill -STOP "$daemon"
	ip -n "$box" link set spare name p1
	wait_until 10 sh -c 'xgather show ports --json | jq -e ".refusal // empty"'
	assert_match 'jobs are not isolated from the frames of p1' "$(xgather show ports --json)"
}

test_a_renamed_switch_takes_over_its_own_pins() {
	make_box
	mkdir bpf
	mount -t bpf bpf bpf
	defer umount bpf
	pinned=(nsenter --net="/run/netns/$box" xgatherd --pin=bpf/pins --config)
	"${pinned[@]}" fabric.ini &
	first=$!
	defer stop_daemon KILL $first
	wait_until 30 xgather show jobs
	before=$(ip -n "$box" link show p0)
	sed 's/top/new.name/' fabric.ini >renamed.ini
	assert_error 'p0, p1: already has an XDP program' "${pinned[@]}" renamed.ini
	stop_daemon TERM $first
	"${pinned[@]}" renamed.ini &
	defer stop_daemon KILL $!
	wait_until 30 xgather show jobs
	assert_eq "$before" "$(ip -n "$box" link show p0)"
	assert_eq switch-new:name "$(ls bpf/pins)"
}

test_names_that_are_not_utf8_stay_valid_and_distinct() {
	make_box
	sed -i $'s/p0/\xc3\xa9\xff/; s/p1/\xc3\xa9\xfe/' fabric.ini
	ip -n "$box" link add $'\xc3\xa9\xff' type veth
	start_daemon
	xgather show ports --json | iconv -f UTF-8 >ports.json
	assert_json ports.json '[.ports[].interface] == ["é\\xff", "é\\xfe"]'
	xgather metrics | "$XG_DEPS/prometheus/promtool" check metrics
}

# The box has no IPv4 address but the loopback's, as a bridge need not.
test_metrics_are_served_from_a_bridge() {
	make_box
	start_daemon
	ip netns exec "$box" xgather metrics --port 9792 &
	defer kill $!
	wait_until 20 in_box curl -sf --noproxy '*' -o served 127.0.0.1:9792/metrics
	grep 'xgather_up{switch="top"} 1' served
	assert_error 'Cannot assign requested address' in_box xgather metrics --port 9793 --address 10.9.9.9
}

test_sys_admin_is_given_up_without_the_module() {
	make_box
	start_daemon
	assert_eq 0 $((0x$(sed -n 's/^CapPrm:\s//p' "/proc/$daemon/status") >> 21 & 1))
}

# The module seems to be loaded, but has none of the functions that the switch calls.
test_a_module_of_another_release_is_done_without() {
	make_box
	ip netns exec "$box" sh -ec 'mount -t tmpfs tmpfs /sys/module; mkdir -p /sys/module/xgather/parameters
		echo avx2 >/sys/module/xgather/parameters/adder; exec xgatherd --config fabric.ini' 2>log &
	defer stop_daemon KILL $!
	wait_until 30 xgather show stats --json >stats.json
	assert_json stats.json '.adder == "bpf"'
	grep 'cannot use the xgather.ko that is loaded' log
}

test_reload_onto_another_program_changes_nothing() {
	make_box
	sed 's/top/other/; s/= p/= e/' fabric.ini >other.ini
	start_daemon --switch top
	start_daemon_with other.ini --switch other
	before=$(ip -n "$box" link show)
	sed -i 's/p1/e1/' fabric.ini
	assert_error 'to e1: already has an XDP program' xgather reload --switch top
	assert_eq "$before" "$(ip -n "$box" link show)"
	assert_match '^p1 +b +(true|yes)' "$(xgather show ports --switch top)"
	assert_eq "switches detached: 2" "$(xgather detach --pin none)"
	assert_eq "" "$(attached)"
}

test_systemd_is_told_and_accepts_the_unit() {
	make_box
	/usr/bin/python3 - "$box" <<-'EOF'
		import os, signal, socket, subprocess, sys
		manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
		manager.bind("notify")
		manager.settimeout(60)
		os.environ["NOTIFY_SOCKET"] = os.path.abspath("notify")
		daemon = subprocess.Popen(["ip", "netns", "exec", sys.argv[1], "xgatherd", "-c", "fabric.ini"])
		try:
		    assert manager.recv(999) == b"READY=1" and os.path.exists("run/top.sock")
		    open("fabric.ini", "w").write("[nonsense]")
		    daemon.send_signal(signal.SIGHUP)
		    assert manager.recv(999) == b"RELOADING=1"
		    assert manager.recv(999).startswith(b"READY=1\nSTATUS=Not reloaded: fabric.ini:1:")
		finally:
		    daemon.terminate()
		assert manager.recv(999) == b"STOPPING=1" and daemon.wait() == 0
	EOF
	sed -E "s|/usr/s?bin|$XG_BUILD|" "$XG_SOURCE/userspace/daemon/xgatherd.service" >xgatherd.service
	assert_eq "" "$(systemd-analyze verify --man=no ./xgatherd.service 2>&1)"
}

test_box_without_the_ports_is_refused() {
	make_box
	ip -n "$box" link delete p0
	ip -n "$box" link delete p1
	assert_error 'no port of switch top exists, such as p0' in_box xgatherd --config fabric.ini
	assert_eq "" "$(attached)"
	assert_eq "" "$(ls run)"
}

test_bad_arguments_and_files_are_named() {
	make_box
	assert_match 'is valid' "$(xgatherd --config fabric.ini --check)"
	assert_error 'no switch named spine' xgatherd --config fabric.ini --check --switch spine
	assert_error 'absent.ini: No such file' xgatherd --config absent.ini
	assert_error 'config FILE is required' xgatherd
	assert_error 'limited to 107 bytes' in_box xgatherd --config fabric.ini \
		--run-dir "$(printf 'x%.0s' {1..120})"
	assert_error 'not in a BPF file system' in_box xgatherd --config fabric.ini --pin=pins
	assert_error 'no group is named nobody-at-all' xgatherd --config fabric.ini --group nobody-at-all
	sed -i 's/= 64/= many/' fabric.ini
	assert_error 'fabric.ini:2: cache_lines' xgatherd --config fabric.ini --check
	assert_error 'fabric.ini:2: cache_lines' in_box xgatherd --config fabric.ini
	assert_error 'takes one of ports' xgather show weather
	assert_error 'takes one of ports' xgather show flush
	assert_error 'no xgatherd is running' xgather show stats
}

test_show_describes_the_configuration() {
	make_box
	start_daemon
	for topic in ports jobs routes cache reduce stats; do
		xgather show $topic --json >$topic.json
		assert_json $topic.json '.switch == "top"'
	done
	assert_json ports.json '[.ports[] | .interface + ":" + .peer] == ["p0:a", "p1:b"]'
	assert_json jobs.json '.jobs[0] | .job == "train" and .key == 7 and .ranks == 2'
	assert_json routes.json '.routes[1] | .rank == 1 and .address == "10.0.0.2" and .out == "p1"'
	assert_json cache.json '.cache[0] | .lines == 64 and .valid == 0'
	assert_json reduce.json '[.reduce[] | .slots, .open] == [1024, 0, 1024, 0]'
	assert_json stats.json '.jobs.train.cache_hits == 0 and .total.requests == 0'
	assert_match '^train +1 +b +10.0.0.2 +p1 +p1$' "$(xgather show routes)"
	assert_match '^  cache_hits +0$' "$(xgather show stats)"
}

test_show_needs_a_name_among_several_switches() {
	make_box
	start_daemon
	sed -i 's/top/other/; s/= p/= e/' fabric.ini
	start_daemon --switch other
	assert_error 'choose a switch with --switch: other top' xgather show jobs
	assert_match '^switch +other$' "$(xgather show jobs --switch other)"
}

test_only_root_may_ask() {
	make_box
	umask 0
	start_daemon
	chmod 755 .
	cp "$XG_BUILD/xgather" .
	assert_error 'only root' setpriv --reuid 65534 --regid 65534 --clear-groups ./xgather flush
}

test_a_named_group_may_ask_too() {
	make_box
	ip netns exec "$box" xgatherd --config fabric.ini --group daemon &
	defer stop_daemon KILL $!
	wait_until 30 xgather show jobs
	chmod 755 .
	cp "$XG_BUILD/xgather" .
	setpriv --reuid 65534 --regid 65534 --groups daemon ./xgather reload
	assert_error 'only root' setpriv --reuid 65534 --regid 65534 --clear-groups ./xgather detach
	assert_eq "p0 p1" "$(attached)"
	mkdir -m 700 bpf
	setpriv --reuid 65534 --regid 65534 --groups daemon ./xgather detach --pin bpf/pins
	wait_until 5 detached
}

test_idle_and_junk_clients_hold_nobody_up() {
	make_box
	start_daemon
	/usr/bin/python3 - <<-'EOF'
		import json, socket, subprocess
		def connect(text):
		    client = socket.socket(socket.AF_UNIX)
		    client.connect("run/top.sock")
		    client.sendall(text)
		    return client
		idle = [connect(b"sta") for _ in range(200)]
		connect(b"routes\n").close()
		for junk in (b"\n", b"\xff\x00\"\n", b"x" * 1000):
		    assert "error" in json.loads(connect(junk).recv(4096))
		subprocess.run(["xgather", "show", "stats"], check=True)
		idle[-1].sendall(b"ts\n")
		assert "total" in json.load(idle[-1].makefile())
	EOF
}

test_a_storm_of_signals_fails_no_reload() {
	make_box
	ip netns exec "$box" xgatherd --config fabric.ini 2>log &
	daemon=$!
	defer stop_daemon KILL "$daemon"
	wait_until 30 xgather show jobs
	for _ in {1..20}; do
		kill -HUP "$daemon"
		sleep 0.01
	done
	wait_until 60 xgather reload
	stop_daemon TERM "$daemon"
	assert_eq "" "$(grep -v 'reloaded fabric.ini' log)"
}

test_an_answer_larger_than_the_socket_buffer_arrives_whole() {
	make_box
	{
		echo '[switch top]'
		echo 'mode = forward'
		for i in {0..63}; do echo "port = p$i h$i"; done
		for i in {0..63}; do printf '[host h%d]\naddress = 10.0.0.%d\n' "$i" $((i + 1)); done
		for i in {0..63}; do
			printf '[job j%d]\nkey = %d\nudp_port = %d\nhosts = %s\n' "$i" "$i" $((5000 + i)) "$(echo h{0..63})"
		done
	} >fabric.ini
	start_daemon 2>/dev/null
	xgather show routes --json >routes.json
	assert_json routes.json '.routes | length == 4096'
}

run_tests "$@"
