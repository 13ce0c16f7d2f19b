# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Collective calls on arrays. Every rank makes each of them, in the same order."""

from __future__ import annotations

import ctypes
import math
from typing import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, address, plain, writable
from ._job import Job
from ._native import KEY_TYPES, TYPES, ArgumentError, Iovec, SortOpts, choice, lib, whole


def allreduce(job: Job, array: ArrayLike, *, out: Array | None = None) -> Array:
    """The sum of all ranks' arrays of float32, int32 or int64. out may be the array itself."""
    terms = plain(array)
    kind = choice("the array's type", terms.dtype.name, TYPES)
    out = np.empty_like(terms) if out is None else writable("out", out, terms.dtype, terms.shape)
    if address(out) != address(terms) and np.may_share_memory(out, terms):
        terms = terms.copy()
    job._call(lib.xg_allreduce, address(terms), address(out), terms.size, kind)
    return out


def allgather(job: Job, array: ArrayLike) -> Array:
    """All ranks' arrays, which have one shape and type, stacked in order of rank."""
    own = plain(array)
    out = np.empty((job.world_size, *own.shape), own.dtype)
    job._call(lib.xg_allgather, address(own), own.nbytes, address(out))
    return out


def broadcast(job: Job, array: Array, root: int = 0) -> None:
    """Overwrite every other rank's array with the root's."""
    data = plain(array) if job.rank == root else _in_place("the array", array)
    job._call(lib.xg_broadcast, address(data), data.nbytes, whole("root", root, 31))


def alltoall(job: Job, arrays: Sequence[ArrayLike]) -> list[Array]:
    """Send arrays[r] to rank r, and return what each rank sent here. Only lengths may differ."""
    send = [plain(array) for array in arrays]
    if len(send) != job.world_size:
        raise ArgumentError(f"there are {len(send)} arrays for {job.world_size} ranks")
    dtype, item = send[0].dtype, send[0].shape[1:]
    if any(not array.ndim or array.dtype != dtype or array.shape[1:] != item for array in send):
        raise ArgumentError("the arrays must have a length, and differ in nothing else")
    lengths = np.empty((job.world_size, 1), np.int64)
    _exchange(job, list(np.array([[len(array)] for array in send], np.int64)), list(lengths))
    receive = [np.empty((length, *item), dtype) for length in lengths[:, 0]]
    _exchange(job, send, receive)
    return receive


def sort(job: Job, keys: Array, values: Array | None = None, *,
         key_bits: int | None = None) -> None:
    """Sort, stably and in place, the sequence that the ranks' keys make in order of rank.

    values[i] moves with keys[i]. key_bits promises integer keys from 0 up to 2 ** key_bits.
    """
    if _in_place("keys", keys).ndim != 1:
        raise ArgumentError(f"keys must have 1 dimension, not {keys.ndim}")
    if key_bits == 0:
        raise ArgumentError("key_bits must be at least 1")
    kind = choice("the keys' type", keys.dtype.name, KEY_TYPES)
    options = SortOpts(ctypes.sizeof(SortOpts), kind, whole("key_bits", key_bits or 0, 32),
                       len(keys), address(keys))
    if values is not None:
        if _in_place("values", values).shape[:1] != keys.shape or np.may_share_memory(keys, values):
            raise ArgumentError("values must be a separate array with an entry for each key")
        options.values = address(values)
        options.value_bytes = values.itemsize * math.prod(values.shape[1:])
    job._call(lib.xg_sort, ctypes.byref(options))


def _in_place(what: str, array: Array) -> Array:
    model = plain(array)
    return writable(what, array, model.dtype, model.shape)


def _exchange(job: Job, send: list[Array], receive: list[Array]) -> None:
    vectors = Iovec * job.world_size
    job._call(lib.xg_alltoallv, *(vectors(*(Iovec(address(part), part.nbytes) for part in side))
                                  for side in (send, receive)))
