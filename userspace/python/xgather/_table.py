# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Tables, the bags to pool from them, and the ways to change their rows."""

from __future__ import annotations

import copy
import ctypes
import os
from ctypes import c_int64
from dataclasses import dataclass
from typing import Any, Iterable, Union

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import (FLOAT32, INT64, Array, address, aligned_zeros, allocate, floats, integers,
                      writable)
from ._job import Job
from ._layout import CELL_TYPES, Place, place_of, table_options
from ._native import (BAGS, MODES, OPTIMISER, RULES, TABLE_STEP, ArgumentError, c_path, choice,
                      failure, lib, whole)

_CHUNK_CELLS = 1 << 22


@dataclass
class SGD:
    """row -= rate * g

    With momentum, state has a float32 for each cell of this rank's shard, and is updated in place.
    In every rule, g is the sum of all ranks' gradients times gradient_scale.
    """

    rate: float
    momentum: float = 0
    state: Array | None = None
    weight_decay: float = 0
    gradient_scale: float = 1

    def _fields(self, table: Table) -> tuple[float, ...]:
        """Those of xg_optimiser, after its size."""
        state = 0 if self.state is None else table._state_address(self.state, 2)
        return (RULES["sgd"], self.rate, 0, state, 0, self.weight_decay, self.gradient_scale,
                self.momentum, 0, 0)


@dataclass
class RowwiseAdagrad:
    """state += mean(g^2); row -= rate * g / (sqrt(state) + epsilon)

    state has a float32 for each row of this rank's shard, and is updated in place.
    """

    rate: float
    state: Array
    epsilon: float = 1e-10
    weight_decay: float = 0
    gradient_scale: float = 1

    _RULE, _STATE_DIMENSIONS = "rowwise_adagrad", 1

    def _fields(self, table: Table) -> tuple[float, ...]:
        return (RULES[self._RULE], self.rate, self.epsilon,
                table._state_address(self.state, self._STATE_DIMENSIONS), 0, self.weight_decay,
                self.gradient_scale, 0, 0, 0)


class Adagrad(RowwiseAdagrad):
    """state += g^2; row -= rate * g / (sqrt(state) + epsilon), with a state for each cell."""

    _RULE, _STATE_DIMENSIONS = "adagrad", 2


@dataclass
class Adam:
    """Lazy Adam. The moments have a float32 for each cell of this rank's shard.

    step is the number of updates so far. Each update adds one to it.
    """

    rate: float
    first_moments: Array
    second_moments: Array
    betas: tuple[float, float] = 0.9, 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0
    gradient_scale: float = 1
    step: int = 0

    def _fields(self, table: Table) -> tuple[float, ...]:
        return (RULES["adam"], self.rate, self.epsilon, table._state_address(self.first_moments, 2),
                table._state_address(self.second_moments, 2), self.weight_decay,
                self.gradient_scale, *self.betas, whole("step", self.step, 63) + 1)


Gradients = Iterable[tuple["Bags", ArrayLike]]
Optimiser = Union[SGD, RowwiseAdagrad, Adagrad, Adam]


class Table:
    """rows x dim cells, spread over a job's ranks. It lasts until free(), or the end of its job.

    The options are precision, layout, storage and bag_length, as in xg_table_opts.
    """

    def __init__(self, job: Job, rows: int, dim: int, shard: ArrayLike, **options: Any) -> None:
        """Collective. A plain, writable shard is used in place: write to it no more."""
        native = table_options(rows, dim, **options)
        self._place = place_of(job, rows, dim, **options)
        self._job, self._rows, self._dim = job, int(native.rows), int(native.dim)
        storage, shape = options.get("storage", "float32"), self._place.shape
        cells = np.asarray(shard)
        if not cells.size and not shape[0]:
            cells = np.empty(shape, CELL_TYPES[storage])
        elif storage == "float32":
            cells = floats("the shard", cells, shape)
        elif cells.dtype != CELL_TYPES[storage] or cells.shape != shape:
            raise ArgumentError(f"a shard of {storage} must be {CELL_TYPES[storage]} of shape "
                                f"{shape}, not {cells.dtype} of shape {cells.shape}")
        cells = np.require(cells, None, ["C", "A", "W"])
        native.shard = address(cells)
        self._handle = ctypes.c_void_p()
        self._shard = cells.view()
        self._shard.flags.writeable = False
        self._layout = options.get("layout")
        self._version = 0
        self._key = object()
        job._shards[self._key] = cells
        try:
            job._collective(lib.xg_table_create, native, ctypes.byref(self._handle))
        except (ArgumentError, _native.OutOfMemory):
            job._shards.pop(self._key, None)
            raise

    @classmethod
    def zeros(cls, job: Job, rows: int, dim: int, **options: Any) -> Table:
        """Collective."""
        shape = place_of(job, rows, dim, **options).shape
        try:
            cells = aligned_zeros(shape, CELL_TYPES[options.get("storage", "float32")])
            problem = None
        except MemoryError as error:
            problem = f"rank {job.rank} is out of memory: {error}"
        job._agree_or_raise(_native.OutOfMemory, problem)
        return cls(job, rows, dim, cells, **options)

    @classmethod
    def from_array(cls, job: Job, array: ArrayLike, **options: Any) -> Table:
        """Collective. Copies this rank's part of a whole table, which may be memory-mapped."""
        cells = np.asarray(array)
        if cells.ndim != 2:
            raise ArgumentError(f"a table has 2 dimensions, not {cells.ndim}")
        rows, dim = cells.shape
        if options.get("storage", "float32") == "float32":
            own = cells[place_of(job, rows, dim, **options).index]
            shard = aligned_zeros(own.shape, floats("the table", own[:0], own[:0].shape).dtype)
            shard[...] = own
            return cls(job, rows, dim, shard, **options)
        # The library narrows the rows.
        table = cls.zeros(job, rows, dim, **options)
        step = max(_CHUNK_CELLS // dim, 1) * job.world_size
        for start in range(0, rows, step):
            ids = np.arange(start + job.rank, min(start + step, rows), job.world_size)
            table.replace(ids, cells[ids])
        return table

    @classmethod
    def from_file(cls, job: Job, path: str | os.PathLike[str], **options: Any) -> Table:
        """Collective. Reads this rank's part of a .npy, .npz or .safetensors file.

        The path FILE:NAME picks one array of several.
        """
        rows, dim = ctypes.c_uint64(), ctypes.c_uint32()
        status = lib.xg_file_shape(c_path(path), ctypes.byref(rows), ctypes.byref(dim))
        job._agree_or_raise(_native.FileError, str(failure(status)) if status else None)
        table = cls.zeros(job, rows.value, dim.value, **options)
        try:
            table.load(path)
        except (ArgumentError, _native.FileError):
            table.free()
            raise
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
    def place(self) -> Place:
        return self._place

    @property
    def shard(self) -> Array:
        """A read-only view of this rank's cells."""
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
        self._job._call(lib.xg_lookup, bags._packed(self._job, address(out), 0), 1)
        return out

    def take(self, ids: ArrayLike) -> Array:
        """The rows with these ids, exactly as their owners hold them."""
        wanted = integers("ids", ids)
        # A maximum, unlike a sum, is exact at fixed precision too.
        return self.lookup(wanted.reshape(-1, 1), mode="max").reshape(*wanted.shape, self._dim)

    def update(self, gradients: Gradients, optimiser: Optimiser) -> None:
        """Collective: step by the sum of all ranks' gradients, each that of some bags' output."""
        update([(self, gradients, optimiser)])

    def replace(self, ids: ArrayLike, values: ArrayLike) -> None:
        """Collective: any rank may replace any rows, or none. The highest rank's last one wins."""
        self._overwrite(self._job._collective, lib.xg_replace, ids, values)

    def publish(self, ids: ArrayLike, values: ArrayLike) -> None:
        """Replace rows while the other ranks go on serving. Only one rank at a time may do so."""
        self._overwrite(self._job._call, lib.xg_publish, ids, values)

    def free(self) -> None:
        """Collective. No other thread may be using the table. Does nothing the second time."""
        if self._handle:
            self._job._finish_requests()
            self._job._collective(lib.xg_table_free, self._handle)
            self._handle = ctypes.c_void_p()
            self._job._shards.pop(self._key, None)
            self._shard = self._shard[:0].copy()

    def _live_handle(self) -> int:
        handle = self._handle.value
        if not handle:
            raise ArgumentError(f"{self} has been freed")
        return handle

    def _overwrite(self, call: Any, function: Any, ids: ArrayLike, values: ArrayLike) -> None:
        rows = integers("ids", ids).astype(INT64, copy=False)
        if not rows.size and not np.size(values):
            values = np.empty((*rows.shape, self._dim))
        cells = floats("values", values, (*rows.shape, self._dim))
        call(function, self._live_handle(), address(rows), address(cells), rows.size)
        self._version += 1

    def save(self, path: str | os.PathLike[str], *,
             state_path: str | os.PathLike[str] | None = None, state: Array | None = None) -> None:
        """Collective: write the table, and perhaps Adagrad's state, as .npy. All or nothing."""
        self._job._collective(lib.xg_table_save, self._live_handle(),
                              self._files(path, state_path, state))

    def load(self, path: str | os.PathLike[str], *,
             state_path: str | os.PathLike[str] | None = None, state: Array | None = None) -> None:
        """Collective: overwrite the table and state with what any number of ranks saved."""
        self._job._collective(lib.xg_table_load, self._live_handle(),
                              self._files(path, state_path, state))
        self._version += 1

    def _files(self, path: str | os.PathLike[str], state_path: str | os.PathLike[str] | None,
               state: Array | None) -> _native.Files:
        files = _native.Files(ctypes.sizeof(_native.Files), c_path(path))
        if state_path is not None and state is not None:
            files.state_path, files.state = c_path(state_path), self._state_address(state, 1)
        elif state_path is not None or state is not None:
            raise ArgumentError("give both state and state_path, or neither")
        return files

    def _state_address(self, state: Array, dimensions: int) -> int:
        shape = (len(self._place.rows), len(self._place.columns))[:dimensions]
        what = "Adagrad's state" if dimensions == 1 else "the optimiser's state"
        return address(writable(what, state, FLOAT32, shape))


def update(steps: Iterable[tuple[Table, Gradients, Optimiser]]) -> None:
    """Collective: Table.update() of several different tables of one job, in one exchange."""
    # This also keeps alive any arrays that had to be converted.
    given = [(table, [(bags, floats("a gradient", gradient, bags._shape))
                      for bags, gradient in gradients], optimiser)
             for table, gradients, optimiser in steps]
    if not given:
        raise ArgumentError("there are no tables to update")
    job, packed, pointed_at = given[0][0]._job, list[bytes](), []
    for table, pairs, optimiser in given:
        if table._job is not job:
            raise ArgumentError(f"step {len(packed)} is of a table of another job")
        structs = bytearray(OPTIMISER.pack(OPTIMISER.size, *optimiser._fields(table)))
        for bags, gradient in pairs:
            structs += bags._packed(job, 0, address(gradient))
        start = address(structs)
        pointed_at.append(structs)
        packed.append(TABLE_STEP.pack(TABLE_STEP.size, table._live_handle(), start + OPTIMISER.size,
                                      len(pairs), start))
    job._collective(lib.xg_update_tables, b"".join(packed), len(packed))
    for table, _, optimiser in given:
        table._version += 1
        if isinstance(optimiser, Adam):
            optimiser.step += 1


def ids_and_offsets(ids: ArrayLike, offsets: ArrayLike | None) -> tuple[Array, Array]:
    ids = integers("ids", ids)
    if offsets is None and ids.ndim == 2:
        offsets = np.arange(len(ids) + 1) * ids.shape[1]
    elif offsets is None or ids.ndim != 1:
        raise ArgumentError("give ids of 1 dimension with offsets, or of 2 without")
    else:
        offsets = integers("offsets", offsets)
    if offsets.ndim != 1 or not offsets.size:
        raise ArgumentError("offsets must have 1 dimension, and one more entry than the bags")
    return ids, offsets


class Bags:
    """Bags of one table's rows. It refers to plain arrays, and does not copy them.

    Bag b is ids[offsets[b]:offsets[b + 1]], or row b of ids if they have 2 dimensions. weights has
    a factor for each id, for sums only. The id `padding` counts for nothing, even in a mean.
    """

    __slots__ = ("_table", "_shape", "_arrays", "_mode", "_padding")

    def __init__(self, table: Table, ids: ArrayLike, offsets: ArrayLike | None = None, *,
                 mode: str = "sum", weights: ArrayLike | None = None,
                 padding: int | None = None) -> None:
        ids, offsets = ids_and_offsets(ids, offsets)
        if weights is not None:
            weights = floats("weights", weights, ids.shape)
        self._table, self._shape = table, (offsets.size - 1, table._dim)
        self._arrays: tuple[Array, Array, Array | None] = ids, offsets, weights
        self._mode = choice("mode", mode, MODES)
        self._padding = None if padding is None else c_int64(whole("the padding id", padding, 63))

    def __len__(self) -> int:
        return self._shape[0]

    def _with_own_ids(self) -> Bags:
        """A copy that shares only the weights, which the library copies itself."""
        other, (ids, offsets, weights) = copy.copy(self), self._arrays
        other._arrays = ids.copy(), offsets.copy(), weights
        return other

    def _output(self, out: Array | None) -> Array:
        if out is None:
            return allocate(self._shape, FLOAT32)
        return writable("out", out, FLOAT32, self._shape)

    def _packed(self, job: Job, out: int, gradient: int) -> bytes:
        """A struct xg_bags, with these two addresses. It points into this object."""
        table, padding, (ids, offsets, weights) = self._table, self._padding, self._arrays
        # The library checks this too, but another job's table may have been freed.
        if table._job is not job:
            raise ArgumentError("some of the bags are in a table of another job")
        ids64, ids32 = (address(ids), 0) if ids.itemsize == 8 else (0, address(ids))
        offsets64, offsets32 = ((address(offsets), 0) if offsets.itemsize == 8 else
                                (0, address(offsets)))
        return BAGS.pack(BAGS.size, table._live_handle(), self._mode, self._shape[0], offsets64,
                         ids64, ids.size, out, 0, offsets32, ids32,
                         0 if weights is None else address(weights),
                         0 if padding is None else ctypes.addressof(padding), gradient)
