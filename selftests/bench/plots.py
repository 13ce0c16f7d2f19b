# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The sort's throughput against key range or data size, with a panel for each regime."""

import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench import REGIMES

AXES = {"range": "Key range, bits", "size": "Keys"}
LINES = [("xgather", "xgather", "o-"), ("peer", "MPI sort", "s--")]


def draw(by_regime: dict[str, dict[str, dict[str, list[float]]]], section: str, path: Path) -> None:
    # Text stays text, and the same figures give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "xgather"})
    figure = Figure(figsize=(4.5 * len(by_regime), 3.2), layout="constrained")
    for panel, (regime, by_case) in zip(figure.subplots(1, len(by_regime), squeeze=False)[0],
                                        by_regime.items()):
        ticks = [label.split()[0] for label in by_case]
        for contender, name, style in LINES:
            panel.plot(ticks, [statistics.median(runs[contender]) for runs in by_case.values()],
                       style, label=name)
        panel.set(title=REGIMES[regime][0], xlabel=AXES[section], ylabel="GB/s", yscale="log")
        panel.yaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
        panel.grid(alpha=0.3)
        panel.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})
