# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Lets ranks run out of batches at different times, inside PyTorch's Join.

There, each collective step on a table is first announced. A rank that has run out listens in a
thread, and takes part with no gradient of its own.
"""

from __future__ import annotations

import json
import threading
from dataclasses import dataclass
from typing import Any, Callable, TypeVar

import numpy as np

from .._collectives import allgather, broadcast
from .._job import Job
from ._store import Store

Step = TypeVar("Step", bound=Callable[..., Any])

_steps: dict[str, Callable[..., Any]] = {}


@dataclass
class _Context:
    divide_by_all: bool
    busy_ranks: int


_contexts: dict[Job, _Context] = {}


def shadowed(step: Step) -> Step:
    """Register step(stores, gradients, *details). An idle rank calls it with gradients of None."""
    _steps[step.__name__] = step
    return step


def run(step: Callable[..., Any], stores: list[Store], gradients: list[Any], *details: Any) -> Any:
    """Collective. The details must be JSON."""
    job = stores[0].job
    if job in _contexts:
        numbers = [store.number for store in stores]
        _exchange(job, json.dumps([step.__name__, numbers, details]).encode())
    return step(stores, gradients, *details)


def is_active(job: Job) -> bool:
    return job in _contexts


def ranks_in_mean(job: Job) -> int:
    context = _contexts.get(job)
    return job.world_size if context is None or context.divide_by_all else context.busy_ranks


def enter(job: Job, divide_by_all: bool) -> None:
    _contexts[job] = _Context(divide_by_all, job.world_size)


def leave(job: Job) -> None:
    del _contexts[job]


def _exchange(job: Job, own: bytes) -> bytes:
    """Collective: the announcement of the lowest busy rank, or none if all are idle."""
    lengths = allgather(job, len(own))
    busy = np.flatnonzero(lengths)
    _contexts[job].busy_ranks = len(busy)
    if len(busy) in (0, job.world_size):
        return own
    text = np.frombuffer(bytearray(own if job.rank == busy[0] else int(lengths[busy[0]])), np.uint8)
    broadcast(job, text, int(busy[0]))
    return text.tobytes()


class Shadow(threading.Thread):
    """Takes part in the busy ranks' steps, until there are no busy ranks."""

    def __init__(self, job: Job, stores: list[Store]) -> None:
        super().__init__(daemon=True)
        self._job, self._stores = job, stores
        self.start()

    def run(self) -> None:
        try:
            while text := _exchange(self._job, b""):
                name, numbers, details = json.loads(text)
                _steps[name]([self._stores[number] for number in numbers], [None] * len(numbers),
                             *details)
        except Exception as error:
            self._job.abort(f"a rank that had run out of batches could not take a step: {error}")
            raise
