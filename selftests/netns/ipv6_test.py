#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Fabrics of IPv6: lookups, and what may not slip past a switch."""

import json
import sys

from scapy.layers.inet import UDP
from scapy.layers.inet6 import (IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop,
                                IPv6ExtHdrRouting, PadN)
from scapy.layers.ipsec import AH
from scapy.layers.l2 import Dot1Q, Ether

import ktap
from box import Job, counter, in_lab, inside, ip, show, start_daemon, wait_until
from lookups import LOOKUP, checked_sums
from programs import XGATHER, run, run_lab

SEND = """import socket, sys
port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
port.bind(("eth0", 0))
port.send(bytes.fromhex(sys.argv[1]))"""


def test_lookups_on_bridges_and_routers():
    run(XGATHER, "generate", "--table", "table.npy", "--bags", "bags", "--rows", 5000,
        "--count", 1024)
    for topology, mtu in ("star:4", 1280), ("star:3", 9000), ("fattree:2x2", 1500):
        report = run_lab(topology, ["--ipv6", "--mtu", mtu], LOOKUP)
        checked_sums()
        total = report["switch_total"]
        assert total["cache_hits"] > 0 and total["vectors_merged"] > 0, report
        assert not any(count for name, count in total.items() if "drop" in name), report
        assert report["proof_failures"] == 0 and report["retries"] <= 10, report


@in_lab("--ipv6")
def test_fragments_and_extension_headers_are_dropped():
    start_daemon()
    assert show("routes")[1]["address"] == "fd00::2"
    ether = Ether(src="02:00:00:00:00:aa", dst="02:00:00:00:00:bb")
    head, options = IPv6(src="fd00::1", dst="fd00::2"), IPv6ExtHdrDestOpt
    ours, other = (UDP(sport=port, dport=port) / bytes(64) for port in (4792, 53))
    long_options = options(options=[PadN(optdata=bytes(250))] * 3)
    chain = options() / options() / options() / options()
    for expected, packet in [
        ("drop_fragment", head / IPv6ExtHdrFragment(m=1) / ours),
        ("drop_fragment", head / IPv6ExtHdrHopByHop() / IPv6ExtHdrFragment() / options() / ours),
        ("drop_fragment", head / IPv6ExtHdrFragment(m=1) / options(nh=17)),
        ("drop_ip_options", head / IPv6ExtHdrRouting() / long_options / ours),
        ("drop_ip_options", head / AH(nh=17, payloadlen=4, icv=bytes(12)) / ours),
        ("drop_ip_options", head / chain / chain / options() / other),
        ("drop_tagged", Dot1Q(vlan=5) / head / ours),
        ("drop_version", head / ours),
        ("passed", head / chain / chain / other),
        ("passed", head / IPv6ExtHdrFragment(m=1) / other),
        ("passed", head / IPv6ExtHdrFragment(offset=8, nh=17) / ours),
    ]:
        before = show("stats")["total"]
        run(*inside("h0", sys.executable, "-c", SEND, bytes(ether / packet).hex()))
        wait_until(lambda: show("stats")["total"][expected] > before[expected])
        drops = {name for name, count in show("stats")["total"].items()
                 if count != before[name] and "drop" in name}
        assert drops == {expected} - {"passed"}, (packet, drops)


@in_lab("--ipv6")
def test_a_router_finds_its_neighbours():
    ip("s0", "link delete br0")
    run(*inside("s0", "sysctl", "-w", "net.ipv6.conf.all.disable_ipv6=0",
                "net.ipv6.conf.all.forwarding=1"))
    for port in range(4):
        ip("s0", f"address add fe80::1/64 dev p{port} nodad",
           f"route add fd00::{port + 1} dev p{port}")
        ip(f"h{port}", "-6 route replace fd00::/64 via fe80::1 dev eth0")
    start_daemon()
    wait_until(lambda: len(json.loads(ip("s0", "-j neigh show to fd00::/64 nud reachable"))) == 4)
    Job(bags=512).wait()
    assert counter("cache_hits") > 0 and counter("passed") == 0, show("stats")["jobs"]


ktap.run_tests(globals())
