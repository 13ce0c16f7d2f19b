# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Tables, the bags to pool from them, and the ways to change their rows."""

from __future__ import annotations

import ctypes
import operator
import os
from dataclasses import dataclass
from typing import Iterable

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import FLOAT32, INT64, Array, address, allocate, floats, integers, writable
from ._job import Job
from ._native import MODES, PRECISIONS, RULES, ArgumentError, c_path, choice, failure, lib, whole

_BAGS_SIZE = ctypes.sizeof(_native.Bags)


@dataclass
class SGD:
    """row -= rate * g"""

    rate: float


@dataclass
class RowwiseAdagrad:
    """state += mean(g^2); row -= rate * g / (sqrt(state) + epsilon)

    state has a float32 for each row of this rank's shard, and is updated in place.
    """

    rate: float
    state: Array
    epsilon: float = 1e-10


def check_shape(rows: int, dim: int) -> tuple[int, int]:
    """The library's limits, for use before a shard takes any memory."""
    if not 1 <= dim <= _native.MAX_DIM:
        raise ArgumentError(f"a table's dim must be from 1 to {_native.MAX_DIM}, not {dim}")
    most = 2 ** 32 // ((dim + 63) // 64)
    if not 0 <= rows <= most:
        raise ArgumentError(f"a table of dim {dim} may have {most} rows, not {rows}")
    return operator.index(rows), operator.index(dim)


class Table:
    """rows x dim float32, with row r on rank r % world_size. It lasts as long as its job."""

    def __init__(self, job: Job, rows: int, dim: int, shard: ArrayLike, *,
                 precision: str = "auto") -> None:
        """Collective. A plain, writable shard is used in place: write to it no more."""
        self._job, (self._rows, self._dim) = job, check_shape(rows, dim)
        cells = np.require(floats("the shard", shard, (job.shard_rows(rows), dim)), None, "W")
        options = _native.TableOpts(ctypes.sizeof(_native.TableOpts), self._rows, self._dim,
                                    choice("precision", precision, PRECISIONS), address(cells))
        self._handle = ctypes.c_void_p()
        self._shard = cells.view()
        self._shard.flags.writeable = False
        self._version = 0
        job._shards.append(cells)
        try:
            job._collective(lib.xg_table_create, options, ctypes.byref(self._handle))
        except (ArgumentError, _native.OutOfMemory):
            job._shards[:] = [other for other in job._shards if other is not cells]
            raise

    @classmethod
    def from_array(cls, job: Job, array: ArrayLike, *, precision: str = "auto") -> Table:
        """Collective. Copies this rank's rows of a whole table, which may be memory-mapped."""
        cells = np.asarray(array)
        if cells.ndim != 2:
            raise ArgumentError(f"a table has 2 dimensions, not {cells.ndim}")
        rows, dim = cells.shape
        return cls(job, rows, dim, cells[job.rank::job.world_size].copy(), precision=precision)

    @classmethod
    def from_file(cls, job: Job, path: str | os.PathLike[str], *,
                  precision: str = "auto") -> Table:
        """Collective. Reads this rank's rows of a .npy file."""
        rows, dim = ctypes.c_uint64(), ctypes.c_uint32()
        status = lib.xg_file_shape(c_path(path), ctypes.byref(rows), ctypes.byref(dim))
        job._agree_or_raise(_native.FileError, str(failure(status)) if status else None)
        try:
            zeros, problem = np.zeros((job.shard_rows(rows.value), dim.value), FLOAT32), None
        except MemoryError as error:
            problem = f"rank {job.rank} is out of memory: {error}"
        job._agree_or_raise(_native.OutOfMemory, problem)
        table = cls(job, rows.value, dim.value, zeros, precision=precision)
        table.load(path)
        return table

    def __repr__(self) -> str:
        return f"<xgather.Table: {self._rows} x {self._dim}>"

    @property
    def job(self) -> Job:
        return self._job

    @property
    def rows(self) -> int:
        return self._rows

    @property
    def dim(self) -> int:
        return self._dim

    @property
    def shard(self) -> Array:
        """A read-only view of this rank's rows."""
        return self._shard

    @property
    def version(self) -> int:
        """How many times the table has been changed."""
        return self._version

    def lookup(self, ids: ArrayLike, offsets: ArrayLike | None = None, *, mode: str = "sum",
               weights: ArrayLike | None = None, padding: int | None = None,
               out: Array | None = None) -> Array:
        """Pool bags, given as to Bags(), into a row of float32 each."""
        bags = Bags(self, ids, offsets, mode=mode, weights=weights, padding=padding)
        out = bags._output(out)
        bags._native.out = address(out)
        self._job._call(lib.xg_lookup, bags._native, 1)
        return out

    def take(self, ids: ArrayLike) -> Array:
        """The rows with these ids, exactly as their owners hold them."""
        wanted = integers("ids", ids)
        # A maximum, unlike a sum, is exact at fixed precision too.
        return self.lookup(wanted.reshape(-1, 1), mode="max").reshape(*wanted.shape, self._dim)

    def update(self, gradients: Iterable[tuple[Bags, ArrayLike]],
               optimiser: SGD | RowwiseAdagrad) -> None:
        """Collective: step by the sum of all ranks' gradients, each that of some bags' output."""
        pairs = [(bags, floats("a gradient", gradient, bags._shape))
                 for bags, gradient in gradients]
        lookups = native_array(self._job, [bags for bags, _ in pairs])
        for index, (_, gradient) in enumerate(pairs):
            lookups[index].gradient = address(gradient)
        rule = _native.Optimiser(ctypes.sizeof(_native.Optimiser), RULES["sgd"], optimiser.rate)
        if isinstance(optimiser, RowwiseAdagrad):
            rule.rule, rule.epsilon = RULES["rowwise_adagrad"], optimiser.epsilon
            rule.state = self._state_address(optimiser.state)
        self._job._collective(lib.xg_update, self._handle, lookups, len(pairs), rule)
        self._version += 1

    def replace(self, ids: ArrayLike, values: ArrayLike) -> None:
        """Collective: any rank may replace any rows, or none. The highest rank's last one wins."""
        rows = integers("ids", ids).astype(INT64, copy=False)
        if not rows.size and not np.size(values):
            values = np.empty((*rows.shape, self._dim))
        cells = floats("values", values, (*rows.shape, self._dim))
        self._job._collective(lib.xg_replace, self._handle, address(rows), address(cells),
                              rows.size)
        self._version += 1

    def save(self, path: str | os.PathLike[str], *,
             state_path: str | os.PathLike[str] | None = None, state: Array | None = None) -> None:
        """Collective: write the table, and perhaps Adagrad's state, as .npy. All or nothing."""
        self._job._collective(lib.xg_table_save, self._handle, self._files(path, state_path, state))

    def load(self, path: str | os.PathLike[str], *,
             state_path: str | os.PathLike[str] | None = None, state: Array | None = None) -> None:
        """Collective: overwrite the table and state with what any number of ranks saved."""
        self._job._collective(lib.xg_table_load, self._handle, self._files(path, state_path, state))
        self._version += 1

    def _files(self, path: str | os.PathLike[str], state_path: str | os.PathLike[str] | None,
               state: Array | None) -> _native.Files:
        files = _native.Files(ctypes.sizeof(_native.Files), c_path(path))
        if state_path is not None and state is not None:
            files.state_path, files.state = c_path(state_path), self._state_address(state)
        elif state_path is not None or state is not None:
            raise ArgumentError("give both state and state_path, or neither")
        return files

    def _state_address(self, state: Array) -> int:
        return address(writable("Adagrad's state", state, FLOAT32, self._shard.shape[:1]))


def update(job: Job, steps: Iterable[tuple[Table, Iterable[tuple[Bags, ArrayLike]],
                                           SGD | RowwiseAdagrad]]) -> None:
    for table, gradients, optimiser in steps:
        table.update(gradients, optimiser)


class Bags:
    """Bags of one table's rows. It refers to plain arrays, and does not copy them.

    Bag b is ids[offsets[b]:offsets[b + 1]], or row b of ids if they have 2 dimensions. weights has
    a factor for each id, for sums only. The id `padding` counts for nothing, even in a mean.
    """

    __slots__ = ("_table", "_shape", "_arrays", "_native")

    def __init__(self, table: Table, ids: ArrayLike, offsets: ArrayLike | None = None, *,
                 mode: str = "sum", weights: ArrayLike | None = None,
                 padding: int | None = None) -> None:
        ids = integers("ids", ids)
        if offsets is None and ids.ndim == 2:
            offsets = np.arange(len(ids) + 1) * ids.shape[1]
        elif offsets is None or ids.ndim != 1:
            raise ArgumentError("give ids of 1 dimension with offsets, or of 2 without")
        offsets = integers("offsets", offsets)
        count = offsets.size - 1
        if offsets.ndim != 1 or count < 0:
            raise ArgumentError("offsets must have 1 dimension, and one more entry than the bags")
        native = _native.Bags(_BAGS_SIZE, table._handle, choice("mode", mode, MODES), count)
        _point_at(native, ids, offsets)
        if weights is not None:
            weights = floats("weights", weights, ids.shape)
            native.weights = address(weights)
        if padding is not None:
            native.padding = ctypes.pointer(ctypes.c_int64(whole("the padding id", padding, 63)))
        self._table, self._shape, self._native = table, (count, table._dim), native
        self._arrays: tuple[Array, Array, Array | None] = ids, offsets, weights

    def __len__(self) -> int:
        return self._shape[0]

    def _with_own_ids(self) -> Bags:
        """A copy that shares only the weights, which the library copies itself."""
        copy, (ids, offsets, weights) = object.__new__(Bags), self._arrays
        copy._table, copy._shape = self._table, self._shape
        copy._arrays = ids.copy(), offsets.copy(), weights
        copy._native = _native.Bags.from_buffer_copy(self._native)
        # This keeps the padding id alive.
        copy._native.padding = self._native.padding
        _point_at(copy._native, *copy._arrays[:2])
        return copy

    def _output(self, out: Array | None) -> Array:
        if out is None:
            return allocate(self._shape, FLOAT32)
        return writable("out", out, FLOAT32, self._shape)


def _point_at(native: _native.Bags, ids: Array, offsets: Array) -> None:
    native.id_count = ids.size
    if ids.itemsize == 8:
        native.ids = address(ids)
    else:
        native.ids32 = address(ids)
    if offsets.itemsize == 8:
        native.offsets = address(offsets)
    else:
        native.offsets32 = address(offsets)


def native_array(job: Job, lookups: list[Bags]) -> ctypes.Array[_native.Bags]:
    array = (_native.Bags * len(lookups))()
    for index, bags in enumerate(lookups):
        # The library checks this too, but another job's table may have been freed.
        if bags._table._job is not job:
            raise ArgumentError(f"lookup {index} is in a table of another job")
        array[index] = bags._native
    return array
