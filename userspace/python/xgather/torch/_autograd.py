# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A forward pass through some modules in one exchange, and its node in the autograd graph."""

from __future__ import annotations

import contextlib
import re
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple, Optional, Sequence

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
        self._buffers = [host_buffer(call.shape, module.device)
                         for call, module in zip(self.calls, features.modules)]
        self._request: Request | None = None
        self._remote, outputs = [], []
        for index, (call, buffer) in enumerate(zip(self.calls, self._buffers)):
            if call.store.loaded is None:
                self._remote.append(index)
                outputs.append(buffer.numpy().reshape(call.bags._shape))
            else:
                buffer.copy_(call.pool_locally())
        bags = [self.calls[index].forward_bags for index in self._remote]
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
        exchange, ctx.count = arguments[0], len(arguments) // 4
        inputs = arguments[1:-ctx.count]
        with untraced():
            if not isinstance(exchange, Exchange):
                exchange = Exchange(exchange, inputs)
            outputs = tuple(exchange.outputs())
        if torch.jit.is_tracing():
            # The tracer needs to have seen them made.
            outputs = tuple(output.clone() for output in outputs)
        ctx.calls, wanted = exchange.calls, ctx.needs_input_grad
        ctx.devices = [None if factors is None else factors.device for factors in inputs[2::3]]
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(
            output for output, factors, weight in zip(outputs, wanted[3::3], wanted[-ctx.count:])
            if not (factors or weight)))
        return outputs

    @staticmethod
    def symbolic(*_: Any) -> None:
        """Without this, the ONNX exporter would take a trace's example outputs for constants."""
        raise NotImplementedError("export the model itself, and not a trace of it")

    @staticmethod
    @once_differentiable  # type: ignore[misc]
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad
        results: list[Tensor | None] = [None] * len(wanted)
        for index, (call, gradient) in enumerate(zip(ctx.calls, gradients)):
            if gradient is None:
                continue
            piece = gradient_of(call, gradient)
            if wanted[index - ctx.count]:
                results[index - ctx.count] = Gradient.of(call.store, [piece])
            if wanted[3 * index + 3]:
                results[3 * index + 3] = call.factor_gradients(piece.gradient).to(
                    ctx.devices[index])
        return tuple(results)


def finish(source: Exchange | Features, inputs: Inputs) -> Sequence[Tensor]:
    """The outputs of an exchange that has been started, or of a new one."""
    if not torch.is_grad_enabled() and not torch.jit.is_tracing():
        return (source if isinstance(source, Exchange) else Exchange(source, inputs)).outputs()
    modules = (source.features if isinstance(source, Exchange) else source).modules
    outputs: Sequence[Tensor] = _Lookup.apply(
        source, *inputs, *[module._parameters["weight"] for module in modules])
    return outputs
