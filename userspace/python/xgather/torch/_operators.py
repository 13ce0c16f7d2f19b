# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The forward and backward passes as registered operators, which torch.compile can trace.

A compiled graph can't take the weight, so it takes an empty tensor that needs a gradient instead.
The backward operator adds the table's gradient to weight.grad itself.
"""

# PyTorch reads the operators' annotations, so they must not be postponed.

import weakref
from typing import Any, List, Optional, Sequence

import torch
from torch import Tensor

from ._autograd import Exchange, Features, Inputs, gradient_of, make_calls
from ._gradient import Gradient

AVAILABLE = hasattr(torch.library, "custom_op")
_SEPARATOR = "\x1f"

modules: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def is_compiling() -> bool:
    return AVAILABLE and getattr(torch, "compiler").is_compiling()


def compiled_lookup(features: Features, inputs: Inputs) -> Sequence[Tensor]:
    anchor = features.modules[0]._anchor
    absent = torch.zeros((), device="cpu")
    outputs: List[Tensor] = torch.ops.xgather.lookup(
        [module._number for module in features.modules], _SEPARATOR.join(features.names or []),
        anchor, [absent if given is None else given for given in inputs])
    return outputs[:-1]


def _given(inputs: List[Tensor]) -> List[Optional[Tensor]]:
    return [None if index % 3 and not given.dim() else given for index, given in enumerate(inputs)]


def _lookup(numbers: List[int], names: str, anchor: Tensor, inputs: List[Tensor]) -> List[Tensor]:
    """The outputs, and then the versions of the tables."""
    features = Features([modules[number] for number in numbers],
                        names.split(_SEPARATOR) if names else None)
    exchange = Exchange(features, _given(inputs))
    return [*exchange.outputs(),
            torch.tensor([call.version for call in exchange.calls], device="cpu")]


def _lookup_shapes(numbers: List[int], names: str, anchor: Tensor,
                   inputs: List[Tensor]) -> List[Tensor]:
    given = _given(inputs)
    return [*(anchor.new_empty(modules[number]._output_shape(*given[3 * index:3 * index + 2]),
                               device=modules[number].device)
              for index, number in enumerate(numbers)),
            anchor.new_empty(len(numbers), dtype=torch.int64)]


def _accumulate(numbers: List[int], wanted: List[bool], versions: Tensor, inputs: List[Tensor],
                gradients: List[Tensor]) -> List[Tensor]:
    """The anchor's gradient, and then those of the per-sample weights that are wanted."""
    results = [torch.zeros(0, dtype=torch.float32, device="cpu")]
    features = Features([modules[number] for number in numbers], None)
    for index, call in enumerate(make_calls(features, _given(inputs))):
        call.version, weight = int(versions[index]), features.modules[index].weight
        piece = gradient_of(call, gradients[index])
        if weight.requires_grad and weight.grad is None:
            weight.grad = Gradient.of(call.store, [piece])
        elif weight.requires_grad:
            Gradient.wrap(call.store, weight.grad).extend([piece])
        if wanted[index]:
            results.append(call.factor_gradients(piece.gradient).to(inputs[3 * index + 2]))
    return results


def _accumulate_shapes(numbers: List[int], wanted: List[bool], versions: Tensor,
                       inputs: List[Tensor], gradients: List[Tensor]) -> List[Tensor]:
    return [versions.new_empty(0, dtype=torch.float32),
            *(factors.new_empty(factors.shape)
              for factors, needed in zip(inputs[2::3], wanted) if needed)]


def _keep(ctx: Any, inputs: Any, output: List[Tensor]) -> None:
    ctx.numbers, _, _, tensors = inputs
    ctx.wanted = [factors.requires_grad for factors in tensors[2::3]]
    ctx.save_for_backward(output[-1], *tensors)


def _backward(ctx: Any, gradients: List[Tensor]) -> Any:
    versions, *inputs = ctx.saved_tensors
    results = iter(torch.ops.xgather.accumulate(ctx.numbers, ctx.wanted, versions, inputs,
                                                gradients[:-1]))
    return None, None, next(results), [
        part for wanted in ctx.wanted for part in (None, None, next(results) if wanted else None)]


if AVAILABLE:
    _define: Any = getattr(torch.library, "custom_op")
    _define("xgather::accumulate", _accumulate, mutates_args=()).register_fake(_accumulate_shapes)
    _forward = _define("xgather::lookup", _lookup, mutates_args=())
    _forward.register_fake(_lookup_shapes)
    _forward.register_autograd(_backward, setup_context=_keep)
