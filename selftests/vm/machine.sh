# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# A guest that is the switch, under systemd and with the packages installed. Each host is a network
# namespace here, whose eth0 is the tap of one of the guest's NICs. All cases of a script share it.

# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"
require_root
if [ -z "${XG_PRIVATE:-}" ]; then
	XG_PRIVATE=1 exec unshare --net --mount bash "$0" "$@"
fi

export XG_VM_KERNEL=${XG_VM_KERNEL:-6.1}
MACHINE=$(mktemp -d)
SCRIPT_SECONDS=120
nics=() nic_count=0 qemu='' driver='' answers=
trap 'kill $qemu 2>/dev/null; wait; rm -rf "$MACHINE"' EXIT
mkdir -p /run/netns
mount -t tmpfs tmpfs /run/netns

# add_nic DEVICE BACKEND: the guest's next ethN. Two igbs on one bus would collide.
add_nic() {
	local n=$((nic_count++))

	nics+=(-netdev "$2,id=net$n" -device "pcie-root-port,id=bus$n,chassis=$((n + 1))"
		-device "$1,netdev=net$n,bus=bus$n,romfile=")
}

# add_host DEVICE [TAP_OPTIONS]: host hN, with address 10.0.0.N+1, on the guest's ethN.
add_host() {
	add_nic "$1" "tap,ifname=tap$nic_count,script=no,downscript=no${2:+,$2}"
}

# answer WHAT: reads the guest's next line into $status and $output. A guest that gives none is ended,
# since a late one would be taken for the answer to the next script.
answer() {
	read -r -t $((SCRIPT_SECONDS + 20)) -u "$answers" status output && return
	kill "$qemu" 2>/dev/null && sleep 1
	fail "the guest gave no answer to $1: $(cat "$MACHINE/log")"
}

# guest SCRIPT: runs it there, and gives its output and its status. Each is one line on the wire.
guest() {
	local status output

	printf '%s\n' "$(base64 -w 0 <<<"$*")" 1<>"$MACHINE/line.in"
	answer "'$*'"
	((status != 124)) || fail "the guest gave up on '$*': $(base64 -d <<<"$output")"
	base64 -d <<<"$output"
	return "$status"
}

# What the guest runs. Its first line tells that it has booted.
serve() {
	local status

	export PATH=/usr/sbin:/usr/bin
	exec 3<>/dev/ttyS3
	stty raw -echo <&3
	echo 0 >&3
	while read -r script <&3; do
		timeout "$1" bash -ec "$(base64 -d <<<"$script")" </dev/null &>/run/output 3>&-
		status=$?
		((status != 124)) || journalctl -n 20 >>/run/output
		echo "$status $(base64 -w 0 /run/output)" >&3
		[ ! -e /run/last ] || return 0
	done
}

# A tap goes on working when it is moved.
cable_hosts() {
	local n

	for n in $(ip -o link | sed -n 's/^[0-9]*: tap\([0-9]*\):.*/\1/p'); do
		[ -e "/run/netns/h$n" ] || ip netns add "h$n"
		ip link set "tap$n" netns "h$n" name eth0
		ip -n "h$n" link set lo up
		ip -n "h$n" link set eth0 up
		ip -n "h$n" address add "10.0.0.$((n + 1))/24" dev eth0
	done
}

# boot DRIVER: what the guest wrote before its last power_off is still there.
boot() {
	local status output

	driver=$1
	[ -e "$MACHINE/disk" ] || mke2fs -q -t ext4 -O ^has_journal "$MACHINE/disk" 1G >/dev/null
	rm -f "$MACHINE"/line.*
	mkfifo "$MACHINE"/line.{in,out}
	(
		cd /
		export XG_VM_DISK=$MACHINE/disk XG_VM_DRIVERS="bridge $1" \
			XG_VM_MODULES=$XG_BUILD/modules-$XG_VM_KERNEL
		XG_VM_OPTIONS="-M q35 -serial pipe:$MACHINE/line ${nics[*]}" \
			exec "$XG_SOURCE/selftests/vm/run.sh" bash -c "$(declare -f serve); serve $SCRIPT_SECONDS"
	) &>"$MACHINE/log" 3>"$MACHINE/line.out" &
	qemu=$!
	# Only the guest holds the other end, so a read ends when the guest does.
	exec {answers}<"$MACHINE/line.out"
	answer 'its boot'
	cable_hosts
}

# It fails if the guest's kernel has reported a fault.
power_off() {
	guest 'touch /run/last'
	read -r -t $SCRIPT_SECONDS -u "$answers" || (($? < 128)) || kill "$qemu"
	wait "$qemu" || fail "$(cat "$MACHINE/log")"
}

# With its own empty database, dpkg has no need to read the list of this machine's files.
install_package() {
	guest "mkdir -p /var/lib/guest-dpkg; dpkg --admindir /var/lib/guest-dpkg \
		--force-depends,unsafe-io -i $XG_BUILD/guest.deb" >"$MACHINE/dpkg" || fail "$(cat "$MACHINE/dpkg")"
}

# write_fabric MTU PORT...: the Nth port leads to host hN.
write_fabric() {
	local mtu=$1 n=0 port

	shift
	{
		printf '[fabric]\nmtu = %d\n[job j]\nkey = 1\nhosts = h0 h1 h2\n' "$mtu"
		for ((n = 0; n < $#; n++)); do printf '[host h%d]\naddress = 10.0.0.%d\n' $n $((n + 1)); done
		printf '[switch sw0]\ncache_lines = 8192\n'
		n=0
		for port; do echo "port = $port h$((n++))"; done
	} >"$MACHINE/fabric.ini"
	guest "mkdir -p /etc/xgather; echo '$(cat "$MACHINE/fabric.ini")' >/etc/xgather/fabric.ini"
}

# make_switch MTU PORT...: as docs/deployment.md has it, but for starting the daemon.
make_switch() {
	write_fabric "$@"
	guest "systemctl stop xgatherd; systemctl reset-failed; xgather detach
		ip link show br0 &>/dev/null || ip link add br0 up type bridge
		for port in ${*:2}; do ip link set \$port mtu $1 master br0 up; done"
}

# Some drivers drop the link for a while when they get a program.
await_links() {
	ip netns exec h0 sh -c 'ping -qc 1 -w 5 10.0.0.2 && ping -qc 1 -w 5 10.0.0.3' >/dev/null
}

on_all_hosts() {
	local rank ranks=()

	for rank in 0 1 2; do
		XGATHER_FABRIC=$MACHINE/fabric.ini XGATHER_TIMEOUT=60 XGATHER_WAIT=60 RANK=$rank \
			timeout $SCRIPT_SECONDS ip netns exec h$rank "$@" &
		ranks+=($!)
	done
	for rank in "${ranks[@]}"; do
		wait "$rank"
	done
}

# check_lookups JQ_CONDITION: the sums are right, and the switch's work on them is as given.
check_lookups() {
	local inputs=(--table table.npy --bags bags) precision

	wait_until 60 await_links
	xgather generate "${inputs[@]}" --rows 2000 --count 1024
	guest 'xgather show stats --json' >before.json
	for precision in auto fixed; do
		on_all_hosts xgather lookup "${inputs[@]}" --precision $precision --layout rows,switched --out sums.npy
		/usr/bin/python3 "$XG_SOURCE/selftests/oracle.py" "${inputs[@]}" --precision $precision --sums sums.npy
	done
	guest 'xgather show stats --json' | jq --slurpfile before before.json \
		'.adder as $adder | .total | with_entries(.value -= $before[0].total[.key]) | .adder = $adder' >work.json
	assert_json work.json ".cache_hits > 1000 and .vectors_merged > 1000 and ($1) and
		([to_entries[] | select(.key | startswith(\"drop_\")).value] | add == 0)"
}

check_sort() {
	/usr/bin/python3 -c 'import numpy as np
np.save("keys.npy", np.random.default_rng(1).integers(0, 2**32, 100000, np.uint32))'
	on_all_hosts xgather sort --in keys.npy --out sorted.npy
	/usr/bin/python3 -c 'import numpy as np
assert (np.load("sorted.npy") == np.sort(np.load("keys.npy"))).all()'
}

# found FIELD: of the problems in the doctor's last report.
found() {
	jq -r ".findings[] | select(.status != \"ok\") | .$1 // empty" findings.json
}

# assert_found CHECKS [OPTION...]
assert_found() {
	guest "xgather doctor --json ${*:2} || true" >findings.json
	assert_eq "$1" "$(found check | xargs)" "$(found finding)"
}

# assert_cured CHECKS [OPTION...]: the doctor finds these, and after its commands it finds nothing.
assert_cured() {
	assert_found "$@"
	guest "$(found fix | sed 's/$/ || exit/')"
	wait_until 60 await_links
	assert_found "" "${@:2}"
}

# A case runs in a subshell, which cannot wait for the guest, so this script does. The guest is
# rebooted before a case whose name ends in "after_a_reboot", once before_reboot has run.
run_cases() {
	local cases=("$@") name number=0 status=0

	[ $# -gt 0 ] || mapfile -t cases < <(list_cases)
	ktap_print_header
	ktap_set_plan ${#cases[@]}
	for name in "${cases[@]}"; do
		number=$((number + 1))
		if [[ $name == *_after_a_reboot ]]; then
			before_reboot >/dev/null
			power_off
			boot "$driver"
		fi
		(run_tests "$name") | sed -En "/^# Totals/d; s/^((not )?ok) 1 /\1 $number /p; /^#/p"
		((!PIPESTATUS[0])) || status=1
	done
	power_off
	return $status
}
