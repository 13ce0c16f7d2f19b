# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Where a table's rows live, and how their cells are stored."""

from __future__ import annotations

import ctypes
import operator
from dataclasses import dataclass
from typing import Any, Mapping, Sequence

import numpy as np

from . import _native
from ._job import Job
from ._native import PRECISIONS, ROUTES, RULES, STORAGES, ArgumentError, choice, lib, whole

# NumPy has no bfloat16, so such a shard holds the bits.
CELL_TYPES: dict[str, np.dtype[Any]] = {
    "float32": np.dtype(np.float32), "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(np.uint16), "int8": np.dtype(np.uint8)}


@dataclass(frozen=True)
class Layout:
    """Row r is in row group r % row_groups, and the columns are divided among the column groups.

    Each pair of groups is a shard. owners has the ranks of row group 0's shards, then those of row
    group 1's, and so on, and then the same for each further replica. By default there are as many
    row groups as use all the owners or ranks.
    """

    owners: Sequence[int] | None = None
    row_groups: int | None = None
    column_groups: int = 1
    copied: bool = False  # every rank has the whole table
    route: str = "auto"
    replicas: int = 1  # of the whole table, each on ranks of its own

    @classmethod
    def _from_native(cls, native: _native.Layout) -> Layout:
        if native.copied:
            return cls(copied=True)
        count = native.row_groups * native.column_groups * native.replicas
        return cls(tuple(native.owners[:count]), native.row_groups, native.column_groups,
                   route=list(ROUTES)[native.route], replicas=native.replicas)

    def _to_native(self) -> _native.Layout:
        columns = whole("column_groups", self.column_groups, 32)
        replicas = whole("replicas", self.replicas, 32)
        if not columns or self.row_groups == 0:
            raise ArgumentError("a layout needs at least one row group and one column group")
        if not replicas:
            raise ArgumentError("a layout needs at least one replica")
        native = _native.Layout(ctypes.sizeof(_native.Layout), self.copied,
                                choice("route", self.route, ROUTES),
                                whole("row_groups", self.row_groups or 0, 32), columns,
                                replicas=replicas)
        if self.owners is not None:
            count = len(self.owners)
            native.row_groups = native.row_groups or count // columns // replicas
            if not count or count != native.row_groups * columns * replicas:
                raise ArgumentError(f"a layout of {native.row_groups or 1} x {columns} shards "
                                    + f"in {replicas} replicas " * (replicas > 1) +
                                    f"cannot have {count} owners")
            native.owners = (ctypes.c_int * count)(*(whole("an owner", rank, 31)
                                                     for rank in self.owners))
        return native


@dataclass(frozen=True)
class Place:
    """A rank's part of a table. whole[place.index] has its cells."""

    rows: range
    columns: range
    shape: tuple[int, int]  # of the shard; a row of int8 has 8 more bytes, for its scale and bias

    @property
    def index(self) -> tuple[slice, ...]:
        return tuple(slice(part.start, part.stop, part.step) for part in (self.rows, self.columns))


def check_shape(rows: int, dim: int) -> tuple[int, int]:
    """The library's limits, for use before a shard takes any memory."""
    if not 1 <= dim <= _native.MAX_DIM:
        raise ArgumentError(f"a table's dim must be from 1 to {_native.MAX_DIM}, not {dim}")
    most = 2 ** 32 // ((dim + 63) // 64)
    if not 0 <= rows <= most:
        raise ArgumentError(f"a table of dim {dim} may have {most} rows, not {rows}")
    return operator.index(rows), operator.index(dim)


def table_options(rows: int, dim: int, *, precision: str = "auto", layout: Layout | None = None,
                  storage: str = "float32", bag_length: float = 0) -> _native.TableOpts:
    return _native.TableOpts(
        ctypes.sizeof(_native.TableOpts), *check_shape(rows, dim),
        choice("precision", precision, PRECISIONS),
        layout=None if layout is None else ctypes.pointer(layout._to_native()),
        storage=choice("storage", storage, STORAGES), bag_length=bag_length)


def place_of(job: Job, rows: int, dim: int, **options: Any) -> Place:
    """This rank's part of a table with these options."""
    native, shard = table_options(rows, dim, **options), _native.Shard(ctypes.sizeof(_native.Shard))
    job._call(lib.xg_table_shard, native, job.rank, shard)
    cell_bytes = CELL_TYPES[options.get("storage", "float32")].itemsize
    return Place(range(shard.first_row, rows, shard.row_step)[:shard.rows],
                 range(shard.first_column, shard.first_column + shard.columns),
                 (shard.rows, shard.row_bytes // cell_bytes))


@dataclass(frozen=True)
class Plan:
    layouts: list[Layout]
    text: str  # a line for each table, and one on memory


def plan(job: Job, tables: Sequence[Mapping[str, Any]], *, training: bool = False,
         batch: int | None = None, memory_bytes: int | None = None,
         samples: int | None = None) -> Plan:
    """Collective: choose layouts for tables that are to be looked up together.

    Each table is its rows, dim and other options, by name. A layout that is given is kept. batch is
    the bags of each table that a rank looks up at once, and memory_bytes bounds a rank's shards.
    samples is the length of a job that is too short to warm the caches, over all ranks.
    """
    natives = (_native.TableOpts * len(tables))(*(table_options(**table) for table in tables))
    options = _native.PlanOpts(ctypes.sizeof(_native.PlanOpts), training, RULES["sgd"],
                               whole("batch", batch or 0, 32),
                               whole("memory_bytes", memory_bytes or 0, 64),
                               whole("samples", samples or 0, 64))
    handle = ctypes.c_void_p()
    job._collective(lib.xg_plan, natives, len(tables), options, ctypes.byref(handle))
    try:
        return Plan([Layout._from_native(lib.xg_plan_layout(handle, index).contents)
                     for index in range(len(tables))], lib.xg_plan_text(handle).decode())
    finally:
        lib.xg_plan_free(handle)
