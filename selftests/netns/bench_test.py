#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The demo and the benchmark run, the MPI peer is right in every layout, and the check can fail."""

import json
import re
import sys
from pathlib import Path

import numpy as np

import ktap
from binding import raises
from lookups import random_bags, random_table, write_inputs
from oracle import pool
from programs import Failed, run

SELFTESTS = Path(__file__).resolve().parent.parent
sys.path.append(str(SELFTESTS / "bench"))
import bench  # noqa: E402
import contenders  # noqa: E402
import planner  # noqa: E402
from harness import regime_named  # noqa: E402
from planner import Layout, Plan  # noqa: E402
from workloads import GROUPS, TableSpec, Workload, inputs_of  # noqa: E402

# The last step is short of a batch on one host, and has none on two others.
TABLES = Workload((TableSpec(5, 1), TableSpec(3001, 7), TableSpec(700, 2)), 300, 64, dim=76,
                  batch=16, hosts=6)
SETTING = contenders.Setting(regime_named("wire"), Path())


def test_demo():
    output = run(sys.executable, SELFTESTS / "demo/demo.py")
    per_row, bridge, switch, peer = map(int, re.findall(r"(\d+) MB .* all right", output))
    assert per_row > bridge > switch and per_row > peer, output
    assert re.search(r"served [1-9].* merged [1-9].*\nwith 0 proof failures", output), output


def test_the_table_is_made_of_the_samples():
    write_inputs(random_table(1, 1), random_bags(2000, 500))
    names = ["xgather", "no-switch", "per-row", "command", "mpi", "mpi-cache"]
    output = run(sys.executable, SELFTESTS / "bench/bench.py", "--traces", "bags", "--runs", 1,
                 "--regimes", "4@wire", "--cpu", "--samples", "samples.json",
                 "--contenders", *names)
    runs = json.loads(Path("samples.json").read_text())["4@wire"]["bags"]
    shown = float(re.search(r"xgather / mpi +([\d.]+)x", output)[1])
    assert abs(shown - runs["xgather"][0] / runs["mpi"][0]) < 0.011, output
    assert all(runs[f"{name}:{node}_cpu"][0] > 0 for name in names for node in ("host", "switch"))


def test_the_peer_is_right_in_every_layout():
    runs = []
    for training in False, True:
        inputs = inputs_of(TABLES._replace(training=training))
        for transport, alone_from in zip(contenders.TRANSPORTS, (0, 1, 2, 0)):
            lines = 0 if training or not alone_from else 64
            for layouts in ((Layout(), Layout(3, alone_from, lines, 2, (5, 0, 3, 1, 2, 4)),
                             Layout(1, alone_from, lines, 1, (2,))),
                            (Layout(6, alone_from, 0, 1, tuple(range(6))),
                             Layout(1, alone_from, lines, 4, (1, 2, 3, 4)),
                             Layout(1, 0, 0, 1, (1,)))):
                runs.append((inputs, f"{transport} {Plan(0, layouts).text()}"))
    assert len(contenders.run_mpi(SETTING, runs)) == 16


def test_only_disturbed_runs_are_repeated():
    launches = []

    def launch(runs):
        launches.append(runs)
        return (({"rate": len(launches)}, run <= len(launches)) for run in runs)

    assert contenders.undisturbed(launch, [2, 1, 9]) == [{"rate": 2}, {"rate": 1}, {"rate": 4}]
    assert launches == [[2, 1, 9], [2, 9], [9], [9]]


def test_a_peer_may_cut_its_batches_up_and_xgather_may_not():
    chosen = {"small": TABLES._replace(batch=4), "large": TABLES._replace(batch=64),
              "other": TABLES._replace(batch=64, dim=1)}
    samples = {"small": {"xgather": [9], "mpi": [4]}, "large": {"xgather": [6], "mpi": [2]},
               "other": {"xgather": [6], "mpi": [2]}}
    bench.offer_smaller_batches(chosen, samples)
    assert [bench.ratio(runs, "xgather", "mpi") for runs in samples.values()] == [2.25, 1.5, 3]


def test_the_peer_gets_no_more_than_its_share_of_memory():
    plan = Plan(0, (Layout(), Layout(), Layout(1, 0, 0, 1, (0,))))
    with raises(Failed, "exceed the budget"):
        contenders.run_mpi(SETTING, [(inputs_of(TABLES), f"sleep direct {plan.text()}")])


def test_xgather_passes_the_same_check_from_c_and_from_pytorch():
    small = TABLES._replace(hosts=3)
    contenders.run_once("xgather", SETTING, [
        small._replace(training=True), small._replace(mode="mean"), small._replace(mode="max"),
        small._replace(weighted=True), small._replace(precision="fixed")])
    contenders.run_once("torch", SETTING, [small._replace(training=True)])


def test_the_check_refuses_a_sum_just_past_the_bound_and_a_lost_update():
    def sums_of(inputs):
        cells = [inputs.cells(table) for table in range(3)]
        return np.vstack([np.hstack([pool(np.add, table, *bags)
                                     for table, bags in zip(cells, inputs.bags(step, host))])
                          for step in range(len(inputs.entries)) for host in range(6)]
                         ).astype(np.float32)

    inputs = inputs_of(TABLES)
    inputs.check("NumPy", sums_of(inputs))
    # Seven cells below 1 allow 56 x 2^-24, and a lone row allows nothing.
    for column, error in (80, 60 * 2.0 ** -24), (0, 2.0 ** -23), (200, np.nan):
        sums = sums_of(inputs)
        sums[363, column] += error
        with raises(Failed, f"sample 363, table {column // 76}, column {column % 76}"):
            inputs.check("NumPy", sums)
    one_step = inputs_of(TABLES._replace(training=True, samples=96, warm_samples=0))
    with raises(Failed, "sample 1"):
        one_step.check("NumPy", sums_of(one_step))


def test_the_planner_finds_the_known_layouts():
    def best(workload, cached=False):
        return planner.plans(inputs_of(workload._replace(hosts=16)), cached)[0]

    whole = best(Workload((TableSpec(1000, 8),) * 16, 2048, ids="uniform"))
    assert sorted(layout.owners for layout in whole.layouts if layout.slices) == [
        (host,) for host in range(15)], whole
    base = GROUPS["shapes"]["base"]
    assert best(base).layouts[0].slices >= 8, best(base)
    assert best(base, cached=True).link_bytes < best(base).link_bytes


ktap.run_tests(globals())
