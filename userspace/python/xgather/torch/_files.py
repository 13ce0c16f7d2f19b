# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Checkpoints in which no rank ever holds a whole table."""

from __future__ import annotations

import contextlib
import ctypes
import json
import numbers
import os
import resource
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Union
from urllib.parse import quote

import numpy as np
import torch

from .._arrays import Array
from .._collectives import allgather, broadcast
from .._job import Job
from .._native import ArgumentError, FileError, c_path, failure, lib
from . import _directory
from ._modules import EmbeddingBag
from ._optimisers import RowwiseAdagrad, TableOptimiser, find_tables

Optimisers = Union[TableOptimiser, Iterable[TableOptimiser], None]

# Each attempt fails only if another job commits a save while the files are being opened.
_LOAD_ATTEMPTS = 100


@dataclass
class _Part:
    """One table of a checkpoint."""

    name: str
    module: EmbeddingBag
    optimiser: TableOptimiser | None

    def file(self, kind: str) -> str:
        return (quote(f"{self.name}.", safe="") if self.name else "") + f"{kind}.npy"

    @property
    def state(self) -> Array | None:
        if not isinstance(self.optimiser, RowwiseAdagrad):
            return None
        state: Array = self.optimiser._sums(self.module)
        return state

    def manifest_entry(self) -> dict[str, Any] | None:
        if self.optimiser is None:
            return None
        settings = {name: float(value) for name, value in self.optimiser.param_groups[0].items()
                    if isinstance(value, (numbers.Real, torch.Tensor))}
        return {"optimiser": self.optimiser._NAME, "settings": settings}


def _parts(module: torch.nn.Module, given: Iterable[Optimisers]) -> list[_Part]:
    if isinstance(module, torch.nn.parallel.DistributedDataParallel):
        module = module.module
    owners: dict[EmbeddingBag, TableOptimiser] = {}
    for item in given:
        for optimiser in item if isinstance(item, Iterable) else [] if item is None else [item]:
            if not isinstance(optimiser, TableOptimiser):
                raise TypeError("each optimiser must be one of xgather.torch's")
            for table in optimiser._tables:
                if owners.setdefault(table, optimiser) is not optimiser:
                    raise ArgumentError(f"{table} is in two of the optimisers")
    return [_Part(name, table, owners.get(table)) for name, table in find_tables(module).items()]


def _on_rank_0(job: Job, step: Callable[[], None]) -> None:
    """Collective: if the step fails, every rank gets FileError."""
    problem = None
    try:
        if job.rank == 0:
            step()
    except OSError as error:
        problem = str(error)
    job._agree_or_raise(FileError, problem)


def save(directory: str | os.PathLike[str], module: torch.nn.Module, optimiser: Optimisers = None,
         *optimisers: TableOptimiser) -> None:
    """Collective: write every sharded table, with its optimiser's state and settings, or none.

    A table goes to NAME.weight.npy, and Adagrad's state to NAME.sum.npy.
    """
    parts, root = _parts(module, [optimiser, *optimisers]), Path(directory)
    job, number = parts[0].module.table.job, np.array(secrets.randbits(63))
    broadcast(job, number)
    staging = _directory.staging_name(int(number))
    _on_rank_0(job, lambda: _directory.begin(root, staging))
    try:
        for part in parts:
            state = part.state
            part.module.table.save(
                root / staging / part.file("weight"), state=state,
                state_path=None if state is None else root / staging / part.file("sum"))
        entries = {part.name: part.manifest_entry() for part in parts}
        _on_rank_0(job, lambda: _directory.commit(root, staging, entries))
    except BaseException:
        if job.rank == 0:
            with contextlib.suppress(OSError):
                _directory.clean_up(root)
        raise


class _Snapshot:
    """The files of one save. They are held open, so that a later save cannot replace them."""

    def __init__(self, root: Path, stack: contextlib.ExitStack) -> None:
        self.root, self.stack = root, stack
        self.manifest: dict[str, Any] = {}
        self.paths: dict[str, str] = {}

    def open(self, parts: list[_Part]) -> None:
        self.manifest = _directory.read_manifest(self.root)
        for part in parts:
            self._hold(part.file("weight"))
            self._check_shape(part)
            if part.state is not None:
                self._hold(part.file("sum"))

    def is_current(self) -> bool:
        return bool(_directory.read_manifest(self.root)["save"] == self.manifest["save"])

    def with_real_names(self, error: Exception) -> str:
        text = str(error)
        for name, path in reversed(self.paths.items()):
            text = text.replace(path, str(self.root / name))
        return text

    def _hold(self, name: str) -> None:
        try:
            descriptor = _directory.open_file(self.root, self.manifest, name)
        except FileNotFoundError:
            # A crash in format 1 may have left a state as NAME.STAMP, where the library finds it.
            if not any(other.startswith(f"{name}.") for other in os.listdir(self.root)):
                raise
            self.paths[name] = str(self.root / name)
            return
        self.stack.callback(os.close, descriptor)
        self.paths[name] = f"/proc/self/fd/{descriptor}"

    def _check_shape(self, part: _Part) -> None:
        path, table = self.paths[part.file("weight")], part.module.table
        rows, dim = ctypes.c_uint64(), ctypes.c_uint32()
        status = lib.xg_file_shape(c_path(path), ctypes.byref(rows), ctypes.byref(dim))
        if status:
            raise failure(status)
        if (rows.value, dim.value) != (table.rows, table.dim):
            raise FileError(f"{path}: is {rows.value} x {dim.value}, but the table is "
                            f"{table.rows} x {table.dim}")


@contextlib.contextmanager
def _room_for_open_files(count: int) -> Iterator[None]:
    """A model may have more tables than the usual soft limit of 1,024 allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + count, hard), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _open_on_all_ranks(job: Job, root: Path, parts: list[_Part],
                       stack: contextlib.ExitStack) -> _Snapshot:
    """Collective: every rank gets the files of the same save."""
    for _ in range(_LOAD_ATTEMPTS):
        stack.close()
        snapshot, problem, current = _Snapshot(root, stack), None, True
        try:
            try:
                snapshot.open(parts)
            finally:
                current = not snapshot.manifest or snapshot.is_current()
        except OSError as error:
            problem = snapshot.with_real_names(error)
        save = json.dumps(snapshot.manifest.get("save")) if current else ""
        saves = set(allgather(job, np.array(save, "S32")).tolist())
        if len(saves) == 1 and current:
            job._agree_or_raise(FileError, problem)
            return snapshot
    raise FileError(f"{root}: the ranks keep finding different saves there; it must be a "
                    "directory that they all share")


def _saved_settings(parts: list[_Part], tables: dict[str, Any]) -> dict[TableOptimiser, Any]:
    """One rule's learning rate means nothing to another, so only the same kind gets settings."""
    found: dict[TableOptimiser, Any] = {}
    for part in parts:
        entry = tables.get(part.name)
        if part.optimiser and entry and entry["optimiser"] == part.optimiser._NAME:
            if found.setdefault(part.optimiser, entry["settings"]) != entry["settings"]:
                raise ArgumentError(f"the table {part.name!r} was saved with other settings than "
                                    "the rest of its optimiser's: give it an optimiser of its own")
    return found


def load(directory: str | os.PathLike[str], module: torch.nn.Module, optimiser: Optimisers = None,
         *optimisers: TableOptimiser) -> None:
    """Collective: read what one save() wrote, on any number of ranks, with the learning rates."""
    parts = _parts(module, [optimiser, *optimisers])
    with _room_for_open_files(2 * len(parts)), contextlib.ExitStack() as stack:
        snapshot = _open_on_all_ranks(parts[0].module.table.job, Path(directory), parts, stack)
        settings = _saved_settings(parts, snapshot.manifest["tables"])
        for part in parts:
            try:
                part.module.table.load(snapshot.paths[part.file("weight")], state=part.state,
                                       state_path=snapshot.paths.get(part.file("sum")))
            except FileError as error:
                raise FileError(snapshot.with_real_names(error)) from None
            part.module.zero_grad()
    for owner, values in settings.items():
        owner.param_groups[0].update(values)
