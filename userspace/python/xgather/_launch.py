# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Finds the rank in what the program has set up itself: torch.distributed, or mpi4py.

The library reads the launchers' environment variables. Neither package is imported here.
"""

from __future__ import annotations

import fcntl
import itertools
import os
import socket
import struct
import sys
import time
from typing import Any

from ._native import ArgumentError, JobEnded

_SIOCGIFADDR = 0x8915
_REPORT_WAIT_AFTER_SECONDS = 30

# Ranks join their jobs in the same order, so this gives each job a key of its own in the store.
_joins = itertools.count()


def torch_group() -> Any:
    """torch.distributed, if init_process_group() has been called, or else None."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def program_rank() -> tuple[int, int] | None:
    """The rank and the number of ranks, or None to leave them to the environment."""
    group, mpi = torch_group(), sys.modules.get("mpi4py.MPI")
    if group and group.get_world_size() > 1:
        return group.get_rank(), group.get_world_size()
    # torchrun may run under mpirun, and the inner launcher counts.
    if os.environ.get("RANK"):
        return None
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1:
        return mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
    if not group and _started_by_torch_spawn():
        raise ArgumentError(
            "this process was started by torch.multiprocessing.spawn() and has no rank yet: call "
            "init_process_group() before the first use of xgather, or give xgather.join() its "
            "rank and world_size (0 and 1 for a job of its own)")
    return None


def _started_by_torch_spawn() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    target = multiprocessing and getattr(multiprocessing.current_process(), "_target", None)
    return getattr(target, "__module__", None) == "torch.multiprocessing.spawn"


def refuse_if_group_appeared() -> None:
    """For a job that has one rank only because nothing said otherwise when it was joined."""
    group = torch_group()
    if group and group.get_world_size() > 1:
        raise ArgumentError(
            f"torch.distributed has {group.get_world_size()} ranks, but xgather began a job of one "
            "rank before it did: call init_process_group() before the first use of xgather, or "
            "xgather.join(rank=0, world_size=1) if each process is to have its own tables")


def torch_master(wait: float | None) -> tuple[str, int]:
    """Collective: rank 0's host and a port, for a process group that didn't use MASTER_ADDR."""
    group = torch_group()
    store = inner = group.distributed_c10d._get_default_store()
    while hasattr(inner, "underlying_store"):
        inner = inner.underlying_store
    if isinstance(inner, group.TCPStore):
        return inner.host, inner.port
    key = f"xgather/{next(_joins)}"
    if group.get_rank() == 0:
        store.set(key, f"{_own_host()} {_free_port()}")
        store.add(f"{key}/ready", 1)
    _await_count(store, f"{key}/ready", wait or store.timeout.total_seconds(), group.get_rank())
    host, port = store.get(key).decode().split()
    return host, int(port)


def _await_count(store: Any, key: str, limit: float, rank: int) -> None:
    """Polls, because Ctrl-C does not end a store's own wait."""
    started, reported = time.monotonic(), False
    while not store.add(key, 0):
        waited = time.monotonic() - started
        if waited >= limit:
            raise JobEnded(f"rank 0 did not join within {limit:g} s")
        if waited >= _REPORT_WAIT_AFTER_SECONDS and not reported:
            print(f"xgather: rank {rank} has waited {_REPORT_WAIT_AFTER_SECONDS} s in join() for "
                  "rank 0", file=sys.stderr)
            reported = True
        time.sleep(min(0.005 + waited / 10, 0.25))


def _own_host() -> str:
    """Gloo's choice: the interface that it is told to use, or this host's name, or loopback."""
    interface = os.environ.get("GLOO_SOCKET_IFNAME", "").split(",")[0]
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            request = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", interface.encode()))
        return socket.inet_ntoa(request[20:24])
    except OSError:
        pass
    try:
        socket.getaddrinfo(socket.gethostname(), None)
        return socket.gethostname()
    except OSError:
        return "127.0.0.1"


def _free_port() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])
