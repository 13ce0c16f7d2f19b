# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Tensors that have a shape but no memory, and that answer PyTorch's operators themselves."""

from __future__ import annotations

from typing import Any, Sequence, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map

from ._devices import CPU

Kind = TypeVar("Kind", bound="Stand")

_make_wrapper: Any = getattr(Tensor, "_make_wrapper_subclass")


class Stand(Tensor):
    """Stands for values that are spread over the ranks."""

    __torch_function__: Any = torch._C._disabled_torch_function_impl
    # Of two kinds in one operator, the one with the higher priority answers.
    PRIORITY = 1

    @classmethod
    def shaped(cls: type[Kind], shape: Sequence[int], **layout: Any) -> Kind:
        made: Kind = _make_wrapper(cls, shape, dtype=torch.float32, device=CPU, **layout)
        return made

    def values_now(self) -> Tensor:
        """An ordinary tensor with a copy of the values."""
        raise NotImplementedError

    @classmethod
    def dispatch(cls, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__.partition(".")[0], kwargs or {}
        if name.startswith("_foreach_"):
            return _each(name.removeprefix("_foreach_"), args, kwargs)
        if len(types) > 1:
            cls = max((kind for kind in types if issubclass(kind, Stand)),
                      key=lambda kind: kind.PRIORITY)
        return cls.dispatch(name, func, args, kwargs)

    def numpy(self, *_: Any, **__: Any) -> Any:
        """A copy, and read-only, since a write to it could not reach the ranks."""
        array = self.values_now().numpy()
        array.flags.writeable = False
        return array

    def tolist(self) -> Any:
        return self.values_now().tolist()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.values_now().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.values_now()

    def __repr__(self, **_: Any) -> str:  # type: ignore[override]
        return f"<xgather.torch sharded {type(self).__name__.lower()}: {tuple(self.shape)}>"


def _each(name: str, args: Any, kwargs: Any) -> list[Any] | None:
    """An operator on lists of tensors, one tensor at a time."""
    if name == "norm":
        args = [*args, 2][:2]
    results = [getattr(tensor, name)(*(arg[index] if isinstance(arg, (list, tuple)) else arg
                                       for arg in args[1:]), **kwargs)
               for index, tensor in enumerate(args[0])]
    return None if name.endswith("_") else results


def arguments_of(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """By name, with the defaults."""
    return {argument.name: args[index] if index < len(args) else
            kwargs.get(argument.name, argument.default_value)
            for index, argument in enumerate(func._schema.arguments)}


def as_number(value: Any) -> float | None:
    if isinstance(value, Tensor):
        return None if isinstance(value, Stand) or value.numel() != 1 else float(value)
    return float(value) if isinstance(value, (int, float)) else None


def stands_in(arguments: Any) -> list[Stand]:
    return [item for item in tree_flatten(arguments)[0] if isinstance(item, Stand)]


def with_values(arguments: Any) -> Any:
    return tree_map(lambda item: item.values_now() if isinstance(item, Stand) else item, arguments)


def run_on_values(func: Any, args: Any, kwargs: Any) -> Any:
    if stands_in(kwargs.get("out")):
        raise NotImplementedError("a sharded table cannot be the out= of an operator: use copy_()")
    return func(*with_values(args), **with_values(kwargs))
