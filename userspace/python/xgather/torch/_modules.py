# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""EmbeddingBag, and a collection of them."""

from __future__ import annotations

import warnings
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from .._arrays import Array
from .._job import Job, default_job
from .._lookups import lookup
from .._native import MODES, ArgumentError, RangeError, choice
from .._table import Bags, Table, check_shape
from ._autograd import Call, as_array

_CHUNK_CELLS = 1 << 22
# PyTorch draws normal numbers in blocks of this many.
_NORMAL_BLOCK = 16
_BACKWARD_PASSES_BEFORE_WARNING = 8
_NO_WEIGHT = ("a sharded EmbeddingBag has no weight: read it with full_weight(), set it with "
              "from_pretrained() or load_state_dict(), and freeze it with requires_grad_(False)")


def _chunks(rows: int, dim: int) -> Iterator[range]:
    """Runs of rows. Drawn one after another, they get the numbers that the whole table would."""
    step = max(_CHUNK_CELLS // max(dim, 1) // _NORMAL_BLOCK, 1) * _NORMAL_BLOCK
    starts = range(0, max(rows - _NORMAL_BLOCK, 1), step)
    return map(range, starts, [*starts[1:], rows])


def _own(job: Job, chunk: range) -> slice:
    """The places in a chunk of this rank's rows."""
    return slice((job.rank - chunk.start) % job.world_size, None, job.world_size)


def _own_rows(job: Job, weight: Tensor | Array) -> Array:
    own = weight[job.rank::job.world_size]
    return as_array("the weight", own) if isinstance(own, Tensor) else own


def _refuse(**unsupported: bool) -> None:
    for name, given in unsupported.items():
        if given:
            raise NotImplementedError(f"xgather's EmbeddingBag does not support this {name}")


class EmbeddingBag(torch.nn.Module):
    """torch.nn.EmbeddingBag, of which each rank keeps only its own rows. Making one is collective.

    The table is not among parameters(), so DistributedDataParallel and torch.optim leave it alone.
    Train it with xgather.torch.SGD or RowwiseAdagrad.
    """

    def __init__(self, num_embeddings: int, embedding_dim: int, max_norm: float | None = None,
                 norm_type: float = 2.0, scale_grad_by_freq: bool = False, mode: str = "mean",
                 sparse: bool = False, _weight: Tensor | Array | None = None,
                 include_last_offset: bool = False, padding_idx: int | None = None,
                 device: torch.device | str | None = None, dtype: torch.dtype | None = None, *,
                 job: Job | None = None, precision: str = "auto") -> None:
        super().__init__()
        _refuse(max_norm=max_norm is not None, norm_type=norm_type != 2,
                scale_grad_by_freq=scale_grad_by_freq, dtype=dtype not in (None, torch.float32),
                device=device is not None and torch.device(device).type != "cpu")
        choice("mode", mode, MODES)
        rows, dim = check_shape(num_embeddings, embedding_dim)
        if padding_idx is not None and not -rows <= padding_idx < rows:
            raise RangeError(f"padding_idx is {padding_idx}, outside a table of {rows} rows")
        if _weight is not None and tuple(_weight.shape) != (rows, dim):
            raise ArgumentError(f"the weight has shape {tuple(_weight.shape)}, not {(rows, dim)}")
        self.num_embeddings, self.embedding_dim, self.mode = rows, dim, mode
        self.include_last_offset, self.sparse = include_last_offset, sparse
        self.padding_idx = None if padding_idx is None else padding_idx % rows
        # Stands for the table in the autograd graph and in an optimiser.
        self._anchor = torch.empty(0, requires_grad=True)
        self._gradients: list[tuple[Bags, Array]] = []
        self._has_optimiser = False
        job = job or default_job()
        shard = self._random_shard(job) if _weight is None else _own_rows(job, _weight).copy()
        self.table = Table(job, rows, dim, shard, precision=precision)

    @classmethod
    def from_pretrained(cls, embeddings: Tensor | Array, freeze: bool = True,
                        max_norm: float | None = None, norm_type: float = 2.0,
                        scale_grad_by_freq: bool = False, mode: str = "mean", sparse: bool = False,
                        include_last_offset: bool = False, padding_idx: int | None = None, *,
                        job: Job | None = None, precision: str = "auto") -> EmbeddingBag:
        """Collective. Copies this rank's rows of a whole table, which may be a NumPy memmap."""
        if embeddings.ndim != 2:
            raise ArgumentError(f"embeddings must have 2 dimensions, not {embeddings.ndim}")
        rows, dim = embeddings.shape
        module = cls(rows, dim, max_norm, norm_type, scale_grad_by_freq, mode, sparse, embeddings,
                     include_last_offset, padding_idx, job=job, precision=precision)
        return module.requires_grad_(not freeze)

    def forward(self, input: Tensor, offsets: Tensor | None = None,
                per_sample_weights: Tensor | None = None) -> Tensor:
        call = Call(self, input, offsets, per_sample_weights)
        return call.attach(lookup([call.bags])[0])

    def full_weight(self) -> Tensor:
        """An exact copy of the whole table. One rank may ask alone."""
        weight = np.empty((self.num_embeddings, self.embedding_dim), np.float32)
        for chunk in _chunks(self.num_embeddings, self.embedding_dim):
            weight[chunk.start:chunk.stop] = self.table.take(np.arange(chunk.start, chunk.stop))
        return torch.from_numpy(weight)

    def reset_parameters(self) -> None:
        """Collective: draw the rows again."""
        self._set_shard(self._random_shard(self.table.job))

    @property
    def frozen(self) -> bool:
        return not self._anchor.requires_grad

    def requires_grad_(self, requires_grad: bool = True) -> EmbeddingBag:
        """Freeze or thaw the table. All ranks must do the same before their next step."""
        self._anchor.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._gradients.clear()

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}, mode={self.mode!r}{padding}"

    def __getattr__(self, name: str) -> Any:
        if name == "weight":
            raise AttributeError(_NO_WEIGHT)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            raise AttributeError(_NO_WEIGHT)
        super().__setattr__(name, value)

    def _random_shard(self, job: Job) -> Array:
        """Every rank draws every row, so a seed gives PyTorch's table on any number of ranks."""
        shard = np.empty((job.shard_rows(self.num_embeddings), self.embedding_dim), np.float32)
        for chunk in _chunks(self.num_embeddings, self.embedding_dim):
            drawn = torch.randn(len(chunk), self.embedding_dim, dtype=torch.float32).numpy()
            if self.padding_idx is not None and chunk.start <= self.padding_idx < chunk.stop:
                drawn[self.padding_idx - chunk.start] = 0
            shard[job.shard_rows(chunk.start):job.shard_rows(chunk.stop)] = drawn[_own(job, chunk)]
        return shard

    def _set_shard(self, shard: Array) -> None:
        job = self.table.job
        for chunk in _chunks(self.num_embeddings, self.embedding_dim):
            self.table.replace(np.arange(chunk.start, chunk.stop)[_own(job, chunk)],
                               shard[job.shard_rows(chunk.start):job.shard_rows(chunk.stop)])
        self.zero_grad()

    def _accumulate(self, bags: Bags, gradient: Array) -> None:
        self._gradients.append((bags, gradient))
        if len(self._gradients) == _BACKWARD_PASSES_BEFORE_WARNING and not self._has_optimiser:
            warnings.warn(f"{self} is collecting gradients that nothing applies: give it to "
                          "xgather.torch.SGD or RowwiseAdagrad, or freeze it", RuntimeWarning)

    def _apply(self, fn: Callable[[Tensor], Tensor], *_: Any, **__: Any) -> EmbeddingBag:
        """What to(), cuda() and half() call, a parent's too."""
        probe = fn(torch.empty(0, dtype=torch.float32))
        _refuse(device=probe.device.type != "cpu", dtype=probe.dtype != torch.float32)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + "weight"] = self.full_weight()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, local_metadata: Any,
                              strict: bool, missing_keys: list[str], unexpected_keys: list[str],
                              error_msgs: list[str]) -> None:
        key, shape = prefix + "weight", (self.num_embeddings, self.embedding_dim)
        others = {name: value for name, value in state_dict.items() if name != key}
        super()._load_from_state_dict(others, prefix, local_metadata, strict, missing_keys,
                                      unexpected_keys, error_msgs)
        if key not in state_dict:
            missing_keys.append(key)
        elif tuple(state_dict[key].shape) != shape:
            error_msgs.append(f"{key} has shape {tuple(state_dict[key].shape)}, not {shape}")
        else:
            self._set_shard(_own_rows(self.table.job, state_dict[key]))


class EmbeddingBagCollection(torch.nn.ModuleDict):
    """Named EmbeddingBags of one job, looked up in one exchange. Each keeps its own settings."""

    def forward(self,
                features: Mapping[str, Tensor | Sequence[Tensor | None]]) -> dict[str, Tensor]:
        """For any of the names, take that module's input, or a tuple of its arguments."""
        calls = {}
        for name, given in features.items():
            module = self[name]
            if not isinstance(module, EmbeddingBag):
                raise TypeError(f"{name!r} is not an xgather.torch.EmbeddingBag")
            arguments: Any = (given,) if isinstance(given, Tensor) else given
            calls[name] = Call(module, *arguments)
        pooled = lookup(call.bags for call in calls.values()) if calls else []
        return {name: call.attach(out) for (name, call), out in zip(calls.items(), pooled)}
