#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Plot the report of `xgather bench pktgen --json`, against frame size or else threads."""

import argparse
import json
import sys
from typing import Any

from matplotlib.figure import Figure

PANELS = {"handled_mpps": "Into the switch (Mframes/s)",
          "out_gbit_per_s": "Out of the switch (Gbit/s)", "median_us": "Median latency (µs)"}
AXES = {"frame_bytes": "Largest IP packet (bytes)", "threads": "Threads"}


def plot(rows: list[dict[str, Any]]) -> Figure:
    x = "frame_bytes" if len({row["frame_bytes"] for row in rows}) > 1 else "threads"
    curves: dict[str, list[dict[str, Any]]] = {}
    for row in sorted(rows, key=lambda row: row[x]):
        label = row["scenario"] + (f", threads: {row['threads']}" if x != "threads" else "")
        curves.setdefault(label, []).append(row)
    figure = Figure(figsize=(13, 4), layout="constrained")
    for axes, (column, title) in zip(figure.subplots(1, len(PANELS)), PANELS.items()):
        for label, points in curves.items():
            axes.plot([row[x] for row in points], [row[column] for row in points], "o-",
                      label=label)
        axes.set(title=title, xlabel=AXES[x], xticks=sorted({row[x] for row in rows}))
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    figure.axes[0].legend(fontsize="small")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=argparse.FileType(), help="the JSON file, or -")
    parser.add_argument("picture", help="a file whose name ends in .svg, .png or .pdf")
    options = parser.parse_args()
    try:
        figure = plot(json.load(options.report)["results"])
    except (ValueError, KeyError, TypeError) as error:
        sys.exit(f"{options.report.name}: not a report of xgather bench pktgen ({error})")
    try:
        figure.savefig(options.picture)
    except (OSError, ValueError) as error:
        sys.exit(f"{options.picture}: {error}")


if __name__ == "__main__":
    main()
