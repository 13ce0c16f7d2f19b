# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""module.weight: a parameter that stands for a whole sharded table.

Reading it fetches rows, which one rank may do alone. Changing it in place is collective.
"""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from . import _draws, _uneven
from ._devices import CPU, as_array
from ._dispatch import Stand, arguments_of, run_on_values, stands_in, with_values
from ._gradient import Gradient, add_to_table
from ._store import Store, ids_of

_RANDOM = {"normal_", "uniform_"}
# Each cell's result depends only on the same cell of each argument.
_POINTWISE = {"add_", "clamp_", "clamp_max_", "clamp_min_", "copy_", "div_", "erfinv_", "fill_",
              "lerp_", "mul_", "neg_", "sub_", "zero_"}
_OVERWRITING = {"copy_", "fill_", "zero_"}
_FILLS = {"zeros_like": 0, "ones_like": 1, "full_like": None}
_MOST_CELLS_TO_FILL = 1 << 24

View = Callable[[Tensor], Tensor]


class Weight(Stand):
    """The table, or a view of it: a run of its rows, and then any other views of those."""

    PRIORITY = 2
    store: Store
    rows: range
    views: tuple[View, ...]

    @classmethod
    def of(cls, store: Store, rows: range, views: tuple[View, ...] = ()) -> Weight:
        shape: Any = (len(rows), store.table.dim)
        if views:
            model = _through(views, torch.empty(shape, device="meta"))
            weight = cls.shaped(model.shape, strides=model.stride())
        else:
            weight = cls.shaped(shape)
        weight.store, weight.rows, weight.views = store, rows, views
        return weight

    @classmethod
    def parameter(cls, store: Store) -> Weight:
        weight = cls.of(store, store.all_rows)
        # This is how torch.nn.Parameter marks a subclass of Tensor as one of its own.
        setattr(weight, "_is_param", True)
        weight.requires_grad_().register_hook(lambda gradient: (
            None if gradient is None else Gradient.wrap(store, gradient)))
        return weight

    @property
    def data(self) -> Tensor:
        return Weight.of(self.store, self.rows, self.views)

    @data.setter
    def data(self, values: Tensor) -> None:
        if values.shape != self.shape:
            raise NotImplementedError(f"a sharded table of shape {tuple(self.shape)} cannot become "
                                      f"one of shape {tuple(values.shape)}")
        if not (isinstance(values, Weight) and self._is_whole and values._is_whole
                and values.store is self.store):
            self.data.copy_(values.detach())

    @property
    def _is_whole(self) -> bool:
        return self.rows == self.store.all_rows and not self.views

    def values_now(self) -> Tensor:
        return _through(self.views, self.store.read(self.rows))

    def __deepcopy__(self, memo: Any) -> Any:
        if isinstance(self, torch.nn.Parameter):
            self.store.job.__reduce__()
        return self.values_now()

    @classmethod
    def dispatch(cls, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        self = args[0]
        if isinstance(self, Gradient) and name.rstrip("_") in ("add", "sub"):
            return Gradient.dispatch(name, func, args, kwargs)
        if not isinstance(self, Weight):
            if func._schema.is_mutable and isinstance(self, Stand):
                return Gradient.dispatch(name, func, args, kwargs)
            return run_on_values(func, args, kwargs)
        alias = func._schema.arguments[0].alias_info
        if alias is not None and alias.is_write:
            self._change(name, func, args, kwargs)
            return self
        if alias is not None:
            return self._view(name, func, args, kwargs)
        if name in _FILLS:
            # torch.optim makes its state like this, and must not take a large table's memory.
            filled = torch.full((), args[1] if _FILLS[name] is None else _FILLS[name], device=CPU,
                                dtype=kwargs.get("dtype") or self.dtype).expand(self.shape)
            return filled if filled.numel() > _MOST_CELLS_TO_FILL else filled.contiguous()
        if name == "index" and self._is_whole and len(args[1]) == 1 and (
                args[1][0].dtype in (torch.int32, torch.int64)):
            ids = as_array("the ids", args[1][0])
            return torch.from_numpy(self.store.take(ids + (ids < 0) * len(self.rows)))
        return run_on_values(func, args, kwargs)

    def _view(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        store, rows, views = self.store, self.rows, self.views
        if name in ("detach", "alias"):
            return Weight.of(store, rows, views)
        given = arguments_of(func, args, kwargs)
        if not views and given.get("dim") in (0, -2):
            if name == "slice" and given["step"] == 1:
                return Weight.of(store, rows[given["start"]:given["end"]])
            if name == "select":
                row = rows[given["index"]]
                return Weight.of(store, range(row, row + 1), (lambda cells: cells[0],))

        def view(cells: Tensor) -> Any:
            return func(cells, *args[1:], **kwargs)

        parts = view(_through(views, torch.empty((len(rows), store.table.dim), device="meta")))
        if isinstance(parts, Tensor):
            return Weight.of(store, rows, (*views, view))
        return [Weight.of(store, rows, (*views, view, _item(index))) for index in range(len(parts))]

    def _change(self, name: str, func: Any, args: Any, kwargs: Any) -> None:
        store, rows, dim = self.store, self.rows, self.store.table.dim
        given = arguments_of(func, args, kwargs)
        if any(isinstance(stand, Gradient) for stand in stands_in(args)):
            if name not in ("add_", "sub_") or not self._is_whole or args[1].store is not store:
                Gradient.dispatch(name, func, args, kwargs)
            _uneven.run(add_to_table, [store], [args[1].pieces],
                        float(given["alpha"]) * (1 if name == "add_" else -1))
        elif self.views or name not in _RANDOM | _POINTWISE:
            cells = store.read(rows)
            func(_through(self.views, cells), *with_values(args[1:]), **with_values(kwargs))
            store.write(rows, lambda chunk, own: cells[chunk.start - rows.start:][:len(chunk)][own])
        elif name in _POINTWISE:
            self._change_pointwise(name, func, *with_values((args[1:], kwargs)))
        elif store.seeded:
            seed = _draws.new_seed(given["generator"])
            draw, low, scale = ((_draws.normal, given["mean"], given["std"]) if name == "normal_"
                                else (_draws.uniform, given["from"], given["to"] - given["from"]))
            store.write(rows, lambda chunk, own: draw(seed, ids_of(chunk[own]), dim) * scale + low)
        else:
            # Every rank draws every row, so a seed gives PyTorch's table on any number of ranks.
            store.write(rows, lambda chunk, own: func(
                torch.empty(len(chunk), dim, dtype=torch.float32, device=CPU), *args[1:],
                **kwargs)[own])

    def _change_pointwise(self, name: str, func: Any, args: Any, kwargs: Any) -> None:
        def make(chunk: range, own: slice) -> Tensor:
            def part(item: Any) -> Any:
                if not isinstance(item, Tensor) or not item.dim():
                    return item
                first = chunk.start - self.rows.start
                return item.expand(self.shape)[first:first + len(chunk)][own].to(CPU)

            if name in _OVERWRITING:
                cells = torch.empty(len(chunk[own]), self.shape[1], dtype=self.dtype, device=CPU)
            else:
                cells = torch.from_numpy(self.store.take(ids_of(chunk[own])))
            func(cells, *tree_map(part, args), **tree_map(part, kwargs))
            return cells

        self.store.write(self.rows, make)


def _through(views: tuple[View, ...], cells: Tensor) -> Tensor:
    for view in views:
        cells = view(cells)
    return cells


def _item(index: int) -> View:
    return lambda parts: parts[index]
