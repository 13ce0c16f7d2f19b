# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A forward pass through some modules in one exchange, and its node in the autograd graph."""

from __future__ import annotations

import contextlib
import re
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple, Optional, Sequence

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._lookups import Request, lookup
from .._native import ArgumentError
from ._calls import Call
from ._devices import as_array, host_buffer, to_device
from ._gradient import Gradient, Piece

if TYPE_CHECKING:
    from ._modules import Sharded

Inputs = Sequence[Optional[Tensor]]  # for each feature: its ids, offsets and per-sample weights

# As torch.jit.is_tracing(), with none of its Python.
is_tracing: Callable[[], bool] = getattr(torch._C, "_is_tracing")

_NOTHING = contextlib.nullcontext()


class Features(NamedTuple):
    modules: Sequence[Sharded]
    names: Sequence[str] | None  # for errors


def _named(error: Exception, name: str) -> Exception:
    return type(error)(f"feature {name!r}: {re.sub(r'^lookup [0-9]+: ', '', str(error))}")


def make_calls(features: Features, inputs: Inputs) -> list[Call]:
    calls = []
    for index, module in enumerate(features.modules):
        try:
            calls.append(module._call(*inputs[3 * index:3 * index + 3]))
        except (ArgumentError, TypeError, NotImplementedError) as error:
            raise _named(error, features.names[index]) if features.names else error from None
    return calls


class Exchange:
    def __init__(self, features: Features, inputs: Inputs, background: bool = False) -> None:
        self.features, self.calls = features, make_calls(features, inputs)
        self._request: Request | None = None
        self._buffers: list[Tensor] = []
        self._remote, bags, outputs = [], [], []
        for index, (call, module) in enumerate(zip(self.calls, features.modules)):
            buffer = host_buffer(call.shape, module.device)
            self._buffers.append(buffer)
            if call.store.loaded is None:
                self._remote.append(index)
                bags.append(call.forward_bags)
                outputs.append(buffer.numpy().reshape(call.bags._shape))
            else:
                buffer.copy_(call.pool_locally())
        try:
            if bags and background:
                self._request = Request(bags, outputs)
            elif bags:
                lookup(bags, out=outputs)
        except ArgumentError as error:
            number = re.match("lookup ([0-9]+): ", str(error))
            if not features.names or not (number or len(bags) == 1):
                raise
            raise _named(error, features.names[self._remote[int(number[1]) if number else 0]]
                         ) from None

    def done(self) -> bool:
        return self._request is None or self._request.done()

    def outputs(self) -> list[Tensor]:
        if self._request:
            self._request.wait()
        return [to_device(buffer, module.device)
                for buffer, module in zip(self._buffers, self.features.modules)]


def gradient_of(call: Call, output_gradient: Tensor) -> Piece:
    """It is only noted, so ranks need not agree on when to run a backward pass."""
    if call.mode == "max":
        call.require_same_rows()
    cells = as_array("the gradient", output_gradient, copy=True)
    return Piece(call, cells.reshape(call.bags._shape))


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """A trace must record the node as a whole, and not the constants that it has computed."""
    core: Any = torch._C
    state = core._get_tracing_state()
    core._set_tracing_state(None)
    try:
        yield
    finally:
        core._set_tracing_state(state)


class _Lookup(torch.autograd.Function):
    """Its arguments are an Exchange or the Features of one, the inputs, and the weights."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any, **_: Any) -> tuple[Tensor, ...]:
        exchange, count = arguments[0], len(arguments) // 4
        inputs, tracing = arguments[1:-count], is_tracing()
        with untraced() if tracing else _NOTHING:
            if not isinstance(exchange, Exchange):
                exchange = Exchange(exchange, inputs)
            outputs = tuple(exchange.outputs())
        if tracing:
            # The tracer needs to have seen them made.
            outputs = tuple(output.clone() for output in outputs)
        ctx.calls, wanted = exchange.calls, ctx.needs_input_grad
        ctx.devices = [None if factors is None else factors.device for factors in inputs[2::3]]
        ctx.set_materialize_grads(False)
        if not all(wanted[-count:]):
            ctx.mark_non_differentiable(*(
                output for output, factors, weight in zip(outputs, wanted[3::3], wanted[-count:])
                if not (factors or weight)))
        return outputs

    @staticmethod
    def symbolic(*_: Any) -> None:
        """Without this, the ONNX exporter would take a trace's example outputs for constants."""
        raise NotImplementedError("export the model itself, and not a trace of it")

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        return (_backward_once if torch.is_grad_enabled() else _backward)(ctx, *gradients)


def _backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
    wanted, count = ctx.needs_input_grad, len(gradients)
    results: list[Tensor | None] = [None] * len(wanted)
    for index, (call, gradient) in enumerate(zip(ctx.calls, gradients)):
        if gradient is None:
            continue
        piece = gradient_of(call, gradient)
        if wanted[index - count]:
            results[index - count] = Gradient.of(call.store, [piece])
        if wanted[3 * index + 3]:
            results[3 * index + 3] = call.factor_gradients(piece.gradient).to(ctx.devices[index])
    return tuple(results)


# For create_graph=True. It makes a second derivative an error.
_backward_once = once_differentiable(_backward)


def finish(source: Exchange | Features, inputs: Inputs) -> Sequence[Tensor]:
    """The outputs of an exchange that has been started, or of a new one."""
    if not torch.is_grad_enabled() and not is_tracing():
        return (source if isinstance(source, Exchange) else Exchange(source, inputs)).outputs()
    modules = (source.features if isinstance(source, Exchange) else source).modules
    outputs: Sequence[Tensor] = _Lookup.apply(
        source, *inputs, *[module._parameters["weight"] for module in modules])
    return outputs
