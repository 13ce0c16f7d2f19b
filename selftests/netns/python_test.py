#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The NumPy binding across lab hosts, and what becomes of a job at exit."""

import sys
import threading
import time
from pathlib import Path

import numpy as np

import ktap
from binding import raises
from lookups import MODES, random_bags, random_table
from oracle import Oracle
from programs import Failed, lab_command, run
from ranks import run_ranks

import xgather
from xgather import Bags, Table

CELLS = random_table(500, 65)


def look_up_and_change():
    job = xgather.join()
    table, bags = Table.from_array(job, CELLS), random_bags(600 + job.rank, 500)
    ids, offsets = np.concatenate(bags), np.cumsum([0, *map(len, bags)])
    lookups = [Bags(table, ids, offsets, mode=mode) for mode in MODES]
    for outputs in xgather.lookup(lookups), xgather.lookup_start(lookups).wait():
        for mode, output in zip(MODES, outputs, strict=True):
            Oracle(CELLS, ids, offsets, mode).check(output)
    table.update([(Bags(table, [[0, job.rank]]), np.ones((1, 65)))], xgather.SGD(0.5))
    assert np.allclose(table.take([0, 1, 2, 3]), CELLS[:4] - [[2], [0.5], [0.5], [0]], atol=1e-5)
    table.replace(*(([9], np.full((1, 65), job.rank)) if job.rank else ([], [])))
    assert (table.take(9) == 2).all()
    table.save("table.npy")
    assert (Table.from_file(job, "table.npy").take(range(500)) == np.load("table.npy")).all()
    assert (np.load("table.npy")[job.rank::3] == table.shard).all()
    assert job.stats()["remote_rows"] > 0 and job.acceleration()[0]


def test_tables():
    report = run_ranks(3, [], look_up_and_change)
    assert report["cache_hits"] and report["vectors_merged"] and not report["proof_failures"]


def exchange():
    job = xgather.join()
    numbers = np.arange(12).reshape(3, 4)
    for dtype in "i4", ">i8", "f4":
        assert (xgather.allreduce(job, (numbers * job.rank).astype(dtype).T) == 3 * numbers.T).all()
    assert xgather.allgather(job, job.rank / 2).tolist() == [0, 0.5, 1]
    data = np.full(5000, job.rank, np.int16)
    xgather.broadcast(job, data, root=2)
    assert (data == 2).all()
    received = xgather.alltoall(job, [np.full((job.rank * to, 2), 10 * job.rank + to)
                                      for to in range(3)])
    assert [part.tolist() for part in received] == [
        [[10 * source + job.rank] * 2] * (source * job.rank) for source in range(3)]
    for dtype in "u4", "i4", "f4", "u8", "i8", "f8":
        every = np.random.default_rng(1).integers(-50, 50, 3000).astype(dtype)
        own = slice(*[0, 0, 1000, 3000][job.rank:job.rank + 2])
        keys, values = every[own].copy(), np.arange(6000).reshape(-1, 2)[own]
        xgather.sort(job, keys, values)
        assert (keys == np.sort(every)[own]).all()
        assert (values[:, 1] == 2 * np.argsort(every, kind="stable")[own] + 1).all()
    with raises(xgather.RangeError):
        xgather.sort(job, np.array([job.rank]), key_bits=1)
    with raises(xgather.ArgumentError, "disagree"):
        xgather.allreduce(job, np.zeros(job.rank + 1, np.int32))
    with raises(xgather.Refused, "no disk"):
        job.agree("no disk" if job.rank == 1 else None)


def disagree():
    job = xgather.join()
    odd = job.rank == 2
    ints, shape = np.zeros(6, "f4" if odd else "i4"), (2, 3) if odd else (3, 2)
    for causes, call in [
            (["int64", "float64"], lambda: xgather.allgather(job, 0.5 if odd else 0)),
            (["(2, 3)", "(3, 2)"], lambda: xgather.allgather(job, np.zeros(shape))),
            (["(2, 3)", "(3, 2)"], lambda: xgather.allreduce(job, np.zeros(shape, "f4"))),
            (["int32", "float32"], lambda: xgather.broadcast(job, np.repeat(ints, 9000))),
            (["int32", "float32"], lambda: xgather.alltoall(job, [ints] * 3)),
            (["(2,)", "(3,)"], lambda: xgather.alltoall(job, [np.zeros(shape)] * 3)),
            (["int32", "float32"], lambda: xgather.sort(job, np.arange(6), ints)),
            (["complex64"], lambda: xgather.allreduce(job, np.zeros(1, "c8" if odd else "f4"))),
            (["1 dimension"], lambda: xgather.sort(job, np.zeros(shape if odd else 6)))]:
        with raises(xgather.ArgumentError, *causes):
            call()
        assert xgather.allgather(job, job.rank).tolist() == [0, 1, 2]
    with raises(xgather.OutOfMemory):
        xgather.allgather(job, np.broadcast_to(0, (2 ** 50 if odd else 1,)))
    job.barrier()


def test_ranks_that_disagree_are_all_refused():
    run_ranks(3, ["--switch", "bridge"], disagree)


def test_collectives():
    assert not run_ranks(3, [], exchange)["proof_failures"]


def look_up_beside_waiting_threads():
    """Rank 1 reaches the barriers only once rank 0 has looked up while waiting in them."""
    job = xgather.join(wait=20)
    table = Table.from_array(job, CELLS)
    waiters = [threading.Thread(target=job.barrier) for _ in range(2)]
    while job.rank and not Path("ran").exists():
        time.sleep(0.01)
    for waiter in waiters:
        waiter.start()
    time.sleep(0.3)
    assert (table.take(range(500)) == CELLS).all()
    assert (xgather.lookup_start([Bags(table, [[1]])]).wait()[0] == CELLS[1]).all()
    assert job.rank or all(waiter.is_alive() for waiter in waiters)
    Path("ran").touch()
    for waiter in waiters:
        waiter.join()
    job.barrier()


def test_lookups_go_on_while_other_threads_wait():
    run_ranks(2, [], look_up_beside_waiting_threads)


def run_script(script):
    start = ("import os, sys, time, xgather\njob = xgather.join(timeout=30)\n"
             "table = xgather.Table.from_array(job, [[1], [2]])\n")
    return run(*lab_command(2, [], [sys.executable, "-c", start + script]))


def test_a_rank_that_exits_serves_until_all_have():
    assert run_script("if job.rank: time.sleep(0.5); print(table.take(0))") == "[1.]\n"


def test_an_uncaught_exception_reaches_the_other_ranks():
    with raises(Failed, "JobEnded"):
        run_script("if job.rank: raise KeyError('shoe')\n"
                   "try: job.barrier()\n"
                   "except xgather.Error as error: open('cause', 'w').write(str(error)); raise")
    assert "KeyError: 'shoe'" in Path("cause").read_text()


def test_a_forked_child_leaves_the_job_alone():
    output = run_script("""
request = xgather.lookup_start([xgather.Bags(table, [[0, 1]])])
if not os.fork():
    for call in request.wait, lambda: table.take(0):
        try: call()
        except xgather.JobEnded as error: os.write(1, f"{error}\\n".encode())
    sys.exit()
assert os.wait()[1] == 0 and request.wait()[0] == 3
job.barrier()""")
    assert output.splitlines() == ["a forked child cannot use its parent's job"] * 4, output


ktap.run_tests(globals())
