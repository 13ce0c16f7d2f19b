# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The project's targets, and the cases in which a peer wins, from the samples of every part."""

import math
import statistics
from typing import Any, Iterator, NamedTuple

import bench
import calls
import exchanger
import switch
import wide
from harness import LINK_BYTES_PER_SECOND, REGIMES, Runs, Table, best, format_ratio

# The samples of each part of performance.py.
Parts = dict[str, Any]


class Target(NamedTuple):
    what: str
    measured: float
    least: float = 0
    most: float = math.inf
    unit: str = "x"

    def row(self) -> list[str]:
        """The figure is rounded towards a miss, so that it agrees with the verdict."""
        rounding = math.floor if self.least else math.ceil
        goal = f"≥ {self.least:g}" if self.least else f"≤ {self.most:g}"
        return [self.what, goal + self.unit,
                f"{rounding(self.measured * 100) / 100:.2f}{self.unit}",
                "met" if self.least <= self.measured <= self.most else "**missed**"]


def mean_ratio(by_workload: dict[str, Runs], ours: str, theirs: str) -> float:
    return statistics.geometric_mean(bench.ratios(by_workload, ours, theirs).values())


def worst_ratio(by_workload: dict[str, Runs]) -> float:
    return min(bench.ratios(by_workload, "xgather", "mpi").values())


def lookup_targets(parts: Parts) -> Iterator[Target]:
    link = parts["lookups"]["link"]
    yield Target("**Lookups** / best MPI, link-bound", mean_ratio(link, "xgather", "mpi"), 2.8)
    yield Target("… on the worst trace", worst_ratio(link), 1.5)
    yield Target("… / per-row get", mean_ratio(link, "xgather", "per-row"), 8)
    yield Target("With 8,192 lines / per-row get", mean_ratio(link, "small-cache", "per-row"), 4.6)
    yield Target("… / best MPI", mean_ratio(link, "small-cache", "mpi"), 1.7)
    for regime, least in ("wire", 2), ("veth", 1.25):
        yield Target(f"Lookups / best MPI, {REGIMES[regime].title.lower()}",
                     mean_ratio(parts["unshaped"][regime], "xgather", "mpi"), least)


def growths(parts: Parts) -> Iterator[tuple[float, str]]:
    """How much longer ten times the input takes."""
    for by_case in parts["wide"].values():
        yield 10 * best(by_case["base"], "c") / best(by_case["10x the bags"], "c"), "lookup"
    for call, by_scale in parts["calls"].items():
        small, large = map(calls.fastest, by_scale.values())
        yield from ((large[name] / small[name], call) for name in small if name != "mpi")


def wide_targets(parts: Parts) -> Iterator[Target]:
    for case in "no reuse", "no reuse, bags of 1":
        ratios = bench.ratios({case: parts["wide"]["link"][case]}, "c", "mpi")
        yield Target(f"Lookups / best MPI, link-bound, {case}", ratios[case], 0.9)
    for regime, by_case in parts["wide"].items():
        for percentile in wide.PERCENTILES:
            ours, theirs = wide.latencies(by_case["latency"], percentile)
            yield Target(f"Latency / best MPI's, {REGIMES[regime].title.lower()}, {percentile}",
                         ours / theirs, most=0.5)
    growth, call = max(growths(parts))
    yield Target(f"Time for ten times the input, at worst ({call})", growth, most=12)


def training_targets(parts: Parts) -> Iterator[Target]:
    link, wire = parts["training"]["link"], parts["binding"]["wire"]
    over_per_row = mean_ratio(link, "xgather", "per-row")
    yield Target("**Training** / per-row get and put: TRACI's figure", over_per_row, 3.25)
    yield Target("… twice that", over_per_row, 6.5)
    yield Target("… / best MPI", mean_ratio(link, "xgather", "mpi"), 1.25)
    yield Target("… on the worst trace", worst_ratio(link), 0.9)
    yield Target("`xgather.torch` / best Gloo", mean_ratio(link, "torch", "gloo"), 2)
    for what, by_workload, ours in (("`xgather.torch`, link-bound", link, "torch"),
                                    ("`xgather.torch`, wire frames", wire, "torch"),
                                    ("NumPy binding, wire frames", wire, "numpy")):
        yield Target(f"A step's time / C's: {what}", mean_ratio(by_workload, "xgather", ours),
                     most=1.1)


def exchange_targets(parts: Parts) -> Iterator[Target]:
    sorts = {regime: next(iter(by_case.values()))
             for regime, by_case in parts["sort"]["sort"].items()}
    for what, regime, least in (("**Sort** / MPI sort, link-bound", "link", 2),
                                ("… the higher goal", "link", 2.5),
                                ("Sort / MPI sort, wire frames", "wire", 1.5),
                                ("… the higher goal", "wire", 2),
                                ("Sort / MPI sort, open veth", "veth", 1)):
        yield Target(what, exchanger.ratio(sorts[regime]), least)
    yield Target("Sort's peak memory / a rank's share",
                 max(max(runs["memory"]) for runs in sorts.values()), most=2.5)
    reduce, exchange = parts["sort"]["collectives"]["link"].values()
    yield Target("All-reduce / Open MPI's, link-bound", exchanger.ratio(reduce), 1.5)
    yield Target("All-to-all / Open MPI's, link-bound", exchanger.ratio(exchange), 1)
    yield Target("… of the link's rate",
                 100 * best(exchange, "xgather") * 1e9 / LINK_BYTES_PER_SECOND, 85, unit="%")


def switch_targets(parts: Parts) -> Iterator[Target]:
    def figure(scenario: str, column: str) -> float:
        return switch.figure(parts["switch"], scenario, column)

    yield Target("**Switch**: other traffic's time / a bare pass", figure("pass", "ratio"),
                 most=1.25)
    yield Target("Forwarding's time / a bare redirect", figure("forward", "ratio"), most=1.25)
    for row, scenario in ("cached", "hit"), ("merged", "reduce"):
        yield Target(f"A {row} row's time / a bare add", figure(scenario, "ratio"), most=2.5)
        yield Target("… rows a second on a core", figure(scenario, "mrows_per_s"), 10, unit="M")
    yield Target("Two cores / one, at worst", min(
        figure(f"{scenario} --threads 2", "handled_mpps") / figure(scenario, "handled_mpps")
        for scenario in parts["switch"]["scenarios"]
        if f"{scenario} --threads 2" in parts["switch"]["scenarios"]), 1.8)


def targets_table(parts: Parts) -> Table:
    groups = lookup_targets, wide_targets, training_targets, exchange_targets, switch_targets
    return [["What", "Target", "Measured", ""],
            *(target.row() for group in groups for target in group(parts))]


def contests(parts: Parts) -> Iterator[tuple[str, str, dict[str, float]]]:
    """What was compared, in which regime, and xgather's speed over the peer's in each case."""
    for regime, by_workload in (parts["lookups"] | parts["unshaped"]).items():
        for label, ours, theirs in bench.Workload.rows:
            if theirs and bench.has(next(iter(by_workload.values())), ours, theirs):
                yield f"Lookups: {label}", regime, bench.ratios(by_workload, ours, theirs)
    for regime, by_case in parts["wide"].items():
        shapes = {name: runs for name, runs in by_case.items() if name != "latency"}
        yield "Other shapes / best MPI", regime, bench.ratios(shapes, "c", "mpi")
        latencies = {name: wide.latencies(by_case["latency"], name) for name in wide.PERCENTILES}
        yield "A batch of 1 / best MPI", regime, {
            name: theirs / ours for name, (ours, theirs) in latencies.items()}
    for regime, by_workload in (parts["training"] | parts["binding"]).items():
        yield "Training / best MPI", regime, bench.ratios(by_workload, "xgather", "mpi")
    yield "Training / best Gloo", "link", bench.ratios(parts["training"]["link"], "torch", "gloo")
    for title, samples in (("Sort and collectives", parts["sort"]),
                           ("The plots' sorts", parts["plots"])):
        for regime in REGIMES:
            yield f"{title} / MPI", regime, {
                label: exchanger.ratio(runs)
                for where, label, runs in exchanger.each_case(samples) if where == regime}
    seconds = {f"{call} at {scale}": calls.fastest(runs)
               for call, by_scale in parts["calls"].items() for scale, runs in by_scale.items()}
    yield "Other calls / MPI", calls.REGIME, {
        call: times["mpi"] / times.get("c", times.get("command", 0))
        for call, times in seconds.items() if "mpi" in times}


def losses_table(parts: Parts) -> Table:
    table = [["Speed of", "Links", "Cases lost", "The worst"]]
    for what, regime, ratios in contests(parts):
        lost = sorted((ratio, case) for case, ratio in ratios.items() if ratio < 1)
        if lost:
            table.append([what, REGIMES[regime].title.lower(), f"{len(lost)} of {len(ratios)}",
                          "; ".join(f"{case}: {format_ratio(ratio)}" for ratio, case in lost[:4])])
    return table
