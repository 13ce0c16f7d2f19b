#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Saving and loading tables, against numpy."""

import itertools
import os
import shutil
from pathlib import Path

import numpy as np

import ktap
from lookups import assert_refused, random_table
from programs import BUILD, Failed, lab_command, run

RESAVE = BUILD / "resave"


def resave(ranks, *paths, env=(), lab=("--switch", "bridge")):
    command = ["env", *env, RESAVE, *paths]
    return lab_command(ranks, lab, command) if ranks > 1 else command


def make_pair(name, rows, dim, shift=0):
    np.save(f"{name}.npy", random_table(rows, dim) + shift)
    np.save(f"{name}-state.npy", np.arange(rows, dtype=np.float32) + shift)
    return pair(name)


def pair(name):
    return f"{name}.npy", f"{name}-state.npy"


def equal(paths, others):
    return all(np.array_equal(np.load(a), np.load(b)) for a, b in zip(paths, others))


def test_a_pair_reopens_on_other_numbers_of_ranks():
    for rows, dim in (1001, 65), (2, 3), (0, 1):
        start = make_pair("start", rows, dim)
        run(*resave(3, *start, *pair("a"), lab=["--loss", 0.02]))
        run(*resave(5, *pair("a"), *pair("b")))
        run(*resave(1, *pair("b"), *pair("b")))
        assert equal(pair("a"), start) and equal(pair("b"), start)
        assert len(os.listdir()) == 6


def test_a_table_of_many_blocks_is_what_numpy_writes():
    table = random_table(30011, 257)
    np.save("expected.npy", table)
    np.save("start.npy", np.asfortranarray(table.astype(">f8")))
    run(*resave(3, "start.npy", "-", "out.npy", "-"))
    assert Path("out.npy").read_bytes() == Path("expected.npy").read_bytes()


def test_every_layout_and_storage_loads_and_saves():
    """Of a small file, which each rank reads, and of a large one, whose rows they trade."""
    for rows, cases in [
        (101, itertools.product(["4 1", "2 2", "1 3", "1 1", "0 0"], [0, 1, 2])),
        (101, [("3 1", 3), ("0 0", 3)]), (140001, [("2 2", 0), ("3 1", 3), ("1 3", 1)]),
    ]:
        # Every storage holds these exactly, since each row has a 0 and a 255.
        table = np.random.default_rng(rows).integers(0, 256, (rows, 65)).astype(np.float32)
        table[:, 7], table[:, 60] = 0, 255
        np.save("start.npy", table)
        np.save("start-state.npy", np.arange(rows, dtype=np.float32))
        for shards, storage in cases:
            run(*resave(4, *pair("start"), *pair("a"),
                        env=[f"SHARDS={shards}", f"STORAGE={storage}"]))
            assert equal(pair("a"), pair("start")), (rows, shards, storage)


def test_a_value_that_the_storage_cannot_hold_ends_the_job():
    np.save("start.npy", np.array([[65519, np.inf], [1, -65520]], np.float32))
    assert_refused(resave(1, "start.npy", "-", "out.npy", "-", env=["STORAGE=1"]),
                   "start.npy: row 1 has a value that is too large")


def interrupt_every_step(variable, prepare):
    old, new = make_pair("old", 100, 4), make_pair("new", 100, 4, shift=1)
    saved, outcomes = pair("saved/t"), ""
    for step in itertools.count(1):
        shutil.rmtree("saved", ignore_errors=True)
        os.mkdir("saved")
        prepare(old, saved)
        names = sorted(os.listdir("saved"))
        try:
            run(*resave(2, *new, *saved, env=[f"{variable}={step}"],
                        lab=["--switch", "bridge", "--grace", 0 if variable == "KILL_AT" else 9]))
            break
        except Failed as error:
            assert ("signal 9" if variable == "KILL_AT" else "status 1") in str(error), error
        run(*resave(1, *saved, *pair("seen")))
        expected = old if equal(pair("seen"), old) else new
        outcomes += "o" if expected is old else "n"
        assert equal(pair("seen"), expected), step
        # Someone who reads the files with numpy never gets a mixture either.
        assert equal(saved if os.path.exists(saved[1]) else saved[:1], expected), step
        if variable == "FAIL_AT" and expected is old:
            assert sorted(os.listdir("saved")) == names, step
        run(*resave(1, *new, *saved))
        assert equal(saved, new)
    assert "on" in outcomes and "no" not in outcomes and len(outcomes) > 12, outcomes


def test_a_kill_at_any_step_leaves_a_whole_pair():
    interrupt_every_step("KILL_AT", lambda old, saved: run(*resave(1, *old, *saved)))


def test_a_disk_error_at_any_step_leaves_a_whole_pair():
    def link_to_numpy_files(old, saved):
        for source, path in zip(old, saved):
            shutil.copy(source, f"{path}.real")
            os.symlink(f"{os.path.basename(path)}.real", path)

    interrupt_every_step("FAIL_AT", link_to_numpy_files)


def test_refusals_change_nothing():
    start, other = make_pair("start", 10, 4), make_pair("other", 11, 4)
    run(*resave(1, *start, *pair("a")))
    run(*resave(1, *start, *pair("b")))
    Path("cut.npy").write_bytes(Path(start[1]).read_bytes()[:-1])
    for paths, cause in [
        (["a.npy", "b-state.npy", *start], "not from the same save"),
        (["start.npy", "a-state.npy", *start], "not from the same save"),
        (["a.npy", "none.npy", *start], "none.npy: No such file"),
        (["start.npy", "cut.npy", *start], "cut.npy: truncated"),
        (["start.npy", other[1], *start], "one float for each of 10 rows"),
        ([*other, *start], "is 11 x 4, but the table is 10 x 4"),
        ([*start, "a.npy", "nowhere/state.npy"], "nowhere/state.npy: cannot write"),
        ([*start, "c.npy", "./c.npy"], "a file each"),
    ]:
        assert_refused(resave(3, *paths, env=["SHAPE_OF=start.npy"]), cause)


ktap.run_tests(globals())
