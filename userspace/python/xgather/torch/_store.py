# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The table behind a sharded weight, read and written as PyTorch sees it.

Work on the whole table is divided by row: rank r does rows r, r + world_size and so on, whichever
ranks hold them.
"""

from __future__ import annotations

import weakref
from typing import Any, Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from .._arrays import FLOAT32, Array, allocate
from .._table import Table
from ._devices import as_array

_CHUNK_CELLS = 1 << 22
# PyTorch draws normal numbers in blocks of this many.
_NORMAL_BLOCK = 16


def chunks(rows: range, dim: int) -> Iterator[range]:
    """Runs of rows. Drawn one after another, they get the numbers that all of them would."""
    step = max(_CHUNK_CELLS // dim // _NORMAL_BLOCK, 1) * _NORMAL_BLOCK
    starts = range(0, max(len(rows) - _NORMAL_BLOCK, 1), step)
    return (rows[start:stop] for start, stop in zip(starts, [*starts[1:], len(rows)]))


def ids_of(rows: range) -> Array:
    return np.arange(rows.start, rows.stop, rows.step)


class Store:
    def __init__(self, table: Table, number: int, seeded: bool) -> None:
        self.table, self.job = table, table.job
        self.number = number  # among the job's stores, and so the same on every rank
        self.seeded = seeded  # each rank draws only its own share of random rows
        self.all_rows = range(table.rows)
        # Rows that this rank has loaded and the others have yet to take. See _loads.py.
        self.loaded: Array | None = None
        self.under_ddp = False
        self.optimiser: Any = None  # the one of xgather's that steps it
        self.dense_optimisers: weakref.WeakSet[torch.optim.Optimizer] = weakref.WeakSet()

    @property
    def averaged(self) -> bool:
        """Whether weight.grad stands for the mean of the ranks' gradients, and not their sum."""
        return self.under_ddp or self.optimiser is not None and self.optimiser.average

    def take(self, ids: Array) -> Array:
        loaded = self.loaded
        return self.table.take(ids) if loaded is None else loaded[ids]

    def read(self, rows: range) -> Tensor:
        """An exact copy of some rows. One rank may ask alone."""
        cells, done = allocate((len(rows), self.table.dim), FLOAT32), 0
        for chunk in chunks(rows, self.table.dim):
            cells[done:done + len(chunk)] = self.take(ids_of(chunk))
            done += len(chunk)
        return torch.from_numpy(cells)

    def write(self, rows: range, make: Callable[[range, slice], Tensor | Array],
              source: int | None = None) -> None:
        """Collective. make(chunk, own) returns the rows chunk[own], which are this rank's share.

        With a source, that rank makes all of the rows.
        """
        rank, ranks = self.job.rank, self.job.world_size
        for chunk in chunks(rows, self.table.dim):
            own = slice((rank - chunk.start) % ranks, None, ranks)
            if source is not None:
                own = slice(None if rank == source else 0)
            values = make(chunk, own)
            self.table.replace(ids_of(chunk[own]), as_array("the weight", values)
                               if isinstance(values, Tensor) else values)

    def write_whole(self, whole: Tensor | Array, source: int | None = None) -> None:
        self.write(self.all_rows, lambda chunk, own: whole[chunk.start:chunk.stop][own], source)
