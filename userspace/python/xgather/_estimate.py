# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What xgather and a switch would gain, as the command `xgather estimate` predicts it."""

from __future__ import annotations

import ctypes
import json
from typing import Any, Mapping, Sequence

from . import _native
from ._arrays import INT64, address
from ._layout import table_options
from ._native import ArgumentError, failure, lib, whole
from ._table import ids_and_offsets


def _optional(what: str, number: int | None) -> Any:
    return None if number is None else ctypes.pointer(ctypes.c_uint64(whole(what, number, 64)))


def _native_bags(table: dict[str, Any], kept: list[object]) -> _native.Bags:
    """Takes the bags out of a table's description."""
    if "ids" not in table:
        raise ArgumentError("give ids for all of the tables, or for none")
    ids, offsets = (array.astype(INT64, copy=False)
                    for array in ids_and_offsets(table.pop("ids"), table.pop("offsets", None)))
    kept += ids, offsets
    native = _native.Bags(ctypes.sizeof(_native.Bags), count=offsets.size - 1,
                          offsets=address(offsets), ids=address(ids), id_count=ids.size)
    if (padding := table.pop("padding", None)) is not None:
        native.padding = ctypes.pointer(ctypes.c_int64(whole("the padding id", padding, 63)))
    return native


def estimate(tables: Sequence[Mapping[str, Any]], hosts: int, *, rate: str | float | None = None,
             training: bool = False, batch: int | None = None, cores: int | None = None,
             cache_lines: int | None = None, channels: int | None = None, mtu: int | None = None,
             ipv6: bool = False, warm: bool = False,
             host_cache_bytes: int | None = None) -> dict[str, Any]:
    """The answer of `xgather estimate --json`, whose options these are. It needs no job.

    Each table is described as for plan(), and may also have real bags as Bags() takes them: ids,
    offsets and padding. rate is in bits a second, or text such as "25gbit".
    """
    described, kept, bags = [dict(table) for table in tables], list[object](), None
    if any("ids" in table for table in described):
        bags = (_native.Bags * len(tables))(*(_native_bags(table, kept) for table in described))
    natives = (_native.TableOpts * len(tables))(*(table_options(**table) for table in described))
    options = _native.EstimateOpts(
        ctypes.sizeof(_native.EstimateOpts), whole("hosts", hosts, 32),
        None if rate is None else (rate if isinstance(rate, str) else f"{rate:.0f}bit").encode(),
        training, warm, ipv6, whole("batch", batch or 0, 32), whole("cores", cores or 0, 32),
        whole("channels", channels or 0, 32), whole("mtu", mtu or 0, 32),
        _optional("cache_lines", cache_lines), _optional("host_cache_bytes", host_cache_bytes))
    text = ctypes.c_char_p()
    if status := lib.xg_estimate(natives, bags, len(tables), options, ctypes.byref(text)):
        raise failure(status)
    try:
        return dict(json.loads(text.value or b""))
    finally:
        ctypes.CDLL(None).free(text)
