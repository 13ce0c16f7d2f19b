#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather lookup over real switches: right sums, and counters that show how they came about."""

import os

import numpy as np

import ktap
from lookups import (LOOKUP, MODES, bfloat16_bits, checked_sums, lookup_with, random_bags,
                     random_table, write_inputs, write_safetensors)
from programs import XGATHER, link_bytes, measure, run, run_lab

SWITCHES = ["full", "cache", "reduce", "forward", "bridge"]
POOLINGS = [(mode, "auto") for mode in MODES]
POOLINGS += [("sum", "fixed"), ("sum", "ieee"), ("mean", "ieee")]


def look_up(hosts=4, switch="full", mode="sum", precision="auto", lab=(), options=()):
    """Returns the report of a clean run, with its checked sums."""
    report = measure(hosts, ["--switch", switch, *lab],
                     [*LOOKUP, "--mode", mode, "--precision", precision, "--layout", "rows",
                      *options])
    report["sums"] = checked_sums(mode, precision)
    assert report["proof_failures"] == 0, report
    # Without sums, a burst of hits can overrun a veth's ring, and each frame lost has five vectors.
    overrun = 5 * report["queue_drops"] if switch == "cache" else 0
    assert report["retries"] <= report["bags"] // 100 + overrun, report
    return report


def generate(count=8192):
    run(XGATHER, "generate", "--table", "table.npy", "--bags", "bags", "--rows", 20000,
        "--count", count)


def test_every_switch_setting_does_its_own_work():
    generate()
    reports = {switch: look_up(8, switch) for switch in SWITCHES}
    for switch, report in reports.items():
        for counter, users in ("cache_hits", "cache"), ("vectors_merged", "reduce"):
            if switch in ("full", users):
                assert report[counter] > 10000, (switch, report)
            else:
                assert report[counter] == 0, (switch, report)
    traffic = {switch: link_bytes(report) for switch, report in reports.items()}
    assert traffic["full"] < traffic["reduce"] < 0.75 * traffic["forward"], traffic
    served = {switch: report["host_total"]["vectors_out"] for switch, report in reports.items()}
    assert max(served["full"], served["cache"]) < 0.75 * served["forward"], served


def test_per_row_uses_neither_table_nor_owners_sums():
    generate(2048)
    report = look_up(options=["--per-row"])
    assert report["cache_hits"] == report["vectors_merged"] == 0, report
    assert link_bytes(report) > 2 * link_bytes(look_up(switch="bridge"))


def test_fixed_is_bit_identical_everywhere():
    generate(2048)
    run(*LOOKUP, "--precision", "fixed")
    alone = checked_sums(precision="fixed").tobytes()
    for hosts, switch in [*zip([8, 2, 3, 4, 5], SWITCHES), (3, "full")]:
        assert look_up(hosts, switch, precision="fixed")["sums"].tobytes() == alone, switch


def test_small_caches_batches_and_barriers():
    generate(2048)
    assert look_up(lab=["--cache-lines", 64])["cache_hits"] > 0
    look_up(3, options=["--batch", 7, "--barrier"])
    look_up(2, options=["--batch", 100000])
    look_up(lab=["--mtu", 3000, "--rate", "100mbit"])


def test_sixty_four_hosts():
    generate()
    report = look_up(64)
    assert report["cache_hits"] > 0 and report["vectors_merged"] > 0, report


def test_a_mean_divides_once():
    write_inputs(np.full((4, 3), 2.0), [[0, 1], [0, 1, 2], [1, 3, 0]] * 3)
    assert np.all(look_up(2, mode="mean", options=["--batch", 2])["sums"] == 2)


def test_empty_bags_in_every_mode():
    for mode in MODES:
        write_inputs(-np.abs(random_table(50, 8)), [[], *random_bags(600, 50), [], [3, 4], []])
        assert not look_up(mode=mode)["sums"][[0, -3, -1]].any()
        write_inputs(random_table(50, 8), [[]])
        assert look_up(2, mode=mode)["sums"].tolist() == [[0] * 8]


def test_ranks_without_rows_or_bags():
    write_inputs(random_table(2, 4), [[0, 1], [1], [1, 1, 0]])
    look_up(5, options=["--batch", 1, "--barrier"])
    write_inputs(random_table(2, 4), [])
    assert look_up(3)["sums"].shape == (0, 4)


def test_odd_dims():
    for dim in 1, 3, 65, 1100:
        write_inputs(random_table(300, dim), random_bags(1000, 300))
        report = look_up()
        assert report["cache_hits"] > 0 and report["vectors_merged"] > 0, (dim, report)
    look_up(mode="max")
    look_up(mode="mean", precision="fixed")


def test_long_bags_and_repeated_ids():
    long_bags = [range(5000), [7] * 5000, [1, 2] * 127, [3] * 128, [5, 5, 5]]
    table = random_table(5000, 64)
    table[7] = 2 * np.abs(table).max()
    write_inputs(table, long_bags * 4)
    for mode, precision in POOLINGS:
        look_up(mode=mode, precision=precision, options=["--batch", 3])


def test_wide_spreads_between_rows_and_columns():
    random = np.random.default_rng(1)
    table = random_table(500, 70) * 10.0 ** random.uniform(-15, 15, (500, 1))
    table *= 10.0 ** random.uniform(-15, 15, 70)
    table[::9], table[:, 5], table[1::2, 6] = 0, 0, 0
    write_inputs(table, random_bags(2000, 500))
    look_up()
    look_up(precision="fixed")
    table = random_table(500, 8)
    table[3, 2], table[4], table[:, 7] = 1e30, 1e-42, table[:, 7] * 1e-40
    write_inputs(table, random_bags(2000, 500) + [[4], [4, 4]])
    look_up()


def test_nan_and_infinities():
    table = random_table(200, 66)
    table[0, 0], table[1, 1], table[2, 1], table[3, 65] = np.nan, np.inf, -np.inf, np.inf
    table[5:7, 9] = 3e38
    write_inputs(table, random_bags(1000, 200) + [[1, 2], [1, 1], [2, 9], [0], [5, 6]])
    for mode, precision in POOLINGS:
        look_up(mode=mode, precision=precision)
    look_up(switch="bridge")


def test_foreign_layouts_on_several_ranks():
    table, bags = random_table(1000, 20).astype(np.float16), random_bags(700, 1000)
    write_inputs(table.astype(np.float32), bags)
    expected = look_up(3, precision="fixed")["sums"]
    np.save("table.npy", np.asfortranarray(table.astype(">f2")))
    np.save("i.npy", np.concatenate(bags).astype(np.int32))
    np.save("o.npy", np.cumsum([0] + [len(bag) for bag in bags[:-1]]))
    measure(3, [], [XGATHER, "lookup", "--table", "table.npy", "--indices", "i.npy", "--offsets",
                    "o.npy", "--no-last-offset", "--precision", "fixed", "--out", "sums.npy"])
    assert np.array_equal(np.load("sums.npy"), expected)


def test_containers_that_the_ranks_divide():
    """From 32 MB on, each rank reads only its own blocks."""
    bits = np.zeros((270000, 64), np.uint16)
    bits[::97] = bfloat16_bits(random_table(len(bits[::97]), 64))
    table = (bits.astype(np.uint32) << 16).view(np.float32)
    write_inputs(table, [bag * 97 for bag in random_bags(700, len(bits) // 97)])
    write_safetensors("model", other=bits[:3], weight=bits)
    np.savez("stored.npz", table)
    np.savez_compressed("deflated.npz", table)
    for path in "model:weight", "stored.npz", "deflated.npz":
        measure(3, [], [*lookup_with("--table", path), "--layout", "rows"])
        checked_sums()


def test_rank_0_reads_a_pipe_for_all():
    run(XGATHER, "generate", "--table", "table.npy", "--bags", "bags", "--dim", 2, "--count", 60000)
    os.mkfifo("pipe")
    for script in ['((RANK)) || cat bags >pipe & "$@" pipe', 'cat bags | "$@" -']:
        run_lab("star:3", [], ["bash", "-c", script, "-", *LOOKUP[:4], *LOOKUP[6:], "--bags"])
        checked_sums()


ktap.run_tests(globals())
