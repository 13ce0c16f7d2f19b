# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Checkpoints in which no rank ever holds a whole table."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Iterator
from urllib.parse import quote

import torch

from ._modules import EmbeddingBag
from ._optimisers import RowwiseAdagrad, TableOptimiser, find_tables


def _files(directory: str | os.PathLike[str], module: torch.nn.Module,
           optimiser: TableOptimiser | None) -> Iterator[tuple[EmbeddingBag, dict[str, Any]]]:
    if isinstance(module, torch.nn.parallel.DistributedDataParallel):
        module = module.module
    if optimiser is not None and not isinstance(optimiser, TableOptimiser):
        raise TypeError("the optimiser must be one of xgather.torch's")
    for name, table in find_tables(module).items():
        prefix = quote(f"{name}.", safe="") if name else ""
        files: dict[str, Any] = {"path": Path(directory, f"{prefix}weight.npy")}
        if isinstance(optimiser, RowwiseAdagrad) and table in optimiser._tables:
            files.update(state_path=Path(directory, f"{prefix}sum.npy"),
                         state=optimiser._sums(table))
        yield table, files


def save(directory: str | os.PathLike[str], module: torch.nn.Module,
         optimiser: TableOptimiser | None = None) -> None:
    """Collective: write NAME.weight.npy for each sharded table, and NAME.sum.npy for Adagrad."""
    os.makedirs(directory, exist_ok=True)
    for table, files in _files(directory, module, optimiser):
        table.table.save(**files)


def load(directory: str | os.PathLike[str], module: torch.nn.Module,
         optimiser: TableOptimiser | None = None) -> None:
    """Collective: read what save() wrote, on any number of ranks."""
    for table, files in _files(directory, module, optimiser):
        table.table.load(**files)
        table.zero_grad()
