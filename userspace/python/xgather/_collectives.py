# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Collective calls on arrays. Every rank makes each of them, in the same order."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
from typing import Any, NoReturn, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import INT64, Array, address, allocate, plain, writable
from ._job import Job
from ._native import (KEY_TYPES, TYPES, ArgumentError, Iovec, OutOfMemory, SortOpts, choice, lib,
                      whole)

_OUT_OF_MEMORY = "run out of memory"


def allreduce(job: Job, array: ArrayLike, *, out: Array | None = None) -> Array:
    """The sum of all ranks' arrays of 32- or 64-bit numbers. out may be the array itself."""
    try:
        own = plain(array)
        kind = choice("the array's type", own.dtype.name, TYPES)
        if out is None:
            out = allocate(own.shape, own.dtype)
        elif (address(writable("out", out, own.dtype, own.shape)) != address(own)
              and np.may_share_memory(out, own)):
            own = own.copy()
    except Exception as error:
        _fail_on_all_ranks(job, error)
    _call(job, lib.xg_allreduce, address(own), address(out), own.size, kind,
          expect=_describe("allreduce() of an array", own.dtype, own.shape))
    return out


def allgather(job: Job, array: ArrayLike) -> Array:
    """All ranks' arrays, which have one shape and type, stacked in order of rank."""
    try:
        own = plain(array)
        out = allocate((job.world_size, *own.shape), own.dtype)
    except Exception as error:
        _fail_on_all_ranks(job, error)
    _call(job, lib.xg_allgather, address(own), own.nbytes, address(out),
          expect=_describe("allgather() of an array", own.dtype, own.shape))
    return out


def broadcast(job: Job, array: Array, root: int = 0) -> None:
    """Overwrite every other rank's array with the root's, which has the same shape and type."""
    try:
        root = whole("root", root, 31)
        data = plain(array) if job.rank == root else _in_place("the array", array)
    except Exception as error:
        _fail_on_all_ranks(job, error)
    _call(job, lib.xg_broadcast, address(data), data.nbytes, root,
          expect=_describe("broadcast() of an array", data.dtype, data.shape))


def alltoall(job: Job, arrays: Sequence[ArrayLike]) -> list[Array]:
    """Send arrays[r] to rank r, and return what each rank sent here. Only lengths may differ."""
    try:
        send = [plain(array) for array in arrays]
        if len(send) != job.world_size:
            raise ArgumentError(f"there are {len(send)} arrays for {job.world_size} ranks")
        dtype, item = send[0].dtype, send[0].shape[1:]
        if any(not array.ndim or array.dtype != dtype or array.shape[1:] != item for array in send):
            raise ArgumentError("the arrays must have a length, and differ in nothing else")
    except Exception as error:
        _fail_on_all_ranks(job, error)
    expect = _describe("alltoall() of items", dtype, item)
    lengths = np.empty((job.world_size, 1), INT64)
    _exchange(job, list(np.array([[len(array)] for array in send], INT64)), list(lengths), expect)
    try:
        receive = [allocate((length, *item), dtype) for length in lengths[:, 0]]
    except Exception as error:
        _fail_on_all_ranks(job, error)
    _exchange(job, send, receive, expect)
    return receive


def sort(job: Job, keys: Array, values: Array | None = None, *,
         key_bits: int | None = None) -> None:
    """Sort, stably and in place, the sequence that the ranks' keys make in order of rank.

    values[i] moves with keys[i]. key_bits promises integer keys from 0 up to 2 ** key_bits.
    """
    try:
        options = _sort_options(keys, values, key_bits)
    except Exception as error:
        _fail_on_all_ranks(job, error)
    expect = _describe("sort() of keys", keys.dtype, ())
    if values is not None:
        expect += _describe(", with values", values.dtype, values.shape[1:])
    _call(job, lib.xg_sort, options, expect=expect)


def _sort_options(keys: Array, values: Array | None, key_bits: int | None) -> SortOpts:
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
    return options


@functools.lru_cache(maxsize=256)
def _describe(what: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    return f"{what} of type {dtype} and shape {shape}".encode()


def _call(job: Job, function: Any, *arguments: Any, expect: bytes) -> None:
    """The library compares the ranks' descriptions in the call's own first round trip."""
    try:
        job._collective(function, *arguments, expect=expect)
    except ArgumentError as error:
        if _OUT_OF_MEMORY in str(error):
            raise OutOfMemory(str(error)) from None
        raise


def _fail_on_all_ranks(job: Job, error: Exception) -> NoReturn:
    """Meet the other ranks' call with a description that differs, or they would wait for ever."""
    problem = _OUT_OF_MEMORY if isinstance(error, MemoryError) else "bad arguments"
    with contextlib.suppress(ArgumentError):
        job._collective(lib.xg_allgather, None, 0, None,
                        expect=f"{problem} ({error})".encode(errors="replace"))
    if isinstance(error, MemoryError):
        raise OutOfMemory(str(error)) from None
    raise error


def _in_place(what: str, array: Array) -> Array:
    model = plain(array)
    return writable(what, array, model.dtype, model.shape)


def _exchange(job: Job, send: list[Array], receive: list[Array], expect: bytes) -> None:
    vectors = Iovec * job.world_size
    _call(job, lib.xg_alltoallv, *(vectors(*(Iovec(address(part), part.nbytes) for part in side))
                                   for side in (send, receive)), expect=expect)
