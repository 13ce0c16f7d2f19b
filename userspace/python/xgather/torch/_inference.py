# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The usual forward pass with no gradient, in as few steps as Python can take.

A small batch takes the library so little time that every call and attribute here shows. Whatever
is unusual or wrong is left to _autograd.py, which converts it or says what is wrong.
"""

from __future__ import annotations

import functools
from ctypes import addressof, c_int64
from typing import TYPE_CHECKING, Any, Sequence

import torch
from torch import Tensor, int32, int64

from .._native import BAGS, MODES, ArgumentError, lib
from ._devices import CPU, new_floats

if TYPE_CHECKING:
    from ._modules import Sharded

_pack, _SIZE, _lookup = BAGS.pack, BAGS.size, lib.xg_lookup


def _addresses(tensor: Any) -> tuple[int, int] | None:
    """Of plain integers: as 64-bit ones and as 32-bit ones, of which one is 0."""
    kind: type = type(tensor)
    if kind is not Tensor or not tensor.is_cpu or tensor.is_nested or (
            tensor.layout is not torch.strided or not tensor.is_contiguous()):
        return None
    dtype = tensor.dtype
    return (tensor.data_ptr(), 0) if dtype is int64 else (
        (0, tensor.data_ptr()) if dtype is int32 else None)


@functools.lru_cache(256)
def _even_offsets(count: int, length: int) -> Tensor:
    return torch.arange(count + 1, device=CPU) * length


def _all_offsets(module: Any, shape: Sequence[int], offsets: Any) -> Tensor | None:
    """With the end of the last bag."""
    if offsets is None:
        return _even_offsets(*shape) if len(shape) == 2 else None
    if len(shape) != 1 or type(offsets) is not Tensor or offsets.ndim != 1:
        return None
    if module.include_last_offset:
        return offsets
    return torch.constant_pad_nd(offsets, (0, 1), shape[0]) if _addresses(offsets) else None


def pool(modules: Sequence[Sharded], inputs: Sequence[Any]) -> list[Tensor] | None:
    """The outputs, or None for a pass that must take the general way."""
    job, structs, outputs, given = None, b"", [], iter(inputs)
    kept: list[object] = []
    module: Any
    for module, ids, offsets, factors in zip(modules, given, given, given):
        store, of_ids = module._parameters["weight"].store, _addresses(ids)
        if not (of_ids and module._pools) or factors is not None or store.loaded is not None or (
                module.device != CPU or store.job is not (job or store.job)):
            return None
        offsets = _all_offsets(module, ids.shape, offsets)
        if not (of_offsets := _addresses(offsets)) or (count := offsets.numel() - 1) < 0:
            return None
        job, table, padding = store.job, store.table, module.padding_idx
        output = new_floats((count, table._dim))
        if padding is not None:
            padding = c_int64(padding)
        kept += offsets, padding
        outputs.append(output)
        structs += _pack(_SIZE, table._handle.value or 0, MODES[module.mode], count, of_offsets[0],
                         of_ids[0], ids.numel(), output.data_ptr(), 0, of_offsets[1], of_ids[1], 0,
                         0 if padding is None else addressof(padding), 0)
    assert job
    try:
        job._call(_lookup, structs, len(outputs))
    except ArgumentError:
        return None
    return outputs
