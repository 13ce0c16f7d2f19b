#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What release 0.2.0 saved opens whole, and the programs of its manual print what they did."""

import contextlib
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import torch

import binding  # noqa: F401
import ktap
from programs import BUILD, XGATHER, run
from ranks import run_ranks

import xgather
import xgather.torch as xt

ROOT = Path(__file__).resolve().parents[2]
OLD = ROOT / "selftests/fixtures/0.2.0"
torch.set_num_threads(1)


def numbers(text):
    return [float(word) for word in re.findall(r"-?\d[\d.e+-]*|nan|inf", text)]


def assert_as_before(name, printed):
    got, expected = numbers(printed), numbers((OLD / f"{name}.out").read_text())
    assert expected and len(got) == len(expected), (name, printed)
    assert np.allclose(got, expected, 1e-4, 1e-5), (name, got, expected)


def assert_two_ranks_print_as_before(name, program):
    def rank():
        os.environ.update(XGATHER_FABRIC=str(OLD / "lab.ini"), MASTER_ADDR="10.0.0.1",
                          MASTER_PORT="29500", GLOO_SOCKET_IFNAME="eth0")
        with open(f"out{os.environ['RANK']}", "w") as out, contextlib.redirect_stdout(out):
            program()

    run_ranks(2, [], rank)
    assert_as_before(name, Path("out0").read_text() + Path("out1").read_text())


def test_c_programs():
    """With the old headers, each stands for a binary that was built against that release."""
    for name in "readme", "checkpoints", "sort":
        for headers in OLD / "include", ROOT / "include":
            run("gcc", "-I", headers, OLD / f"{name}.c", "-o", name, "-L", BUILD, "-lxgather",
                f"-Wl,-rpath,{BUILD}")
            assert_two_ranks_print_as_before(name, lambda: print(run(f"./{name}")))


def test_python_programs():
    np.save("table.npy", np.arange(20.).reshape(10, 2))
    for name in "arrays", "pytorch", "example":
        def program():
            sys.argv[1:] = ["--steps", "10"]
            runpy.run_path(str(OLD / f"{name}.py"), run_name="__main__")

        assert_two_ranks_print_as_before(name, program)


def test_commands():
    assert_as_before("commands", run("sh", OLD / "commands.sh", XGATHER))


def test_saved_files_on_another_number_of_ranks():
    saved = np.array(numbers((OLD / "checkpoints.out").read_text())).reshape(9, 4)
    saved = saved[np.argsort([0, 2, 4, 6, 8, 1, 3, 5, 7])]
    shutil.copytree(OLD / "checkpoint", "checkpoint")

    def rank():
        job = xgather.default_job()
        table, state = xgather.Table.zeros(job, 9, 3), np.zeros(3, np.float32)
        table.load(OLD / "table.npy", state_path=OLD / "state.npy", state=state)
        assert np.allclose(table.take(range(9)), saved[:, :3], 1e-5)
        assert np.allclose(state, saved[job.rank::3, 3], 1e-5)
        model = torch.nn.ModuleDict({name: xt.EmbeddingBag(5, 2) for name in ("a/b", "c")})
        adagrad = xt.RowwiseAdagrad(model["a/b"])
        xt.load("checkpoint", model, adagrad)
        assert model["a/b"].full_weight().flatten().tolist() == list(range(10))
        assert model["c"].full_weight().flatten().tolist() == list(range(100, 110))
        assert adagrad.state_dict()["state"][0]["sum"].tolist() == [3] * job.shard_rows(5)

    run_ranks(3, [], rank)


ktap.run_tests(globals())
