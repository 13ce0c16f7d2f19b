# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Collective calls on arrays and tensors. Every rank makes each of them, in the same order."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
from typing import Any, NoReturn, Sequence

import numpy as np

from ._arrays import INT64, Array, address, allocate
from ._job import Job
from ._native import (KEY_TYPES, OPERATORS, TYPES, ArgumentError, Iovec, OutOfMemory, SortOpts,
                      choice, lib, whole)
from ._operands import Operand, Target

_OUT_OF_MEMORY = "run out of memory"


def allreduce(job: Job, array: Any, *, op: str = "sum", out: Any = None) -> Any:
    """The "sum", "max" or "min" of all ranks' arrays. out may be the array itself."""
    try:
        own = Operand(array)
        terms, kinds = own.array, _reduction(own, op)
        target = None if out is None else Target("out", out)
        if target and (target.type, target.array.shape) != (own.type, terms.shape):
            raise ArgumentError(f"out must be a writable, contiguous {own.type} array of shape "
                                f"{terms.shape}")
        results = target.array if target else allocate(terms.shape, terms.dtype)
        if target and address(results) != address(terms) and np.may_share_memory(results, terms):
            terms = terms.copy()
    except Exception as error:
        _fail_on_all_ranks(job, error)
    _call(job, lib.xg_allreduce_with, address(terms), address(results), terms.size, *kinds,
          expect=_describe("allreduce() of an array", own.type, terms.shape))
    if not target:
        return own.result(results)
    target.write_back()
    return out


def reduce_scatter(job: Job, array: Any, lengths: Sequence[int] | None = None, *,
                   op: str = "sum") -> Any:
    """This rank's part of what allreduce() would give. Rank r's has lengths[r] items.

    By default the first axis is divided as by numpy.array_split().
    """
    try:
        own = Operand(array)
        kinds, shape = _reduction(own, op), _with_length(own).shape
        if lengths is None:
            lengths = [len(range(rank, shape[0], job.world_size)) for rank in range(job.world_size)]
        lengths = [whole("a length", length, 63) for length in lengths]
        if len(lengths) != job.world_size or sum(lengths) != shape[0]:
            raise ArgumentError(f"there must be {job.world_size} lengths that add up to {shape[0]}")
        counts = np.array(lengths, np.uintp) * np.uintp(math.prod(shape[1:]))
        part = allocate((lengths[job.rank], *shape[1:]), own.array.dtype)
    except Exception as error:
        _fail_on_all_ranks(job, error)
    _call(job, lib.xg_reduce_scatter, address(own.array), address(part), address(counts), *kinds,
          expect=_describe("reduce_scatter() of an array", own.type, shape))
    return own.result(part)


def allgather(job: Job, array: Any) -> Any:
    """All ranks' arrays, which have one shape and type, stacked in order of rank."""
    try:
        own = Operand(array)
        out = allocate((job.world_size, *own.array.shape), own.array.dtype)
    except Exception as error:
        _fail_on_all_ranks(job, error)
    _call(job, lib.xg_allgather, address(own.array), own.array.nbytes, address(out),
          expect=_describe("allgather() of an array", own.type, own.array.shape))
    return own.result(out)


def allgatherv(job: Job, array: Any) -> list[Any]:
    """A list of all ranks' arrays, in order of rank. Only lengths may differ."""
    try:
        own = Operand(array)
        length, item = np.array(len(_with_length(own)), INT64), own.array.shape[1:]
    except Exception as error:
        _fail_on_all_ranks(job, error)
    expect = _describe("allgatherv() of items", own.type, item)
    lengths = np.empty(job.world_size, INT64)
    _call(job, lib.xg_allgather, address(length), length.nbytes, address(lengths), expect=expect)
    try:
        out = allocate((lengths.sum(), *item), own.array.dtype)
    except Exception as error:
        _fail_on_all_ranks(job, error)
    sizes = (lengths * out.itemsize * math.prod(item)).astype(np.uintp)
    _call(job, lib.xg_allgatherv, address(own.array), address(sizes), address(out), expect=expect)
    return [own.result(part) for part in np.split(out, lengths.cumsum()[:-1])]


def broadcast(job: Job, array: Any, root: int = 0) -> None:
    """Overwrite every other rank's array with the root's, which has the same shape and type."""
    try:
        root = whole("root", root, 31)
        data = Operand(array) if job.rank == root else Target("the array", array)
    except Exception as error:
        _fail_on_all_ranks(job, error)
    _call(job, lib.xg_broadcast, address(data.array), data.array.nbytes, root,
          expect=_describe("broadcast() of an array", data.type, data.array.shape))
    if isinstance(data, Target):
        data.write_back()


def alltoall(job: Job, arrays: Sequence[Any]) -> list[Any]:
    """Send arrays[r] to rank r, and return what each rank sent here. Only lengths may differ."""
    try:
        parts = [Operand(array) for array in arrays]
        if len(parts) != job.world_size:
            raise ArgumentError(f"there are {len(parts)} arrays for {job.world_size} ranks")
        send, own = [_with_length(part) for part in parts], parts[job.rank]
        item = own.array.shape[1:]
        if any(part.type != own.type or part.array.shape[1:] != item for part in parts):
            raise ArgumentError("the arrays must differ in nothing but their lengths")
    except Exception as error:
        _fail_on_all_ranks(job, error)
    expect = _describe("alltoall() of items", own.type, item)
    lengths = np.empty((job.world_size, 1), INT64)
    _exchange(job, list(np.array([[len(array)] for array in send], INT64)), list(lengths), expect)
    try:
        receive = [allocate((length, *item), own.array.dtype) for length in lengths[:, 0]]
    except Exception as error:
        _fail_on_all_ranks(job, error)
    _exchange(job, send, receive, expect)
    return [own.result(array) for array in receive]


def sort(job: Job, keys: Any, values: Any = None, *, key_bits: int | None = None) -> None:
    """Sort, stably and in place, the sequence that the ranks' keys make in order of rank.

    values[i] moves with keys[i]. key_bits promises integer keys from 0 up to 2 ** key_bits.
    """
    try:
        ordered, moved = Target("keys", keys), None if values is None else Target("values", values)
        options = _sort_options(ordered, moved.array if moved else None, key_bits)
    except Exception as error:
        _fail_on_all_ranks(job, error)
    expect = _describe("sort() of keys", ordered.type, ())
    if moved:
        expect += _describe(", with values", moved.type, moved.array.shape[1:])
    _call(job, lib.xg_sort, options, expect=expect)
    ordered.write_back()
    if moved:
        moved.write_back()


def _sort_options(ordered: Target, values: Array | None, key_bits: int | None) -> SortOpts:
    keys = ordered.array
    if keys.ndim != 1:
        raise ArgumentError(f"keys must have 1 dimension, not {keys.ndim}")
    if key_bits == 0:
        raise ArgumentError("key_bits must be at least 1")
    kind = choice("the keys' type", ordered.type, KEY_TYPES)
    options = SortOpts(ctypes.sizeof(SortOpts), kind, whole("key_bits", key_bits or 0, 32),
                       len(keys), address(keys))
    if values is not None:
        if values.shape[:1] != keys.shape or np.may_share_memory(keys, values):
            raise ArgumentError("values must be a separate array with an entry for each key")
        options.values = address(values)
        options.value_bytes = values.itemsize * math.prod(values.shape[1:])
    return options


def _reduction(operand: Operand, op: str) -> tuple[int, int]:
    return choice("the array's type", operand.type, TYPES), choice("op", op, OPERATORS)


def _with_length(operand: Operand) -> Array:
    if not operand.array.ndim:
        raise ArgumentError("an array must have a length")
    return operand.array


@functools.lru_cache(maxsize=256)
def _describe(what: str, type_name: str, shape: tuple[int, ...]) -> bytes:
    return f"{what} of type {type_name} and shape {shape}".encode()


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


def _exchange(job: Job, send: list[Array], receive: list[Array], expect: bytes) -> None:
    vectors = Iovec * job.world_size
    _call(job, lib.xg_alltoallv, *(vectors(*(Iovec(address(part), part.nbytes) for part in side))
                                   for side in (send, receive)), expect=expect)
