#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Measures that the lab's shaping and faults act on every link both ways, with XDP and without."""

import itertools
import json
import math
import os
import pathlib
import subprocess
import sys
import tempfile

import ktap

XGATHER = os.environ["XG_BUILD"] + "/xgather"
PROBE = pathlib.Path(__file__).resolve().with_name("lab_probe.py")
SWITCHES = ("bridge", "forward")
FRAME_BYTES = 1514
FRAMES = 1000
# Two hosts and two switches in a row, so both kinds of link.
LINE = "--topology mesh:2x1x1"


def probe(switch, options, count, flows, kind="xgather"):
    """Returns the lab's report, and what each rank received."""
    here = pathlib.Path(tempfile.mkdtemp(dir="."))
    subprocess.run([XGATHER, "lab", "run", "--switch", switch, *options.split(),
                    "--report", "report", "--", sys.executable, PROBE, kind, str(count),
                    *flows.split()], cwd=here, check=True, timeout=120)
    report = json.loads((here / "report").read_text())
    if switch != "bridge":
        counter = "forwarded" if kind == "xgather" else "passed"
        assert report["switch_total"][counter] >= count, report["switch_total"]
    return report, [json.loads(path.read_text()) for path in sorted(here.glob("*.json"))]


def assert_shaped(topology, flows):
    """Two flows share one direction of one link, and no other."""
    rate, count = 10e6, 120
    for switch in SWITCHES:
        report, ranks = probe(switch, f"--topology {topology} --rate 10mbit", count, flows)
        seconds = max(rank["end"] for rank in ranks) - min(rank["start"] for rank in ranks)
        burst = 4
        assert seconds >= (2 * count - burst) * FRAME_BYTES * 8 / rate, (switch, seconds)
        assert sum(len(rank["numbers"]) for rank in ranks) == 2 * count
        assert report["queue_drops"] == 0
        assert max(max(link["tx_bytes"], link["rx_bytes"])
                   for link in report["links"]) == 2 * count * FRAME_BYTES


def test_shaping_from_a_host():
    assert_shaped("star:3", "0:1 0:2")


def test_shaping_to_a_host():
    assert_shaped("star:3", "1:0 2:0")


def test_shaping_between_switches():
    assert_shaped("fattree:2x2x1", "0:2 1:3")
    assert_shaped("fattree:2x2x2", "2:0 3:1")


def test_a_faulty_link_is_still_shaped():
    assert_shaped("star:3 --reorder 0.01", "0:1 0:2")
    assert_shaped("star:3 --reorder 0.01", "1:0 2:0")


def test_a_short_queue_drops_and_counts():
    for switch in SWITCHES:
        report, ranks = probe(switch, "--topology star:5 --rate 1mbit --queue 20", 20,
                              "1:0 2:0 3:0 4:0")
        lost = 80 - len(ranks[0]["numbers"])
        assert 0 < lost <= 60 and lost == report["queue_drops"] == report["links"][0]["rx_drops"]


def test_links_count_bytes_with_headers():
    settings = [("", "xgather"), ("", "other"), ("--offload off", "xgather"),
                ("--offload off", "other"), ("--reorder 0.01", "xgather")]
    for switch, (options, kind) in itertools.product(SWITCHES, settings):
        report, _ = probe(switch, f"--topology fattree:2x2 {options}", 100, "0:1 0:2", kind)
        used = {link["name"]: (link["tx_bytes"] / FRAME_BYTES, link["rx_bytes"] / FRAME_BYTES)
                for link in report["links"] if link["tx_bytes"] or link["rx_bytes"]}
        assert used == {"h0-leaf0": (200, 0), "h1-leaf0": (0, 100), "h2-leaf1": (0, 100),
                        "leaf0-spine1": (100, 0), "leaf1-spine1": (0, 100)}, (options, used)
        assert report["bisection_bytes"] == 100 * FRAME_BYTES
        assert report["mean_hops"] == (2 + 4) / 2


def faulty_directions(option, name, kind="xgather"):
    """Yields, for each direction of LINE, the faults reported on its way and what arrived."""
    chance = 0.05
    for switch in SWITCHES:
        report, ranks = probe(switch, f"{LINE} {option} {chance}", FRAMES, "0:1 1:0", kind)
        near, far, middle = report["links"]
        ways = ([far["tx_faults"], middle["rx_faults"], near["rx_faults"]],
                [near["tx_faults"], middle["tx_faults"], far["rx_faults"]])
        assert report["faults"][name] == sum(hop[name] for way in ways for hop in way)
        for way, rank in zip(ways, ranks):
            for hop in way:
                expected = chance * hop["frames"]
                assert hop["frames"] > 0.8 * FRAMES
                assert abs(hop[name] - expected) < 4 * math.sqrt(expected), hop
                assert sum(hop.values()) == hop["frames"] + hop[name], hop
            yield sum(hop[name] for hop in way), rank


def test_loss():
    for lost, rank in faulty_directions("--loss", "lost"):
        assert len(set(rank["numbers"])) == len(rank["numbers"]) == FRAMES - lost


def test_duplication():
    for doubled, rank in faulty_directions("--duplicate", "duplicated"):
        assert set(rank["numbers"]) == set(range(FRAMES))
        assert len(rank["numbers"]) == FRAMES + doubled


def test_reordering():
    for delayed, rank in faulty_directions("--reorder", "reordered"):
        numbers = rank["numbers"]
        overtaken = sum(number < max(numbers[:at + 1]) for at, number in enumerate(numbers))
        assert sorted(numbers) == list(range(FRAMES))
        assert overtaken >= delayed / 2, (overtaken, delayed)


def test_a_delayed_frame_needs_no_successor():
    report, ranks = probe("bridge", f"{LINE} --reorder 1", 1, "0:1")
    assert ranks[1]["numbers"] == [0] and report["faults"]["reordered"] == 3
    assert ranks[1]["end"] - ranks[0]["start"] >= 3 * 0.001


def test_corruption():
    for kind in ("xgather", "other"):
        for flipped, rank in faulty_directions("--corrupt", "corrupted", kind):
            # A frame can be hit twice, or in a field that the next hop rewrites.
            assert 0.8 * flipped <= FRAMES - len(rank["numbers"]) <= flipped
            # Checksums still work, but for two flips that cancel.
            assert rank["damaged"] <= 0.03 * flipped, rank["damaged"]


def test_the_seed_decides_the_faults():
    def survivors(seed):
        _, ranks = probe("bridge", f"{LINE} --loss 0.1 --seed {seed}", 200, "0:1")
        return sorted(ranks[1]["numbers"])

    assert survivors(5) == survivors(5) != survivors(6)


def test_queues_keep_each_flow_in_order():
    for switch in SWITCHES:
        report, ranks = probe(switch, "--topology star:2 --queues 4", FRAMES, "0:1")
        assert ranks[1]["numbers"] == list(range(FRAMES)) and report["queue_drops"] == 0
        assert report["links"][1]["rx_bytes"] == FRAMES * FRAME_BYTES


def test_queues_spread_flows_over_cpus_with_different_delays():
    subprocess.run([XGATHER, "lab", "run", "--topology", "star:2", "--switch", "bridge", "--queues",
                    "4", "--", sys.executable, PROBE.with_name("lab_flows.py")], check=True,
                   timeout=120)
    flows = json.loads(pathlib.Path("flows.json").read_text())
    assert all(len(flow["places"]) == 1 for flow in flows), flows
    cpus, by_queue = sorted(os.sched_getaffinity(0)), {}
    for flow in flows:
        (queue, cpu), = flow["places"]
        assert cpu == cpus[queue % len(cpus)], flow
        by_queue.setdefault(queue, []).append(flow["least_seconds"])
    assert sorted(by_queue) == [0, 1, 2, 3], by_queue
    # A frame crosses two links, and a busy machine can only make it later.
    for queue, seconds in by_queue.items():
        assert min(seconds) >= 2 * (50 + 200 * queue // 3) * 1e-6, by_queue
    assert min(by_queue[0]) < min(by_queue[3]), by_queue


ktap.run_tests(globals())
