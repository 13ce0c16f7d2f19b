# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The sort's throughput against key range and data size, with a panel for each regime."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from harness import REGIMES, Runs, best

AXES = {"range": "Key range, bits", "size": "Keys"}
LINES = [("xgather", "xgather", "o-"), ("mpi", "MPI sort", "s--")]


def typeset(label: str) -> str:
    """With a power as a superscript."""
    return " ".join(word[0] + word[2:].translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
                    if word.startswith("2^") else word for word in label.split())


def draw(by_regime: dict[str, dict[str, Runs]], section: str) -> Figure:
    figure = Figure(figsize=(4.5 * len(by_regime), 3), layout="constrained")
    for panel, (regime, by_case) in zip(figure.subplots(1, len(by_regime), squeeze=False)[0],
                                        by_regime.items()):
        labels = list(map(typeset, by_case))
        for contender, name, style in LINES:
            panel.plot([label.split()[0] for label in labels],
                       [best(runs, contender) for runs in by_case.values()], style, label=name)
        panel.set(title=", ".join([REGIMES[regime].title, *labels[0].split(", ")[1:]]),
                  xlabel=AXES[section], ylabel="GB/s", yscale="log")
        panel.yaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
        panel.grid(alpha=0.3)
        panel.legend()
    return figure


def draw_sorts(samples: dict[str, dict[str, dict[str, Runs]]], directory: Path) -> None:
    # Text stays text, and the same figures give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "xgather"})
    for section in AXES.keys() & samples.keys():
        draw(samples[section], section).savefig(directory / f"sort-{section}.svg",
                                                metadata={"Date": None, "Creator": None})
