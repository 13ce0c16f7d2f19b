# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Checkpoints in which no rank ever holds a whole table."""

from __future__ import annotations

import contextlib
import ctypes
import json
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
from .._table import Table
from . import _directory
from ._modules import Sharded
from ._optimisers import RowwiseAdagrad, TableOptimiser, numbers_in
from ._store import Store

Optimisers = Union[TableOptimiser, Iterable[TableOptimiser], None]

# Each attempt fails only if another job commits a save while the files are being opened.
_LOAD_ATTEMPTS = 100


@dataclass
class _Part:
    """One table of a checkpoint."""

    name: str
    module: Sharded
    optimiser: TableOptimiser | None

    def file(self, kind: str) -> str:
        return (quote(f"{self.name}.", safe="") if self.name else "") + f"{kind}.npy"

    @property
    def state(self) -> Array | None:
        if not isinstance(self.optimiser, RowwiseAdagrad):
            return None
        return self.optimiser._sums(self.module.weight.store)

    @property
    def group(self) -> dict[str, Any]:
        assert self.optimiser
        return self.optimiser._group_of(self.module.weight)

    def manifest_entry(self) -> dict[str, Any] | None:
        if self.optimiser is None:
            return None
        entry: dict[str, Any] = {"optimiser": self.optimiser._NAME,
                                 "settings": numbers_in(self.group)}
        step = self.optimiser.state.get(self.module.weight, {}).get("step")
        return entry if step is None else {**entry, "step": int(step)}

    def own_entry(self, manifest: dict[str, Any]) -> Any:
        """One rule's settings mean nothing to another, so only the same kind has an entry."""
        entry = manifest["tables"].get(self.name)
        return entry if self.optimiser and entry and (
            entry["optimiser"] == self.optimiser._NAME) else None

    def cell_states(self, entry: Any) -> list[str]:
        """The state with a number for each cell, as saved with this entry of the manifest."""
        if self.optimiser and not entry and self.optimiser._cell_states({}):
            raise FileError(f"the table {self.name!r} was not saved with the state of "
                            f"{type(self.optimiser).__name__}")
        return self.optimiser._cell_states(entry["settings"]) if self.optimiser and entry else []

    @contextlib.contextmanager
    def as_table(self, state: str) -> Iterator[Table]:
        """Collective. Such state is saved and loaded as a table of its own."""
        assert self.optimiser
        weight = self.module.table
        table = Table(weight.job, weight.rows, weight.dim,
                      self.optimiser._cells(self.module.weight.store, state), layout=weight._layout)
        try:
            yield table
        except (ArgumentError, FileError):
            table.free()
            raise
        table.free()


def _parts(module: torch.nn.Module, given: Iterable[Optimisers]) -> list[_Part]:
    # Wrappers must not change the tables' names.
    module = getattr(module, "_orig_mod", module)
    if isinstance(module, torch.nn.parallel.DistributedDataParallel):
        module = getattr(module.module, "_orig_mod", module.module)
    owners: dict[Store, TableOptimiser] = {}
    for item in given:
        for optimiser in item if isinstance(item, Iterable) else [] if item is None else [item]:
            if not isinstance(optimiser, TableOptimiser):
                raise TypeError("each optimiser must be one of xgather.torch's")
            for weight in optimiser.weights():
                if owners.setdefault(weight.store, optimiser) is not optimiser:
                    raise ArgumentError(f"{weight.store.table} is in two of the optimisers")
    parts = [_Part(name, table, owners.get(table.weight.store))
             for name, table in module.named_modules() if isinstance(table, Sharded)]
    if not parts:
        raise ArgumentError("there is no xgather.torch.EmbeddingBag or Embedding in this module")
    return parts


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

    A table goes to NAME.weight.npy, and each of its optimiser's states to NAME.STATE.npy.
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
            for name in part.cell_states(part.manifest_entry()):
                with part.as_table(name) as table:
                    table.save(root / staging / part.file(name))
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
            for kind in "weight", *part.cell_states(part.own_entry(self.manifest)):
                self._hold(part.file(kind))
                self._check_shape(self.paths[part.file(kind)], part.module.table)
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

    def _check_shape(self, path: str, table: Table) -> None:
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


def _check_settings(parts: list[_Part], manifest: dict[str, Any]) -> None:
    found: dict[int, Any] = {}
    for part in parts:
        entry = part.own_entry(manifest)
        if entry and found.setdefault(id(part.group), entry["settings"]) != entry["settings"]:
            raise ArgumentError(f"the table {part.name!r} was saved with other settings than the "
                                "rest of its optimiser's: give it a parameter group of its own")


def _load_part(part: _Part, snapshot: _Snapshot) -> None:
    entry = part.own_entry(snapshot.manifest)
    part.module.table.load(snapshot.paths[part.file("weight")], state=part.state,
                           state_path=snapshot.paths.get(part.file("sum")))
    for name in part.cell_states(entry):
        with part.as_table(name) as table:
            table.load(snapshot.paths[part.file(name)])
    part.module.weight.grad = None
    if part.optimiser and entry:
        settings = dict(entry["settings"])
        if "beta1" in settings:
            settings["betas"] = settings.pop("beta1"), settings.pop("beta2")
        part.group.update(settings)
        if "step" in entry:
            part.optimiser.state[part.module.weight]["step"] = entry["step"]


def load(directory: str | os.PathLike[str], module: torch.nn.Module, optimiser: Optimisers = None,
         *optimisers: TableOptimiser) -> None:
    """Collective: read what one save() wrote, on any number of ranks, with the learning rates."""
    parts = _parts(module, [optimiser, *optimisers])
    with _room_for_open_files(3 * len(parts)), contextlib.ExitStack() as stack:
        snapshot = _open_on_all_ranks(parts[0].module.table.job, Path(directory), parts, stack)
        _check_settings(parts, snapshot.manifest)
        try:
            for part in parts:
                _load_part(part, snapshot)
        except FileError as error:
            raise FileError(snapshot.with_real_names(error)) from None
