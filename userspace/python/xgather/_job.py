# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A job's life: joining, leaving, exit and fork."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
import traceback
from typing import TYPE_CHECKING, Any, Callable, NoReturn

from . import _launch
from ._native import (COUNTERS, Acceleration, ArgumentError, Error, JobEnded, JobOpts, Refused,
                      Stats, c_path, failure, lib, whole)
from ._signals import CALLBACK, Watch, fatal_exception

if TYPE_CHECKING:
    from ._lookups import Request
    from .torch._loads import Loads

# How long a wait may go on once its job is being aborted, and once the program is exiting.
_ABORT_PATIENCE_SECONDS = 0.3
_EXIT_PATIENCE_SECONDS = 2

IN_HANDLER = ("a signal handler cannot use a job while it waits: set a flag in the handler, and "
              "act on it after the call")

# This keeps jobs alive: leaving is collective, so the garbage collector must never do it.
_open_jobs: list[Job] = []
# The calls of join() that are under way, each with an event that is set when it ends.
_joining: dict[Watch, threading.Event] = {}
_default_lock = threading.Lock()


class Job:
    """This process's place in a job; see join(). Threads may call at the same time."""

    def __init__(self, handle: ctypes.c_void_p, watch: Watch, rank_given: bool) -> None:
        self.rank: int = lib.xg_rank(handle)
        self.world_size: int = lib.xg_world_size(handle)
        self._handle = handle
        self._pid = os.getpid()
        self._watch = watch
        self._alone_by_default = self.world_size == 1 and not rank_given
        self._ended: str | None = None
        # These keep alive the arrays that the library reads or writes between calls.
        self._shards: dict[object, object] = {}
        self._requests: dict[Request, None] = {}
        self._loads: Loads | None = None

    def __repr__(self) -> str:
        return f"<xgather.Job: rank {self.rank} of {self.world_size}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a job and its tables cannot be copied or pickled; save a table's rows, "
                        "or a module's state_dict(), instead")

    def __enter__(self) -> Job:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None or isinstance(error, SystemExit) and not error.code:
            self.leave()
        else:
            self.abort(traceback.format_exception_only(type(error), error)[-1].strip())

    def shard_rows(self, rows: int) -> int:
        """This rank's rows in the default layout, where row r is on rank r % world_size."""
        return len(range(self.rank, rows, self.world_size))

    def barrier(self) -> None:
        """Collective."""
        self.agree(None)

    def agree(self, problem: str | None) -> None:
        """Collective: a barrier that raises Refused on every rank if any has a problem."""
        self._collective(lib.xg_agree,
                         None if problem is None else problem.encode(errors="replace"))

    def stats(self) -> dict[str, int]:
        """This rank's counts since it joined."""
        stats = Stats(ctypes.sizeof(Stats))
        self._call(lib.xg_get_stats, ctypes.byref(stats))
        return {name: getattr(stats, name) for name in COUNTERS}

    def acceleration(self) -> tuple[bool, str]:
        """Whether some switch caches or merges for this rank, and why or why not."""
        result = Acceleration(ctypes.sizeof(Acceleration))
        self._call(lib.xg_get_acceleration, ctypes.byref(result))
        return result.accelerated, result.reason.decode()

    def leave(self) -> None:
        """Collective: serve until every rank has left. Does nothing the second time."""
        if self._loads and not self._ended:
            self._loads.before_leaving()
        self._end("this rank has left the job", lib.xg_leave)

    def abort(self, cause: str) -> None:
        """Make the calls of every other rank raise JobEnded, with this cause.

        It also ends a wait in another thread, and a signal handler may call it.
        """
        self._watch.end_waits(_ABORT_PATIENCE_SECONDS)
        self._end(f"this rank aborted the job: {cause}", lib.xg_abort,
                  cause.encode(errors="replace"))

    def _call(self, function: Callable[..., int], *arguments: Any,
              expect: bytes | None = None) -> None:
        """Call the library. A collective call is refused unless all ranks expect the same."""
        watch = self._watch
        if self._ended:
            raise JobEnded(self._ended)
        if watch.in_callback:
            raise Error(IN_HANDLER)
        if self._alone_by_default:
            _launch.refuse_if_group_appeared()
        # If another thread ends the job from here on, the library refuses the call.
        if expect:
            lib.xg_expect(self._handle, expect)
        status = function(self._handle, *arguments)
        if watch.fired:
            self._end_after_interrupt()
        if status:
            raise failure(status)

    def _collective(self, function: Callable[..., int], *arguments: Any,
                    expect: bytes | None = None) -> None:
        if self._loads is None:
            self._call(function, *arguments, expect=expect)
        else:
            # An error quotes a rank's description only if the other rank has one too.
            text = expect or f"{function.__name__}()".encode()
            self._loads.collective(lambda: self._call(function, *arguments, expect=text))

    def _agree_or_raise(self, kind: type[Error], problem: str | None) -> None:
        """Collective: as agree(), with another exception."""
        try:
            self.agree(problem)
        except Refused as error:
            raise kind(str(error)) from None

    def _end_after_interrupt(self) -> NoReturn:
        """Raise the signal handler's exception, or JobEnded if something else ended the wait."""
        self._end("this rank was interrupted, which ended the job", lib.xg_abort, b"interrupted")
        raise self._watch.take_exception() or JobEnded(self._ended)

    def _end(self, reason: str, function: Callable[..., int], *arguments: Any) -> None:
        if self._watch.in_callback:
            # This is a signal handler, and the call that it interrupted still uses the job.
            self._watch.end_waits(0)
            return
        try:
            # Of several threads, only one succeeds in this.
            _open_jobs.remove(self)
        except ValueError:
            return
        self._ended = reason
        self._finish_requests()
        status = function(self._handle, *arguments)
        error = self._watch.take_exception() or (failure(status) if status else None)
        self._finish_requests()
        self._shards.clear()
        if error:
            raise error

    def _finish_requests(self) -> None:
        for request in list(self._requests):
            request._finish(blocking=False)


def _milliseconds(what: str, seconds: float | None) -> int:
    if seconds is None:
        return 0
    if not 0.001 <= seconds < 2 ** 32 / 1000:
        raise ArgumentError(f"{what} must be from a millisecond to 49 days, not {seconds} seconds")
    return round(seconds * 1000)


def join(*, fabric: str | os.PathLike[str] | None = None, name: str | None = None,
         rank: int | None = None, world_size: int | None = None, timeout: float | None = None,
         wait: float | None = None, host_cache_bytes: int | None = None,
         channels: int | None = None) -> Job:
    """Collective. The defaults come from torch.distributed or mpi4py, if the program has set one
    up, and otherwise from the environment, as xg_join()'s do.

    timeout is the seconds of silence that fail a peer, and wait the longest wait for live peers in
    a collective call. A job that is still open at exit is left, or aborted if an exception ended
    the program.
    """
    watch = Watch()
    options = JobOpts(ctypes.sizeof(JobOpts), timeout_ms=_milliseconds("timeout", timeout),
                      wait_ms=_milliseconds("wait", wait), interrupted=CALLBACK, context=id(watch))
    has_fabric = fabric is not None or bool(os.environ.get("XGATHER_FABRIC"))
    rank_given = rank is not None or world_size is not None
    if not rank_given and (found := _launch.program_rank()):
        rank, world_size = found
        group = _launch.torch_group()
        if group and group.get_world_size() > 1 and not (has_fabric or os.getenv("MASTER_ADDR")):
            host, options.master_port = _launch.torch_master(wait or timeout)
            options.master_addr = host.encode()
    if fabric is not None:
        options.fabric = c_path(fabric)
    if host_cache_bytes is not None:
        options.host_cache_bytes = ctypes.pointer(
            ctypes.c_uint64(whole("host_cache_bytes", host_cache_bytes, 64)))
    options.channels = whole("channels", channels or 0, 32)
    if name is not None:
        options.name = name.encode()
    if rank is not None or world_size == 1:
        options.rank = ctypes.pointer(ctypes.c_int(whole("rank", rank or 0, 31)))
    if world_size is not None:
        options.world_size = ctypes.pointer(ctypes.c_int(whole("world_size", world_size, 31)))
    handle = ctypes.c_void_p()
    try:
        _joining[watch] = threading.Event()
        status = lib.xg_join(options, ctypes.byref(handle))
    finally:
        _joining.pop(watch).set()
    if status:
        raise watch.take_exception() or failure(status)
    job = Job(handle, watch, rank_given or has_fabric)
    _open_jobs.append(job)
    if watch.fired:
        job._end_after_interrupt()
    if "multiprocessing.util" in sys.modules:
        # A multiprocessing child exits without running atexit handlers.
        sys.modules["multiprocessing.util"].Finalize(None, _end_all, exitpriority=0)
    return job


def default_job() -> Job:
    """The job that xgather.torch uses: the oldest open one, or else a new one from join()."""
    with _default_lock:
        return _open_jobs[0] if _open_jobs else join()


def _end_all() -> None:
    """No wait may outlive this, since its callback would run in an interpreter that is gone."""
    cause = sys.exc_info()[1] or fatal_exception()
    for watch, ended in list(_joining.items()):
        watch.end_waits(0)
        ended.wait(_EXIT_PATIENCE_SECONDS)
    for job in list(_open_jobs):
        try:
            job.__exit__(None, cause, None)
        except Error as error:
            print(f"xgather: rank {job.rank}: {error}", file=sys.stderr)


def _forget_all() -> None:
    """A child has the parent's socket but not its thread, and must not speak for it."""
    global _default_lock
    _default_lock = threading.Lock()
    _joining.clear()
    while _open_jobs:
        _open_jobs.pop()._ended = "a forked child cannot use its parent's job"


atexit.register(_end_all)
os.register_at_fork(after_in_child=_forget_all)
