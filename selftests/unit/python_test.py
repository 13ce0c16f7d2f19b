#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The NumPy binding on a single rank: conversions, errors and lifetimes."""

import gc
import pickle
import sys
import threading
import weakref

import numpy as np

import ktap
from binding import raises
from lookups import bfloat16_bits, write_safetensors
from lookups import MODES, random_bags, random_table
from oracle import Oracle
from programs import run

import xgather
from xgather import Bags, Table

CELLS = random_table(300, 5)
BAGS = random_bags(200, 300)
IDS, OFFSETS = np.concatenate(BAGS), np.cumsum([0, *map(len, BAGS)])


def foreign(array):
    """The same values, laid out in ways that C cannot take, and a read-only view."""
    unaligned = np.frombuffer(bytearray(b"x" + array.tobytes()), array.dtype, offset=1)
    return [array.astype(array.dtype.newbyteorder()), np.asfortranarray(array), array.tolist(),
            np.repeat(array, 2, axis=0)[::2], array[::-1].copy()[::-1],
            unaligned.reshape(array.shape), np.broadcast_to(array, array.shape)]


def test_every_layout_gives_the_same_sums():
    with xgather.join() as job:
        table = Table.from_array(job, CELLS)
        for mode in MODES:
            Oracle(CELLS, IDS, OFFSETS, mode).check(table.lookup(IDS, OFFSETS, mode=mode))
        sums = table.lookup(IDS, OFFSETS)
        for cells in [*foreign(CELLS), CELLS.astype(np.float64)]:
            assert (Table(job, *CELLS.shape, cells).lookup(IDS, OFFSETS) == sums).all()
        for dtype in np.int64, np.int32, np.uint16, np.uint64:
            for ids, offsets in zip(foreign(IDS.astype(dtype)), foreign(OFFSETS.astype(dtype))):
                assert (table.lookup(ids, offsets) == sums).all()
        halves = CELLS.astype(np.float16)
        assert (Table.from_array(job, halves).take(range(300)) == halves).all()
        assert table.lookup([], [0]).shape == (0, 5) and not table.lookup([], [0, 0]).any()
        assert np.allclose(table.lookup([[1, 2], [3, 4]], weights=[[2, 1], [5, 3]], padding=3),
                           [2 * CELLS[1] + CELLS[2], 3 * CELLS[4]], atol=1e-5)


def test_plain_arrays_are_not_copied():
    with xgather.join() as job:
        cells, ids, out = CELLS.copy(), np.array([[1]], np.int32), np.empty((1, 5), np.float32)
        table = Table(job, 300, 5, cells)
        assert table.lookup(ids, mode="max", out=out) is out and (out == CELLS[1]).all()
        bags = Bags(table, ids)
        ids[0] = 7
        table.update([(bags, np.ones((1, 5)))], xgather.SGD(2))
        assert np.allclose(cells[7], CELLS[7] - 2) and np.shares_memory(table.shard, cells)


def test_a_read_only_shard_is_left_alone():
    np.save("table.npy", CELLS)
    with xgather.join() as job:
        table = Table(job, 300, 5, np.load("table.npy", "r"))
        table.replace([3], np.ones((1, 5)))
        assert (table.take(3) == 1).all() and (np.load("table.npy") == CELLS).all()


def test_bad_arguments_leave_the_job_usable():
    with xgather.join() as job:
        table = Table.from_array(job, CELLS)
        for cause, call in {
            "bag 1 has id 300": lambda: table.lookup([0, 300], [0, 1, 2]),
            "bag 0 has id -1": lambda: xgather.lookup_start([Bags(table, [[-1]])]),
            "offsets[2] is 1": lambda: table.lookup([0, 1], [0, 2, 1, 2]),
            "must be integers": lambda: table.lookup([[0.5]]),
            "one more entry": lambda: table.lookup([], []),
            "not 'median'": lambda: table.lookup([[0]], mode="median"),
            "weights must have shape": lambda: table.lookup([[0, 1]], weights=[[1]]),
            "padding id": lambda: table.lookup([[0]], padding=2 ** 64),
            "out must be": lambda: table.lookup([[0]], out=np.empty((1, 5))),
            "of shape (1, 5)": lambda: table.lookup([[0]], out=np.empty((1, 4), np.float32)),
            "the shard must have shape": lambda: Table(job, 301, 5, CELLS),
            "dim must be": lambda: Table(job, 1, 0, [[]]),
            "real numbers": lambda: Table(job, 1, 1, [[1j]]),
            "a gradient": lambda: table.update([(Bags(table, [[0]]), [[1]])], xgather.SGD(1)),
            "Adagrad's state": lambda: table.update([], xgather.RowwiseAdagrad(1, CELLS[0])),
            "values must have": lambda: table.replace([1, 2], CELLS[:1]),
            "not 'complex128'": lambda: xgather.allreduce(job, [0.5j]),
            "Python objects": lambda: xgather.allgather(job, [None]),
            "2 arrays for 1": lambda: xgather.alltoall(job, [[1], [2]]),
            "keys must be a writable": lambda: xgather.sort(job, IDS[::2]),
            "entry for each key": lambda: xgather.sort(job, IDS.copy(), OFFSETS.copy()),
            "null character": lambda: table.save("a\0b"),
            "timeout must be": lambda: xgather.join(timeout=0),
        }.items():
            with raises(xgather.ArgumentError, cause):
                call()
        with raises(OSError, "missing.npy"):
            Table.from_file(job, "missing.npy")
        with raises(TypeError, "pickled"):
            pickle.dumps(table)
        Oracle(CELLS, IDS, OFFSETS).check(table.lookup(IDS, OFFSETS))


def test_nothing_is_used_after_it_is_freed():
    for end in lambda job: job.leave(), lambda job: job.abort("enough"):
        job, cells = xgather.join(), CELLS.copy()
        table, shard = Table(job, 300, 5, cells), weakref.ref(cells)
        stale = Bags(Table.from_array(job, CELLS), [[0]])
        requests = [xgather.lookup_start([Bags(table, IDS.copy(), OFFSETS.copy())])
                    for _ in range(20)][::4]
        del table, cells
        gc.collect()
        assert shard() is not None
        end(job)
        end(job)
        for request in requests:
            assert request.done()
            Oracle(CELLS, IDS, OFFSETS).check(request.wait()[0])
        with raises(xgather.JobEnded, "this rank"):
            xgather.lookup([stale])
        with xgather.join() as other, raises(xgather.ArgumentError, "another job"):
            xgather.lookup([Bags(Table.from_array(other, CELLS), [[0]]), stale])
        del request, requests
        assert shard() is None


def test_a_background_lookup_does_not_borrow_the_callers_arrays():
    weights = np.random.default_rng(0).random(len(IDS), np.float32)
    with xgather.join() as job:
        table = Table.from_array(job, CELLS)
        for dtype in np.int64, np.int32:
            for padding in None, 0:
                arrays = IDS.astype(dtype), OFFSETS.astype(dtype), weights.copy()
                bags = Bags(table, *arrays[:2], weights=arrays[2], padding=padding)
                expected, request = xgather.lookup([bags]), xgather.lookup_start([bags])
                for array in arrays:
                    array[:] = -10 ** 9
                assert np.array_equal(request.wait(), expected)


def test_running_out_of_memory_is_a_memory_error():
    with xgather.join() as job:
        table = Table(job, 1, 1, [[0]])
        bags = Bags(table, [[0]])
        with raises(xgather.OutOfMemory):
            xgather.allgather(job, np.broadcast_to(0, (2 ** 50,)))
        with raises(xgather.OutOfMemory, "out of memory"):
            job._call(xgather._native.lib.xg_lookup, bags._packed(job, 0, 0), 2 ** 50)
        assert not table.lookup([[0]]).any()
    assert issubclass(xgather.OutOfMemory, MemoryError)
    assert not issubclass(xgather.OutOfMemory, xgather.ArgumentError)


def test_dropped_requests_do_not_pile_up():
    with xgather.join() as job:
        table = Table.from_array(job, CELLS)
        first = weakref.ref(xgather.lookup_start([Bags(table, [[0]])]))
        table.lookup([[0]])
        xgather.lookup_start([Bags(table, [[0]])])
        assert first() is None


def test_leaving_while_threads_look_up():
    job, outcomes, started = xgather.join(), [], threading.Barrier(4)
    table = Table.from_array(job, CELLS)

    def work():
        sums = table.lookup(IDS, OFFSETS)
        started.wait()
        with raises(xgather.JobEnded):
            while True:
                assert (xgather.lookup_start([Bags(table, IDS, OFFSETS)]).wait()[0] == sums).all()
        outcomes.append("ended")

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    started.wait()
    job.leave()
    for thread in threads:
        thread.join()
    assert outcomes == ["ended"] * 3


def test_importing_needs_no_numpy():
    run(sys.executable, "-S", "-c", "import xgather; xgather.join().barrier()")


def test_tables_from_containers():
    bits = bfloat16_bits(CELLS.astype(np.float32))
    cells = (bits.astype(np.uint32) << 16).view(np.float32)
    write_safetensors("model", narrow=bits, half=cells.astype(np.float16))
    np.savez_compressed("model.npz", cells)
    with xgather.join() as job:
        for path in "model:narrow", "model:half", "model.npz":
            for storage in "float32", "float16", "bfloat16":
                table = Table.from_file(job, path, storage=storage)
                assert np.allclose(table.take(range(300)), cells, 0, 1e-7), (path, storage)
        with raises(OSError, "2 arrays", "narrow, half"):
            Table.from_file(job, "model")


def test_rules_with_a_state_for_each_cell():
    """Row 0 has a gradient of 2 * 0.5 in two steps, and row 1 has none."""
    def after_two_steps(make, **options):
        table = Table.from_array(job, [[1.0], [2.0]], **options)
        rule = make(*np.zeros((2, 2, 1), np.float32))
        rule.gradient_scale = 0.5
        for _ in range(2):
            table.update([(Bags(table, [[0]]), [[2]])], rule)
        return table.take([0, 1]).ravel()

    with xgather.join() as job:
        for make, expected in [
            (lambda state, _: xgather.SGD(0.25, 0.5, state), [0.375, 2]),
            (lambda *_: xgather.SGD(0.25, weight_decay=1), [0.125, 1.125]),
            (lambda state, _: xgather.Adagrad(0.5, state), [0.5 - 0.5 ** 1.5, 2]),
            (lambda *moments: xgather.Adam(0.25, *moments, weight_decay=1), [0.125, 2]),
        ]:
            assert np.allclose(after_two_steps(make), expected)
            assert np.allclose(after_two_steps(make, storage="float16", precision="fixed"),
                               expected, 2e-3)
        for make, cause in [(lambda *_: xgather.SGD(1, 0.5), "needs a state for each cell"),
                            (lambda state, _: xgather.Adagrad(1, state[:1]), "shape (2, 1)"),
                            (lambda *_: xgather.SGD(1, weight_decay=-1), "not negative"),
                            (lambda *moments: xgather.Adam(1, *moments, (0.9, 1)), "betas")]:
            with raises(ValueError, cause):
                after_two_steps(make)


ktap.run_tests(globals())
