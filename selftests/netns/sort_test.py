#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather sort over real switches: NumPy's order, and counters that show how it came about."""

import json
import sys
from pathlib import Path

import numpy as np

import ktap
from lookups import assert_refused
from programs import BUILD, lab_command, measure, run
from sorts import (SORT_KEYS, TYPES, check_outputs, edge_keys, positions, random_bits, skewed_keys,
                   write_inputs)

FAULTS = ["--loss", "--duplicate", "--reorder", "--corrupt"]


def sort(hosts, keys, values=None, lab=(), options=()):
    """Returns the lab's report with the sort's result, once the outputs are checked."""
    report = measure(hosts, lab, [*write_inputs(keys, values), *options])
    check_outputs(keys, values)
    assert report["largest_share"] == -(-len(keys) // report["ranks"]), report
    return report


def narrow_keys():
    """Their histogram is too long to travel with a meeting, so the switches sum it."""
    return random_bits(400000, "u4") >> 21


def sent_per_key(report):
    return report["host_total"]["bytes_out"] / report["keys"]


def test_the_switch_sums_the_histogram_and_keys_travel_short():
    report = sort(8, random_bits(1 << 22, "u4"))
    assert report["vectors_merged"] > 0 and report["proof_failures"] == 0, report
    assert 1.4 < sent_per_key(report) < 1.9, report


def test_only_counts_travel_for_a_small_range():
    report = sort(4, random_bits(1 << 22, "u4") >> 22, options=["--key-bits", 10])
    assert report["vectors_merged"] > 0 and sent_per_key(report) < 0.05, report
    report = sort(3, random_bits(1 << 21, "i8") >> 54)
    assert report["vectors_merged"] > 0 and sent_per_key(report) < 0.05, report


def test_every_type_on_odd_numbers_of_ranks():
    for dtype, hosts in zip(TYPES, [2, 3, 5, 3, 7, 2]):
        for keys in random_bits(200003, dtype), edge_keys(70001, dtype):
            sort(hosts, keys)
            sort(hosts, keys, positions(keys))
    sort(3, np.random.default_rng(1).standard_normal(1 << 20, "f4"))


def test_ranks_with_several_threads_and_waves():
    """Ranks on hosts of different names don't divide the cores between them."""
    own_host = ["unshare", "--uts", "sh", "-c", 'hostname "host$RANK" && exec "$@"', "sh"]
    count = 1 << 22
    skewed = np.random.default_rng(2).zipf(1.2, count).astype("f8")
    for hosts, keys in (1, random_bits(count, "i8")), (2, skewed), (2, skewed.astype("i8") % 900):
        run(*lab_command(hosts, [], [*own_host, *write_inputs(keys)]))
        check_outputs(keys, None)


def test_keys_that_crowd_into_one_wave():
    """Rank r holds the r-th quarter of every rank's share of the output."""
    keys = np.arange(1 << 21, dtype="u4").reshape(4, 4, -1).transpose(1, 0, 2).ravel()
    sort(4, keys, positions(keys))


def test_more_ranks_than_a_meeting_has_children():
    sort(18, random_bits(1 << 20, "i4"))


def test_skews_stay_stable():
    for dtype in "u4", "f8":
        for keys in skewed_keys(600001, dtype).values():
            sort(4, keys)
            if dtype == "u4":
                sort(4, keys, positions(keys))


def test_empty_and_tiny_inputs():
    for count in 0, 1, 2, 4, 5, 6, 100:
        keys = random_bits(count, "i4")
        sort(5, keys, positions(keys) if count % 2 == 0 else None)


def test_wide_values():
    keys = random_bits(30000, "u8") % 1000
    for width in 3, 300:
        sort(3, keys, random_bits(30000 * width, "u1").reshape(-1, width))


def test_fabrics_with_loops_and_without_xgather_switches():
    keys = skewed_keys(300000, "i8")["zipf"]
    for topology in "fattree:3x3", "mesh:2x2x2", "fattree:8x8":
        sort(1, keys, positions(keys), ["--topology", topology])
    assert sort(1, narrow_keys(), lab=["--topology", "fattree:3x3"])["vectors_merged"] > 0
    assert sort(4, keys, lab=["--switch", "bridge"])["vectors_merged"] == 0


def test_faults():
    keys = random_bits(200000, "u4") >> 14
    every_fault = [word for fault in FAULTS for word in (fault, 0.02)]
    for topology in "star:5", "fattree:2x3", "mesh:2x2x1":
        report = sort(1, keys, positions(keys), ["--topology", topology, *every_fault])
        assert all(report["faults"].values()), report
        report = sort(1, narrow_keys(), lab=["--topology", topology, *every_fault])
        assert report["vectors_merged"] > 0, report
    for fault in FAULTS:
        sort(3, keys, lab=[fault, 0.1])


def test_bad_input_is_reported_once():
    keys = random_bits(1000, "u4") >> 28
    assert_refused(lab_command(3, [], write_inputs(keys, keys[1:])), "999 values", "1000 keys")
    keys[[600, 900]] = 16
    assert_refused(lab_command(4, [], [*write_inputs(keys), "--key-bits", 4]), "index 600: key 16")
    assert_refused(lab_command(2, [], ["sh", "-c", 'exec "$@" --key-bits $((8 + RANK))', "sh",
                                       *SORT_KEYS]), "ranks disagree")


def test_uneven_shares_and_bad_options_through_the_library():
    run(*lab_command(5, [], [BUILD / "selftests/netns/sort_rank"]))


def test_the_benchmark_and_its_peers():
    output = run(sys.executable, Path(__file__).resolve().parent.parent / "bench/exchanger.py",
                 "--sections", "pairs", "collectives", "range", "--regimes", "veth", "--size", 16,
                 "--runs", 1, "--scratch", ".", "--plots", ".", "--samples", "samples.json")
    runs = json.loads(Path("samples.json").read_text())["range"]["veth"]["32 bits, 2^16 keys"]
    assert f"{runs['xgather'][0]:#.3g}" in output and "alltoallv" in output, output
    assert "MPI sort" in Path("sort-range.svg").read_text()


ktap.run_tests(globals())
