#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The page of figures is made of its samples, and the other benchmarks run."""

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


def write_page(parts, *options):
    Path("docs").mkdir(exist_ok=True)
    shutil.copy(ROOT / "README.md", ".")
    Path("docs/performance.json").write_text(json.dumps(parts))
    benchmark("performance", "--docs", "docs", *(options or ["--parts", "none"]))
    return Path("docs/performance.md").read_text()


def part(samples):
    return {"runs": 3, "seconds": 1, "machine": "a test", "samples": samples}


def test_the_page_and_the_readme_are_up_to_date():
    page = write_page(json.loads((ROOT / "docs/performance.json").read_text()))
    for name, text in ("docs/performance.md", page), ("README.md", Path("README.md").read_text()):
        assert text == (ROOT / name).read_text(), f"{name}: run make performance PARTS=none"
    assert "MPI sort" in Path("docs/sort-size.svg").read_text()


def test_verdicts_follow_the_samples():
    for rate, cells in (201, "2.01x | met"), (199.9, "1.99x | **missed**"):
        runs = {"xgather": [1, rate + 0.01, 1e6], "mpi": [100]}
        page = write_page({"lookups": part({"link": {"one": runs, "another": runs}})})
        assert f"| Lookups / best MPI: traces | link-bound | ≥ 2x | {cells} |" in page, page
        assert "| Lookups / best MPI: traces | large | ≥ 4x |  | not measured |" in page, page
        assert f"over best MPI | {cells[:5]} |" in Path("README.md").read_text()


def test_the_buyers_table_scales_what_was_measured():
    cpu = {"switched:switch_cpu": [4e-6], "switched:host_cpu": [2e-6], "mpi:host_cpu": [3e-6]}
    page = write_page({
        "hosts": part({"16@40mbit": {"generated": {"xgather": [1e5], "switched": [1e5],
                                                   "mpi": [5e4]}}}),
        "cpu-hosts": part({"16@jumbo": {"generated": cpu}})})
    # At 10 Gbit/s, 25 million bags a second need 100 cores of the switch, which has 64.
    assert "| 16 | 10 | 2.0x | 100 | 3.1 | 2.3 | 1.3x |" in page, page
    assert "over best MPI" in Path("docs/gain-hosts.svg").read_text()


def test_a_part_is_measured_alone():
    before = {"lookups": part({"link": {"one": {"xgather": [2], "mpi": [1]}}})}
    page = write_page(before, "--parts", "calls", "--runs", 1)
    after = json.loads(Path("docs/performance.json").read_text())
    assert list(after) == ["lookups", "calls"] and after["lookups"] == before["lookups"]
    assert re.search(r"\| update, Adagrad( \| [\d.,]+){2} \|", page), page


def test_the_exchangers_peers():
    output = benchmark("exchanger", "--runs", 1, "--size", 16, "--regimes", "jumbo", "--sections",
                       "wide")
    assert re.search(r"Jumbo: 2\^13 keys of 64 bits( +[\d.]+){2} +[\d.]+x", output), output


ktap.run_tests(globals())
