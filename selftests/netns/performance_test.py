#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The page of figures is made of its samples, and the wide benchmarks run."""

import json
import re
import shutil
import sys
from pathlib import Path

import ktap
from programs import run

ROOT = Path(__file__).resolve().parent.parent.parent


def benchmark(script, *options):
    return run(sys.executable, ROOT / f"selftests/bench/{script}.py", *options)


def test_verdicts_and_losses_follow_the_samples():
    results = json.loads((ROOT / "docs/performance.json").read_text())
    for rate, cells, loses in (281, "2.81x | met", False), (50, "0.50x | **missed**", True):
        for runs in results["lookups"]["samples"]["link"].values():
            runs.update({name: [100] for name in runs}, xgather=[1, rate + 0.1, 1e6])
        Path("performance.json").write_text(json.dumps(results))
        benchmark("performance", "--parts", "none", "--docs", ".")
        page = Path("performance.md").read_text()
        assert f"| **Lookups** / best MPI, link-bound | ≥ 2.8x | {cells} |" in page, page
        assert ("| Lookups: xgather / best MPI | link-bound |" in page) == loses, page
    assert "MPI sort" in Path("sort-size.svg").read_text()


def test_a_part_is_measured_alone():
    before = json.loads(Path(shutil.copy(ROOT / "docs/performance.json", ".")).read_text())
    benchmark("performance", "--parts", "binding", "--runs", 1, "--docs", ".")
    after = json.loads(Path("performance.json").read_text())
    assert [name for name in after if after[name] != before[name]] == ["binding"]
    rate, = after["binding"]["samples"]["wire"]["generated"]["xgather"]
    assert f"| C, bags/s | {rate:,.0f} |" in Path("performance.md").read_text()


def test_shapes_and_latency():
    output = benchmark("wide", "--runs", 1, "--regimes", "wire", "--cases", "batch 1", "weights")
    assert re.search(r"99th percentile( +[\d,]+){2} +[\d.]+x", output), output
    assert re.search(r"weights +[\d,]+( +[\d.]+x){2}\n", output), output


def test_table_calls_from_c_and_python():
    output = benchmark("calls", "--runs", 1, "--groups", "table")
    assert output.count("→") == 1 + 6 * 2, output


ktap.run_tests(globals())
