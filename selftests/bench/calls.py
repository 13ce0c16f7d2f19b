# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Time the calls that make, change and save a table, at one size and at ten times that."""

import argparse
import statistics
from pathlib import Path

import numpy as np

import harness
from harness import PROGRAMS, REGIMES, Runs, Table, format_number
from oracle import Array
from programs import XGATHER, Failed, lab_command, run

HOSTS, LINKS = REGIMES["wire"].hosts, REGIMES["wire"].options
SIZES = 65536, 655360
# These are table_calls.c's.
BAG, RATE = 16, 0.125
CALLS = ["create a table", "load", "replace rows", "update, SGD", "update, Adagrad", "save"]

# Seconds, by call and rows.
Samples = dict[str, Runs]


def changed(table: Array) -> Array:
    count = len(table) // HOSTS // BAG // 4 * BAG
    gradient = np.zeros((len(table), 1))
    for rank in range(HOSTS):
        table[rank * count // 2:][:count] = rank + 1
        gradient[rank * count // 2:][:count] += rank + 1
    # Adagrad's first step is the rate, whatever the gradient's size.
    table -= RATE * (gradient + np.sign(gradient))
    return table


def collect(args: argparse.Namespace, scratch: Path) -> Samples:
    samples: Samples = {call: {} for call in CALLS}
    loaded, saved = scratch / "loaded.npy", scratch / "saved.npy"
    for rows in SIZES:
        run(XGATHER, "generate", "--table", loaded, "--rows", rows)
        expected = changed(np.load(loaded))
        for _ in range(args.runs):
            output = run(*lab_command(HOSTS, LINKS, [PROGRAMS / "xg_table_calls", loaded, saved]))
            if not np.abs(np.load(saved, "r") - expected).max() < 1e-5:
                raise Failed("the saved table is wrong")
            saved.unlink()
            for call, seconds in zip(CALLS, output.split(), strict=True):
                samples[call].setdefault(f"{rows:,} rows", []).append(float(seconds))
    return samples


def tables(samples: Samples) -> list[Table]:
    return [[["Milliseconds", *samples[CALLS[0]]],
             *([call, *(format_number(1e3 * statistics.median(seconds))
                        for seconds in runs.values())] for call, runs in samples.items())]]


if __name__ == "__main__":
    harness.main(harness.new_parser(__doc__).parse_args(), collect, tables)
