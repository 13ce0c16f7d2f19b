# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""load_state_dict(), which every rank may call, or only one.

A rank can't tell whether the others are late or will never call. So a thread waits for them, and
if that takes long the rank carries on, reading its own copy of the rows meanwhile. The thread
waits in a barrier with a marked description. If the others make another collective call instead,
the library refuses both calls, and every rank sees the mark in the error. They then take the rows
from the rank that has them, and make their call again.
"""

from __future__ import annotations

import collections
import contextlib
import threading
from dataclasses import dataclass, field
from typing import Callable

import numpy as np
from torch import Tensor

from .._arrays import FLOAT32, Array
from .._collectives import allgather
from .._job import Job
from .._native import ArgumentError, Error, lib
from ._devices import as_array
from ._store import Store

_PATIENCE_SECONDS = 2
_MARK = "a wait for all ranks"
_NO_TABLE = -1


@dataclass
class _Load:
    store: Store
    whole: Tensor | Array
    lock: threading.Lock = field(default_factory=threading.Lock)
    done: threading.Event = field(default_factory=threading.Event)


class Loads:
    """A job's stores, and its loads that wait for the other ranks."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.stores: list[Store] = []
        self._queue: collections.deque[_Load] = collections.deque()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._error: Exception | None = None

    def submit(self, store: Store, whole: Tensor | Array) -> None:
        if self.job.world_size == 1:
            return store.write_whole(whole)
        load = _Load(store, whole)
        with self._lock:
            first = not self._queue
            self._queue.append(load)
            if first:
                self._thread = threading.Thread(target=self._serve, daemon=True)
                self._thread.start()
        load.done.wait(_PATIENCE_SECONDS if first else 0)
        with load.lock:
            if not load.done.is_set():
                cells = as_array("the weight", whole) if isinstance(whole, Tensor) else whole
                store.loaded = load.whole = np.array(cells, FLOAT32)
        self._raise_any_error()

    def collective(self, call: Callable[[], None]) -> None:
        """Make a collective call after this rank's loads, and any other rank's."""
        if self._thread:
            if threading.current_thread() is self._thread:
                return call()
            self._await_own()
        while not self._unless_marked(call):
            self._take_over(None)

    def before_leaving(self) -> None:
        # If the job has failed, leaving reports that.
        with contextlib.suppress(Error):
            self._await_own()
            while not self._barrier("leave()") and self._take_over(None):
                pass

    def _await_own(self) -> None:
        if self._thread:
            self._thread.join()
        self._raise_any_error()

    def _raise_any_error(self) -> None:
        error, self._error = self._error, None
        if error:
            raise error

    def _unless_marked(self, call: Callable[[], None]) -> bool:
        try:
            call()
        except ArgumentError as error:
            if _MARK not in str(error):
                raise
            return False
        return True

    def _barrier(self, purpose: str) -> bool:
        """Whether all ranks have come for this purpose."""
        return self._unless_marked(
            lambda: self.job._call(lib.xg_agree, None, expect=f"{_MARK} in {purpose}".encode()))

    def _serve(self) -> None:
        more = True
        while more:
            load = self._queue[0]
            try:
                while not load.done.is_set():
                    if self._barrier(f"load_state_dict() of table {load.store.number}"):
                        self._write(load, None)
                    else:
                        self._take_over(load)
            except Exception as error:
                self._error = error
                load.done.set()
            with self._lock:
                self._queue.popleft()
                more = bool(self._queue)

    def _take_over(self, load: _Load | None) -> bool:
        """Collective: write the table of the lowest rank that is loading one, if any is."""
        numbers = allgather(self.job, load.store.number if load else _NO_TABLE)
        for source in np.flatnonzero(numbers != _NO_TABLE)[:1]:
            store = self.stores[numbers[source]]
            if load and load.store is store:
                self._write(load, int(source))
            else:
                store.write_whole(np.empty((0, store.table.dim), FLOAT32), int(source))
            return True
        return False

    def _write(self, load: _Load, source: int | None) -> None:
        with load.lock:
            load.store.write_whole(load.whole, source)
            if load.store.loaded is load.whole:
                load.store.loaded = None
            load.done.set()


def loads_of(job: Job) -> Loads:
    if job._loads is None:
        job._loads = Loads(job)
    return job._loads
