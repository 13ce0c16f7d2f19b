#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Train a small DLRM on generated clicks. Start it with torchrun, or alone with --plain.

The dense layers are replicated by DistributedDataParallel, and the tables are sharded by xgather.
Every number of ranks prints the losses that --plain does.
"""

from __future__ import annotations

import argparse

import torch
import torch.distributed as dist
from torch import Tensor, nn

import xgather.torch

# Each table's rows, and the length of its bags.
TABLES = {"user": (5000, 1), "history": (20000, 8), "topics": (100, 3)}
DENSE_FEATURES, DIM, BATCH, RATE = 13, 16, 960, 0.5


class DLRM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = xgather.torch.EmbeddingBagCollection({
            name: nn.EmbeddingBag(rows, DIM) for name, (rows, _) in TABLES.items()})
        self.bottom = nn.Sequential(nn.Linear(DENSE_FEATURES, 32), nn.ReLU(), nn.Linear(32, DIM))
        self.top = nn.Sequential(nn.Linear(DIM + (len(TABLES) + 1) ** 2, 32), nn.ReLU(),
                                 nn.Linear(32, 1))

    def forward(self, dense: Tensor, sparse: dict[str, Tensor]) -> Tensor:
        vectors = torch.stack([self.bottom(dense), *self.tables(sparse).values()], 1)
        products = (vectors @ vectors.transpose(1, 2)).flatten(1) / DIM
        logits: Tensor = self.top(torch.cat([vectors[:, 0], products], 1))
        return logits.squeeze(1)


def draw_batch(rank: int, ranks: int) -> tuple[Tensor, dict[str, Tensor], Tensor]:
    """This rank's share of a batch. Ids are skewed, and clicks follow both kinds of feature."""
    dense = torch.randn(BATCH, DENSE_FEATURES)[rank::ranks]
    sparse = {name: (torch.rand(BATCH, length) ** 4 * rows).long()[rank::ranks]
              for name, (rows, length) in TABLES.items()}
    clicks = dense[:, 0] + (sparse["topics"] % 2).sum(1) > 1
    return dense, sparse, clicks.float()


def train(steps: int, plain: bool) -> None:
    rank, ranks = (0, 1) if plain else (dist.get_rank(), dist.get_world_size())
    torch.manual_seed(1)
    model: nn.Module = DLRM()
    optimisers: list[torch.optim.Optimizer] = []
    if not plain:
        model = nn.parallel.DistributedDataParallel(xgather.torch.shard(model))
        optimisers.append(xgather.torch.SGD(model, lr=RATE, average=True))
    optimisers.append(torch.optim.SGD(model.parameters(), lr=RATE))
    for step in range(steps):
        dense, sparse, clicks = draw_batch(rank, ranks)
        losses = nn.BCEWithLogitsLoss(reduction="sum")(model(dense, sparse), clicks)
        (losses * ranks / BATCH).backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        total = losses.detach()
        if not plain:
            dist.all_reduce(total)
        if rank == 0:
            print(f"step {step} loss {total / BATCH:.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--plain", action="store_true", help="one process, and PyTorch alone")
    args = parser.parse_args()
    if args.plain:
        train(args.steps, plain=True)
    else:
        dist.init_process_group("gloo")
        train(args.steps, plain=False)
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
