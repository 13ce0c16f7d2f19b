# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Tables stay in host memory. These move tensors between there and the model's device."""

from __future__ import annotations

import torch
from torch import Tensor

from .._arrays import Array

CPU = torch.device("cpu")

new_floats = torch.empty(0, dtype=torch.float32, device=CPU).new_empty


def host_buffer(shape: tuple[int, ...], device: torch.device,
                dtype: torch.dtype = torch.float32) -> Tensor:
    """Memory for a transfer to or from a device. PyTorch keeps a pool of pinned buffers."""
    if device == CPU and dtype is torch.float32:
        return new_floats(shape)
    return torch.empty(shape, dtype=dtype, device=CPU, pin_memory=device.type == "cuda")


def to_device(buffer: Tensor, device: torch.device) -> Tensor:
    return buffer if device == CPU else buffer.to(device, non_blocking=device.type == "cuda")


def as_array(what: str, tensor: Tensor, copy: bool = False) -> Array:
    """A tensor's values on the host: a view where that is possible and no copy is asked for."""
    if type(tensor) is Tensor:
        # Most are ready as they are, and asking first would take longer.
        try:
            return tensor.numpy().copy() if copy else tensor.numpy()  # type: ignore[no-any-return]
        except (TypeError, RuntimeError):
            pass
    elif not isinstance(tensor, Tensor):
        raise TypeError(f"{what} must be a tensor, not {type(tensor).__name__}")
    if tensor.is_nested or tensor.layout != torch.strided or tensor.is_meta:
        raise NotImplementedError(f"{what} must be a dense tensor that has values")
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    if tensor.is_cuda:
        tensor, copy = host_buffer(tensor.shape, tensor.device, tensor.dtype).copy_(tensor), False
    elif tensor.device != CPU:
        tensor = tensor.cpu()
    array: Array = tensor.numpy()
    return array.copy() if copy else array
