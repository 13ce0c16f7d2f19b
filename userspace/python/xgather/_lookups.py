# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Lookups in several tables at once, and in the background."""

from __future__ import annotations

import ctypes
import os
import threading
from typing import Iterable, Sequence

from ._arrays import Array, address
from ._job import IN_HANDLER, Job
from ._native import ArgumentError, Error, JobEnded, failure, lib
from ._table import Bags


def _prepare(lookups: list[Bags], out: Sequence[Array | None] | None
             ) -> tuple[Job, bytes, list[Array]]:
    if not lookups:
        raise ArgumentError("there are no lookups")
    job = lookups[0]._table.job
    if out is not None and len(out) != len(lookups):
        raise ArgumentError(f"out has {len(out)} arrays for {len(lookups)} lookups")
    outputs = [bags._output(given) for bags, given in zip(lookups, out or [None] * len(lookups))]
    return job, b"".join([bags._packed(job, address(output), 0)
                          for bags, output in zip(lookups, outputs)]), outputs


def lookup(lookups: Iterable[Bags], *, out: Sequence[Array] | None = None) -> list[Array]:
    """Pool the bags of any tables of one job, in one exchange."""
    held = list(lookups)
    job, array, outputs = _prepare(held, out)
    job._call(lib.xg_lookup, array, len(held))
    return outputs


class Request:
    """A lookup in the background; see lookup_start(). It is safe to drop one."""

    def __init__(self, lookups: list[Bags], out: Sequence[Array] | None = None) -> None:
        # If the caller reused its arrays, the library would read ids that it has not checked.
        self._lookups = [bags._with_own_ids() for bags in lookups]
        self._job, array, self._outputs = _prepare(self._lookups, out)
        self._handle = ctypes.c_void_p()
        self._error: Error | None = None
        # Held while the library uses the handle, which xg_wait() frees.
        self._lock = threading.RLock()
        job = self._job
        # Those that nobody waits for must not pile up.
        for older in list(job._requests):
            if not older.done():
                break
            older._finish(blocking=False)
        with self._lock:
            job._requests[self] = None
            job._call(lib.xg_lookup_start, array, len(lookups), ctypes.byref(self._handle))
        if job._ended:
            self._finish()

    def done(self) -> bool:
        """Whether wait() would return at once."""
        if self._job._pid != os.getpid():
            return True
        if not self._lock.acquire(blocking=False):
            return False
        try:
            return bool(not self._handle or lib.xg_done(self._handle))
        finally:
            self._lock.release()

    def wait(self) -> list[Array]:
        """The output of each lookup. It may be called again, and after the job has ended."""
        job = self._job
        if self in job._requests:
            if job._pid != os.getpid():
                raise JobEnded(job._ended)
            if job._watch.in_callback:
                raise Error(IN_HANDLER)
            self._finish()
            if job._watch.fired:
                job._end_after_interrupt()
        if self._error:
            raise self._error
        return self._outputs

    def _finish(self, blocking: bool = True) -> None:
        """Unless it blocks, it leaves alone a request that another thread is finishing."""
        if not self._lock.acquire(blocking):
            return
        try:
            handle, self._handle = self._handle, ctypes.c_void_p()
            if handle and (status := lib.xg_wait(handle)):
                self._error = failure(status)
            self._job._requests.pop(self, None)
        finally:
            self._lock.release()


def lookup_start(lookups: Iterable[Bags]) -> Request:
    """Start lookup() in the background. It copies the bags' arrays, so they may be reused."""
    return Request(list(lookups))
