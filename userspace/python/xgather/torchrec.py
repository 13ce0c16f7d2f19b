# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""TorchRec's EmbeddingBagCollection on sharded tables. Only this module needs TorchRec."""

from __future__ import annotations

from typing import Any, Sequence

import torch
import torchrec
from torch import Tensor
from torchrec.modules.embedding_modules import process_pooled_embeddings, reorder_inverse_indices
from torchrec.sparse.tensor_dict import maybe_td_to_kjt

from .torch import shard
from .torch._autograd import Features, Inputs
from .torch._modules import Pending, look_up

__all__ = ["EmbeddingBagCollection"]


class EmbeddingBagCollection(torchrec.EmbeddingBagCollection):  # type: ignore[misc]
    """Takes a KeyedJaggedTensor, and returns a KeyedTensor from one exchange.

    Making one is collective, and each rank draws only its own share of the rows. The options are
    those of xgather.torch.shard().
    """

    def __init__(self, tables: list[Any], is_weighted: bool = False,
                 device: torch.device | None = None, **options: Any) -> None:
        super().__init__(tables, is_weighted, torch.device("meta"))
        shard(self, **options)
        self._device = torch.device("cpu")
        self.reset_parameters()
        if device is not None and torch.device(device).type != "meta":
            self.to(device)

    @property
    def device(self) -> torch.device:
        first = next(iter(self.embedding_bags.values()), None)
        return getattr(first, "device", self._device)

    def forward(self, features: Any) -> Any:
        features = maybe_td_to_kjt(features, None)
        return self._keyed(features, look_up(*self._flatten(features)))

    def start(self, features: Any) -> Pending[Any]:
        """Start a forward pass in the background."""
        jagged = maybe_td_to_kjt(features, None)
        return Pending(*self._flatten(jagged), lambda outputs: self._keyed(jagged, outputs))

    def _flatten(self, features: Any) -> tuple[Features, Inputs]:
        by_name, modules, names, inputs = features.to_dict(), [], [], []
        for bag, own_names in zip(self.embedding_bags.values(), self._feature_names):
            for name in own_names:
                jagged = by_name[name]
                modules.append(bag)
                names.append(name)
                inputs += [jagged.values(), jagged.offsets(),
                           jagged.weights() if self._is_weighted else None]
        return Features(modules, names), inputs

    def _keyed(self, features: Any, outputs: Sequence[Tensor]) -> Any:
        inverse = reorder_inverse_indices(features.inverse_indices_or_none(),
                                          [name for own in self._feature_names for name in own])
        return torchrec.KeyedTensor(self._embedding_names, self._lengths_per_embedding,
                                    process_pooled_embeddings(list(outputs), inverse))
