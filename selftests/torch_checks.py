# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests of xgather.torch share."""

import os
from pathlib import Path
from typing import Callable

import torch
import torch.distributed as dist
from torch import Tensor

import binding  # noqa: F401

import xgather

torch.set_num_threads(1)


def close(got: Tensor, expected: Tensor, note: object = None) -> None:
    assert got.dtype == torch.float32 and got.shape == expected.shape, (note, got.shape)
    got, expected = got.detach().double(), expected.detach().double()
    scale = float(expected.abs().max()) if expected.numel() else 0
    assert torch.allclose(got, expected, 0, 2e-5 * scale + 1e-6), (
        note, float((got - expected).abs().max()), scale)


def run_checks(*checks: Callable[[], object], gloo: bool = False) -> None:
    """Runs on each rank. XG_CHECKS may name the only checks to run."""
    chosen = os.environ.get("XG_CHECKS", "").split()
    if gloo:
        os.environ["GLOO_SOCKET_IFNAME"] = "eth0"
        dist.init_process_group("gloo", f"file://{Path.cwd()}/store", rank=int(os.environ["RANK"]),
                                world_size=int(os.environ["WORLD_SIZE"]))
    with xgather.default_job():
        for check in checks:
            if not chosen or check.__name__ in chosen:
                torch.manual_seed(0)
                check()
