# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Fills in performance.md.in, where each ${name} is a table or a figure."""

import re
import string
from pathlib import Path
from typing import Any, Iterable

import bench
import calls
import exchanger
import plots
import switch
import targets
import wide
from harness import Table, format_number
from train import Training

TEMPLATE = Path(__file__).with_name("performance.md.in")
DRIVER_NS = 100  # assumed, for each frame that arrives
SUM_BITS = 64 * 32
PORT_GBITS = 25, 100


def markdown(table: Table) -> str:
    """Columns of figures are aligned to the right."""
    rule = ["--:" if all(re.fullmatch(r"[^a-wyz]*", cell) for cell in column[1:]) else "---"
            for column in zip(*table)]
    rule[0] = "---"
    return "\n".join(f"| {' | '.join(row)} |" for row in (table[0], rule, *table[1:]))


def joined(tables: Iterable[Table]) -> Table:
    """One table, in which each later heading is a row in bold."""
    first, *others = tables
    return [*first, *(row for heading, *rows in others
                      for row in ([f"**{heading[0]}**", *[""] * len(heading[1:])], *rows))]


def ports_table(samples: switch.Samples) -> Table:
    table = [["Each port is full of", "Gbit/s a core",
              *(f"{size} GbE ports" for size in PORT_GBITS)]]
    for traffic, scenario, bag in (("frames to forward", "forward", 0),
                                   ("owners' vectors to merge", "reduce", 0),
                                   ("sums of 2 cached rows", "hit --bag 2", 2),
                                   ("sums of 16 cached rows", "hit", 16)):
        gbits = (switch.figure(samples, scenario, "mrows_per_s") / bag * SUM_BITS / 1e3 if bag
                 else switch.figure(samples, scenario, "gbit_per_s"))
        frame_ns = switch.figure(samples, scenario, "ns_per_frame")
        gbits *= frame_ns / (frame_ns + DRIVER_NS)
        table.append([traffic, format_number(gbits),
                      *(f"{gbits / size:.2g}" for size in PORT_GBITS)])
    return table


def tables_of(parts: targets.Parts) -> dict[str, Table]:
    scenarios, adders = switch.tables(parts["switch"])
    return {
        "targets": targets.targets_table(parts),
        "losses": targets.losses_table(parts),
        "lookups": joined([*bench.tables(bench.Workload, parts["lookups"]),
                           *bench.tables(bench.Workload, parts["unshaped"])]),
        "training": next(bench.tables(Training, parts["training"])),
        "binding": next(bench.tables(Training, parts["binding"])),
        "latency": wide.latency_table(parts["wide"]),
        "wide": wide.matrix_table(parts["wide"]),
        "calls": calls.tables(parts["calls"])[0],
        "sort": exchanger.tables(parts["sort"] | parts["large"])[0],
        "switch": scenarios,
        "adders": adders,
        "ports": ports_table(parts["switch"]),
        **parts["ablation"], **parts["stress"], **parts["soak"],
    }


def write(results: dict[str, Any], directory: Path) -> None:
    parts = {name: result["samples"] for name, result in results.items()}
    tables = tables_of(parts)
    tables["parts"] = [["Part", *results],
                       ["Runs", *(str(result["runs"]) for result in results.values())],
                       ["Minutes", *(f"{result['seconds'] / 60:.1f}"
                                     for result in results.values())]]
    verdicts = [row[-1] for row in tables["targets"][1:]]
    text = string.Template(TEMPLATE.read_text()).substitute(
        {name: markdown(table) for name, table in tables.items()},
        machine="; ".join(sorted({result["machine"] for result in results.values()})),
        met=f"{verdicts.count('met')} of {len(verdicts)}", driver_ns=DRIVER_NS,
        runs=results["lookups"]["runs"],
        interface_runs=min(wide.INTERFACE_RUNS, results["wide"]["runs"]))
    (directory / "performance.md").write_text(text)
    plots.draw_sorts(parts["plots"], directory)
