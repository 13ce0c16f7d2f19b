#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather lookup with every layout, with several tables, and with large files."""

import re
from pathlib import Path

import numpy as np

import ktap
from lookups import LOOKUP, assert_refused, checked_sums, random_bags, random_table, write_inputs
from oracle import Oracle, read_bags
from programs import XGATHER, lab_command, link_bytes, measure, run


def layouts(report):
    return [table["layout"] for table in report["tables"]]


def test_every_layout_gives_the_same_bits():
    write_inputs(random_table(500, 70).astype(np.float16), random_bags(1000, 500))
    results = set()
    for given, taken in [("rows", "4x1,switched"), ("rows,direct", "4x1,direct"),
                         ("columns", "1x4,direct"), ("2x2", "2x2,direct"), ("3x1", "3x1,switched"),
                         ("whole", "1x1,direct"), ("copied", "copied")]:
        report = measure(4, [], [*LOOKUP, "--precision", "fixed", "--layout", given])
        results.add(checked_sums(precision="fixed").tobytes())
        assert layouts(report) == [taken]
        assert (report["vectors_merged"] > 0) == taken.endswith("switched"), report
    assert len(results) == 1


def test_the_plan_follows_the_fabric():
    run(XGATHER, "generate", "--table", "table.npy", "--bags", "bags", "--count", 2048)
    for lab, route in [([], "switched"), (["--switch", "bridge"], "direct"),
                       (["--nominal-rate", "100gbit"], "direct")]:
        report = measure(4, lab, [*LOOKUP, "--show-plan"])
        checked_sums()
        assert layouts(report)[0].endswith(route) and "Table 0 (100000 x 64" in report["plan"]
        assert (report["cache_hits"] > 0) == (route == "switched"), report


def test_replicas_still_fetch_a_batchs_hot_rows_once():
    table = random_table(5000, 70)
    table[7, 3] = np.inf
    write_inputs(table, [[7, 8, *bag] for bag in random_bags(2000, 5000)])
    for options, least, most in ([], 3500, 8000), (["--host-cache", 0], 0, 0):
        report = measure(8, ["--nominal-rate", "10mbit"], [*LOOKUP, "--layout", "1x4x2", *options])
        checked_sums()
        assert least <= report["host_total"]["host_cache_hits"] <= most, report


def several_tables(shapes, samples):
    command = [XGATHER, "lookup"]
    for i, (rows, dim) in enumerate(shapes):
        write_inputs(random_table(rows, dim), random_bags(samples + i, rows)[:samples])
        command += ["--table", Path("table.npy").rename(f"{i}.npy"),
                    "--bags", Path("bags").rename(f"{i}.txt"), "--out", f"{i}.out.npy"]
    return command


def check_outputs(count):
    for i in range(count):
        oracle = Oracle(np.load(f"{i}.npy"), *read_bags(f"{i}.txt"))
        oracle.check(np.load(f"{i}.out.npy"))
        Path(f"{i}.out.npy").unlink()


def test_several_tables_and_the_host_cache():
    command = several_tables([(50000, 16), (3, 100), (200, 8)], 3001)
    report = measure(4, [], command)
    check_outputs(3)
    assert layouts(report) == ["4x1,switched", "copied", "copied"] and report["bags"] == 3 * 3001
    report = measure(4, [], [*command, "--host-cache", 0])
    check_outputs(3)
    assert "copied" not in layouts(report) and not report["host_total"]["host_cache_hits"]
    plan = run(*lab_command(4, [], [*command, "--layout", "whole", "--show-plan"]))
    check_outputs(3)
    assert re.findall(r"whole on rank (\d)", plan) == ["0", "1", "2"], plan


def test_two_hundred_tables():
    measure(3, ["--switch", "bridge"], several_tables([(100 + i, 4) for i in range(200)], 50))
    check_outputs(200)


def test_half_precision_halves_the_vectors():
    write_inputs(random_table(5000, 64), [[row] for row in range(5000)])
    traffic = link_bytes(measure(4, [], LOOKUP))
    assert link_bytes(measure(4, [], [*LOOKUP, "--precision", "half"])) < 0.6 * traffic
    assert np.allclose(np.load("sums.npy"), np.load("table.npy"), rtol=2 ** -8, atol=0)


def test_each_rank_reads_its_share_of_a_large_file_in_few_calls():
    rows, hosts = 300001, 4
    table = np.random.default_rng(1).integers(-999, 999, (rows, 64))
    ids = np.arange(rows)[::-37]
    Path("bags").write_text("\n".join(map(str, ids)))
    counted = ["bash", "-c", '"$@" >/dev/null && cat /proc/$$/io', "rank", *LOOKUP]
    for dtype, order, layout in ("f4", "C", "rows"), ("f2", "C", "2x2"), (">f4", "F", "3x1"):
        np.save("table.npy", table.astype(dtype, order))
        counts = run(*lab_command(hosts, [], [*counted, "--layout", layout]))
        assert np.array_equal(np.load("sums.npy"), table[ids])
        sizes, calls = (re.findall(rf"{name}: (\d+)", counts) for name in ("rchar", "syscr"))
        assert len(sizes) == hosts and max(map(int, calls)) < 2000, counts
        assert max(map(int, sizes)) < 0.35 * Path("table.npy").stat().st_size, counts
    table = table[:100000].astype(np.float64)
    table[99000, 5] = 1e300
    write_inputs(table, [[0]])
    assert_refused(lab_command(hosts, [], LOOKUP), "table.npy: row 99000, column 5")


ktap.run_tests(globals())
