#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Lookups across many switches, and jobs that share them."""

import os

import numpy as np

import ktap
from lookups import LOOKUP, checked_sums
from programs import XGATHER, run, run_lab


def generate(count=4096):
    run(XGATHER, "generate", "--table", "table.npy", "--bags", "bags", "--rows", 3000,
        "--count", count)


def look_up(topology, *options):
    report = run_lab(topology, options, [*LOOKUP, "--layout", "rows,switched"])
    checked_sums()
    assert report["proof_failures"] == 0, report
    return report


def working(report, prefix):
    """The switches of one layer that have both served and merged rows."""
    return [name for name, counters in report["switches"].items() if name.startswith(prefix)
            and counters.get("cache_hits") and counters.get("vectors_merged")]


def test_cpus_that_cannot_send_hand_their_frames_over():
    generate()
    os.environ["XGATHER_SENDING_CPUS"] = "1"
    try:
        report = run_lab("star:4", [], ["taskset", "-c", max(os.sched_getaffinity(0)), *LOOKUP])
    finally:
        del os.environ["XGATHER_SENDING_CPUS"]
    checked_sums()
    total = report["switch_total"]
    assert total["moved"] >= total["requests"] + total["responses"], total
    assert total["cache_hits"] > 1000 and total["vectors_merged"] > 1000, total


def test_a_fat_tree_of_64_hosts():
    generate(8192)
    report = look_up("fattree:8x8")
    assert len(working(report, "leaf")) == len(working(report, "spine")) == 8, report["switches"]


def test_a_mesh_of_64_hosts():
    generate(8192)
    assert len(working(look_up("mesh:4x4x4", "--cache-lines", 4096), "s")) == 64


def test_both_tables_save_bisection_bytes_and_hops():
    generate(16384)
    for topology in "fattree:2x4", "mesh:2x2x2":
        reports = {switch: look_up(topology, "--switch", switch)
                   for switch in ("forward", "cache", "reduce", "full")}
        for measure in "bisection_bytes", "mean_hops":
            cost = {switch: report[measure] for switch, report in reports.items()}
            assert cost["full"] < min(cost["cache"], cost["reduce"]), (topology, measure, cost)
            assert cost["cache"] < cost["forward"], (topology, measure, cost)
        # Hops only, since sums need not meet before they cross a mesh's bisection.
        assert cost["reduce"] < cost["forward"], (topology, cost)


def test_paths_that_mix_in_plain_bridges_and_routers():
    generate()
    for topology, plain, switch in [("mesh:3x1x1", "s1", "s0"), ("mesh:3x1x1", "s0,s2", "s1"),
                                    ("fattree:2x2", "spine0,spine1", "leaf0"),
                                    ("fattree:3x2", "leaf0", "leaf1"), ("mesh:2x2x1", "s1", "s0")]:
        report = look_up(topology, "--plain", plain)
        assert report["switches"][switch]["cache_hits"] > 0, (topology, plain, report)
        assert report["retries"] <= 40 and not report["switch_total"]["drop_source"], report


def test_jumbo_links():
    generate()
    counters = look_up("star:4", "--mtu", 9000)["switch_total"]
    assert counters["vectors_emitted"] > 8 * counters["frames_emitted"], counters


def test_two_jobs_with_the_same_rows():
    generate()
    table = np.load("table.npy")
    tables = {"job0": table, "job1": -2 * table}
    for job, cells in tables.items():
        np.save(f"{job}.npy", cells)
    own_files = 'exec "$@" --bags bags --table $XGATHER_JOB.npy --out $XGATHER_JOB-sums.npy'
    report = run_lab("fattree:2x4", ["--jobs", 2], ["sh", "-c", own_files, "sh", *LOOKUP[:2]])
    assert report["proof_failures"] == 0, report
    for job, cells in tables.items():
        np.save("table.npy", cells)
        os.rename(f"{job}-sums.npy", "sums.npy")
        checked_sums()
        assert report["switches"]["leaf0"]["jobs"][job]["cache_hits"] > 1000, report


ktap.run_tests(globals())
