# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The bags of one forward pass in one table."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays import Array, integers
from .._native import ArgumentError, Error
from .._table import Bags
from ._devices import CPU, as_array
from ._store import Store


def boundaries(ids: Array, offsets: Tensor | None, include_last: bool) -> Array | None:
    """Offsets as the library takes them, with the end of the last bag."""
    if offsets is None:
        return None
    starts = as_array("offsets", offsets, copy=include_last)
    if include_last or starts.ndim != 1:
        return starts
    starts = integers("offsets", starts)
    if ids.size and not starts.size:
        raise ArgumentError(f"there are {ids.size} ids, but no bags: offsets is empty")
    if starts.size and starts[-1] > ids.size:
        raise ArgumentError(f"offsets[{starts.size - 1}] is {starts[-1]}, but there are only "
                            f"{ids.size} ids")
    edges = np.empty(starts.size + 1, np.int64)
    edges[:-1], edges[-1] = starts, ids.size
    return edges


class Call:
    """Its arrays must be copies, since the caller may reuse its own before the step."""

    __slots__ = ("store", "version", "mode", "padding", "bags", "forward_bags", "shape")

    def __init__(self, store: Store, ids: Array, offsets: Array | None = None, mode: str = "sum",
                 factors: Array | None = None, padding: int | None = None) -> None:
        self.store, self.version = store, store.table._version
        self.mode, self.padding = mode, padding
        self.bags = self.forward_bags = Bags(store.table, ids, offsets, mode=mode, weights=factors,
                                             padding=padding)
        self.shape: tuple[int, ...] = self.bags._shape

    @classmethod
    def of_rows(cls, store: Store, ids: Array, padding: int | None = None) -> Call:
        """A bag for each id. As in torch.nn.Embedding, the padding row is read but not trained."""
        call = cls(store, ids.reshape(-1, 1), padding=padding)
        if padding is not None:
            call.forward_bags = Bags(store.table, ids.reshape(-1, 1))
        call.shape = (*ids.shape, store.table.dim)
        return call

    def require_same_rows(self) -> None:
        if self.version != self.store.table.version:
            raise Error("the table has changed since the forward pass, and this backward pass "
                        "needs the rows that it saw")

    def pool_locally(self) -> Tensor:
        """The output, from the rows that store.take() gives."""
        ids, offsets, factors = self.forward_bags._arrays
        if not ids.size:
            return torch.zeros(self.shape, dtype=torch.float32, device=CPU)
        distinct, places = np.unique(ids.ravel(), return_inverse=True)
        padding = np.flatnonzero((distinct == self.padding) & (self.forward_bags is self.bags))
        return torch.nn.functional.embedding_bag(
            torch.from_numpy(places), torch.from_numpy(self.store.take(distinct)),
            torch.from_numpy(offsets[:-1].astype(np.int64)), mode=self.mode,
            per_sample_weights=None if factors is None else torch.from_numpy(factors.ravel()),
            padding_idx=int(padding[0]) if len(padding) else None).view(self.shape)

    def row_gradients(self, gradient: Array) -> tuple[Array, Tensor]:
        """The distinct ids, and the gradient of each one's row."""
        ids, offsets, factors = self.bags._arrays
        kept: Any = slice(None) if self.padding is None else ids.ravel() != self.padding
        ids, bags = ids.ravel()[kept], np.repeat(np.arange(len(gradient)), np.diff(offsets))[kept]
        order = np.argsort(ids, kind="stable")
        starts = np.flatnonzero(np.diff(ids[order], prepend=-1))
        distinct = ids[order[starts]].astype(np.int64)
        if not len(ids):
            return distinct, torch.from_numpy(gradient[:0])
        if self.mode == "max":
            return distinct, self._gradients_of_maxima(distinct, ids, bags, gradient)
        if self.mode == "mean":
            factors = 1 / np.bincount(bags)[bags].astype(np.float32)
        elif factors is not None:
            factors = factors.ravel()[kept]
        # Each row pools the gradients of the bags that it is in.
        return distinct, torch.nn.functional.embedding_bag(
            torch.from_numpy(bags[order]), torch.from_numpy(gradient), torch.from_numpy(starts),
            mode="sum",
            per_sample_weights=None if factors is None else torch.from_numpy(factors[order]))

    def _gradients_of_maxima(self, distinct: Array, ids: Array, bags: Array,
                             gradient: Array) -> Tensor:
        """In each column, a bag's gradient goes to the first of its rows that is the largest."""
        self.require_same_rows()
        places = np.searchsorted(distinct, ids)
        cells = self.store.take(distinct)[places]
        filled, starts, lengths = np.unique(bags, return_index=True, return_counts=True)
        largest = np.repeat(np.maximum.reduceat(cells, starts), lengths, 0)
        candidates = np.where((cells == largest) | np.isnan(cells), np.arange(len(ids))[:, None],
                              len(ids))
        sums = np.zeros((len(distinct), cells.shape[1]), np.float32)
        np.add.at(sums, (places[np.minimum.reduceat(candidates, starts)],
                         np.arange(cells.shape[1])), gradient[filled])
        return torch.from_numpy(sums)

    def factor_gradients(self, gradient: Array) -> Tensor:
        self.require_same_rows()
        ids, offsets, _ = self.bags._arrays
        distinct, places = np.unique(ids.ravel(), return_inverse=True)
        products = np.einsum("ij,ij->i", self.store.take(distinct)[places],
                             np.repeat(gradient, np.diff(offsets), axis=0))
        if self.padding is not None:
            products[ids.ravel() == self.padding] = 0
        return torch.from_numpy(products.reshape(ids.shape))
