# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Row-wise sharded embedding bags on torch.distributed, in the two schemes of the MPI peers.

Ids travel as 32 bits and zero rows not at all. The backward pass reuses the forward pass's routing,
is fused with SGD, and is called directly, so the peers pay nothing for autograd or an optimiser.
"""

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from oracle import Array


def exchange(data: Tensor, send: list[int], receive: list[int]) -> Tensor:
    received = data.new_empty((sum(receive), *data.shape[1:]))
    dist.all_to_all_single(received, data, receive, send)
    return received


def exchange_counts(*counts: Array) -> list[list[int]]:
    """For each array of a count for each rank, that list and the counts that came back."""
    sent = torch.from_numpy(np.stack(counts, 1).astype(np.int32))
    received = torch.empty_like(sent)
    dist.all_to_all_single(received, sent)
    return [side[:, column].tolist() for column in range(len(counts)) for side in (sent, received)]


def add_up(rows: Tensor, ids: Array, starts: Array) -> Tensor:
    if not len(ids):
        return rows.new_zeros((len(starts), rows.shape[1]))
    return torch.embedding_bag(rows, torch.from_numpy(ids), torch.from_numpy(starts))[0]


def bag_of_each_id(offsets: Array) -> Array:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


class Peer:
    def __init__(self, shard: Array, rate: float) -> None:
        self.shard, self.rate, self.ranks = torch.from_numpy(shard), rate, dist.get_world_size()

    def forward(self, ids: Array, offsets: Array) -> Tensor:
        raise NotImplementedError

    def backward(self, gradient: Tensor) -> None:
        raise NotImplementedError


class PartialSums(Peer):
    """An owner sends one sum for each bag that it touches, and gets that bag's gradient."""

    def forward(self, ids: Array, offsets: Array) -> Tensor:
        rows, owners = np.divmod(ids, self.ranks)
        order = np.argsort(owners.astype(np.uint16), kind="stable")
        owners, bags = owners[order], bag_of_each_id(offsets)[order]
        opens = np.diff(owners * len(offsets) + bags, prepend=-1) != 0
        ids_out, ids_in, self.asked, self.served = exchange_counts(
            np.bincount(owners, minlength=self.ranks),
            np.bincount(owners[opens], minlength=self.ranks))
        # The low bit marks the first row of each partial sum.
        words = torch.from_numpy((rows[order] * 2 + opens).astype(np.int32))
        wanted = exchange(words, ids_out, ids_in).numpy().astype(np.int64)
        self.rows, self.opens, self.bags = wanted >> 1, wanted & 1, torch.from_numpy(bags[opens])
        sums = exchange(add_up(self.shard, self.rows, np.flatnonzero(self.opens)), self.served,
                        self.asked)
        return sums.new_zeros((len(offsets) - 1, sums.shape[1])).index_add_(0, self.bags, sums)

    def backward(self, gradient: Tensor) -> None:
        gradients = exchange(gradient.index_select(0, self.bags), self.asked, self.served)
        sources = torch.from_numpy(np.cumsum(self.opens) - 1)
        self.shard.index_add_(0, torch.from_numpy(self.rows), gradients.index_select(0, sources),
                              alpha=-self.rate)


class DistinctRows(Peer):
    """A rank fetches each of its batch's rows once, and sends one gradient for each."""

    def forward(self, ids: Array, offsets: Array) -> Tensor:
        rows, owners = np.divmod(ids, self.ranks)
        keys = owners << 32 | rows
        order = np.argsort(keys)
        opens = np.diff(keys[order], prepend=-1) != 0
        distinct, places = keys[order][opens], np.empty_like(ids)
        places[order] = np.cumsum(opens) - 1
        self.bags, self.starts = bag_of_each_id(offsets)[order], np.flatnonzero(opens)
        self.asked, self.served = exchange_counts(np.bincount(distinct >> 32, minlength=self.ranks))
        self.rows = exchange(torch.from_numpy(distinct.astype(np.int32)), self.asked, self.served)
        fetched = exchange(self.shard.index_select(0, self.rows), self.served, self.asked)
        return add_up(fetched, places, offsets[:-1])

    def backward(self, gradient: Tensor) -> None:
        gradients = exchange(add_up(gradient, self.bags, self.starts), self.asked, self.served)
        self.shard.index_add_(0, self.rows, gradients, alpha=-self.rate)
