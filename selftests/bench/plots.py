# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The plots of the performance page."""

import math
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

import bench
from harness import REGIMES, Runs, best, regime_named
from results import Results

SORT_AXES = {"range": "Key range, bits", "size": "Keys"}
SORT_LINES = [("xgather", "xgather", "o-"), ("mpi", "MPI sort", "s--")]
GAIN_LINES = [("xgather", "mpi", "xgather, over best MPI", "o-"),
              ("switched", "mpi", "xgather held to the switch, over best MPI", "s-"),
              ("xgather", "no-switch", "xgather, over itself with no switch", "^-")]


def typeset(label: str) -> str:
    """With a power as a superscript."""
    return " ".join(word[0] + word[2:].translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
                    if word.startswith("2^") else word for word in label.split())


def draw_sort(by_regime: dict[str, dict[str, Runs]], section: str) -> Figure:
    figure = Figure(figsize=(4.5 * len(by_regime), 3), layout="constrained")
    for panel, (regime, by_case) in zip(figure.subplots(1, len(by_regime), squeeze=False)[0],
                                        by_regime.items()):
        labels = list(map(typeset, by_case))
        for contender, name, style in SORT_LINES:
            panel.plot([label.split()[0] for label in labels],
                       [best(runs, contender) for runs in by_case.values()], style, label=name)
        panel.set(title=", ".join([REGIMES[regime].title, *labels[0].split(", ")[1:]]),
                  xlabel=SORT_AXES[section], ylabel="GB/s", yscale="log")
        panel.yaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
        panel.grid(alpha=0.3)
        panel.legend()
    return figure


def draw_gains(title: str, axis: str, measured: dict[str, Runs],
               modelled: dict[str, dict[str, float]]) -> Figure:
    """Both are by the label of a point. The model has bytes, and the runs have rates."""
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    panel, places = figure.subplots(), list(dict.fromkeys([*modelled, *measured]))
    for number, (ours, theirs, name, style) in enumerate(GAIN_LINES):
        gains = [bench.ratio(measured.get(place, {}), ours, theirs) for place in places]
        if not all(map(math.isnan, gains)):
            panel.plot(places, gains, style, color=f"C{number}", label=name)
    if modelled:
        panel.plot(list(modelled), [row["mpi"] / row["switched"] for row in modelled.values()], ":",
                   color="C1", label="held to the switch, by bytes alone")
    panel.axhline(1, color="black", linewidth=0.8)
    panel.set(title=title, xlabel=axis, ylabel="Speed-up", ylim=0)
    panel.yaxis.set_major_formatter("{x:g}x")
    panel.grid(alpha=0.3)
    panel.legend()
    return figure


def save(figures: dict[str, Figure], directory: Path) -> None:
    # Text stays text, and the same figures give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "xgather"})
    for name, figure in figures.items():
        figure.savefig(directory / f"{name}.svg", metadata={"Date": None, "Creator": None})


def of_sorts(samples: dict[str, dict[str, dict[str, Runs]]]) -> dict[str, Figure]:
    return {f"sort-{section}": draw_sort(samples[section], section)
            for section in SORT_AXES.keys() & samples.keys()}


def of_lookups(results: Results) -> dict[str, Figure]:
    figures = {}
    by_hosts = {str(regime_named(regime).hosts): runs["generated"]
                for regime, runs in results.parts.get("hosts", {}).items()}
    by_rate = {regime.partition("@")[2].replace("veth", "unshaped"): runs["generated"]
               for regime, runs in results.parts.get("rates", {}).items()}
    if by_hosts:
        figures["gain-hosts"] = draw_gains("Lookups, when links are the limit", "Hosts", by_hosts,
                                           results.parts.get("bytes", {}))
    if by_rate:
        hosts = regime_named(next(iter(results.parts["rates"]))).hosts
        figures["gain-rate"] = draw_gains(
            f"Lookups, with {hosts} hosts and the switch on the same cores",
            "Rate of each link, a second", by_rate, {})
    return figures
