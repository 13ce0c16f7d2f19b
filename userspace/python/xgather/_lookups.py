# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Lookups in several tables at once, and in the background."""

from __future__ import annotations

import ctypes
from typing import Iterable

from . import _native
from ._arrays import Array, address
from ._job import IN_HANDLER, Job
from ._native import ArgumentError, Error, JobEnded, failure, lib
from ._table import Bags, native_array


def _prepare(lookups: list[Bags]) -> tuple[Job, ctypes.Array[_native.Bags], list[Array]]:
    if not lookups:
        raise ArgumentError("there are no lookups")
    job = lookups[0]._table.job
    array, outputs = native_array(job, lookups), [bags._output(None) for bags in lookups]
    for index, out in enumerate(outputs):
        array[index].out = address(out)
    return job, array, outputs


def lookup(lookups: Iterable[Bags]) -> list[Array]:
    """Pool the bags of any tables of one job, in one exchange."""
    held = list(lookups)
    job, array, outputs = _prepare(held)
    job._call(lib.xg_lookup, array, len(held))
    return outputs


class Request:
    """A lookup in the background; see lookup_start(). It is safe to drop one."""

    def __init__(self, lookups: list[Bags]) -> None:
        # If the caller reused its arrays, the library would read ids that it has not checked.
        self._lookups = [bags._with_own_ids() for bags in lookups]
        self._job, array, self._outputs = _prepare(self._lookups)
        self._handle = ctypes.c_void_p()
        self._error: Error | None = None
        requests = self._job._requests
        with self._job._lock:
            # Those that nobody waits for must not pile up.
            while requests and next(iter(requests)).done():
                next(iter(requests))._finish()
            requests[self] = None
            self._job._call(lib.xg_lookup_start, array, len(lookups), ctypes.byref(self._handle))

    def done(self) -> bool:
        """Whether wait() would return at once."""
        with self._job._lock:
            return bool(not self._handle or self._job._ended or lib.xg_done(self._handle))

    def wait(self) -> list[Array]:
        """The output of each lookup. It may be called again, and after the job has ended."""
        with self._job._lock:
            if self._handle and self._job._watch.in_callback:
                raise Error(IN_HANDLER)
            if self._handle:
                self._finish()
                if self._job._watch.fired:
                    self._job._end_after_interrupt()
        if self._error:
            raise self._error
        return self._outputs

    def _finish(self) -> None:
        handle, self._handle = self._handle, ctypes.c_void_p()
        if handle and self._job._ended:
            self._error = JobEnded(self._job._ended)
        elif handle:
            status = lib.xg_wait(handle)
            self._error = failure(status) if status else None
        self._job._requests.pop(self, None)


def lookup_start(lookups: Iterable[Bags]) -> Request:
    """Start lookup() in the background. It copies the bags' arrays, so they may be reused."""
    return Request(list(lookups))
