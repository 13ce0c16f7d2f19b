# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Compare a training step from Python with the same on Gloo, and with the same from C.

The step, the loss and the check of each run's final table are those of train.py.
"""

import functools
import os
import time
from typing import Callable, Iterator

import numpy as np
import torch
import torch.distributed as dist

import bench
import binding  # noqa: F401
from gloo_peer import DistinctRows, PartialSums, Peer
from oracle import Array, read_bags
from programs import BUILD, measure
from ranks import run_ranks
from train import BATCH, LEARNING_RATE, Training

import xgather
import xgather.torch

# Ids, offsets, and what turns each bag's sum into its gradient.
Batch = tuple[Array, Array, Array]
# A contender trains a table on some batches, and returns the seconds taken and its shard.
Contender = Callable[[Array, list[Batch]], tuple[float, Array]]

WARM_UP_STEPS = 2


def deal(ids: Array, offsets: Array, rank: int, ranks: int) -> list[Batch]:
    """Every rank takes every step, the last perhaps with no bags."""
    batches, bags = [], len(offsets) - 1
    for step in range(0, bags, BATCH * ranks):
        edges = offsets[min(step + rank * BATCH, bags):][:BATCH + 1]
        shares = 1 / np.maximum(np.diff(edges), 1).astype(np.float32)
        batches.append((ids[edges[0]:edges[-1]].copy(), edges - edges[0], shares[:, None]))
    return batches


def timed(barrier: Callable[[], object], steps: Callable[[], None]) -> float:
    barrier()
    start = time.monotonic()
    steps()
    barrier()
    seconds = time.monotonic() - start
    # Keeps the writing of files off the cores until rank 0 has read the clock.
    barrier()
    return seconds


def with_numpy(cells: Array, batches: list[Batch]) -> tuple[float, Array]:
    def steps() -> None:
        for ids, offsets, shares in batches:
            bags = xgather.Bags(table, ids, offsets)
            sums, = xgather.lookup([bags])
            sums *= shares
            table.update([(bags, sums)], optimiser)

    with xgather.join() as job:
        table, optimiser = xgather.Table.from_array(job, cells), xgather.SGD(LEARNING_RATE)
        return timed(job.barrier, steps), table.shard


def with_torch(cells: Array, batches: list[Batch]) -> tuple[float, Array]:
    def steps() -> None:
        for ids, offsets, shares in tensors:
            optimiser.zero_grad()
            sums = module(ids, offsets)
            sums.backward(sums.detach() * shares)
            optimiser.step()

    tensors = [tuple(map(torch.from_numpy, batch)) for batch in batches]
    with xgather.join() as job:
        module = xgather.torch.EmbeddingBag.from_pretrained(cells, freeze=False, mode="sum",
                                                            include_last_offset=True)
        optimiser = xgather.torch.SGD(module, lr=LEARNING_RATE)
        return timed(job.barrier, steps), module.table.shard


def with_gloo(scheme: type[Peer], cells: Array, batches: list[Batch]) -> tuple[float, Array]:
    def steps() -> None:
        for ids, offsets, shares in batches:
            peer.backward(peer.forward(ids, offsets).mul_(torch.from_numpy(shares)))

    if not dist.is_initialized():
        os.environ.update(GLOO_SOCKET_IFNAME="eth0", MASTER_ADDR="10.0.0.1", MASTER_PORT="29500")
        dist.init_process_group("gloo")
    shard = cells[dist.get_rank()::dist.get_world_size()].copy()
    peer = scheme(shard, LEARNING_RATE)
    return timed(dist.barrier, steps), shard


# The contenders that share a lab, and its options.
LABS: dict[str, tuple[dict[str, Contender], list[str]]] = {
    "xgather": ({"xgather": with_torch}, []),
    "numpy": ({"numpy": with_numpy}, []),
    "gloo": ({"partial": functools.partial(with_gloo, PartialSums),
              "distinct": functools.partial(with_gloo, DistinctRows)}, ["--switch", "bridge"]),
}


class PythonTraining(Training):
    peers = ["gloo", "numpy", "c"]
    # bench.medians() files the better of the two schemes under "mpi".
    ratios = [("xgather.torch / best Gloo", "xgather", "mpi"),
              ("xgather.torch / C", "xgather", "c"), ("NumPy binding / C", "numpy", "c")]
    rates = [("xgather.torch", "xgather"), ("NumPy binding", "numpy"), ("C", "c"),
             ("Gloo, partial sums", "partial"), ("Gloo, distinct rows", "distinct")]

    @functools.cached_property
    def trace(self) -> tuple[Array, Array]:
        return read_bags(self.bags)

    def take_part(self, contenders: dict[str, Contender]) -> None:
        rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        cells, batches = np.load(self.table, "r"), deal(*self.trace, rank, ranks)
        for name, contender in contenders.items():
            # Faults in the fork's pages. It is another job on other rows, so it warms no cache.
            contender(np.ones((4096, cells.shape[1]), np.float32),
                      [(ids % 4096, offsets, shares)
                       for ids, offsets, shares in batches[:WARM_UP_STEPS]])
            seconds, shard = contender(cells, batches)
            shard.tofile(f"{self.out(name)}.{rank}")
            if not rank:
                (self.scratch / name).write_text(str(seconds))

    def run_once(self, regime: str, peers: list[str]) -> Iterator[tuple[str, float]]:
        _, hosts, links = bench.REGIMES[regime]
        bags = len(self.trace[1]) - 1
        for lab, (contenders, fabric) in LABS.items():
            if lab in peers or lab == "xgather":
                report = run_ranks(hosts, links + fabric, lambda: self.take_part(contenders))
                for name in contenders:
                    report["bags_per_s"] = bags / float((self.scratch / name).read_text())
                    yield name, self.rate(name, report)
        if "c" in peers:
            command = [BUILD / "xg_train", self.table, self.bags, "xgather", self.out("c")]
            yield "c", self.rate("c", measure(hosts, links, command, []))


if __name__ == "__main__":
    torch.set_num_threads(1)
    bench.main(PythonTraining, __doc__)
