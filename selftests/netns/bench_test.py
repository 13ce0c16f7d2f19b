#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The demo and the benchmark run, and the MPI peers are right."""

import json
import re
import sys
from pathlib import Path

import ktap
from lookups import checked_sums, random_bags, random_table, write_inputs
from programs import BUILD, lab_command, run

SELFTESTS = Path(__file__).resolve().parent.parent


def test_demo():
    output = run(sys.executable, SELFTESTS / "demo/demo.py")
    per_row, bridge, switch = map(int, re.findall(r"(\d+) MB .* all right", output))
    assert per_row > bridge > switch and "with 0 proof failures" in output, output


def test_the_table_is_made_of_the_samples():
    write_inputs(random_table(1, 1), random_bags(2000, 500))
    output = run(sys.executable, SELFTESTS / "bench/bench.py", "--traces", "bags", "--runs", 1,
                 "--regimes", "wire", "--samples", "samples.json")
    rates = {name: runs[0] for name, runs
             in json.loads(Path("samples.json").read_text())["wire"]["bags"].items()}
    shown = float(re.search(r"xgather / best MPI +([\d.]+)x", output)[1])
    assert len(rates) == 7, rates
    assert abs(shown - rates["xgather"] / max(rates["partial"], rates["distinct"])) < 0.011, output


def test_peers_with_an_odd_dim_and_a_cache_that_overflows():
    write_inputs(random_table(600000, 3), random_bags(50000, 600000))
    schemes = ["partial", "distinct", "cached"]
    run(*lab_command(3, ["--switch", "bridge", "--mpi"],
                     [BUILD / "mpi_lookup", "table.npy", "bags",
                      *(word for scheme in schemes for word in (scheme, f"{scheme}.npy"))]))
    for scheme in schemes:
        Path(f"{scheme}.npy").rename("sums.npy")
        checked_sums()


def test_every_contender_trains_the_table_that_the_oracle_does():
    write_inputs(random_table(1, 1), random_bags(3200, 500))
    run(sys.executable, SELFTESTS / "bench/train.py", "--traces", "bags", "--runs", 1,
        "--regimes", "wire", "--samples", "samples.json")
    assert set(json.loads(Path("samples.json").read_text())["wire"]["bags"]) == {
        "xgather", "per-row", "partial", "distinct"}


ktap.run_tests(globals())
