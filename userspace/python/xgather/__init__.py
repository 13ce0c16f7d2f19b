# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Embedding bags on tables that are sharded over the ranks of a job.

    with xgather.join() as job:
        table = xgather.Table.from_array(job, weights)
        sums = table.lookup(ids, offsets)

xgather.torch has the same as PyTorch modules. NumPy and PyTorch are imported on first use.
"""

import importlib
from typing import TYPE_CHECKING

from ._job import Job, default_job, join
from ._native import ArgumentError, Error, FileError, JobEnded, OutOfMemory, RangeError, Refused

_NEED_NUMPY = {
    "_table": ["Adagrad", "Adam", "Bags", "RowwiseAdagrad", "SGD", "Table", "update"],
    "_layout": ["Layout", "Place", "Plan", "place_of", "plan"],
    "_estimate": ["estimate"],
    "_lookups": ["Request", "lookup", "lookup_start"],
    "_collectives": ["allgather", "allgatherv", "allreduce", "alltoall", "broadcast",
                     "reduce_scatter", "sort"],
}

__all__ = ["Adagrad", "Adam", "ArgumentError", "Bags", "Error", "FileError", "Job", "JobEnded",
           "Layout", "OutOfMemory", "Place", "Plan", "RangeError", "Refused", "Request",
           "RowwiseAdagrad", "SGD", "Table", "allgather", "allgatherv", "allreduce", "alltoall",
           "broadcast", "default_job", "estimate", "join", "lookup", "lookup_start", "place_of",
           "plan", "reduce_scatter", "sort", "update"]

if TYPE_CHECKING:
    from ._collectives import (allgather, allgatherv, allreduce, alltoall, broadcast,
                               reduce_scatter, sort)
    from ._estimate import estimate
    from ._layout import Layout, Place, Plan, place_of, plan
    from ._lookups import Request, lookup, lookup_start
    from ._table import SGD, Adagrad, Adam, Bags, RowwiseAdagrad, Table, update
else:
    def __getattr__(name: str) -> object:
        if name == "torch":
            return importlib.import_module(".torch", __name__)
        for module, names in _NEED_NUMPY.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
