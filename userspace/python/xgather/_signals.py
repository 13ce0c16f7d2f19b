# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Lets Python's signal handlers run while the library waits, and ends the wait if one raises."""

from __future__ import annotations

import ctypes
import math
import operator
import sys
import threading
import time
from typing import Generator

from ._native import Interrupted


def fatal_exception() -> BaseException | None:
    """The uncaught exception that is ending the program, if there is one."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


class Watch(threading.local):
    """The context of a job's interrupted() callback. Each thread sees its own state.

    Python runs pending signal handlers as soon as the callback starts. If it were a function, they
    would run before its try block, and ctypes would print their exception and drop it. So it is a
    generator, which is resumed inside its try block.
    """

    # Unlike the other attributes, a slot is shared by all threads.
    __slots__ = ("_deadline",)

    def __init__(self) -> None:
        self._deadline: float = getattr(self, "_deadline", math.inf)
        self.fired = False
        self.exception: BaseException | None = None
        self._generator = self._answer()
        next(self._generator)
        self.resume = self._generator.__next__

    @property
    def in_callback(self) -> bool:
        return self._generator.gi_running

    def end_waits(self, after_seconds: float) -> None:
        """End any wait that is still going on after this time, in whichever thread."""
        self._deadline = min(self._deadline, time.monotonic() + after_seconds)

    def take_exception(self) -> BaseException | None:
        exception, self.exception = self.exception, None
        return exception

    def _must_end(self) -> bool:
        # After an uncaught exception, Python waits for the other threads before it exits.
        return time.monotonic() >= self._deadline or (
            fatal_exception() is not None and not threading.main_thread().is_alive())

    def _answer(self) -> Generator[bool, None, None]:
        try:
            yield False
            while not self._must_end():
                yield False
        except GeneratorExit:
            return
        except BaseException as exception:
            self.exception = exception
        self.fired = True
        while True:
            yield True


# It takes id(watch), and reaches that thread's generator without running any other Python code.
CALLBACK = ctypes.cast(
    ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object)(operator.methodcaller("resume")), Interrupted)
