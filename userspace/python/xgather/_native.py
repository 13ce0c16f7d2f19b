# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""libxgather's declarations, and its errors as exceptions. ctypes drops the GIL for each call.

selftests/unit/python_abi_test.py compares everything that is declared here with the C headers.
"""

from __future__ import annotations

import ctypes
import errno
import operator
import os
import struct
from ctypes import (POINTER, c_bool, c_char_p, c_double, c_float, c_int, c_int64, c_size_t,
                    c_uint16, c_uint32, c_uint64, c_void_p)
from pathlib import Path
from typing import Any, Mapping

MAX_DIM = 65536
MODES = {"sum": 0, "mean": 1, "max": 2}
PRECISIONS = {"auto": 0, "fixed": 1, "ieee": 2, "half": 3}
STORAGES = {"float32": 0, "float16": 1, "bfloat16": 2, "int8": 3}
ROUTES = {"auto": 0, "switched": 1, "direct": 2}
RULES = {"sgd": 0, "rowwise_adagrad": 1, "adagrad": 2, "adam": 3}
TYPES = {"float32": 0, "int32": 1, "int64": 2, "float64": 3, "bfloat16": 4}
OPERATORS = {"sum": 0, "max": 1, "min": 2}
KEY_TYPES = {"uint32": 0, "int32": 1, "float32": 2, "uint64": 3, "int64": 4, "float64": 5}


class Error(RuntimeError):
    """Any failure that xgather reports."""


class ArgumentError(Error, ValueError):
    """An argument is bad, or differs from another rank's. The job carries on."""


class RangeError(ArgumentError, IndexError):
    """An id or a key is out of range."""


class FileError(Error, OSError):
    """A file could not be read or written, or holds something else. The job carries on."""


class OutOfMemory(Error, MemoryError):
    """This rank or another has run out of memory."""


class Refused(Error):
    """A rank passed a failure to Job.agree(). The job carries on."""


class JobEnded(Error):
    """The job was left, aborted or interrupted, or a peer has gone silent."""


_ERRORS = {errno.EINVAL: ArgumentError, errno.ERANGE: RangeError, errno.ECANCELED: Refused,
           errno.EIO: FileError, errno.ETIMEDOUT: JobEnded, errno.ECONNABORTED: JobEnded,
           errno.ENOTRECOVERABLE: JobEnded, errno.EPROTO: JobEnded,
           errno.EINTR: JobEnded, errno.ENOMEM: OutOfMemory}

Interrupted = ctypes.CFUNCTYPE(c_int, c_void_p)


class JobOpts(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("fabric", c_char_p), ("name", c_char_p),
                ("rank", POINTER(c_int)), ("timeout_ms", c_uint32), ("wait_ms", c_uint32),
                ("per_row", c_bool), ("world_size", POINTER(c_int)), ("interrupted", Interrupted),
                ("context", c_void_p), ("master_addr", c_char_p), ("master_port", c_uint16),
                ("host_cache_bytes", POINTER(c_uint64)), ("channels", c_uint32)]


class Layout(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("copied", c_bool), ("route", c_int), ("row_groups", c_uint32),
                ("column_groups", c_uint32), ("owners", POINTER(c_int)), ("replicas", c_uint32)]


class Shard(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("rows", c_uint64), ("first_row", c_uint64),
                ("row_step", c_uint64), ("first_column", c_uint32), ("columns", c_uint32),
                ("row_bytes", c_size_t)]


class TableOpts(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("rows", c_uint64), ("dim", c_uint32), ("precision", c_int),
                ("shard", c_void_p), ("layout", POINTER(Layout)), ("storage", c_int),
                ("bag_length", c_float)]


class PlanOpts(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("training", c_bool), ("rule", c_int), ("batch", c_uint32),
                ("memory_bytes", c_uint64), ("samples", c_uint64)]


class EstimateOpts(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("hosts", c_uint32), ("rate", c_char_p), ("training", c_bool),
                ("warm", c_bool), ("ipv6", c_bool), ("batch", c_uint32), ("switch_cores", c_uint32),
                ("channels", c_uint32), ("mtu", c_uint32), ("cache_lines", POINTER(c_uint64)),
                ("host_cache_bytes", POINTER(c_uint64))]


class Bags(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("table", c_void_p), ("mode", c_int), ("count", c_size_t),
                ("offsets", c_void_p), ("ids", c_void_p), ("id_count", c_size_t),
                ("out", c_void_p), ("out_stride", c_size_t), ("offsets32", c_void_p),
                ("ids32", c_void_p), ("weights", c_void_p),
                ("padding", POINTER(c_int64)), ("gradient", c_void_p)]


class Optimiser(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("rule", c_int), ("rate", c_float), ("epsilon", c_float),
                ("state", c_void_p), ("second_moments", c_void_p), ("weight_decay", c_float),
                ("gradient_scale", c_float), ("momentum", c_double), ("beta2", c_double),
                ("step", c_uint64)]


class TableStep(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("table", c_void_p), ("lookups", POINTER(Bags)),
                ("count", c_size_t), ("optimiser", POINTER(Optimiser))]


class Files(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("path", c_char_p), ("state_path", c_char_p),
                ("state", c_void_p)]


class SortOpts(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("key_type", c_int), ("key_bits", c_uint32),
                ("count", c_size_t), ("keys", c_void_p), ("values", c_void_p),
                ("value_bytes", c_size_t)]


class Iovec(ctypes.Structure):
    _fields_ = [("iov_base", c_void_p), ("iov_len", c_size_t)]


COUNTERS = ["bags", "rows", "remote_rows", "vectors_in", "vectors_out", "frames_in", "frames_out",
            "bytes_in", "bytes_out", "retries", "proof_failures", "refetches", "probes",
            "frames_rejected", "host_cache_hits"]


class Stats(ctypes.Structure):
    _fields_ = [("size", c_size_t), *((name, c_uint64) for name in COUNTERS)]


class Acceleration(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("accelerated", c_bool), ("reason", c_char_p),
                ("peers", c_uint32), ("switched", c_uint32), ("cached", c_uint32),
                ("merged", c_uint32)]


def _packer(kind: Any) -> struct.Struct:
    """Packing is several times as fast as filling in a Structure. Pointers are plain numbers."""
    codes = [field._type_ if isinstance(field._type_, str) else "P" for _, field in kind._fields_]
    return struct.Struct("".join(codes) + "0P")


# The structs of every lookup and update.
BAGS, OPTIMISER, TABLE_STEP = map(_packer, (Bags, Optimiser, TableStep))

# The result, then the arguments.
_PROTOTYPES: dict[str, list[Any]] = {
    "xg_error": [c_char_p],
    "xg_join": [c_int, POINTER(JobOpts), c_void_p],
    "xg_leave": [c_int, c_void_p],
    "xg_abort": [None, c_void_p, c_char_p],
    "xg_rank": [c_int, c_void_p],
    "xg_world_size": [c_int, c_void_p],
    "xg_agree": [c_int, c_void_p, c_char_p],
    "xg_expect": [None, c_void_p, c_char_p],
    "xg_get_stats": [None, c_void_p, POINTER(Stats)],
    "xg_get_acceleration": [c_int, c_void_p, POINTER(Acceleration)],
    "xg_table_create": [c_int, c_void_p, POINTER(TableOpts), c_void_p],
    "xg_table_shard": [c_int, c_void_p, POINTER(TableOpts), c_int, POINTER(Shard)],
    "xg_table_free": [c_int, c_void_p, c_void_p],
    "xg_plan": [c_int, c_void_p, POINTER(TableOpts), c_size_t, POINTER(PlanOpts), c_void_p],
    "xg_plan_layout": [POINTER(Layout), c_void_p, c_size_t],
    "xg_plan_text": [c_char_p, c_void_p],
    "xg_plan_free": [None, c_void_p],
    "xg_estimate": [c_int, POINTER(TableOpts), POINTER(Bags), c_size_t, POINTER(EstimateOpts),
                    c_void_p],
    "xg_lookup": [c_int, c_void_p, c_void_p, c_size_t],
    "xg_lookup_start": [c_int, c_void_p, c_void_p, c_size_t, c_void_p],
    "xg_done": [c_bool, c_void_p],
    "xg_wait": [c_int, c_void_p],
    "xg_update_tables": [c_int, c_void_p, c_void_p, c_size_t],
    "xg_publish": [c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_size_t],
    "xg_replace": [c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_size_t],
    "xg_table_save": [c_int, c_void_p, c_void_p, POINTER(Files)],
    "xg_table_load": [c_int, c_void_p, c_void_p, POINTER(Files)],
    "xg_file_shape": [c_int, c_char_p, POINTER(c_uint64), POINTER(c_uint32)],
    "xg_alltoallv": [c_int, c_void_p, POINTER(Iovec), POINTER(Iovec)],
    "xg_allreduce_with": [c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_int, c_int],
    "xg_reduce_scatter": [c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_int, c_int],
    "xg_allgatherv": [c_int, c_void_p, c_void_p, c_void_p, c_void_p],
    "xg_allgather": [c_int, c_void_p, c_void_p, c_size_t, c_void_p],
    "xg_broadcast": [c_int, c_void_p, c_void_p, c_size_t, c_int],
    "xg_sort": [c_int, c_void_p, POINTER(SortOpts)],
}


def _load() -> ctypes.CDLL:
    name = "libxgather.so"
    package = Path(__file__).resolve().parent
    installed, built = package / name, package.parent.parent.parent / "build" / name
    path = os.environ.get("XGATHER_LIBRARY") or next(
        (str(place) for place in (installed, built) if place.exists()), name)
    try:
        library = ctypes.CDLL(path)
        for symbol, (result, *arguments) in _PROTOTYPES.items():
            function = getattr(library, symbol)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise ImportError(f"{error}: run make, or set XGATHER_LIBRARY to {name}'s path") from None
    return library


lib = _load()


def failure(status: int) -> Error:
    """The exception for the call that this thread has just made."""
    return _ERRORS.get(-status, Error)(lib.xg_error().decode(errors="replace"))


def c_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ArgumentError(f"the path {path!r} has a null character")
    return encoded


def choice(what: str, name: str, choices: Mapping[str, int]) -> int:
    if name not in choices:
        raise ArgumentError(f"{what} must be one of {', '.join(choices)}, not {name!r}")
    return choices[name]


def whole(what: str, value: int, bits: int) -> int:
    """Refuse a number that ctypes would silently cut short."""
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise RangeError(f"{what} is {number}, which is negative or too large")
    return number
