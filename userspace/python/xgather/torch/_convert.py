# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Turns a plain model into a sharded one, and back."""

from __future__ import annotations

import sys
import zlib
from typing import Any, Callable, Mapping, TypeVar

import numpy as np
import torch
from torch import nn

from .. import _estimate
from .._collectives import allgather
from .._job import Job, default_job
from .._layout import plan
from .._native import ArgumentError
from ._calls import boundaries
from ._devices import as_array
from ._modules import Embedding, EmbeddingBag, Sharded

Model = TypeVar("Model", bound=nn.Module)

_SETTINGS = ("max_norm", "norm_type", "scale_grad_by_freq", "sparse", "padding_idx")
_TABLE_OPTIONS = ("bag_length", "layout", "precision", "storage")
_BAG_SETTINGS = (*_SETTINGS, "mode", "include_last_offset")


def _remake(old: Any, weight: Any, bag: Any, plain: Any, **options: Any) -> Any:
    is_bag = isinstance(old, nn.EmbeddingBag)
    settings = {name: getattr(old, name) for name in (_BAG_SETTINGS if is_bag else _SETTINGS)}
    new = (bag if is_bag else plain).from_pretrained(weight, not old.weight.requires_grad,
                                                     **settings, **options)
    return new.train(old.training)


def _replace(model: nn.Module, modules: list[Any], make: Callable[[Any, Any], Any]) -> Any:
    """make(old, tied) gets the new weight that it must share, if there is one."""
    made: dict[nn.Module, nn.Module] = {}
    weights: dict[int, Any] = {}
    for old in modules:
        made[old] = make(old, weights.get(id(old.weight)))
        weights[id(old.weight)] = made[old].weight
    for parent in list(model.modules()):
        for name, child in parent._modules.items():
            if child in made:
                parent._modules[name] = made[child]
        for name, parameter in parent._parameters.items():
            if id(parameter) in weights and parent not in made:
                parent._parameters[name] = weights[id(parameter)]
    return made.get(model, model)


def _options_by_weight(tables: dict[str, Any], options: dict[str, Any]) -> dict[int, Any]:
    for option, value in options.items():
        for name in value.keys() - tables.keys() if isinstance(value, Mapping) else []:
            raise ArgumentError(f"{option} names {name!r}, but the tables are {list(tables)}")
    by_weight: dict[int, dict[str, Any]] = {}
    for name, module in tables.items():
        own = by_weight.setdefault(id(module.weight), {})
        own.update(rows=module.num_embeddings, dim=module.embedding_dim)
        if isinstance(module, nn.Embedding):
            own.setdefault("bag_length", 1)
        for option, value in options.items():
            if not isinstance(value, Mapping) or name in value:
                own[option] = value[name] if isinstance(value, Mapping) else value
    return by_weight


def _is_same_everywhere(job: Job, weight: torch.Tensor) -> bool:
    if weight.is_meta or job.world_size == 1:
        return True
    checksum = zlib.crc32(np.ascontiguousarray(as_array("the weight", weight)).data)
    return bool((allgather(job, checksum) == checksum).all())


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


def shard(model: Model, *, job: Job | None = None, seed: int | None = None,
          batch: int | None = None, memory_bytes: int | None = None, show_plan: bool = False,
          **options: Any) -> Model:
    """Collective: replace each Embedding and EmbeddingBag in a model, and return the model.

    The planner chooses their layouts. As in DistributedDataParallel, rank 0's rows are the ones
    that count. The options are those of xgather.Table, each as a value or as a dict by module name.
    """
    tables = {name: module for name, module in model.named_modules()
              if type(module) in (nn.Embedding, nn.EmbeddingBag)}
    if not tables:
        return model
    chosen_job, by_weight = job or default_job(), _options_by_weight(tables, options)
    planned = plan(chosen_job, list(by_weight.values()), batch=batch, memory_bytes=memory_bytes,
                   training=any(map(_is_trained, tables.values())))
    if show_plan and chosen_job.rank == 0:
        print(planned.text.rstrip(), file=sys.stderr)
    for number, (own, layout) in enumerate(zip(by_weight.values(), planned.layouts)):
        del own["rows"], own["dim"]
        own.update(layout=layout, job=chosen_job, seed=None if seed is None else seed + number)

    def make(old: Any, tied: Any) -> Any:
        new = _remake(old, old.weight, EmbeddingBag, Embedding, tied=tied,
                      **by_weight[id(old.weight)])
        if tied is None and not _is_same_everywhere(chosen_job, old.weight):
            new.weight.store.write_whole(old.weight, source=0)
        return new

    sharded: Model = _replace(model, list(tables.values()), make)
    _swap_collections(sharded, True)
    return sharded


def _is_trained(module: Any) -> bool:
    return bool(module.training and module.weight.requires_grad)


def _sample_of(module: Any, given: Any) -> dict[str, Any]:
    ids, offsets = (given, None) if isinstance(given, torch.Tensor) else [*given, None][:2]
    ids = as_array("input", ids)
    if isinstance(module, nn.Embedding):
        return {"ids": ids.reshape(-1, 1)}
    return {"ids": ids, "offsets": boundaries(ids, offsets, module.include_last_offset),
            "padding": module.padding_idx}


def estimate(model: nn.Module, hosts: int, *, inputs: Mapping[str, Any] | None = None,
             **options: Any) -> dict[str, Any]:
    """xgather.estimate() for the tables of a plain or sharded model. It reads none of their rows.

    inputs has real bags for each module, by its name: a tensor, or a tuple of ids and offsets. The
    options are those of xgather.estimate(), and those that shard() gives to tables.
    """
    tables = {name: module for name, module in model.named_modules()
              if isinstance(module, (nn.Embedding, nn.EmbeddingBag))}
    by_weight = _options_by_weight(tables, {name: options.pop(name) for name in _TABLE_OPTIONS
                                            if name in options})
    if inputs is not None and inputs.keys() != tables.keys():
        raise ArgumentError(f"inputs names {list(inputs)}, but the tables are {list(tables)}")
    # Modules that share a weight count as a table each, since each has bags of its own.
    described = [{**by_weight[id(module.weight)],
                  **({} if inputs is None else _sample_of(module, inputs[name]))}
                 for name, module in tables.items()]
    options.setdefault("training", any(map(_is_trained, tables.values())))
    answer = _estimate.estimate(described, hosts, **options)
    for name, table in zip(tables, answer["tables"]):
        table["name"] = name
    return answer


def unshard(model: Model) -> Model:
    """Replace each sharded table with a plain one of the same rows. One rank may do so alone."""
    def make(old: Any, tied: Any) -> Any:
        new = _remake(old, old.full_weight().to(old.device) if tied is None else tied,
                      nn.EmbeddingBag, nn.Embedding)
        if tied is not None:
            new.weight = tied
        return new

    plain: Model = _replace(
        model, [module for module in model.modules() if isinstance(module, Sharded)], make)
    _swap_collections(plain, False)
    return plain
