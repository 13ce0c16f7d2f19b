#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The NumPy binding across lab hosts, and what becomes of a job at exit."""

import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np

import ktap
from binding import raises
from lookups import MODES, random_bags, random_table
from oracle import Oracle
from programs import Failed, lab_command, run
from ranks import run_ranks

import xgather
from xgather import Bags, Layout, Table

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


LAYOUTS = [None, Layout(copied=True), Layout([2]), Layout([2, 0], route="direct"),
           Layout(column_groups=3), Layout([1, 2], column_groups=2)]


def use_every_layout():
    job = xgather.join(channels=2)
    tables = [Table.from_array(job, CELLS, layout=layout) for layout in LAYOUTS]
    for table in tables:
        assert (table.shard == CELLS[table.place.index]).all()
    assert tables[2].shard.shape[0] == (500 if job.rank == 2 else 0)
    assert tables[5].place.columns == [range(0), range(32), range(32, 65)][job.rank]
    xgather.update((table, [(Bags(table, [[0, job.rank]]), np.ones((1, 65)))], xgather.SGD(0.5))
                   for table in tables)
    for table in tables:
        assert np.allclose(table.take(range(4)), CELLS[:4] - [[2], [0.5], [0.5], [0]], atol=1e-5)
        table.take(9)
        job.barrier()
        if job.rank == 1:
            table.publish([9], np.full((1, 65), 4))
        job.barrier()
        assert (table.take(9) == 4).all()
        table.save("table.npy")
        other = Table.from_file(job, "table.npy", layout=LAYOUTS[4])
        assert (other.take(range(500)) == table.take(range(500))).all()
        stale, shard = Bags(other, [[1]]), weakref.ref(other.shard.base)
        request = xgather.lookup_start([stale])
        other.free()
        other.free()
        assert shard() is None and (request.wait()[0] == table.take(1)).all()
        for call in lambda: xgather.lookup([stale]), lambda: other.replace([], []):
            with raises(xgather.ArgumentError, "has been freed"):
                call()
    for layout, cause in [(Layout([]), "0 owners"), (Layout([0, 0]), "twice"),
                          (Layout([3]), "ranks are 0 to 2"), (Layout([0], 2), "1 owners"),
                          (Layout(row_groups=0), "at least one"), (Layout(route="x"), "route")]:
        with raises(xgather.ArgumentError, cause):
            Table.from_array(job, CELLS, layout=layout)


def test_layouts():
    assert not run_ranks(3, [], use_every_layout)["proof_failures"]


def store_narrowly():
    job = xgather.join(host_cache_bytes=0)
    spread = np.ptp(CELLS, axis=1, keepdims=True)
    for storage, width, error in [("float16", 130, 2 ** -11 * abs(CELLS) + 2 ** -24),
                                  ("bfloat16", 130, 2 ** -8 * abs(CELLS)),
                                  ("int8", 73, spread / 500)]:
        table = Table.from_array(job, CELLS, storage=storage)
        rows = table.take(range(500))
        assert table.shard[0].nbytes == width and (abs(rows - CELLS) <= error).all(), storage
        again = Table(job, 500, 65, table.shard.copy(), storage=storage)
        assert (again.take(range(500)) == rows).all()
        with raises(xgather.ArgumentError, f"a shard of {storage} must be"):
            Table(job, 500, 65, CELLS[job.rank::2], storage=storage)
    sums = Table.from_array(job, CELLS, precision="half").lookup([[1, 2]])
    assert (abs(sums - CELLS[1] - CELLS[2]) <= 2 ** -6 * abs(CELLS[1:3]).sum(0)).all()
    assert not job.stats()["host_cache_hits"]


def test_narrow_tables():
    run_ranks(2, [], store_narrowly)


def exchange():
    job = xgather.join()
    numbers = np.arange(12).reshape(3, 4)
    for dtype in "i4", ">i8", "f4":
        assert (xgather.allreduce(job, (numbers * job.rank).astype(dtype).T) == 3 * numbers.T).all()
    assert xgather.allreduce(job, 0.1 * (job.rank == 1) + 2 ** -40) == 0.1 + 3 * 2 ** -40
    terms = np.random.default_rng(2).integers(-9, 9, (3, 700, 2))
    for op in "sum", "max", "min":
        whole = getattr(terms, op)(0)
        assert np.array_equal(xgather.allreduce(job, terms[job.rank] / 2, op=op), whole / 2)
        assert np.array_equal(xgather.reduce_scatter(job, terms[job.rank], op=op),
                              np.array_split(whole, 3)[job.rank])
    assert np.array_equal(xgather.reduce_scatter(job, terms[job.rank], [699, 0, 1]),
                          np.split(terms.sum(0), [699, 699])[job.rank])
    parts = [terms[rank, :300 * rank] for rank in range(3)]
    for got, part in zip(xgather.allgatherv(job, parts[job.rank]), parts, strict=True):
        assert np.array_equal(got, part)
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
            (["max", "sum"], lambda: xgather.allreduce(job, 1, op="max" if odd else "sum")),
            (["'mean'"], lambda: xgather.allreduce(job, 1, op="mean" if odd else "sum")),
            (["up to 2"], lambda: xgather.reduce_scatter(job, [1, 2], [1, 1, odd])),
            (["disagree"], lambda: xgather.reduce_scatter(job, [1, 2], [1, 1 - odd, odd])),
            (["(2,)", "(3,)"], lambda: xgather.allgatherv(job, np.zeros(shape))),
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
