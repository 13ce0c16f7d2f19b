#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The accuracy promise, through real switches, on tables that are hard to add."""

import ctypes
import hashlib
import platform

import numpy as np
import torch

import binding  # noqa: F401
import ktap
from lookups import write_inputs
from oracle import Oracle, read_bags
from programs import lookup_command, run_lab
from ranks import run_ranks

import xgather
from xgather import Bags, Table

ROWS, DIM, RANKS = 1500, 83, 3
FE_UPWARD = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
torch.set_num_threads(1)


def train_with_weight_decay():
    """A classifier of bags. Rows that it seldom sees shrink by dozens of binary orders."""
    torch.manual_seed(1)
    weight, labels = torch.randn(ROWS, DIM) * 0.1, torch.randn(ROWS, DIM)[:, :4]
    optimiser = torch.optim.Adam([weight], lr=0.01, weight_decay=1e-3)
    for _ in range(1500):
        ids = (torch.rand(16, 4) ** 8 * ROWS * 0.7).long()
        # Four columns are the logits. Autograd would forbid the forks that follow.
        errors = weight[ids, :4].sum(1).softmax(1) - torch.eye(4)[labels[ids].sum(1).argmax(1)]
        weight.grad = torch.zeros_like(weight)
        weight.grad[:, :4].index_add_(0, ids.flatten(), errors.repeat_interleave(4, 0))
        weight.grad[:, 4:DIM // 2] = weight.grad[:, :1] * torch.randn(DIM // 2 - 4)
        optimiser.step()
    cells = weight.numpy()
    assert (abs(cells) > 0.1).any() and (abs(cells) < 1e-20).mean() > 0.3
    return cells


def seeded_tables():
    random = np.random.default_rng(1)
    even = random.standard_normal((ROWS, DIM))
    softmax = np.exp(20 * even)
    dead, special = even.copy(), even.copy()
    dead[ROWS // 100:, ::7] *= 1e-12
    for value in np.inf, -np.inf, np.nan:
        special[random.random(even.shape) < 0.001] = value
    tables = {
        "dead columns": dead,
        "sparse": even * (random.random(even.shape) < 0.2),  # with zeros of both signs
        "one-hot": np.eye(DIM)[random.integers(0, DIM, ROWS)],
        "softmax": softmax / softmax.sum(axis=1, keepdims=True),
        "denormals": even * 2.0 ** random.integers(-150, -120, even.shape),
        "rows of any scale": even * 2.0 ** random.integers(-150, 120, (ROWS, 1)),
        "columns of any scale": even * 2.0 ** random.integers(-150, 120, DIM),
        "cells of any scale": even * 2.0 ** random.integers(-150, 120, even.shape),
        "partial sums that overflow": np.where(np.arange(DIM) % 3, even * 1e-40,
                                               np.sign(even) * 3e38),
        "infinities and NaNs": special,
    }
    return {name: cells.astype(np.float32) for name, cells in tables.items()}


TABLES = {**seeded_tables(), "trained": train_with_weight_decay()}


def hashed(seed, count):
    """Random words that, unlike those of NumPy's generators, are the same in every version."""
    return np.frombuffer(hashlib.shake_128(seed.encode()).digest(4 * count), "<u4")


def draw_bags(count):
    """Of up to 20 ids, with popular rows."""
    offsets = np.cumsum([0, *(hashed(f"lengths {count}", count) % 21)]).astype(int)
    return (hashed(f"ids {count}", offsets[-1]) % ROWS).astype(int) ** 3 // ROWS ** 2, offsets


def with_odd_float_modes(call):
    """Applications do set these, and the library's sums must not follow them."""
    libm = ctypes.CDLL("libm.so.6")
    assert torch.set_flush_denormal(True) and not libm.fesetround(FE_UPWARD)
    try:
        return call()
    finally:
        assert libm.fegetround() == FE_UPWARD
        libm.fesetround(0)
        torch.set_flush_denormal(False)


def check_lookups(job, cells):
    table = Table.from_array(job, cells)
    ids, offsets = draw_bags(500 + job.rank)
    for mode in "sum", "mean":
        Oracle(cells, ids, offsets, mode).check(
            with_odd_float_modes(lambda: table.lookup(ids, offsets, mode=mode)))
    # From the owners, from the cache, and gathered on the host.
    for rows in np.arange(ROWS), np.arange(ROWS), np.arange(ROWS) % 30:
        for mode in "sum", "mean", "max":
            assert table.lookup(rows[:, None], mode=mode).tobytes() == cells[rows].tobytes()


def check_gradients(job, cells):
    """One step at a rate of -1 from zeros leaves each row the sum of its gradients."""
    table = Table.from_array(job, np.zeros((ROWS, DIM), np.float32))
    count = ROWS // RANKS
    ids, offsets = draw_bags(ROWS)
    own = offsets[job.rank * count:][:count + 1]
    bags = Bags(table, ids[own[0]:own[-1]], own - own[0])
    with_odd_float_modes(
        lambda: table.update([(bags, cells[job.rank * count:][:count])], xgather.SGD(-1)))
    bag_of = np.repeat(np.arange(ROWS), np.diff(offsets))
    oracle = Oracle(cells, bag_of[np.argsort(ids)],
                    np.cumsum([0, *np.bincount(ids, minlength=ROWS)]), lone_rows_exact=False)
    oracle.check(table.take(np.arange(ROWS)))


def check_allreduce(job, cells):
    parts = cells.reshape(RANKS, -1)
    sums = with_odd_float_modes(lambda: xgather.allreduce(job, parts[job.rank]))
    Oracle(parts, np.arange(RANKS), np.array([0, RANKS])).check(sums[None])
    few = parts[:, :99]  # these travel with the meeting
    sums = with_odd_float_modes(lambda: xgather.allreduce(job, few[job.rank]))
    Oracle(few, np.arange(RANKS), np.array([0, RANKS])).check(sums[None])


def on_every_table(check, lab=(), merged=1000):
    def rank():
        job = with_odd_float_modes(xgather.join)  # its thread inherits the modes
        for name, cells in TABLES.items():
            try:
                check(job, cells)
            except Exception as error:
                raise AssertionError(name) from error
        job.leave()

    report = run_ranks(RANKS, list(lab), rank)
    assert report["vectors_merged"] >= merged and not report["proof_failures"], report
    return report


def test_lookups():
    assert on_every_table(check_lookups)["cache_hits"] > 10000


def test_gradients():
    assert on_every_table(check_gradients)["cache_hits"] > 1000


def test_allreduce():
    on_every_table(check_allreduce, ["--rate", "100mbit"])
    on_every_table(check_allreduce, ["--switch", "bridge"], merged=0)


def look_up_on_a_fat_tree(cells, *options):
    ids, offsets = draw_bags(3000)
    write_inputs(cells, np.split(ids, offsets[1:-1]))
    report = run_lab("fattree:2x2", [],
                     lookup_command("table.npy", "bags", "sums.npy", "--batch", 128, *options))
    assert report["cache_hits"] > 1000 and report["vectors_merged"] > 1000, report
    return np.load("sums.npy")


def test_sums_that_several_switches_round():
    cells = np.hstack(list(TABLES.values()))
    sums = look_up_on_a_fat_tree(cells)
    Oracle(cells, *read_bags("bags")).check(sums)


def test_fixed_precision_gives_the_bits_of_every_release():
    cells = hashed("cells", ROWS * DIM).reshape(ROWS, DIM).copy()
    cells[:, 8:] &= 0x87ffffff  # the first columns hold any float, and the rest 16 binary orders
    cells[:, 8:] |= (np.arange(8, DIM, dtype=np.uint32) % 15) << 27
    sums = look_up_on_a_fat_tree(cells.view("<f4"), "--precision", "fixed", "--mode", "mean")
    assert hashlib.sha256(sums.tobytes()).hexdigest()[:16] == "01a14d083ef62481"


ktap.run_tests(globals())
