# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Optimisers for the sharded tables in a model. Its dense parameters need one of torch.optim's."""

from __future__ import annotations

import math
import sys
from itertools import compress
from typing import Any, Callable, Iterable, Union

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.join import Join, Joinable, JoinHook

from .. import _table
from .._arrays import Array
from .._collectives import allgather
from .._native import ArgumentError
from . import _uneven
from ._devices import CPU
from ._gradient import Gradient, Pieces, for_update, own_rows, piece_of_rows
from ._store import Store
from ._weight import Weight

Tables = Union[nn.Module, Tensor, Iterable[Any]]
Settings = dict[str, Any]
Step = tuple[Pieces, _table.Optimiser]

# PyTorch 1.13 has no hooks.
_with_hooks: Any = getattr(torch.optim.Optimizer, "profile_hook_step", None)


def _weights_in(tables: Tables) -> list[Weight]:
    """Each sharded weight among some modules and parameters, once."""
    found: dict[int, Weight] = {}
    for item in [tables] if isinstance(tables, (nn.Module, Tensor)) else tables:
        if not isinstance(item, (nn.Module, Weight)):
            raise TypeError("give modules or sharded weights, not parameters of other kinds, which "
                            "need one of torch.optim's optimisers")
        for weight in item.parameters() if isinstance(item, nn.Module) else [item]:
            if isinstance(weight, Weight):
                found[id(weight)] = weight
    if not found:
        raise ArgumentError("there is no xgather.torch.EmbeddingBag or Embedding in this module")
    return list(found.values())


def take_from_dense_optimisers(weight: Weight) -> None:
    """An optimiser of model.parameters() must neither step the table nor drop its gradient."""
    for optimiser in weight.store.dense_optimisers:
        optimiser.state.pop(weight, None)
        for group in optimiser.param_groups:
            kept = [other is not weight for other in group["params"]]
            for key in {"params", "param_names"} & group.keys():
                group[key][:] = [item for item, keep in zip(group[key], kept) if keep]
    weight.store.dense_optimisers.clear()


def numbers_in(group: Settings) -> dict[str, float]:
    """A parameter group's settings, as plain numbers."""
    numbers = {name: float(value) for name, value in group.items()
               if isinstance(value, (int, float, np.number, Tensor))}
    if "betas" in group:
        numbers["beta1"], numbers["beta2"] = map(float, group["betas"])
    return numbers


@_uneven.shadowed
def _step(stores: list[Store], gradients: list[Pieces | None], settings: list[Settings]) -> None:
    optimiser, job = stores[0].optimiser, stores[0].job
    entries: Iterable[Any] = zip(stores, gradients, settings)
    if any(map(optimiser._needs_a_gradient, settings)):
        entries = compress(entries, allgather(job, [each is not None for each in gradients]).any(0))
    scale = 1 / _uneven.ranks_in_mean(job) if optimiser.average else 1
    steps = []
    for store, pieces, own in entries:
        pieces, rule = optimiser._plan(store, pieces or [], scale, own)
        steps.append((store.table, for_update(pieces), rule))
    if steps:
        _table.update(steps)


class TableOptimiser(torch.optim.Optimizer, Joinable):
    """A torch.optim.Optimizer, so that schedulers and GradScaler accept it."""

    _NAME: str  # of the rule, in checkpoints
    _optimizer_step_pre_hooks: Any
    _optimizer_step_post_hooks: Any

    def __init__(self, module: Tables, average: bool, **settings: Any) -> None:
        items: list[Any] = [module] if isinstance(module, (nn.Module, Tensor)) else list(module)
        groups = items if items and isinstance(items[0], dict) else [{"params": items}]
        self.average = average
        self._by_store: dict[Store, Weight] = {}
        super().__init__(groups, settings)
        Joinable.__init__(self)

    def add_param_group(self, param_group: Settings) -> None:
        group = {**param_group, "params": _weights_in(param_group["params"])}
        for name, value in numbers_in({**self.defaults, **group}).items():
            limit = 1 if name in ("beta1", "beta2") else math.inf
            if name in {*self.defaults, "beta1", "beta2"} and not 0 <= value < limit:
                raise ArgumentError(f"{name} must be from 0 to below {limit}, not {value}")
        super().add_param_group(group)
        for weight in group["params"]:
            self._by_store[weight.store], weight.store.optimiser = weight, self
            take_from_dense_optimisers(weight)
            self._begin(weight, group)

    def weights(self) -> list[Weight]:
        return list(self._by_store.values())

    def zero_grad(self, set_to_none: bool = True) -> None:
        for weight in self._by_store.values():
            weight.grad = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Collective: apply all ranks' gradients, and use them up."""
        if not _watched_step or not (
                torch.autograd._profiler_enabled() or self._optimizer_step_pre_hooks
                or self._optimizer_step_post_hooks or any(_GLOBAL_HOOKS)):
            return self._step(closure)
        return _watched_step(self, *[closure] * bool(closure))

    # PyTorch's wrapper for hooks and the profiler takes longer than the rest of a small step.
    setattr(step, "hooked", bool(_with_hooks))

    def _step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = torch.enable_grad()(closure)() if closure else None
        Join.notify_join_context(self)
        by_job: dict[Any, tuple[list[Store], list[Pieces | None], list[Settings]]] = {}
        for group in self.param_groups:
            settings = numbers_in({**self.defaults, **group})
            for weight in group["params"]:
                if weight.requires_grad:
                    store, gradient = weight.store, weight.grad
                    store.optimiser = self
                    stores, pieces, own = by_job.setdefault(store.job, ([], [], []))
                    stores.append(store)
                    pieces.append(None if gradient is None else
                                  Gradient.wrap(store, gradient).pieces)
                    own.append(settings)
        for columns in by_job.values():
            _uneven.run(_step, *columns)
        self.zero_grad()
        return loss

    def state_dict(self) -> dict[str, Any]:
        """This rank's share of the state. Each rank saves and loads its own."""
        return {**super().state_dict(), "shards": self._shards()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["state"] and state_dict.get("shards") != self._shards():
            raise ArgumentError(f"this state is for the shards {state_dict.get('shards')}, not "
                                f"{self._shards()}, as [rank, world size, rows]")
        super().load_state_dict(state_dict)

    def join_hook(self, **_: Any) -> JoinHook:
        """Join itself has an idle rank take part in the steps; see _parallel.py."""
        return JoinHook()

    @property
    def join_device(self) -> torch.device:
        return CPU

    @property
    def join_process_group(self) -> Any:
        return dist.group.WORLD

    def _shards(self) -> list[list[int]]:
        """The layout is left out where it is the default, as it is in older states."""
        shards = []
        for store in self._by_store:
            job, own, columns = store.job, store.table.place.rows, store.table.place.columns
            default = own == store.all_rows[job.rank::job.world_size]
            shards.append([job.rank, job.world_size, store.table.rows,
                           *([] if default else [own.start, own.step, len(own)]),
                           *([columns.start, len(columns)] * (0 < len(columns) < store.table.dim))])
        return shards

    def _group_of(self, weight: Weight) -> Settings:
        return next(group for group in self.param_groups
                    if any(other is weight for other in group["params"]))

    def _cells(self, store: Store, name: str, initial: float = 0) -> Array:
        """State with a number for each cell of this rank's shard."""
        state, place = self.state[self._by_store[store]], store.table.place
        if name not in state:
            state[name] = torch.full((len(place.rows), len(place.columns)), initial,
                                     dtype=torch.float32, device=CPU)
        cells: Array = state[name].numpy()
        return cells

    def _begin(self, weight: Weight, settings: Settings) -> None:
        """Make the state."""

    def _cell_states(self, settings: Settings) -> list[str]:
        """The names of the _cells() that a checkpoint needs."""
        return []

    def _needs_a_gradient(self, settings: Settings) -> bool:
        """Whether a step with no bags would change something. PyTorch skips such a table."""
        return bool(settings["weight_decay"] or settings.get("momentum"))

    def _plan(self, store: Store, pieces: Pieces, scale: float, settings: Settings) -> Step:
        """Collective: what the library is to apply, for the gradient pieces * scale."""
        raise NotImplementedError


_GLOBAL_HOOKS = [getattr(sys.modules[torch.optim.Optimizer.__module__],
                         f"_global_optimizer_{when}_hooks", None) for when in ("pre", "post")]
_watched_step = _with_hooks and _with_hooks(TableOptimiser._step)


class SGD(TableOptimiser):
    """torch.optim.SGD. As there, momentum and weight decay move every row at every step."""

    _NAME = "sgd"

    def __init__(self, module: Tables, lr: float, momentum: float = 0, *, weight_decay: float = 0,
                 average: bool = False) -> None:
        super().__init__(module, average, lr=lr, momentum=momentum, weight_decay=weight_decay)

    def _cell_states(self, settings: Settings) -> list[str]:
        return ["momentum_buffer"] if settings.get("momentum") else []

    def _plan(self, store: Store, pieces: Pieces, scale: float, settings: Settings) -> Step:
        momentum = settings["momentum"]
        return pieces, _table.SGD(settings["lr"], momentum,
                                  self._cells(store, "momentum_buffer") if momentum else None,
                                  settings["weight_decay"], scale)


class RowwiseAdagrad(TableOptimiser):
    """FBGEMM's: sum += mean(g^2); row -= lr * g / (sqrt(sum) + eps), with one sum for each row.

    Weight decay is its L2 mode, and reaches only the rows that have gradients.
    """

    _NAME = "rowwise_adagrad"

    def __init__(self, module: Tables, lr: float = 0.01, *, initial_accumulator_value: float = 0,
                 eps: float = 1e-10, weight_decay: float = 0, average: bool = False) -> None:
        super().__init__(module, average, lr=lr, eps=eps, weight_decay=weight_decay,
                         initial_accumulator_value=initial_accumulator_value)

    def _begin(self, weight: Weight, settings: Settings) -> None:
        self.state[weight]["sum"] = torch.full(
            weight.store.table.shard.shape[:1], settings["initial_accumulator_value"],
            dtype=torch.float32, device=CPU)

    def _sums(self, store: Store) -> Array:
        sums: Array = self.state[self._by_store[store]]["sum"].numpy()
        return sums

    def _needs_a_gradient(self, settings: Settings) -> bool:
        return False

    def _plan(self, store: Store, pieces: Pieces, scale: float, settings: Settings) -> Step:
        decay, layout = settings["weight_decay"], store.table._layout
        if decay and layout and layout.column_groups > 1 and not layout.copied:
            # No owner has a whole row to add to its gradient, so the ranks fetch those rows.
            ids, gradient = own_rows(store, pieces)
            gradient.mul_(scale).add_(torch.from_numpy(store.take(ids)), alpha=decay)
            pieces, decay, scale = [piece_of_rows(store, ids, gradient)], 0, 1
        return pieces, _table.RowwiseAdagrad(settings["lr"], self._sums(store), settings["eps"],
                                             decay, scale)


class Adagrad(TableOptimiser):
    """torch.optim.Adagrad, with a sum for each cell. Weight decay moves every row at every step."""

    _NAME = "adagrad"

    def __init__(self, module: Tables, lr: float = 0.01, *, initial_accumulator_value: float = 0,
                 eps: float = 1e-10, weight_decay: float = 0, average: bool = False) -> None:
        super().__init__(module, average, lr=lr, eps=eps, weight_decay=weight_decay,
                         initial_accumulator_value=initial_accumulator_value)

    def _begin(self, weight: Weight, settings: Settings) -> None:
        self._cells(weight.store, "squares", settings["initial_accumulator_value"])

    def _cell_states(self, settings: Settings) -> list[str]:
        return ["squares"]

    def _plan(self, store: Store, pieces: Pieces, scale: float, settings: Settings) -> Step:
        return pieces, _table.Adagrad(settings["lr"], self._cells(store, "squares"),
                                      settings["eps"], settings["weight_decay"], scale)


class Adam(TableOptimiser):
    """torch.optim.SparseAdam: only the rows that have gradients move, and only their moments.

    Weight decay is FBGEMM's: it shrinks those rows by lr * weight_decay, outside the moments.
    """

    _NAME = "adam"

    def __init__(self, module: Tables, lr: float = 0.001, betas: tuple[float, float] = (0.9, 0.999),
                 eps: float = 1e-8, *, weight_decay: float = 0, average: bool = False) -> None:
        super().__init__(module, average, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def _begin(self, weight: Weight, settings: Settings) -> None:
        self.state[weight]["step"] = 0

    def _cell_states(self, settings: Settings) -> list[str]:
        return ["exp_avg", "exp_avg_sq"]

    def _needs_a_gradient(self, settings: Settings) -> bool:
        return True

    def _plan(self, store: Store, pieces: Pieces, scale: float, settings: Settings) -> Step:
        state = self.state[self._by_store[store]]
        rule = _table.Adam(settings["lr"], self._cells(store, "exp_avg"),
                           self._cells(store, "exp_avg_sq"), (settings["beta1"], settings["beta2"]),
                           settings["eps"], settings["weight_decay"], scale, int(state["step"]))
        state["step"] = rule.step + 1
        return pieces, rule
