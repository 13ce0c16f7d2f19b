#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Collectives and training over real switches. The ranks check their own results."""

import re

import ktap
from programs import BUILD, run, run_lab

COLLECTIVE = BUILD / "selftests/netns/collective_rank"
TRAINING = BUILD / "selftests/netns/training_rank"
CALLS = ["alltoall", "allgather", "allgatherv", "broadcast", "integers", "floats"]
# On links this slow, the switch is the faster route.
SLOW = ["--rate", "100mbit"]
FAULTS = ["--loss", 0.03, "--duplicate", 0.02, "--reorder", 0.02, "--corrupt", 0.02]
AUTO, FIXED, IEEE = range(3)


def every_call(*sizes):
    return [COLLECTIVE, *(word for size in sizes for call in CALLS for word in (call, size))]


def busiest(report, direction):
    return max(link[direction] for link in report["links"])


def test_one_rank():
    run(*every_call(0, 1, 1000))
    run(TRAINING, AUTO, 6)


def test_awkward_sizes():
    for topology, options in ("star:3", []), ("star:4", SLOW), ("mesh:2x2x1", ["--mtu", 576]):
        report = run_lab(topology, options, every_call(0, 1, 63, 256, 257, 1428, 70001))
        assert report["proof_failures"] == 0 and report["vectors_merged"] > 0, report


def test_every_type_and_operator():
    run(COLLECTIVE, "reductions", 0, "reductions", 1000)
    run_lab("star:3", [], [COLLECTIVE, "reductions", 20, "reductions", 30000, "rounding", 9,
                           "rounding", 5000])


def test_hosts_take_over_on_fast_links():
    report = run_lab("star:4", ["--rate", "10gbit"], every_call(1 << 19))
    assert report["vectors_merged"] == 0 and report["cache_hits"] == 0, report
    report = run_lab("star:8", ["--switch", "bridge"], [COLLECTIVE, "broadcast", 1 << 20])
    assert busiest(report, "tx_bytes") < 2.2 * (1 << 20), report


def test_long_messages_are_striped_over_the_channels():
    options = ["--nominal-rate", "10gbit", "--channels", 4]
    calls = ["env", "XGATHER_CHANNELS=4", *every_call(9, 131073, 300001), "refusals", 1 << 17]
    run_lab("star:3", options, calls)
    assert run_lab("star:3", FAULTS + options, calls)["retries"] > 0
    count_last_channel = ("tc qdisc add dev eth0 ingress; tc filter add dev eth0 ingress u32 "
                          'match ip dport 4795 0xffff action mirred egress mirror dev lo; "$@" && '
                          "tc -s filter show dev eth0 ingress")
    report = run_lab("star:2", options, ["sh", "-c", count_last_channel, "sh", *calls[:3],
                                         "transfer", 4 << 20])
    carried = max(map(int, re.findall(r"Sent (\d+) bytes", report["output"])))
    assert 1 << 20 <= carried < 2 << 20, report


def test_slow_links_carry_an_alltoall_in_pieces():
    for faults in [], FAULTS:
        run_lab("star:3", SLOW + faults, [COLLECTIVE, "nearly_even", 100000, "alltoall", 200000])


def test_no_rank_is_the_hub_of_a_large_job():
    """Ranks 0, 1 and 2 each have 16 children."""
    report = run_lab("star:49", [], [COLLECTIVE, *["integers", 4, "broadcast", 98] * 100])
    frames = [link["tx_frames"] + link["rx_frames"] for link in report["links"]]
    assert frames[0] < 1.25 * min(frames[1:3]), frames


def test_switches_sum_an_allreduce():
    report = run_lab("star:8", SLOW, [COLLECTIVE, "floats", 1 << 18])
    # Each of the 4,096 sums has seven terms from other ranks.
    assert report["vectors_merged"] >= 0.99 * 4096 * 6, report
    assert busiest(report, "tx_bytes") < 1.35 * (1 << 20), report
    assert busiest(report, "rx_bytes") < 1.35 * (1 << 20), report


def test_switches_sum_barriers():
    for topology in "star:8", "fattree:2x4":
        report = run_lab(topology, [], [COLLECTIVE, "barriers", 200])
        assert report["switch_total"]["arrivals_merged"] >= 150 * 6, report
        # Seven releases and one sum a barrier, against 14 frames unsummed.
        assert report["host_total"]["frames_in"] < 200 * 12, report


def test_caches_multiply_a_broadcast():
    report = run_lab("star:8", [*SLOW, "--cache-lines", 16384],
                     [COLLECTIVE, *["broadcast", 1 << 20] * 3])
    assert report["cache_hits"] >= 0.95 * 3 * 4096 * 6, report
    assert busiest(report, "tx_bytes") < 1.35 * 3 * (1 << 20), report


def test_more_than_one_slab():
    report = run_lab("star:2", [], [COLLECTIVE, "integers", (4 << 20) + 3, "broadcast", 34 << 20])
    assert report["proof_failures"] == 0, report
    report = run_lab("star:4", SLOW, [COLLECTIVE, "floats", (8 << 20) + 3, "broadcast", 33 << 20])
    assert report["proof_failures"] == 0 and report["vectors_merged"] > 0, report


def test_bad_arguments_are_refused_by_all():
    run_lab("star:3", [], [COLLECTIVE, "refusals", 100])


def test_collectives_under_faults():
    for topology in "star:4", "fattree:2x2":
        report = run_lab(topology, FAULTS + SLOW, every_call(5, 30000) + ["barriers", 30])
        assert report["retries"] > 0 and report["cache_hits"] > 0, report
    report = run_lab("star:4", [*FAULTS, "--rate", "10gbit"], every_call(5, 200000))
    assert report["retries"] > 0, report


def test_training_never_sees_an_old_row():
    for topology, precision in ("star:5", AUTO), ("fattree:2x2", FIXED), ("star:3", IEEE):
        report = run_lab(topology, [], [TRAINING, precision, 18])
        assert report["proof_failures"] == 0, report
        assert report["cache_hits"] > 1000 and report["vectors_merged"] > 1000, report


def test_gradients_count_once_under_faults():
    for topology, options in ("star:4", []), ("mesh:2x2x1", ["--cache-lines", 16, "--slots", 4]):
        report = run_lab(topology, FAULTS + options, [TRAINING, FIXED, 7])
        assert report["retries"] > 0 and report["vectors_merged"] > 0, report


ktap.run_tests(globals())
