# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""weight.grad: a tensor that stands for all ranks' gradients of a table, and holds only this
rank's bags and the gradients of their outputs.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._arrays import FLOAT32, INT64, Array
from .._collectives import allgather, allreduce, alltoall
from .._table import SGD
from . import _uneven
from ._calls import Call
from ._devices import as_array
from ._dispatch import Stand, arguments_of, as_number, run_on_values
from ._store import Store, ids_of

# More pieces than this are added up, so that memory follows the rows and not the passes.
_MOST_PIECES = 64
_DETACH = torch.ops.aten.detach.default


class Piece(NamedTuple):
    call: Call
    gradient: Array  # of the call's output; never changed, so copies may share it


Pieces = list[Piece]


def scaled(pieces: Pieces, factor: float) -> Pieces:
    if factor == 1:
        return list(pieces)
    with np.errstate(all="ignore"):
        return [Piece(call, gradient * np.float32(factor)) for call, gradient in pieces]


def for_update(pieces: Pieces) -> list[tuple[Any, Array]]:
    for call, _ in pieces:
        if call.mode == "max":
            call.require_same_rows()
    return [(call.bags, gradient) for call, gradient in pieces]


def piece_of_rows(store: Store, ids: Array, rows: Tensor) -> Piece:
    return Piece(Call.of_rows(store, ids), rows.numpy())


def _add_up(store: Store, parts: list[tuple[Array, Tensor]]) -> tuple[Array, Tensor]:
    ids, places = np.unique(np.concatenate([np.empty(0, INT64), *(ids for ids, _ in parts)]),
                            return_inverse=True)
    sums = torch.from_numpy(np.zeros((len(ids), store.table.dim), FLOAT32))
    if parts:
        sums.index_add_(0, torch.from_numpy(places), torch.cat([rows for _, rows in parts]))
    return ids, sums


def _local_rows(store: Store, pieces: Pieces) -> tuple[Array, Tensor]:
    return _add_up(store, [call.row_gradients(gradient) for call, gradient in pieces])


def own_rows(store: Store, pieces: Pieces | None) -> tuple[Array, Tensor]:
    """Collective: this rank's share of the ids that have gradients, and the sums over all ranks."""
    ids, rows = _local_rows(store, pieces or [])
    # Ranks compare the type, so its name makes sure that all of them mean the same table.
    name, ranks = f"gradient of table {store.number}", store.job.world_size
    records = np.empty(len(ids), [("id", INT64), (name, FLOAT32, (store.table.dim,))])
    records["id"], records[name] = ids, rows.numpy()
    order = np.argsort(ids % ranks, kind="stable")
    ends = np.cumsum(np.bincount(ids % ranks, minlength=ranks))
    records = np.concatenate(alltoall(store.job, np.split(records[order], ends[:-1])))
    return _add_up(store, [(records["id"], torch.from_numpy(records[name].copy()))])


def divisor(store: Store) -> int:
    return _uneven.ranks_in_mean(store.job) if store.averaged else 1


@_uneven.shadowed
def _norm(stores: list[Store], gradients: list[Pieces | None], order: float) -> Tensor:
    rows = own_rows(stores[0], gradients[0])[1]
    own = float(torch.linalg.vector_norm(rows, order, dtype=torch.float64)) if len(rows) else 0.0
    total = torch.linalg.vector_norm(torch.from_numpy(allgather(stores[0].job, own)), order)
    return Tensor.float(total / divisor(stores[0]))


@_uneven.shadowed
def _clamp(stores: list[Store], gradients: list[Pieces | None], *bounds: float | None) -> None:
    store, ranks = stores[0], divisor(stores[0])
    ids, rows = own_rows(store, gradients[0])
    # An idle rank keeps no gradient, so the lowest rank that does takes over its rows.
    keeps = allgather(store.job, gradients[0] is not None)
    piece = piece_of_rows(store, ids, rows.div_(ranks).clamp_(*bounds).mul_(ranks))
    pieces = [piece]
    if not keeps.all():
        sent = [slice(None if not keeps[store.job.rank] and rank == keeps.argmax() else 0)
                for rank in range(store.job.world_size)]
        ids, cells = (np.concatenate(alltoall(store.job, [array[part] for part in sent]))
                      for array in (ids, piece.gradient))
        pieces.append(piece_of_rows(store, ids, torch.from_numpy(cells)))
    if gradients[0] is not None:
        gradients[0][:] = pieces


@_uneven.shadowed
def _dense(stores: list[Store], gradients: list[Pieces | None]) -> Tensor:
    store = stores[0]
    ids, rows = own_rows(store, gradients[0])
    whole = np.zeros((store.table.rows, store.table.dim), FLOAT32)
    whole[ids] = rows.numpy() / divisor(store)
    return torch.from_numpy(allreduce(store.job, whole, out=whole))


@_uneven.shadowed
def _any_not_finite(stores: list[Store], gradients: list[Pieces | None]) -> bool:
    own = not all(np.isfinite(gradient).all() for pieces in gradients
                  for _, gradient in pieces or [])
    return bool(allgather(stores[0].job, own).any())


@_uneven.shadowed
def add_to_table(stores: list[Store], gradients: list[Pieces | None], alpha: float) -> None:
    store = stores[0]
    store.table.update(for_update(gradients[0] or []), SGD(-alpha / divisor(store)))


class Gradient(Stand):
    """Scaling and adding are local. Whatever reads its values is collective."""

    store: Store
    pieces: Pieces  # shared with its aliases

    @classmethod
    def of(cls, store: Store, pieces: Pieces) -> Gradient:
        gradient = cls.shaped((store.table.rows, store.table.dim))
        gradient.store, gradient.pieces = store, pieces
        return gradient

    @classmethod
    def wrap(cls, store: Store, tensor: Tensor) -> Gradient:
        """The gradient of an operation on the whole weight is an ordinary tensor."""
        if isinstance(tensor, Gradient) and tensor.store is store:
            return tensor
        if isinstance(tensor, Stand):
            raise _unsupported("adding a table to a gradient")
        cells = as_array("the gradient", tensor.to_dense().expand(store.table.rows, -1), copy=True)
        return cls.of(store, [Piece(Call.of_rows(store, ids_of(store.all_rows)), cells)])

    def to_dense(self, *_: Any, **__: Any) -> Tensor:
        return self.values_now()

    def values_now(self) -> Tensor:
        dense: Tensor = _uneven.run(_dense, [self.store], [self.pieces])
        return dense

    def extend(self, pieces: Pieces) -> None:
        self.pieces += pieces
        if len(self.pieces) > _MOST_PIECES:
            self.pieces[:] = self._compacted(self.pieces)

    def _compacted(self, pieces: Pieces) -> Pieces:
        return [piece_of_rows(self.store, *_local_rows(self.store, pieces))]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Autograd does this to every gradient that it stores.
        if func is _DETACH:
            return cls.of(args[0].store, args[0].pieces)
        return super().__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def dispatch(cls, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        if name == "_amp_foreach_non_finite_check_and_unscale_":
            return _unscale(func, *args)
        self = args[0]
        if name == "add" and not isinstance(self, Stand) and isinstance(args[1], Gradient):
            self = cls.wrap(args[1].store, self)
        result = self._apply(name, func, args, kwargs) if isinstance(self, Gradient) else None
        if result is not None:
            return result
        if func._schema.is_mutable and (isinstance(self, Stand) or name != "copy_"):
            raise _unsupported(f"{name}()")
        return run_on_values(func, args, kwargs)

    def _apply(self, name: str, func: Any, args: Any, kwargs: Any) -> Tensor | None:
        store, pieces, verb = self.store, self.pieces, name.rstrip("_")
        if name in ("detach", "alias"):
            return Gradient.of(store, pieces)
        given = arguments_of(func, args, kwargs)
        other = given.get("other")
        if name == "clone":
            # A copy may outlive the rows that say where a maximum's gradient goes.
            if any(call.mode == "max" for call, _ in pieces):
                pieces = self._compacted(pieces)
        elif name == "zero_":
            pieces = []
        elif verb == "neg":
            pieces = scaled(pieces, -1)
        elif verb in ("mul", "div") and (number := as_number(other)) is not None and (
                not given.get("rounding_mode")):
            pieces = scaled(pieces, number if verb == "mul" else 1 / number if number else math.inf)
        elif verb in ("add", "sub") and isinstance(other, Tensor) and other.shape == self.shape:
            total = Gradient.of(store, list(pieces)) if verb == name else self
            total.extend(scaled(Gradient.wrap(store, other).pieces,
                                given["alpha"] * (1 if verb == "add" else -1)))
            return total
        elif name in ("clamp_", "clamp_min_", "clamp_max_"):
            _uneven.run(_clamp, [store], [pieces],
                        *(None if given.get(end) is None else float(given[end])
                          for end in ("min", "max")))
        elif name in ("norm", "linalg_vector_norm"):
            order = given.get("ord", given.get("p"))
            order = 2.0 if order is None else float(order)
            if order <= 0 or len(given.get("dim") or []) == 1 or given.get("keepdim"):
                return None
            norm: Tensor = _uneven.run(_norm, [store], [pieces], order)
            return norm.to(given.get("dtype") or norm.dtype)
        else:
            return None
        if verb == name:
            return Gradient.of(store, list(pieces))
        self.pieces[:] = pieces
        return self


def _unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"{what} is not possible with a sharded table's gradient. Of torch.optim, only SGD without "
        "weight decay can step a table: give it to xgather.torch.SGD, Adagrad, RowwiseAdagrad or "
        "Adam, or freeze it")


def _unscale(func: Any, gradients: list[Tensor], found: Tensor, factor: Tensor) -> None:
    """GradScaler's step. All ranks must skip the same steps, so they share what they find."""
    ours = [gradient for gradient in gradients if isinstance(gradient, Gradient)]
    if others := [gradient for gradient in gradients if not isinstance(gradient, Gradient)]:
        func(others, found, factor)
    if _uneven.run(_any_not_finite, [each.store for each in ours], [each.pieces for each in ours]):
        found.fill_(1)
    for gradient in ours:
        gradient.pieces[:] = scaled(gradient.pieces, float(factor))
