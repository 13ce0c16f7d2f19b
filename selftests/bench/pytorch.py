# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Compare a training step from Python with the same on Gloo, and with the same from C.

The step, the loss and the check of each run's final table are those of train.py.
"""

import functools
import os
from typing import Callable, Iterator

import numpy as np
import torch
import torch.distributed as dist

import bench
import binding  # noqa: F401
from gloo_peer import DistinctRows, PartialSums, Peer
from harness import REGIMES
from oracle import Array
from python_ranks import deal, rank_and_size, timed
from ranks import run_ranks
from train import BATCH, LEARNING_RATE, Training

import xgather
import xgather.torch

# Ids, offsets, and what turns each bag's sum into its gradient.
Batch = tuple[Array, Array, Array]
# A contender trains a table on some batches, and returns the seconds taken and its shard.
Contender = Callable[[Array, list[Batch]], tuple[float, Array]]

WARM_UP_STEPS = 2


def with_shares(ids: Array, offsets: Array) -> Batch:
    return ids, offsets, 1 / np.maximum(np.diff(offsets), 1).astype(np.float32)[:, None]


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


# For each peer, the contenders that share a lab, and its options.
LABS: dict[str, tuple[dict[str, Contender], list[str]]] = {
    "torch": ({"torch": with_torch}, []),
    "numpy": ({"numpy": with_numpy}, []),
    "gloo": ({"gloo-partial": functools.partial(with_gloo, PartialSums),
              "gloo-distinct": functools.partial(with_gloo, DistinctRows)}, ["--switch", "bridge"]),
}


class PythonTraining(Training):
    # C always runs.
    peers = ["gloo", "numpy", "c"]
    other_peers = Training.peers

    def take_part(self, contenders: dict[str, Contender]) -> None:
        (rank, _), cells = rank_and_size(), np.load(self.table, "r")
        batches = [with_shares(*batch) for batch in deal(self.ids, self.offsets, BATCH)]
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
        yield from super().run_once(regime, peers)
        _, hosts, links = REGIMES[regime]
        for peer, (schemes, fabric) in LABS.items():
            if peer in peers or peer == "torch":
                contenders = {name: scheme for name, scheme in schemes.items()
                              if self.worth_running(regime, peer, name)}
                report = run_ranks(hosts, links + fabric, lambda: self.take_part(contenders))
                for name in contenders:
                    seconds = float((self.scratch / name).read_text())
                    report["bags_per_s"] = (len(self.offsets) - 1) / seconds
                    yield name, self.rate(name, report)


if __name__ == "__main__":
    torch.set_num_threads(1)
    bench.main(PythonTraining, __doc__)
