# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The arrays and PyTorch tensors of collective calls. PyTorch is never imported here."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ._arrays import Array, address, plain, writable
from ._native import ArgumentError

_name_of = functools.lru_cache(maxsize=256)(str)


class Operand:
    """An argument's values as a plain array. NumPy has no bfloat16, so int16 holds those bits."""

    __slots__ = ["array", "type", "_tensor"]

    def __init__(self, given: Any) -> None:
        torch = sys.modules.get("torch")
        self._tensor: Any = None
        self.type = ""
        if torch and isinstance(given, torch.Tensor):
            if given.is_nested or given.layout != torch.strided or given.is_meta:
                raise ArgumentError("a tensor must be dense, and have values")
            self._tensor = given.detach()
            host = self._tensor.cpu().resolve_conj().resolve_neg()
            if host.dtype == torch.bfloat16:
                host, self.type = host.view(torch.int16), "bfloat16"
            given = host.numpy()
        self.array = plain(given)
        self.type = self.type or _name_of(self.array.dtype)

    def result(self, array: Array) -> Any:
        """A tensor of this operand's type and device if it is a tensor, and otherwise the array."""
        if self._tensor is None:
            return array
        tensor = sys.modules["torch"].from_numpy(array)
        return tensor.view(self._tensor.dtype).to(self._tensor.device)


class Target(Operand):
    """An argument that a call writes to. Only a tensor may have been copied."""

    __slots__ = ()

    def __init__(self, what: str, given: Any) -> None:
        super().__init__(given)
        if self._tensor is None:
            writable(what, given, self.array.dtype, self.array.shape)
        elif any(length > 1 and not step for length, step in zip(given.shape, given.stride())):
            raise ArgumentError(f"{what} must not be an expanded tensor")

    def write_back(self) -> None:
        tensor = self._tensor
        if tensor is not None and tensor.data_ptr() != address(self.array):
            tensor.copy_(self.result(self.array))
