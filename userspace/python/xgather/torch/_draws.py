# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Random rows that depend only on a seed and their ids, so that a rank draws just its own."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from .._arrays import Array

_FRACTION_BITS = 23


def new_seed(generator: torch.Generator | None = None) -> int:
    return int(torch.randint(2 ** 62, (), generator=generator, device="cpu"))


def _mix(words: Array) -> Array:
    """SplitMix64's output function."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return words ^ words >> np.uint64(31)


def uniform(seed: int, ids: Array, dim: int) -> Tensor:
    """Strictly between 0 and 1."""
    counters = ids.astype(np.uint64)[:, None] * np.uint64(dim) + np.arange(dim, dtype=np.uint64)
    counters *= np.uint64(0x9E3779B97F4A7C15)
    counters += _mix(np.array([seed % 2 ** 64], np.uint64))
    fractions = (_mix(counters) >> np.uint64(64 - _FRACTION_BITS)).astype(np.float32)
    return torch.from_numpy(fractions).add_(0.5).div_(2 ** _FRACTION_BITS)


def normal(seed: int, ids: Array, dim: int) -> Tensor:
    return uniform(seed, ids, dim).mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))
