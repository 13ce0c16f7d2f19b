# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The project's targets, beside what was measured."""

import math
from typing import Iterator, NamedTuple

import exchanger
import switch
from harness import REGIMES, Table, best
from results import Results, worst


class Target(NamedTuple):
    what: str
    regime: str
    measured: float
    least: float = 0
    most: float = math.inf
    unit: str = "x"

    def row(self) -> list[str]:
        """The figure is rounded towards a miss, so that it agrees with the verdict."""
        has_goal, at_most = self.least > 0 or self.most < math.inf, self.most < math.inf
        goal = f"≤ {self.most:g}" if at_most else f"≥ {self.least:g}"
        cells = [self.what, REGIMES[self.regime].title.lower() if self.regime else "",
                 goal + self.unit if has_goal else ""]
        if math.isnan(self.measured):
            return [*cells, "", "not measured"]
        rounded = (math.ceil if at_most else math.floor)(self.measured * 100) / 100
        met = self.least <= self.measured <= self.most
        return [*cells, f"{rounded:.2f}{self.unit}",
                "" if not has_goal else "met" if met else "**missed**"]


def on_slow_links(results: Results) -> Iterator[Target]:
    for regime in "link", "large":
        def least(name: str, theirs: str, ours: str = "xgather", kind: str = "lookups") -> float:
            return worst(results.ratios(kind, regime, name, theirs, ours))

        def traces(theirs: str, ours: str = "xgather", kind: str = "lookups") -> float:
            return results.mean(kind, regime, "traces", theirs, ours)

        rows: list[tuple[str, float, float, float]] = [
            ("Lookups / best MPI: traces", traces("mpi"), 2, 4),
            ("… the worst trace", least("traces", "mpi"), 1.25, 0),
            ("… giant, at its worse batch", least("giant", "mpi"), 2, 3),
            ("… DLRM, the worse of multi-hot and one-hot", least("dlrm", "mpi"), 1.3, 2),
            ("Lookups / best MPI + cache, the worst workload",
             worst([traces("mpi-cache"), least("giant", "mpi-cache"), least("dlrm", "mpi-cache")]),
             1.1, 1.5),
            ("Lookups on traces / no switch", traces("no-switch"), 1.5, 2),
            ("Lookups on traces / per-row get", traces("per-row"), 6, 8),
            ("A training step on traces / best MPI", traces("mpi", kind="training"), 1.1, 1.75),
            ("… / per-row get and put", traces("per-row", kind="training"), 3.25, 6.5),
            ("DLRM inference / TorchRec", least("dlrm-multi-hot", "torchrec", "torch"), 2, 0),
            ("DLRM training / TorchRec",
             least("dlrm-multi-hot", "torchrec", "torch", "training"), 2, 0),
            ("`half` / the default, on traces", traces("xgather", "half"), 1.6, 0),
            ("Lookups while 1,000 rows a second are replaced / without",
             least("generated", "xgather", "publishing"), 0.9, 0.9),
        ]
        for what, measured, link_goal, large_goal in rows:
            yield Target(what, regime, measured, link_goal if regime == "link" else large_goal)
        yield Target("The error of `xgather estimate`, at worst", regime, -100 * worst([
            -abs(ratio - 1) for kind, name in (("lookups", "traces"), ("lookups", "giant"),
                                               ("lookups", "dlrm"), ("training", "traces"))
            for ratio in results.ratios(kind, regime, name, "xgather", "estimate")]),
            most=20, unit="%")


def on_fast_links(results: Results) -> Iterator[Target]:
    for regime, goal in ("wire", 1.5), ("jumbo", 1.5), ("veth", 1):
        yield Target("Lookups / best MPI: traces", regime,
                     results.mean("lookups", regime, "traces", "mpi"), goal)
        yield Target("… giant and DLRM, at worst", regime, worst(
            [ratio for name in ("giant", "dlrm")
             for ratio in results.ratios("lookups", regime, name, "mpi")]), 1)
    yield Target("A training step on traces / best MPI", "wire",
                 results.mean("training", "wire", "traces", "mpi"), 1)
    yield Target("The worst of the other shapes / best MPI", "wire",
                 worst(results.ratios("shapes", "wire", "shapes", "mpi")), 0.9)
    yield Target("Hosts' CPU a bag / best MPI's, traces", "wire",
                 results.mean("cpu", "wire", "traces", "mpi:host_cpu", "xgather:host_cpu"),
                 most=0.6)
    for what, ours in (("The switch's CPU a bag on giant / release 0.2.0's", "xgather"),
                       ("… if all goes through the switch", "command")):
        yield Target(what, "wire", results.mean("cpu", "wire", "giant-128", "baseline:switch_cpu",
                                                f"{ours}:switch_cpu"), most=0.33)
    yield Target("With the switch / without it, on traces, in the worst regime", "", worst(
        [results.mean("lookups", regime, "traces", "no-switch")
         for regime in ("link", "large", "wire", "jumbo", "veth")]), 0.95)
    yield Target("One requester on two switch cores / one", "",
                 switch.two_core_gain(results.parts.get("switch")), 1.7)
    yield Target("One rank on two cores / one", "",
                 results.mean("shapes", "1@wire", "batch 8,192", "one-core", "two-channels"), 1.7)
    yield Target("Retries and NACKs for each bag, on clean links", "queues", -100 * worst(
        [-best(runs, "switched:retries")
         for runs in results.group("queues", "queues", "traces").values()]), most=0.1, unit="%")


def from_pytorch(results: Results) -> Iterator[Target]:
    for regime, goal in ("link", 2), ("wire", 1):
        yield Target("A whole DLRM step, with the same losses / TorchRec", regime,
                     results.mean("training", regime, "dlrm-multi-hot", "torchrec-model",
                                  "torch-model"), goal)
    for name, batch in ("binding-128", "128"), ("binding-8192", "8,192"):
        yield Target(f"A step's time from PyTorch / from C, batch {batch}", "wire",
                     results.mean("training", "wire", name, "torch"), most=1.1)


def of_the_exchanger(results: Results) -> Iterator[Target]:
    samples = results.parts.get("sort", {}) | results.parts.get("plots", {})
    for what, sections, prefixes, goals in (
        ("Sort, 32-bit keys", ["sort"], ("",), (3, 2, 2, 1.25)),
        ("Sort, keys and values; 64-bit keys", ["pairs", "wide"], ("",), (2, 1.5, 1.5, 1)),
        ("The worst point of the two plots", exchanger.PLOTTED, ("",), (0.8, 0.8)),
        ("All-to-all", ["collectives"], ("alltoallv, 1 MB",), (1.3, 1, 1, 0)),
        ("All-reduce", ["collectives"], ("allreduce, 4 MB",), (1.5, 1, 1, 0)),
        ("All-gather", ["collectives"], ("allgather",), (1.5, 1, 1, 0)),
    ):
        for regime, goal in zip(exchanger.OWN_REGIMES, goals):
            yield Target(f"{what} / Open MPI", regime, worst([worst([
                exchanger.ratio(runs)
                for label, runs in samples.get(section, {}).get(regime, {}).items()
                if label.startswith(prefixes)]) for section in sections]), goal)
    single = [best(runs, "xgather") for runs in samples.get("single", {}).get("veth", {}).values()]
    yield Target("One rank's sort on two cores / one", "",
                 single[0] / single[1] if len(single) == 2 else math.nan, 1.7)
    yield Target("The sort's peak memory / a rank's share", "", -worst(
        [-max(runs["memory"]) for by_case in samples.get("sort", {}).values()
         for runs in by_case.values()]), most=2.5)


def targets_table(results: Results) -> Table:
    table = [["What", "Regime", "Target", "Measured", ""]]
    for title, group in (("When links are the limit", on_slow_links),
                         ("When CPUs are the limit", on_fast_links),
                         ("From PyTorch", from_pytorch),
                         ("Sort and collectives", of_the_exchanger)):
        table += [[f"**{title}**", *[""] * 4], *(target.row() for target in group(results))]
    return table
