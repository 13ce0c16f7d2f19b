# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs a function on every host of a lab. Ranks are forks, so PyTorch is imported only once."""

import ctypes
import gc
import json
import multiprocessing
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Callable, Sequence

from programs import Failed, lab_command

# Holds a host open until the lab's standard input closes.
PLACEHOLDER = ["sh", "-c", "echo $$; read -r _ || true"]


def take_place_of(pid: int) -> None:
    """Get a process's namespaces and environment."""
    directory, libc = os.getcwd(), ctypes.CDLL(None, use_errno=True)
    for setting in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")[:-1]:
        name, _, value = setting.partition(b"=")
        os.environb[name] = value
    root = os.open(f"/proc/{pid}/root", os.O_RDONLY)
    for kind in "net", "mnt":
        with open(f"/proc/{pid}/ns/{kind}", "rb") as namespace:
            if libc.setns(namespace.fileno(), 0):
                raise OSError(ctypes.get_errno(), f"cannot enter the lab's {kind} namespace")
    os.fchdir(root)
    os.chroot(".")
    os.chdir(directory)


def run_rank(function: Callable[[], object], pid: int) -> None:
    take_place_of(pid)
    function()


def run_ranks(hosts: int, options: Sequence[object], function: Callable[[], object],
              reported: bool = True) -> dict[str, Any]:
    """Return the lab's report. The caller must not have run autograd, which forbids forking."""
    # A rank's garbage collector would otherwise write to, and so copy, all of this heap.
    gc.freeze()
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "report.json")
        command = lab_command(hosts, [*options, *["--report", report] * reported], PLACEHOLDER)
        with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as lab:
            assert lab.stdout
            pids = [lab.stdout.readline() for _ in range(hosts)]
            if not all(pids):
                raise Failed("the lab did not start")
            ranks = [multiprocessing.get_context("fork").Process(target=run_rank,
                                                                 args=(function, int(pid)))
                     for pid in pids]
            for rank in ranks:
                rank.start()
            for rank in ranks:
                rank.join()
        if lab.returncode or any(rank.exitcode for rank in ranks):
            raise Failed("a rank failed")
        return dict(json.loads(report.read_text())) if reported else {}
