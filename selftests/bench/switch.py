# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Time the XDP programs with xgather bench switch, which checks the switch's counters.

The module's adders are timed in user space, alone and in the whole switch.
"""

import argparse
import json
import math
import statistics
from pathlib import Path
from typing import Any

import harness
from harness import PROGRAMS, Table, format_number
from programs import XGATHER, run

SHARED = "--threads 2 --one-requester"
SCENARIOS = [
    "pass", "forward", "hit", "hit --ids zipf", "hit --cells decayed", "hit --precision fixed",
    "hit --bag 2", "hit --rows 100000", "miss", "reduce", "reduce --cells decayed",
    "reduce --frame-bytes 3400", "forward --threads 2", "hit --threads 2", "reduce --threads 2",
    f"hit {SHARED}", f"reduce {SHARED}",
]
FRAMES = {"pass": 200000, "forward": 200000, "hit": 3000, "miss": 3000, "reduce": 20000}
COLUMNS = {"ns_per_frame": "ns a frame", "ns_per_row": "ns a row", "mrows_per_s": "M rows/s",
           "gbit_per_s": "Gbit/s", "bare_ns": "bare program's ns", "ratio": "ratio"}

# "scenarios" has each one's runs by column, and "adders" and "simd" a table each.
Samples = dict[str, Any]


def collect(args: argparse.Namespace, scratch: Path) -> Samples:
    scenarios: dict[str, harness.Runs] = {scenario: {} for scenario in SCENARIOS}
    for scenario in SCENARIOS * args.runs:
        words = scenario.split()
        result = json.loads(run(XGATHER, "bench", "switch", "--json", "--frames", FRAMES[words[0]],
                                "--scenario", *words))["results"][0]
        if result.get("rows_per_s"):
            result["mrows_per_s"] = result["rows_per_s"] / 1e6
        for column in [*COLUMNS, "handled_mpps"]:
            if result.get(column):
                scenarios[scenario].setdefault(column, []).append(result[column])
    return {"scenarios": scenarios,
            "adders": [line.split("\t") for line in run(PROGRAMS / "adders").splitlines()],
            "simd": [line.split("\t") for line in run(PROGRAMS / "simd_switch").splitlines()]}


def figure(samples: Samples, scenario: str, column: str) -> float:
    return float(statistics.median(samples["scenarios"][scenario][column]))


def two_core_gain(samples: Samples | None) -> float:
    """At worst, when both cores work for one requester."""
    return min(figure(samples, f"{scenario} {SHARED}", "handled_mpps")
               / figure(samples, scenario, "handled_mpps")
               for scenario in ("hit", "reduce")) if samples else math.nan


def tables(samples: Samples) -> list[Table]:
    table = [["--scenario", *COLUMNS.values()]]
    for scenario, runs in samples["scenarios"].items():
        table.append([scenario, *(format_number(figure(samples, scenario, column))
                                  if column in runs else "" for column in COLUMNS)])
    return [table, samples["adders"], samples["simd"]]


if __name__ == "__main__":
    harness.main(harness.new_parser(__doc__).parse_args(), collect, tables)
