# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Turns a plain model into a sharded one, and back."""

from __future__ import annotations

import sys
from typing import Any, Callable, TypeVar

import torch
from torch import nn

from ._modules import Embedding, EmbeddingBag, Sharded

Model = TypeVar("Model", bound=nn.Module)

_SETTINGS = ("max_norm", "norm_type", "scale_grad_by_freq", "sparse", "padding_idx")
_BAG_SETTINGS = (*_SETTINGS, "mode", "include_last_offset")


def _remake(old: Any, bag: Any, plain: Any, weight: Any, **options: Any) -> Any:
    is_bag = isinstance(old, nn.EmbeddingBag)
    settings = {name: getattr(old, name) for name in (_BAG_SETTINGS if is_bag else _SETTINGS)}
    new = (bag if is_bag else plain).from_pretrained(weight, not old.weight.requires_grad,
                                                     **settings, **options)
    return new.train(old.training)


def _replace(model: nn.Module, chosen: Callable[[nn.Module], bool],
             make: Callable[[Any], nn.Module]) -> Any:
    """Modules that were shared stay shared, and so do weights."""
    made: dict[nn.Module, nn.Module] = {}
    weights: dict[int, Any] = {}
    for old in filter(chosen, list(model.modules())):
        made[old] = make(old)
        made[old].weight = weights.setdefault(id(old.weight), made[old].weight)
    for parent in list(model.modules()):
        for name, child in parent._modules.items():
            if child in made:
                parent._modules[name] = made[child]
        for name, parameter in parent._parameters.items():
            if id(parameter) in weights and parent not in made:
                parent._parameters[name] = weights[id(parameter)]
    return made.get(model, model)


def _swap_collections(model: nn.Module, sharded: bool) -> None:
    """TorchRec's collections and ours differ only in their methods."""
    if "torchrec" not in sys.modules:
        return
    from ..torchrec import EmbeddingBagCollection as ours
    kinds = ours.__base__, ours
    for module in model.modules():
        if type(module) is kinds[not sharded]:
            on_meta = getattr(module, "_device") == torch.device("meta")
            module.__class__ = kinds[sharded]
            if on_meta:
                setattr(module, "_device", torch.device("cpu"))
                getattr(module, "reset_parameters")()


def shard(model: Model, **options: Any) -> Model:
    """Collective: replace each Embedding and EmbeddingBag in a model, and return the model.

    Every rank must have the same rows, or have them on the meta device. The options are those of
    EmbeddingBag. Call it before making an optimiser or DistributedDataParallel.
    """
    sharded: Model = _replace(
        model, lambda module: type(module) in (nn.Embedding, nn.EmbeddingBag),
        lambda old: _remake(old, EmbeddingBag, Embedding, old.weight, **options))
    _swap_collections(sharded, True)
    return sharded


def unshard(model: Model) -> Model:
    """Replace each sharded table with a plain one of the same rows. One rank may do so alone."""
    plain: Model = _replace(
        model, lambda module: isinstance(module, Sharded),
        lambda old: _remake(old, nn.EmbeddingBag, nn.Embedding, old.full_weight().to(old.device)))
    _swap_collections(plain, False)
    return plain
