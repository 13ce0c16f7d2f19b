# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Where a Python program's rank comes from, and how signals end its waits."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist

import ktap
from binding import raises
from programs import lab_command, run
from ranks import run_ranks

import xgather
import xgather.torch as xt

BRIDGE = ["--switch", "bridge"]
torch.set_num_threads(1)


def forget_the_lab():
    """Return the host's number."""
    for name in "WORLD_SIZE", "XGATHER_FABRIC", "XGATHER_JOB":
        del os.environ[name]
    os.environ["GLOO_SOCKET_IFNAME"] = "eth0"
    return int(os.environ.pop("RANK"))


def make_bag():
    return xt.EmbeddingBag.from_pretrained(torch.zeros(2, 1), freeze=False, mode="sum")


def train_one_table(rank, method):
    dist.init_process_group("gloo", init_method=method, rank=rank, world_size=2)
    bag = make_bag()
    bag(torch.tensor([[rank]])).sum().backward()
    xt.SGD(bag, lr=1).step()
    assert bag.full_weight().flatten().tolist() == [-1, -1]
    xgather.join().leave()
    dist.barrier()


def spawn(function, *arguments):
    torch.multiprocessing.start_processes(function, arguments, nprocs=2, start_method="fork")


def test_spawned_processes_share_a_table():
    def parent():
        forget_the_lab()
        # As under srun with one task, which says nothing about the children.
        os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="29511", SLURM_JOB_ID="7",
                          SLURM_STEP_ID="0", SLURM_PROCID="0", SLURM_STEP_NUM_TASKS="1")
        spawn(train_one_table, None)

    run_ranks(1, BRIDGE, parent)


def test_a_process_group_with_no_master_addr():
    for method in "tcp://10.0.0.1:29511", f"file://{Path.cwd()}/store":
        run_ranks(2, BRIDGE, lambda: train_one_table(forget_the_lab(), method))


def test_a_module_that_is_made_before_the_process_group():
    def child(rank):
        with raises(xgather.ArgumentError, "call init_process_group() before"):
            make_bag()
        with xgather.join(world_size=1):
            make_bag()

    def process():
        rank, bag = forget_the_lab(), make_bag()
        dist.init_process_group("gloo", "tcp://10.0.0.1:29511", rank=rank, world_size=2)
        with raises(xgather.ArgumentError, "began a job of one rank"):
            bag(torch.tensor([[0]]))
        dist.barrier()

    run_ranks(1, BRIDGE, lambda: (forget_the_lab(), spawn(child)))
    run_ranks(2, BRIDGE, process)


def test_mpi4py():
    script = """
import os, xgather
from mpi4py import MPI
for name in list(os.environ):
    if name.endswith("RANK") or name.endswith("SIZE") or name == "XGATHER_FABRIC":
        del os.environ[name]
os.environ["MASTER_ADDR"] = "10.0.0.1"
job = xgather.join()
os.write(1, f"{job.rank == MPI.COMM_WORLD.rank} {job.world_size} ".encode())"""
    assert run(*lab_command(2, [*BRIDGE, "--mpi"], [sys.executable, "-c", script])) == "True 2 " * 2


def signal_soon(number):
    threading.Timer(0.3, os.kill, [os.getpid(), number]).start()


def await_file(name):
    deadline = time.monotonic() + 30
    while not Path(name).exists():
        assert time.monotonic() < deadline, f"no {name}"
        time.sleep(0.01)


def interrupt_a_wait(wait, expected, cause="rank 0 was interrupted"):
    """Rank 1 stays away until rank 0's wait has ended, which only a signal can bring about."""
    def rank():
        job = xgather.join()
        if job.rank:
            await_file("ended")
            with raises(xgather.JobEnded, cause):
                job.barrier()
            return
        with raises(expected):
            wait(job)
        with raises(xgather.JobEnded):
            job.barrier()
        Path("ended").touch()

    Path("ended").unlink(missing_ok=True)
    run_ranks(2, BRIDGE, rank)


def with_handler(handler):
    def wait(job):
        signal.signal(signal.SIGTERM, lambda *_: handler(job))
        signal_soon(signal.SIGTERM)
        job.barrier()

    return wait


def test_a_signal_ends_a_collective_call():
    interrupt_a_wait(lambda job: (signal_soon(signal.SIGINT), xgather.allgather(job, 1)),
                     KeyboardInterrupt)
    interrupt_a_wait(lambda job: (signal_soon(signal.SIGINT), job.leave()), KeyboardInterrupt)
    interrupt_a_wait(with_handler(lambda job: sys.exit(3)), SystemExit)
    interrupt_a_wait(with_handler(lambda job: job.abort("enough")), xgather.JobEnded)
    interrupt_a_wait(with_handler(lambda job: job.barrier()), xgather.Error)


def test_a_signal_that_another_thread_receives():
    def wait(job):
        threading.Timer(0.3, lambda: signal.pthread_kill(threading.get_ident(),
                                                         signal.SIGINT)).start()
        job.barrier()

    interrupt_a_wait(wait, KeyboardInterrupt)


def test_a_signal_ends_the_wait_for_another_threads_call():
    def other_thread(job):
        with raises(xgather.JobEnded):
            job.barrier()

    def wait(job):
        with job:
            threading.Thread(target=other_thread, args=[job]).start()
            signal_soon(signal.SIGINT)
            while True:
                job.stats()

    interrupt_a_wait(wait, KeyboardInterrupt, "rank 0 ended the job: KeyboardInterrupt")


def test_a_signal_ends_a_lookup():
    def rank():
        job = xgather.join(timeout=60)
        table, pids = xgather.Table.from_array(job, [[1], [2]]), xgather.allgather(job, os.getpid())
        job.barrier()
        if job.rank:
            return await_file("ended")
        os.kill(pids[1], signal.SIGSTOP)
        try:
            signal_soon(signal.SIGINT)
            with raises(KeyboardInterrupt):
                while True:
                    xgather.lookup_start([xgather.Bags(table, [[1]])]).wait()
        finally:
            os.kill(pids[1], signal.SIGCONT)
            Path("ended").touch()

    run_ranks(2, BRIDGE, rank)


def test_a_handler_that_returns_lets_the_wait_go_on():
    def rank():
        job = xgather.join()
        if job.rank:
            await_file("handled")
            job.barrier()
        else:
            with_handler(lambda job: Path("handled").touch())(job)
        assert xgather.allgather(job, job.rank).tolist() == [0, 1]

    run_ranks(2, BRIDGE, rank)


def test_a_signal_ends_a_join():
    def rank(victim):
        own = forget_the_lab()
        os.environ["MASTER_ADDR"] = "10.0.0.1"
        if own == victim:
            threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        with (raises(KeyboardInterrupt) if own == victim else
              raises(xgather.JobEnded, f"rank {victim} was interrupted")):
            xgather.join(rank=own, world_size=3, wait=30)

    def with_a_fabric():
        if os.environ["RANK"] == "0":
            signal_soon(signal.SIGINT)
            with raises(KeyboardInterrupt):
                xgather.join(timeout=600)

    for victim in 0, 1:
        run_ranks(2, BRIDGE, lambda: rank(victim))
    run_ranks(2, BRIDGE, with_a_fabric)


def test_ctrl_c_ends_a_program_whose_other_thread_waits():
    script = """
import os, signal, sys, threading, time, xgather
job = xgather.join()
if job.rank:
    while not os.path.exists("ended"): time.sleep(0.01)
    sys.exit()
for call in job.barrier, lambda: xgather.join(fabric="", rank=0, world_size=2):
    threading.Thread(target=call, daemon=sys.argv[1] == "daemon").start()
time.sleep(0.3)
signal.raise_signal(signal.SIGINT)"""
    for kind in "daemon", "ordinary":
        Path("ended").unlink(missing_ok=True)
        result = subprocess.run(list(map(str, lab_command(2, BRIDGE, [
            "env", "MASTER_ADDR=10.0.0.1", "sh", "-c", '"$@"; echo $? >status$RANK; touch ended',
            "sh", sys.executable, "-c", script, kind]))),
            capture_output=True, timeout=60, text=True)
        assert Path("status0").read_text() == "130\n", result
        assert "rank 0 ended the job" in result.stderr, result


ktap.run_tests(globals())
