# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""torch.nn.EmbeddingBag and torch.nn.Embedding on sharded tables."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Generic, Mapping, Sequence, TypeVar, Union

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._arrays import Array
from .._job import Job, default_job
from .._layout import check_shape
from .._native import MODES, ArgumentError, RangeError, choice
from .._table import Table
from . import _operators
from ._autograd import Exchange, Features, Inputs, finish, is_tracing, untraced
from ._calls import Call, boundaries
from ._devices import CPU, as_array
from ._inference import pool
from ._loads import loads_of
from ._snapshot import Snapshot
from ._store import Store
from ._weight import Weight

Result = TypeVar("Result")
Device = Union[torch.device, str, None]

_numbers = itertools.count()


def _refuse(**unsupported: bool) -> None:
    for name, given in unsupported.items():
        if given:
            raise NotImplementedError(f"a sharded table does not support this {name}")


class Pending(Generic[Result]):
    """A forward pass in the background. It reads the rows as they were when it was started."""

    def __init__(self, features: Features, inputs: Inputs,
                 shape: Callable[[Sequence[Tensor]], Result]) -> None:
        self._exchange, self._inputs = Exchange(features, inputs, background=True), inputs
        self._shape = shape
        self._result: Result | None = None

    def done(self) -> bool:
        """Whether wait() would return at once."""
        return self._exchange.done()

    def wait(self) -> Result:
        """What the forward pass returns."""
        if self._result is None:
            self._result = self._shape(finish(self._exchange, self._inputs) if self._inputs else [])
        return self._result


def look_up(features: Features, inputs: Inputs) -> Sequence[Tensor]:
    if not inputs:
        return []
    if _operators.is_compiling():
        return _operators.compiled_lookup(features, inputs)
    if is_tracing():
        if torch.onnx.is_in_onnx_export():
            return [module._export(*inputs[3 * index:3 * index + 3])
                    for index, module in enumerate(features.modules)]
    elif not torch.is_grad_enabled() and (outputs := pool(features.modules, inputs)):
        return outputs
    return finish(features, inputs)


def _new_weight(job: Job, rows: int, dim: int, whole: Tensor | Array | None, seeded: bool,
                options: dict[str, Any]) -> Weight:
    if whole is None:
        table = Table.zeros(job, rows, dim, **options)
    else:
        cells = as_array("the weight", whole) if isinstance(whole, Tensor) else whole
        table = Table.from_array(job, cells, **options)
    stores = loads_of(job).stores
    stores.append(Store(table, len(stores), seeded))
    return Weight.parameter(stores[-1])


class Sharded(nn.Module):
    """What the two modules share. Making one is collective."""

    weight: Any
    _pools = False  # takes bags, and not single ids

    def _set_up(self, num_embeddings: int, embedding_dim: int, padding_idx: int | None,
                max_norm: float | None, norm_type: float, scale_grad_by_freq: bool, sparse: bool,
                whole: Tensor | Array | None, device: Device, dtype: torch.dtype | None,
                job: Job | None, seed: int | None, tied: Weight | None = None,
                **options: Any) -> None:
        nn.Module.__init__(self)
        _refuse(max_norm=max_norm is not None, norm_type=norm_type != 2,
                scale_grad_by_freq=scale_grad_by_freq, dtype=dtype not in (None, torch.float32))
        rows, dim = check_shape(num_embeddings, embedding_dim)
        if padding_idx is not None and not -rows <= padding_idx < rows:
            raise RangeError(f"padding_idx is {padding_idx}, outside a table of {rows} rows")
        if whole is not None and tuple(whole.shape) != (rows, dim):
            raise ArgumentError(f"the weight has shape {tuple(whole.shape)}, not {(rows, dim)}")
        self.num_embeddings, self.embedding_dim, self.sparse = rows, dim, sparse
        self.padding_idx = None if padding_idx is None else padding_idx % rows
        self.max_norm, self.norm_type, self.scale_grad_by_freq = None, 2.0, False
        if device is None and isinstance(whole, Tensor):
            device = whole.device
        # Where the outputs go.
        self.device = torch.empty(0, device=device).device
        on_meta = self.device.type == "meta"
        if on_meta:
            self.device = CPU
            whole = None if isinstance(whole, Tensor) and whole.is_meta else whole
        if tied is not None:
            self.weight = tied
        else:
            self.weight = _new_weight(job or default_job(), rows, dim, whole,
                                      on_meta or seed is not None, options)
        self._anchor = torch.empty(0, dtype=torch.float32, device=CPU, requires_grad=True)
        self._number = next(_numbers)
        _operators.modules[self._number] = self
        if whole is None and tied is None:
            self._draw(None if seed is None else torch.Generator().manual_seed(seed))

    @property
    def table(self) -> Table:
        table: Table = self.weight.store.table
        return table

    @property
    def frozen(self) -> bool:
        return not self.weight.requires_grad

    def full_weight(self) -> Tensor:
        """An exact copy of the whole table. One rank may ask alone."""
        with untraced():
            whole: Tensor = self.weight.values_now()
        return whole

    def reset_parameters(self) -> None:
        """Collective: draw the rows again."""
        self._draw(None)
        self.weight.grad = None

    def start(self, input: Tensor, offsets: Tensor | None = None,
              per_sample_weights: Tensor | None = None) -> Pending[Tensor]:
        """Start a forward pass in the background."""
        return Pending(Features([self], None), [input, offsets, per_sample_weights],
                       lambda outputs: outputs[0])

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight" and not (isinstance(value, Weight) and value.shape == (
                self.num_embeddings, self.embedding_dim)):
            raise NotImplementedError("a sharded table can be tied only to another of its shape: "
                                      "to set its rows, use weight.data.copy_()")
        super().__setattr__(name, value)

    def _call(self, input: Any, offsets: Tensor | None, factors: Tensor | None) -> Call:
        raise NotImplementedError

    def _export(self, input: Any, offsets: Tensor | None, factors: Tensor | None) -> Tensor:
        """An exported model must stand alone, so it gets the whole table as a constant."""
        raise NotImplementedError

    def _draw(self, generator: torch.Generator | None) -> None:
        self.weight.data.normal_(generator=generator)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx:self.padding_idx + 1].zero_()

    def _apply(self, fn: Callable[[Tensor], Tensor], *_: Any, **__: Any) -> Any:
        """What to(), cuda() and half() call, a parent's too. Only the outputs move."""
        probe = fn(torch.empty(0, dtype=torch.float32, device=self.device))
        _refuse(device=probe.is_meta, dtype=probe.dtype != torch.float32)
        self.device = probe.device
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not keep_vars:
            destination[prefix + "weight"] = Snapshot.of(self.weight.store)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, local_metadata: Any,
                              strict: bool, missing_keys: list[str], unexpected_keys: list[str],
                              error_msgs: list[str]) -> None:
        key, weight, missing = prefix + "weight", self.weight, list[str]()
        others = {name: value for name, value in state_dict.items() if name != key}
        super()._load_from_state_dict(others, prefix, local_metadata, strict, missing,
                                      unexpected_keys, error_msgs)
        missing_keys += [name for name in missing if name not in state_dict]
        whole = state_dict.get(key)
        if whole is not None and tuple(whole.shape) != weight.shape:
            error_msgs.append(f"{key} has shape {tuple(whole.shape)}, not {tuple(weight.shape)}")
        elif whole is not None:
            loads_of(weight.store.job).submit(weight.store, whole)
            weight.grad = None


def _shape_of(embeddings: Tensor | Array) -> tuple[int, int]:
    if embeddings.ndim != 2:
        raise ArgumentError(f"embeddings must have 2 dimensions, not {embeddings.ndim}")
    return embeddings.shape[0], embeddings.shape[1]


class EmbeddingBag(Sharded, nn.EmbeddingBag):  # type: ignore[misc]
    """torch.nn.EmbeddingBag, of which each rank keeps only a part.

    With a seed, or on the meta device, each rank draws only its own share of the rows. The other
    options are those of xgather.Table.
    """

    _pools = True

    def __init__(self, num_embeddings: int, embedding_dim: int, max_norm: float | None = None,
                 norm_type: float = 2.0, scale_grad_by_freq: bool = False, mode: str = "mean",
                 sparse: bool = False, _weight: Tensor | Array | None = None,
                 include_last_offset: bool = False, padding_idx: int | None = None,
                 device: Device = None, dtype: torch.dtype | None = None, *,
                 job: Job | None = None, seed: int | None = None, **options: Any) -> None:
        choice("mode", mode, MODES)
        self._set_up(num_embeddings, embedding_dim, padding_idx, max_norm, norm_type,
                     scale_grad_by_freq, sparse, _weight, device, dtype, job, seed, **options)
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(cls, embeddings: Tensor | Array, freeze: bool = True,
                        max_norm: float | None = None, norm_type: float = 2.0,
                        scale_grad_by_freq: bool = False, mode: str = "mean", sparse: bool = False,
                        include_last_offset: bool = False, padding_idx: int | None = None,
                        **options: Any) -> EmbeddingBag:
        """Collective. Copies this rank's part of a whole table, which may be a NumPy memmap."""
        module = cls(*_shape_of(embeddings), max_norm, norm_type, scale_grad_by_freq, mode, sparse,
                     embeddings, include_last_offset, padding_idx, **options)
        return module.requires_grad_(not freeze)

    def forward(self, input: Tensor, offsets: Tensor | None = None,
                per_sample_weights: Tensor | None = None) -> Tensor:
        return look_up(Features([self], None), [input, offsets, per_sample_weights])[0]

    def _call(self, input: Any, offsets: Tensor | None, factors: Tensor | None) -> Call:
        if factors is not None and self.mode != "sum":
            raise NotImplementedError(f"per_sample_weights needs mode 'sum', not {self.mode!r}")
        ids = as_array("input", input, copy=True)
        weight: Any = self._parameters["weight"]
        return Call(weight.store, ids, boundaries(ids, offsets, self.include_last_offset),
                    self.mode,
                    None if factors is None else as_array("per_sample_weights", factors, copy=True),
                    self.padding_idx)

    def _output_shape(self, input: Tensor, offsets: Tensor | None) -> tuple[int, ...]:
        count = input.shape[0] if offsets is None else offsets.shape[0] - self.include_last_offset
        return count, self.embedding_dim

    def _export(self, input: Any, offsets: Tensor | None, factors: Tensor | None) -> Tensor:
        return functional.embedding_bag(
            input, self.full_weight(), offsets, mode=self.mode, per_sample_weights=factors,
            include_last_offset=self.include_last_offset and offsets is not None,
            padding_idx=self.padding_idx)


class Embedding(Sharded, nn.Embedding):  # type: ignore[misc]
    """torch.nn.Embedding, of which each rank keeps only a part. It takes EmbeddingBag's options."""

    def __init__(self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None,
                 max_norm: float | None = None, norm_type: float = 2.0,
                 scale_grad_by_freq: bool = False, sparse: bool = False,
                 _weight: Tensor | Array | None = None, _freeze: bool = False,
                 device: Device = None, dtype: torch.dtype | None = None, *,
                 job: Job | None = None, seed: int | None = None, **options: Any) -> None:
        self._set_up(num_embeddings, embedding_dim, padding_idx, max_norm, norm_type,
                     scale_grad_by_freq, sparse, _weight, device, dtype, job, seed, **options)
        self.requires_grad_(not _freeze)

    @classmethod
    def from_pretrained(cls, embeddings: Tensor | Array, freeze: bool = True,
                        padding_idx: int | None = None, max_norm: float | None = None,
                        norm_type: float = 2.0, scale_grad_by_freq: bool = False,
                        sparse: bool = False, **options: Any) -> Embedding:
        """Collective. Copies this rank's part of a whole table, which may be a NumPy memmap."""
        return cls(*_shape_of(embeddings), padding_idx, max_norm, norm_type, scale_grad_by_freq,
                   sparse, embeddings, freeze, **options)

    def forward(self, input: Tensor) -> Tensor:
        return look_up(Features([self], None), [input, None, None])[0]

    def _call(self, input: Any, offsets: Tensor | None, factors: Tensor | None) -> Call:
        if offsets is not None or factors is not None:
            raise TypeError("an Embedding takes ids and nothing else")
        return Call.of_rows(self.weight.store, as_array("input", input, copy=True),
                            self.padding_idx)

    def _output_shape(self, input: Tensor, offsets: Tensor | None) -> tuple[int, ...]:
        return (*input.shape, self.embedding_dim)

    def _export(self, input: Any, offsets: Tensor | None, factors: Tensor | None) -> Tensor:
        return functional.embedding(input, self.full_weight())


Batch = Mapping[str, Union[Tensor, Inputs]]


class EmbeddingBagCollection(nn.ModuleDict):
    """Named tables of one job, looked up in one exchange. Each keeps its own settings."""

    def forward(self, features: Batch) -> dict[str, Tensor]:
        """For any of the names, take that module's input, or a tuple of its arguments."""
        for name in features:
            if not isinstance(self._modules[name], Sharded):
                return {name: self[name](*_arguments(name, features[name])) for name in features}
        return dict(zip(features, look_up(*self._flatten(features))))

    def start(self, features: Batch) -> Pending[dict[str, Tensor]]:
        """Start a forward pass in the background."""
        names = list(features)
        return Pending(*self._flatten(features), lambda outputs: dict(zip(names, outputs)))

    def _flatten(self, features: Batch) -> tuple[Features, Inputs]:
        modules = []
        inputs: list[Any] = []
        for name, given in features.items():
            module = self._modules[name]
            if not isinstance(module, Sharded):
                raise TypeError(f"{name!r} is not a sharded table")
            modules.append(module)
            inputs += [*_arguments(name, given), None, None][:3]
        return Features(modules, list(features)), inputs


def _arguments(name: str, given: Tensor | Inputs) -> Inputs:
    if type(given) is not tuple and isinstance(given, Tensor):
        return [given]
    if not 1 <= len(given) <= 3:
        raise TypeError(f"feature {name!r}: give its ids, then any offsets and per-sample weights")
    return given
