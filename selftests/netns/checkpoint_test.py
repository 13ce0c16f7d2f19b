# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather.torch's checkpoints under crashes, and loads of files that another job is replacing."""

import contextlib
import itertools
import multiprocessing
import os
import re
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

import ktap
from binding import raises
from programs import Failed, lab_command, lookup_command, run
from ranks import run_ranks

import xgather
import xgather.torch as xt

BRIDGE = ["--switch", "bridge"]
# Release 0.2.0 wrote this: tables "a/b" and "c" of 0 to 9 and 100 to 109, and sums of 3 for "a/b".
OLD = Path(__file__).resolve().parent.parent / "fixtures/0.2.0/checkpoint"
FORK = multiprocessing.get_context("fork")
torch.set_num_threads(1)


def model_at(step):
    """Every number in it tells the step. Step 0 is the checkpoint of 0.2.0."""
    model = nn.ModuleDict({
        name: xt.EmbeddingBag.from_pretrained(torch.arange(10.).reshape(5, 2) + first + step)
        for name, first in (("a/b", 0), ("c", 100))})
    return (model, xt.RowwiseAdagrad(model["a/b"], 1 + step, initial_accumulator_value=3 + step),
            xt.SGD(model["c"], 2 + step))


def load_step(directory, target=None):
    """Check that everything is of one step, and return it."""
    model, adagrad, sgd = target or model_at(0)
    xt.load(directory, model, [adagrad, sgd])
    steps = torch.cat([model["a/b"].full_weight().flatten() - torch.arange(10),
                       model["c"].full_weight().flatten() - torch.arange(100, 110),
                       adagrad.state_dict()["state"][0]["sum"] - 3]).tolist()
    step, = {*steps, adagrad.param_groups[0]["lr"] - 1, sgd.param_groups[0]["lr"] - 2}
    return step


def steps_that_numpy_sees(directory):
    return {float(np.load(path).flat[0]) - first for name, first in [
        ("a%2Fb.weight", 0), ("a%2Fb.sum", 3), ("c.weight", 100)]
        if (path := Path(directory, f"{name}.npy")).exists()}


def save_until(step, mishap):
    """Each file operation in Python is a step, and so is each table that the library writes."""
    model, count, save = model_at(1), itertools.count(1), xgather.Table.save

    def audit(event, _):
        if event.startswith(("os.", "open", "table")) and next(count) == step:
            mishap()

    xgather.Table.save = lambda *given, **named: (sys.audit("table"), save(*given, **named))
    sys.addaudithook(audit)
    with contextlib.suppress(OSError):
        xt.save("saved", *model)
    os._exit(next(count) > step)


def stop_at_every_step(mishap, prepare):
    outcomes = ""
    for step in itertools.count(1):
        with xgather.join():
            shutil.rmtree("saved", ignore_errors=True)
            prepare()
            Path("saved/dense.pt").touch()
        child = FORK.Process(target=save_until, args=(step, mishap))
        child.start()
        child.join()
        with xgather.join():
            outcomes += str(int(load_step("saved")))
            assert len(steps_that_numpy_sees("saved")) <= 1, step
            xt.save("saved", *model_at(2))
            assert load_step("saved") == 2 and steps_that_numpy_sees("saved") == {2}
            assert len(os.listdir("saved")) == 5, os.listdir("saved")
        if not child.exitcode:
            break
    # The first step makes the directory, and an error there means nothing, since it exists.
    assert "01" in outcomes and "10" not in outcomes[1:] and len(outcomes) > 20, outcomes


def kill():
    signal.raise_signal(signal.SIGKILL)


def fail():
    raise OSError("the disk has failed")


def test_a_kill_at_any_step_leaves_one_checkpoint():
    stop_at_every_step(kill, lambda: xt.save("saved", *model_at(0)))
    stop_at_every_step(kill, lambda: shutil.copytree(OLD, "saved"))


def test_a_disk_error_at_any_step_leaves_one_checkpoint():
    stop_at_every_step(fail, lambda: xt.save("saved", *model_at(0)))


def test_a_directory_of_the_first_format():
    def load():
        model, adagrad, sgd = model_at(7)
        adagrad.param_groups[0]["lr"], sgd.param_groups[0]["lr"] = 1, 2
        assert load_step("saved", (model, adagrad, sgd)) == 0

    shutil.copytree(OLD, "saved")
    run_ranks(2, BRIDGE, load)
    # As a crash in that release could leave it.
    state = Path("saved/a%2Fb.sum.npy")
    state.rename(f"{state}.{state.read_bytes()[:-9:-1].hex()}")
    run_ranks(2, BRIDGE, load)


def test_the_manuals_way_to_resume_on_other_ranks():
    page = (OLD.parents[3] / "docs/checkpoints.md").read_text()
    code, = re.findall(r"```python\n(.*?)```", page, re.S)
    ids = torch.randint(9, (6, 6, 2), generator=torch.Generator().manual_seed(0))

    def train(steps):
        job = xgather.default_job()
        for rule in "RowwiseAdagrad", "Adagrad", "Adam", "SGD":
            bag = xt.EmbeddingBag.from_pretrained(torch.arange(18.).reshape(9, 2) / 18, False)
            exec(code.replace("RowwiseAdagrad", rule).replace('"checkpoint"', f'"{name}/{rule}"'),
                 {"os": os, "xgather": xgather, "model": nn.Sequential(bag, nn.Tanh()),
                  "batches": ids[steps, job.rank::job.world_size]})

    for name, hosts, steps in [("whole", 1, slice(6)), ("resumed", 3, slice(3)),
                               ("resumed", 2, slice(3, 6))]:
        run_ranks(hosts, BRIDGE, lambda: train(steps))
    files = list(Path("whole").glob("*/*.npy"))
    assert len(files) == 8
    for path in files:
        assert np.allclose(np.load(path), np.load(Path("resumed", *path.parts[1:])), 1e-4, 1e-5)


def test_settings_and_refusals():
    with xgather.join():
        xt.save("saved", *model_at(4))
        os.chmod("saved/c.weight.npy", 0o600)
        xt.save("saved", *model_at(5))
        assert os.stat("saved/c.weight.npy").st_mode & 0o777 == 0o600
        model, adagrad, sgd = model_at(0)
        other = xt.SGD(model["a/b"], 0.5)
        xt.load("saved", model, optimiser=other)
        assert other.param_groups[0]["lr"] == 0.5 and load_step("saved") == 5
        with raises(xgather.ArgumentError, "two of the optimisers"):
            xt.save("saved", model, adagrad, other)
        model, adagrad, sgd = model_at(0)
        np.save("saved/c.weight.npy", np.zeros((4, 2)))
        with raises(xgather.FileError, "saved/c.weight.npy: is 4 x 2"):
            xt.load("saved", model)
        os.remove("saved/c.weight.npy")
        with raises(xgather.FileError, "c.weight.npy"):
            xt.load("saved", model)
        for text, cause in ("{", "not a checkpoint's manifest"), ('{"format": 9}', "format 9"):
            Path("saved/xgather.json").write_text(text)
            with raises(xgather.FileError, cause):
                xt.load("saved", model)
        assert model["a/b"].full_weight()[0, 0] == 0


def test_more_tables_than_open_files():
    def rank():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 1000))
        model = nn.ModuleList(xt.EmbeddingBag(1, 1) for _ in range(50))
        xt.save("saved", model)
        xt.load("saved", model)
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == (40, 1000)

    run_ranks(1, BRIDGE, rank)


@contextlib.contextmanager
def another_job(make_saver):
    """It saves two versions in turn, as fast as it can."""
    def save_for_ever():
        savers = [make_saver(step) for step in (1, 2)]
        for saver in itertools.cycle(savers):
            saver()
            started.set()

    started = FORK.Event()
    process = FORK.Process(target=save_for_ever)
    process.start()
    try:
        assert started.wait(60)
        yield
        assert process.is_alive()
    finally:
        process.kill()
        process.join()


def until_it_has_changed(times, load):
    """All ranks see the same steps, so they stop together."""
    for _ in zip(range(times), itertools.groupby(iter(load, None))):
        pass


def test_loading_a_checkpoint_that_is_being_replaced():
    def make_saver(step):
        model = model_at(step)
        return lambda: xt.save("saved", *model)

    def rank():
        target = model_at(0)
        until_it_has_changed(30, lambda: load_step("saved", target))

    with another_job(make_saver):
        run_ranks(3, BRIDGE, rank)


def make_table_saver(step):
    table = xgather.Table.from_array(xgather.default_job(), np.full((6, 2), step))
    state = np.full(6, step, np.float32)
    return lambda: (table.save("alone.npy"), table.save("pair.npy", state_path="state.npy",
                                                        state=state))


def test_loading_a_table_that_is_being_replaced():
    def rank():
        job = xgather.join()
        table, state = xgather.Table.from_file(job, "alone.npy"), np.zeros(2, np.float32)

        def load(path, **files):
            table.load(path, **files)
            step, = {*table.take(range(6)).flat, *files.get("state", [])}
            return step

        assert len(set(table.take(range(6)).flat)) == 1
        until_it_has_changed(100, lambda: load("alone.npy"))
        until_it_has_changed(100, lambda: load("pair.npy", state_path="state.npy", state=state))

    Path("bags").write_text("0\n1\n2\n")
    with another_job(make_table_saver):
        run_ranks(3, BRIDGE, rank)
        run(*lab_command(3, BRIDGE, ["sh", "-ec", 'for n in $(seq 20); do "$@" $n.npy; done',
                                     "sh", *lookup_command("alone.npy", "bags", "unused")[:-1]]))
    assert all(len(set(np.load(f"{n}.npy").flat)) == 1 for n in range(1, 21))


def test_copies_on_each_host_must_be_alike():
    def rank():
        job = xgather.join()
        assert xgather.Table.from_file(job, f"same{job.rank}.npy").take(49999)[0] == 49999
        with raises(xgather.FileError, "rank 1 has a file of 50000 x 3 with checksum"):
            xgather.Table.from_file(job, f"other{job.rank}.npy")

    cells = np.arange(50000, dtype=np.float32).repeat(3).reshape(-1, 3)
    for name in "same0", "same1", "other0":
        np.save(name, cells)
    cells[-1, -1] = 0
    np.save("other1", cells)
    run_ranks(2, BRIDGE, rank)
    Path("bags").write_text("0\n")
    with raises(Failed, "rank 1 has a file of 50000 x 3 with checksum"):
        run(*lab_command(2, BRIDGE, ["bash", "-c", '"${@/unused/other$RANK.npy}"', "bash",
                                     *lookup_command("unused", "bags", "sums.npy")]))


def test_a_file_that_is_overwritten_in_place_is_an_error():
    def overwrite(step):
        def save():
            with open("table.npy", "r+b") as file:
                np.save(file, cells)

        cells = np.full((200000, 16), step, np.float32)
        return save

    np.save("table.npy", np.zeros((200000, 16), np.float32))
    with another_job(overwrite), raises(xgather.JobEnded, "wrote to it while it was being read"):
        with xgather.join() as job:
            table = xgather.Table.from_array(job, np.zeros((200000, 16)))
            for _ in range(2000):
                table.load("table.npy")


ktap.run_tests(globals())
