# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Reads figures out of the samples of all parts. One that has not been measured is NaN."""

import math
from typing import Any

import bench
from harness import Runs, best, geomean
from workloads import GROUPS

# Where each kind of figure is kept: parts of performance.py whose samples are bench.py's.
KINDS = {"lookups": ["lookups", "large-tables", "unshaped", "large-tables-unshaped",
                     "half", "publishing", "torchrec", "torchrec-large"],
         "training": ["training", "torchrec-training", "torchrec-large-training", "model",
                      "binding"],
         "cpu": ["cpu", "cpu-hosts", "baseline"], "sweeps": ["hosts", "rates"],
         "shapes": ["shapes", "cores"], "queues": ["queues"]}
NOT_TRACES = {name for group in GROUPS.values() for name in group}


class Results:
    def __init__(self, parts: dict[str, Any]) -> None:
        self.parts = parts
        self.kinds: dict[str, bench.Samples] = {kind: {} for kind in KINDS}
        for kind, names in KINDS.items():
            for regime, by_workload in (item for name in names
                                        for item in parts.get(name, {}).items()):
                for workload, runs in by_workload.items():
                    merged = self.kinds[kind].setdefault(regime, {}).setdefault(workload, {})
                    # Of two parts that ran a contender, the first has the pair that matters most.
                    merged.update(runs | merged)

    def group(self, kind: str, regime: str, name: str) -> dict[str, Runs]:
        """The runs of a group of workloads, or of a single one."""
        return {workload: runs for workload, runs in self.kinds[kind].get(regime, {}).items()
                if workload == name or workload in GROUPS.get(name, {})
                or name == "traces" and workload not in NOT_TRACES}

    def ratios(self, kind: str, regime: str, name: str, theirs: str,
               ours: str = "xgather") -> list[float]:
        return [bench.ratio(runs, ours, theirs) for runs in self.group(kind, regime, name).values()]

    def mean(self, kind: str, regime: str, name: str, theirs: str, ours: str = "xgather") -> float:
        return geomean(self.ratios(kind, regime, name, theirs, ours))

    def figure(self, kind: str, regime: str, name: str, key: str) -> float:
        return geomean(best(runs, key) for runs in self.group(kind, regime, name).values())


def worst(figures: list[float]) -> float:
    return math.nan if not figures or any(map(math.isnan, figures)) else min(figures)
