#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather estimate against what the lab measures."""

import json
from pathlib import Path

import ktap
from estimates import compare
from lookups import assert_refused
from programs import XGATHER, run


def assert_close(topology, generate=(), dim=64, batch=128, cache_lines=65536, flags=()):
    run(XGATHER, "generate", "--bags", "bags", "--rows", 30000, "--count", 8192, *generate)
    ratios = compare("bags", topology, dim, batch, cache_lines, *flags)
    assert len(ratios) == 3 and all(0.8 < ratio < 1.2 for ratio in ratios.values()), ratios


def test_star():
    assert_close("star:6")


def test_small_cache_wide_rows_and_small_batches():
    assert_close("star:4", ["--length", 8], dim=100, batch=16, cache_lines=1024)


def test_fat_tree_with_no_popular_rows():
    assert_close("fattree:2x3", ["--ids", "uniform"], dim=16, cache_lines=4096)


def test_long_bags_over_ipv6():
    assert_close("star:3", ["--length", 400, "--count", 1024], flags=["--ipv6"])


def test_hosts_each_fill_a_cache_where_a_switch_fills_one():
    Path("bags").write_text("".join(f"{row}\n" * 4 for row in range(1000)) * 2)
    answer = run(XGATHER, "estimate", "--bags", "bags", "--hosts", 4, "--batch", 1, "--json")
    hits = {row["setting"]: row["hit_ratio"] for row in json.loads(answer)["settings"]}
    # Each row is asked for twice by each of three hosts.
    assert hits == {"per-row": 0, "no-switch": 0, "host-cache": 0.5, "switch": 0.833}, hits


def test_bad_input_is_named():
    Path("bags").write_text("1 2\n3 x\n")
    estimate = [XGATHER, "estimate", "--bags", "bags"]
    assert_refused([*estimate, "--hosts", 4], "bags: line 2")
    assert_refused(estimate, "--hosts or --topology")
    assert_refused([*estimate, "--hosts", 5, "--topology", "fattree:2x2"], "has 4")
    assert_refused([*estimate, "--hosts", 300], "256 ports")


ktap.run_tests(globals())
