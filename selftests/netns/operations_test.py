#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The daemon is restarted, reloaded and upgraded, and its box is rewired, under running jobs."""

import json
import signal
import subprocess
import sys

import ktap
from box import (FABRIC, HOSTS, PINS, Job, attached, await_hits, counter, edit, in_lab, inside, ip,
                 show, start_daemon, wait_until)
from programs import XGATHER, run

PORTS = ["p0", "p1", "p2", "p3"]
PINNED = PINS / "switch-s0"
# A frame that claims to be from rank 2.
FORGE = f"""import socket, sys
sys.path.append({sys.path[0]!r})
from lab_probe import XGATHER_PORT, datagram
sock = socket.socket(type=socket.SOCK_DGRAM)
sock.bind(("", XGATHER_PORT))
sock.sendto(datagram(2, 3, 0), ("10.0.0.4", XGATHER_PORT))"""


def map_id(name):
    return json.loads(run("bpftool", "-j", "map", "show", "pinned", PINNED / name))["id"]


def drivers_program_id():
    return json.loads(ip("s0", "-j link show p0"))[0]["xdp"]["prog"]["id"]


def program_id():
    return run("bpftool", "map", "dump", "pinned", PINNED / "current_switch")


def reload():
    return subprocess.run([XGATHER, "reload"], capture_output=True, text=True)


def valid_rows(job="job0"):
    return next(row["valid"] for row in show("cache") if row["job"] == job)


def backlog(host):
    qdiscs = json.loads(run(*inside(host, "tc", "-s", "-j", "qdisc")))
    return sum(qdisc["backlog"] for qdisc in qdiscs)


def paused(job, action):
    """Return the valid rows before and after, while nothing adds to them."""
    for rank in job.ranks:
        rank.send_signal(signal.SIGSTOP)
    # Twice, since frames move from one host's queue to another's.
    wait_until(lambda: not any(map(backlog, HOSTS * 2)))
    before = valid_rows()
    action()
    after = valid_rows()
    for rank in job.ranks:
        rank.send_signal(signal.SIGCONT)
    return before, after


@in_lab()
def test_restarts_and_reloads_lose_no_frame():
    daemon, job = start_daemon(), Job()
    tables = [map_id(name) for name in ("lines", "entries", "counters")]
    entry = drivers_program_id()
    for ending in signal.SIGKILL, signal.SIGTERM:
        await_hits()
        program = program_id()
        daemon.send_signal(ending)
        assert daemon.wait() == (0 if ending == signal.SIGTERM else -ending)
        assert attached() == PORTS and program_id() == program
        daemon = start_daemon()
        assert program_id() != program
    program = program_id()
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: program_id() != program)
    for _ in range(3):
        reload().check_returncode()
    await_hits()
    assert drivers_program_id() == entry
    assert not any(port["tx_dropped"] for port in show("ports"))
    assert [map_id(name) for name in ("lines", "entries", "counters")] == tables
    assert not any(value for name, value in show("stats")["total"].items() if "drop" in name)
    hosts = job.finish()
    assert hosts["retries"] == hosts["proof_failures"] == 0, hosts
    assert sum(port["rx_frames"] for port in show("ports")) == hosts["frames_out"], hosts


@in_lab()
def test_an_upgrade_rebuilds_tables_of_another_layout_and_detach_ends_it():
    daemon, job = start_daemon(), Job()
    await_hits()
    kept = map_id("counters")
    daemon.kill()
    daemon.wait()
    for name in "lines", "entries":
        (PINNED / name).unlink()
        run("bpftool", "map", "create", PINNED / name, "type", "array", "key", 4, "value", 24,
            "entries", 8, "name", "older")
    older = map_id("lines")
    daemon = start_daemon()
    assert map_id("lines") != older and map_id("counters") == kept
    await_hits()
    daemon.kill()
    daemon.wait()
    assert run(XGATHER, "detach", "--pin", PINS) == "switches detached: 1\n"
    assert attached() == [] and not PINS.exists()
    daemon = start_daemon()
    await_hits()
    assert run(XGATHER, "detach", "--pin", PINS) == "switches detached: 1\n"
    assert attached() == [] and not PINS.exists() and daemon.wait() == 0
    job.finish()


@in_lab()
def test_jobs_and_ports_come_and_go_while_another_runs():
    edit("h0 h1 h2 h3", "h0 h1 h2")
    whole = FABRIC.read_text()
    edit("port = p3 h3\n", "")
    edit("[host h3]\naddress = 10.0.0.4\n", "")
    alone = FABRIC.read_text()
    both = "[job new]\nkey = 9\nudp_port = 5000\nhosts = h2 h3\n" + whole
    start_daemon()
    job = Job(hosts=HOSTS[:3])
    wait_until(lambda: valid_rows() > 300)

    FABRIC.write_text(alone.replace("key = 1", "key = one"))
    program, line = program_id(), alone[:alone.index("key = 1")].count("\n") + 1
    assert f"fabric.ini:{line}: key must be" in reload().stderr and program_id() == program

    FABRIC.write_text(both)
    hits = counter("cache_hits")
    before, after = paused(job, lambda: reload().check_returncode())
    assert after == before, (before, after)
    assert counter("cache_hits") >= hits and attached() == PORTS
    assert [row["lines"] for row in show("cache")] == [32768, 32768]
    Job("new", HOSTS[2:], 512).wait()
    assert counter("cache_hits", "new") > 0

    FABRIC.write_text(alone)
    reload().check_returncode()
    assert valid_rows() >= after and attached() == PORTS[:3] and len(show("jobs")) == 1
    assert len(list(PINNED.glob("link-*"))) == 3
    await_hits()

    edit("cache_lines = 65536", "cache_lines = 64")
    sums = map_id("entries")
    assert paused(job, lambda: reload().check_returncode())[1] == 64 and map_id("entries") == sums
    await_hits()
    job.finish()


@in_lab()
def test_interfaces_are_followed():
    ip("s0", "link set p3 down", "link set p3 name spare")
    start_daemon()
    assert attached() == PORTS[:3]
    ip("s0", "link set spare name p3", "link set p3 up")
    wait_until(lambda: attached() == PORTS)
    job = Job()
    await_hits()
    ip("s0", "link set p2 down", "link set p2 name spare")
    wait_until(lambda: attached() == ["p0", "p1", "p3"])
    assert [port["attached"] for port in show("ports")] == [True, True, False, True]
    wait_until(lambda: counter("drop_redirect"))
    ip("s0", "link set spare name p2", "link set p2 up")
    wait_until(lambda: attached() == PORTS)
    await_hits()
    job.finish()

    recable_h1(queues=1)
    wait_until(lambda: attached() == PORTS and len(list(PINNED.glob("link-*"))) == 4)
    before = show("ports")[1]
    Job(bags=2048).wait()
    assert show("ports")[1]["tx_frames"] > before["tx_frames"] + 50


def recable_h1(queues):
    """A veth refuses XDP if its peer has more queues."""
    mac = json.loads(ip("h0", "-j neigh show 10.0.0.2"))[0]["lladdr"]
    ip("s0", "link delete p1", f"link add p1 up master br0 numrxqueues 1 numtxqueues {queues} "
       f"type veth peer eth0 numtxqueues {queues} netns h1")
    ip("h1", f"link set eth0 address {mac}", "link set eth0 up", "address add 10.0.0.2/16 dev eth0")
    run(*inside("h1", "ethtool", "-K", "eth0", "gro", "on", "tx-udp-segmentation", "off"))


def assert_forgeries_are_dropped():
    for host in "h0", "h1":
        before = counter("drop_source")
        run(*inside(host, sys.executable, "-c", FORGE))
        wait_until(lambda: counter("drop_source") == before + 1)


@in_lab()
def test_jobs_stay_isolated_while_a_late_port_refuses():
    start_daemon()
    recable_h1(queues=4)
    wait_until(lambda: not show("ports")[0]["attached"])
    assert_forgeries_are_dropped()
    assert "cannot attach to p1" in reload().stderr
    assert_forgeries_are_dropped()
    Job(bags=512).wait()
    assert counter("passed") > 0 and counter("requests") == 0

    run(*inside("h1", "ethtool", "-L", "eth0", "tx", "1"))
    assert reload().returncode == 0 and all(port["attached"] for port in show("ports"))
    Job(bags=512).wait()
    assert counter("vectors_merged") > 0


def route_by(device_of):
    """Make the box a router that must find every MAC address for itself."""
    run(*inside("s0", "sysctl", "-w", "net.ipv4.ip_forward=1",
                "net.ipv4.conf.all.send_redirects=0"))
    for number, host in enumerate(HOSTS):
        device = device_of(number)
        ip("s0", f"address replace 10.1.0.1/32 dev {device}",
           f"route add 10.0.0.{number + 1} dev {device}")
        ip(host, "neigh flush nud all dev eth0",
           "route replace 10.0.0.0/16 via 10.1.0.1 dev eth0 onlink")


def check_router(device):
    def resolved():
        return len(json.loads(ip("s0", "-j neigh show nud reachable nud delay"))) == len(HOSTS)

    start_daemon()
    wait_until(resolved)
    # A flush would fail, since it goes on until it finds no entry.
    ip("s0", f"neigh delete 10.0.0.1 dev {device}")
    wait_until(resolved)
    job = Job()
    await_hits()
    assert counter("passed") == 0
    run(*inside("s0", "sysctl", "-w", f"net.ipv4.conf.{device}.arp_notify=1"))
    ip("s0", f"link set {device} address 02:11:22:33:44:55")
    ip("h0", "neigh delete 10.1.0.1 dev eth0")
    await_hits()
    served = show("ports")[0]["tx_frames"]
    wait_until(lambda: show("ports")[0]["tx_frames"] > served + 200)
    job.finish()
    assert counter("passed") < counter("requests") / 20


@in_lab()
def test_a_router():
    ip("s0", "link delete br0")
    route_by(lambda number: f"p{number}")
    check_router("p0")


@in_lab()
def test_a_router_through_a_bridge():
    ip("s0", "link set br0 address 02:00:00:00:99:99")
    route_by(lambda number: "br0")
    check_router("br0")


@in_lab("--mtu", "9000")
def test_jumbo_frames_pass_untouched():
    start_daemon()
    passed = show("stats")["total"]["passed"]
    # Ping compares the pattern that comes back.
    output = run(*inside("h0", "ping", "-c", 3, "-i", 0.05, "-M", "do", "-s", 8972,
                         "-p", "a5c3", "10.0.0.2"))
    assert " 3 received" in output and "wrong" not in output, output
    assert show("stats")["total"]["passed"] == passed + 6 and attached() == PORTS
    Job(bags=512).wait()
    assert counter("vectors_merged") > 0 and counter("drop_malformed") == 0


ktap.run_tests(globals())
