# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Optimisers for the sharded tables in a model. Its dense parameters need one of torch.optim's."""

from __future__ import annotations

import math
from typing import Any, Callable, Iterable

import torch

from .. import _table
from .._native import ArgumentError
from ._modules import EmbeddingBag


def find_tables(module: torch.nn.Module | Iterable[torch.nn.Module]) -> dict[str, EmbeddingBag]:
    """Each sharded table in or under some modules, once, by name."""
    root: Any = module if isinstance(module, torch.nn.Module) else list(module)
    if isinstance(root, list):
        if not all(isinstance(item, torch.nn.Module) for item in root):
            raise TypeError("give modules, not parameters: a sharded table is not a parameter")
        root = torch.nn.ModuleList(root)
    tables = {name: item for name, item in root.named_modules() if isinstance(item, EmbeddingBag)}
    if not tables:
        raise ArgumentError("there is no xgather.torch.EmbeddingBag in this module")
    return tables


class TableOptimiser(torch.optim.Optimizer):
    """A torch.optim.Optimizer, so that learning-rate schedulers accept it."""

    _NAME: str  # of the rule, in checkpoints

    def __init__(self, module: torch.nn.Module | Iterable[torch.nn.Module],
                 **settings: float) -> None:
        for name, value in settings.items():
            if not 0 <= value < math.inf:
                raise ArgumentError(f"{name} must be finite and not negative, not {value}")
        self._tables = list(find_tables(module).values())
        super().__init__([table._anchor for table in self._tables], settings)
        for table in self._tables:
            table._has_optimiser = True

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise NotImplementedError("make another optimiser for tables with other settings")
        super().add_param_group(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for table in self._tables:
            table.zero_grad()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Collective: apply the sum of all ranks' gradients, and use them up."""
        with torch.enable_grad():
            loss = closure() if closure else None
        for table in self._tables:
            if not table.frozen:
                table.table.update(table._gradients, self._rule(table, self.param_groups[0]))
            table.zero_grad()
        return loss

    def _rule(self, table: EmbeddingBag,
              settings: dict[str, Any]) -> _table.SGD | _table.RowwiseAdagrad:
        raise NotImplementedError


class SGD(TableOptimiser):
    """row -= lr * g, for every sharded table in a module."""

    _NAME = "sgd"

    def __init__(self, module: torch.nn.Module | Iterable[torch.nn.Module], lr: float) -> None:
        super().__init__(module, lr=lr)

    def _rule(self, table: EmbeddingBag, settings: dict[str, Any]) -> _table.SGD:
        return _table.SGD(float(settings["lr"]))


class RowwiseAdagrad(TableOptimiser):
    """sum += mean(g^2); row -= lr * g / (sqrt(sum) + eps), with one sum for each row."""

    _NAME = "rowwise_adagrad"

    def __init__(self, module: torch.nn.Module | Iterable[torch.nn.Module], lr: float = 0.01, *,
                 initial_accumulator_value: float = 0, eps: float = 1e-10) -> None:
        super().__init__(module, lr=lr, eps=eps,
                         initial_accumulator_value=initial_accumulator_value)
        for table in self._tables:
            self.state[table._anchor]["sum"] = torch.full(
                table.table.shard.shape[:1], initial_accumulator_value, dtype=torch.float32)

    def state_dict(self) -> dict[str, Any]:
        """This rank's share of the state. Each rank saves and loads its own."""
        return {**super().state_dict(), "shards": self._shards()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict.get("shards") != self._shards():
            raise ArgumentError(f"this state is for the shards {state_dict.get('shards')}, not "
                                f"{self._shards()}, as [rank, world size, rows]")
        super().load_state_dict(state_dict)

    def _shards(self) -> list[list[int]]:
        return [[table.table.job.rank, table.table.job.world_size, table.num_embeddings]
                for table in self._tables]

    def _sums(self, table: EmbeddingBag) -> Any:
        return self.state[table._anchor]["sum"].numpy()

    def _rule(self, table: EmbeddingBag, settings: dict[str, Any]) -> _table.RowwiseAdagrad:
        return _table.RowwiseAdagrad(float(settings["lr"]), self._sums(table), settings["eps"])
