# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""One call of an EmbeddingBag: its arguments, and its nodes in the autograd graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._arrays import Array, integers
from .._native import ArgumentError, Error
from .._table import Bags

if TYPE_CHECKING:
    from ._modules import EmbeddingBag


def as_array(what: str, tensor: Tensor) -> Array:
    """A view of a tensor, or a float32 copy if NumPy lacks its type."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{what} must be a tensor, not {type(tensor).__name__}")
    if tensor.device.type != "cpu" or tensor.is_nested or tensor.layout != torch.strided:
        raise NotImplementedError(f"{what} must be a dense tensor on the CPU")
    if tensor.requires_grad:
        tensor = tensor.detach()
    array: Array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return array


def _boundaries(module: EmbeddingBag, ids: Array, offsets: Tensor | None) -> Array | None:
    """Offsets as the library takes them, with the end of the last bag."""
    if offsets is None:
        return None
    starts = integers("offsets", as_array("offsets", offsets))
    if module.include_last_offset or starts.ndim != 1:
        return starts.copy()
    if starts.size and starts[-1] > ids.size:
        raise ArgumentError(f"offsets[{starts.size - 1}] is {starts[-1]}, but there are only "
                            f"{ids.size} ids")
    boundaries = np.empty(starts.size + 1, np.int64)
    boundaries[:-1], boundaries[-1] = starts, ids.size
    return boundaries


class Call:
    """It keeps copies of the arguments, since the caller may reuse them before the step."""

    def __init__(self, module: EmbeddingBag, input: Tensor, offsets: Tensor | None = None,
                 per_sample_weights: Tensor | None = None) -> None:
        self.module, self.weights, self.version = module, per_sample_weights, module.table.version
        self.ids = as_array("input", input).copy()
        self.offsets = _boundaries(module, self.ids, offsets)
        factors = None
        if per_sample_weights is not None:
            if module.mode != "sum":
                raise NotImplementedError(
                    f"per_sample_weights needs mode 'sum', not {module.mode!r}")
            factors = as_array("per_sample_weights", per_sample_weights).copy()
        self.bags = Bags(module.table, self.ids, self.offsets, mode=module.mode, weights=factors,
                         padding=module.padding_idx)

    def attach(self, pooled: Array) -> Tensor:
        """Make the lookup's result a tensor in the graph.

        With a node for each input, autograd.grad() for the weights leaves the table's alone.
        """
        weights, self.weights = self.weights, None
        output: Tensor = _Pooled.apply(self.module._anchor, self, pooled)
        if weights is not None and weights.requires_grad:
            output = _Weighted.apply(output, weights, self)
        return output

    def require_same_rows(self) -> None:
        if self.version != self.module.table.version:
            raise Error("the table has changed since the forward pass, and this backward pass "
                        "needs the rows that it saw")

    def weights_gradient(self, gradient: Tensor) -> Tensor:
        self.require_same_rows()
        distinct, places = np.unique(self.ids.ravel(), return_inverse=True)
        rows = self.module.table.take(distinct)[places]
        lengths: Any = self.ids.shape[1] if self.offsets is None else np.diff(self.offsets)
        products = np.einsum("ij,ij->i", rows, np.repeat(gradient.numpy(), lengths, axis=0))
        if self.module.padding_idx is not None:
            products[self.ids.ravel() == self.module.padding_idx] = 0
        return torch.from_numpy(products.reshape(self.ids.shape))


class _Pooled(torch.autograd.Function):
    """Its backward pass only notes the gradient, so ranks need not agree on when to run it."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any, **_: Any) -> Tensor:
        _anchor, ctx.call, pooled = arguments
        return torch.from_numpy(pooled)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, None, None]:
        call = ctx.call
        if call.module.mode == "max":
            call.require_same_rows()
        call.module._accumulate(call.bags, gradients[0].detach().numpy().copy())
        return None, None, None


class _Weighted(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any, **_: Any) -> Any:
        output, _weights, ctx.call = arguments
        return output.clone()

    @staticmethod
    @once_differentiable  # type: ignore[misc]
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradients[0], ctx.call.weights_gradient(gradients[0].detach()), None
