# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A table in a state_dict(): a real copy of its rows, which passes writes on to the table."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._loads import loads_of
from ._store import Store

_IN_PLACE = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__"}
_NOT_WRITES = {"requires_grad_", "detach_", "share_memory_"}


class _Link:
    def __init__(self, store: Store) -> None:
        self.store, self.version = store, store.table.version
        self.whole = store.read(store.all_rows)

    def covers(self, tensor: Tensor) -> bool:
        return tensor.device.type == "cpu" and tensor.layout == torch.strided and (
            0 <= tensor.data_ptr() - self.whole.data_ptr() < self.whole.numel() * 4)


class Snapshot(Tensor):
    """Loaders such as torch.distributed.checkpoint restore a model by writing to its state."""

    _link: _Link

    @classmethod
    def of(cls, store: Store) -> Tensor:
        link = _Link(store)
        return cls._linked(link.whole, link)

    @classmethod
    def _linked(cls, tensor: Tensor, link: _Link) -> Tensor:
        snapshot: Any = tensor.as_subclass(cls)
        snapshot._link = link
        return snapshot  # type: ignore[no-any-return]

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        link = getattr(target, "_link", None)
        writes = name in _IN_PLACE or name.endswith("_") and not (
            name.endswith("__") or name in _NOT_WRITES)
        with _plain():
            if link is None:
                return func(*args, **kwargs)
            store = link.store
            writes = writes and not store.job._ended
            if writes and link.version != store.table.version:
                link.whole.copy_(store.read(store.all_rows))
            result = func(*args, **kwargs)
            if writes:
                loads_of(store.job).submit(store, link.whole)
                link.version = store.table.version
            if type(result) is Tensor and link.covers(result):
                return cls._linked(result, link)
            return result

    def _unlinked(self) -> Tensor:
        with _plain():
            return self.detach()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._unlinked().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self._unlinked().clone()

    def __repr__(self, **_: Any) -> str:  # type: ignore[override]
        return repr(self._unlinked())


_plain: Any = getattr(torch._C, "DisableTorchFunctionSubclass", None) or getattr(
    torch._C, "DisableTorchFunction")
