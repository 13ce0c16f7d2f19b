# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Turns arguments into the plain arrays that C takes. One that is plain already is not copied."""

from __future__ import annotations

import contextlib
import math
import mmap
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import ArgumentError, OutOfMemory

Array = NDArray[Any]

FLOAT32, INT32, INT64 = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.int64)
_first_byte = c_char.from_buffer
_HUGE_PAGE = 2 << 20


def address(array: Any) -> int:
    try:
        # Three times as fast as the way below, but not for empty or read-only arrays.
        return addressof(_first_byte(array))
    except (TypeError, ValueError):
        return int(array.ctypes.data)


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    try:
        return np.empty(shape, dtype)
    except MemoryError as error:
        raise OutOfMemory(str(error)) from None


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """For a shard. NumPy would lay its rows across cache lines, which can double their cost."""
    size = math.prod(shape) * dtype.itemsize
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else 1
    try:
        memory = mmap.mmap(-1, size + alignment, mmap.MAP_PRIVATE)
    except OSError as error:
        raise OutOfMemory(f"cannot allocate {size:,} bytes: {error.strerror}") from None
    skipped = -address(memory) % alignment
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE, skipped, size - size % _HUGE_PAGE)
    return np.ndarray(shape, dtype, memory, skipped)


def plain(given: ArrayLike) -> Array:
    """The same values, contiguous and in this machine's byte order."""
    array = np.asarray(given)
    if array.dtype.hasobject:
        raise ArgumentError("an array of Python objects cannot be sent")
    if array.dtype.isbuiltin and array.flags.carray:
        return array
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def floats(what: str, given: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.asarray(given)
    if array.shape != shape:
        raise ArgumentError(f"{what} must have shape {shape}, not {array.shape}")
    if array.dtype is FLOAT32 and array.flags.carray:
        return array
    if array.dtype.kind not in "fiu":
        raise ArgumentError(f"{what} must be real numbers, not {array.dtype}")
    return np.require(array, FLOAT32, ["C", "A"])


def integers(what: str, given: ArrayLike) -> Array:
    """An array of int32 or int64."""
    array = np.asarray(given)
    dtype = array.dtype
    if (dtype is INT64 or dtype is INT32) and array.flags.carray:
        return array
    if dtype.kind not in "iu" and array.size:
        raise ArgumentError(f"{what} must be integers, not {dtype}")
    return np.require(array, "i4" if dtype == INT32 else "i8", ["C", "A"])


def writable(what: str, array: Array, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """An array for C to write to. Converting it would lose the results, so it must be plain."""
    if not (isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape
            and array.flags.carray):
        raise ArgumentError(f"{what} must be a writable, contiguous {dtype} array of shape {shape}")
    return array
