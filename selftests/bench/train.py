# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Compare a whole training step with per-row get and put, and with Open MPI.

A step is a lookup, the backward pass and an SGD update. Every figure is a median of interleaved
runs, and the table that each run ends with is checked against float64.
"""

from pathlib import Path
from typing import Iterator

import numpy as np

import bench
from harness import REGIMES
from oracle import Array, pool
from programs import BUILD, Failed, measure

# These and the loss are those of driver.h and driver.c.
BATCH = 128
LEARNING_RATE = 2.0 ** -12
FABRICS: dict[str, list[str]] = {"xgather": [], "per-row": ["--switch", "bridge"]}


def trained(start: Array, ids: Array, offsets: Array, hosts: int) -> tuple[Array, Array]:
    """Return the table after one pass, and how far float32 arithmetic may miss each row.

    Each gradient may round its row once, and the bag's mean and the sum of gradients may each
    be off by what the accuracy promise allows.
    """
    table, bound = start.astype(np.float64), np.zeros((len(start), 1))
    for first in range(0, len(offsets) - 1, BATCH * hosts):
        edges = offsets[first:first + BATCH * hosts + 1]
        lengths, touches = np.diff(edges), ids[edges[0]:edges[-1]]
        rows, places = np.unique(touches, return_inverse=True)
        sizes = np.abs(table[rows]).max(axis=1, keepdims=True)
        # The last column carries the bounds through the same two passes.
        cells = np.hstack([table[rows], sizes])
        means = pool(np.add, cells, places, edges - edges[0]) / np.maximum(lengths, 1)[:, None]
        bag_of, counts = np.repeat(np.arange(len(lengths)), lengths), np.bincount(places)
        steps = LEARNING_RATE * pool(np.add, means, bag_of[np.argsort(places)],
                                     np.concatenate([[0], np.cumsum(counts)]))
        table[rows] -= steps[:, :-1]
        roundings = max(lengths.max(), 8) + np.maximum(counts[:, None], 8)
        bound[rows] += 2.0 ** -24 * (roundings * steps[:, -1:] + 2 * counts[:, None] * sizes)
    return table, bound


class Training(bench.Workload):
    peers = ["per-row", "mpi"]
    regimes = ["link"]
    rows = [("C, bags/s", "xgather", ""), ("best MPI, bags/s", "mpi", ""),
            ("C / per-row get and put", "xgather", "per-row"), ("C / best MPI", "xgather", "mpi"),
            # These are pytorch.py's.
            ("best Gloo, bags/s", "gloo", ""), ("xgather.torch / best Gloo", "torch", "gloo"),
            ("xgather.torch / C", "torch", "xgather"), ("NumPy binding / C", "numpy", "xgather")]
    mpi_command = [BUILD / "mpi_train"]

    def __init__(self, bags: Path, scratch: Path) -> None:
        super().__init__(bags, scratch)
        self.expected: dict[int, tuple[Array, Array]] = {}

    def check(self, contender: str, hosts: int) -> None:
        if hosts not in self.expected:
            self.expected[hosts] = trained(np.load(self.table), self.ids, self.offsets, hosts)
        exact, bound = self.expected[hosts]
        table = np.empty_like(exact)
        for rank in range(hosts):
            shard = Path(f"{self.out(contender)}.{rank}")
            table[rank::hosts] = np.fromfile(shard, np.float32).reshape(-1, table.shape[1])
            shard.unlink()
        wrong = np.argwhere(~(np.abs(table - exact) <= bound))
        if wrong.size:
            row, column = wrong[0]
            raise Failed(f"{contender} on {self.bags.name}: {len(wrong)} wrong values; row {row}, "
                         f"column {column} is {table[row, column]:.9g}, expected "
                         f"{exact[row, column]:.9g} within {bound[row, 0]:.3g}")

    def run_once(self, regime: str, peers: list[str]) -> Iterator[tuple[str, float]]:
        _, hosts, links = REGIMES[regime]
        for name, fabric in FABRICS.items():
            if name in peers or name == "xgather":
                command = [BUILD / "xg_train", self.table, self.bags, name, self.out(name)]
                yield name, self.rate(name, measure(hosts, links + fabric, command, []))
        yield from self.run_mpi(regime, peers)


if __name__ == "__main__":
    bench.main(Training, __doc__)
