#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather generate."""

import os
from pathlib import Path

import numpy as np

import ktap
from lookups import assert_refused
from oracle import read_bags
from programs import XGATHER, run

# The share of rows used once, twice, 3-4 times and so on, and their mean number of uses, in
# fbgemm_t856_bs65536 of facebookresearch/dlrm_datasets.
META_ROW_SHARES = [0.473, 0.152, 0.139, 0.112, 0.072, 0.032, 0.011, 0.005, 0.002, 0.001]
META_MEAN_USES = 6.9


def generate_ids(*options):
    run(XGATHER, "generate", "--indices", "i.npy", "--offsets", "o.npy", *options)
    return np.load("i.npy")


def test_reuse_is_metas():
    for count, rows in (4000, 20000), (100000, 3000000):
        uses = np.unique(generate_ids("--count", count, "--rows", rows), return_counts=True)[1]
        shares = np.bincount(np.ceil(np.log2(uses)).astype(int)) / len(uses)
        assert np.allclose(shares[:10], META_ROW_SHARES, atol=0.003), shares
        assert abs(uses.mean() - META_MEAN_USES) < 0.1, uses.mean()


def test_uses_are_spread_over_time_and_owners():
    ids = generate_ids()
    positions = np.flatnonzero(ids == np.bincount(ids).argmax())
    assert np.allclose(np.bincount(positions * 4 // len(ids)) / len(positions), 1 / 4, atol=0.02)
    assert np.allclose(np.bincount(np.unique(ids) % 8) / len(np.unique(ids)), 1 / 8, atol=0.01)
    assert np.mean(ids[1:] == ids[:-1]) < 0.005


def test_uniform_ids():
    ids = generate_ids("--ids", "uniform", "--rows", 10)
    assert np.allclose(np.bincount(ids) / len(ids), [0.1] * 10, atol=0.003)


def test_every_form_has_the_same_bags():
    for rows, length in (1, 1), (3, 5), (1 << 32, 40):
        ids = generate_ids("--bags", "bags", "--rows", rows, "--length", length, "--count", 3000)
        text_ids, offsets = read_bags("bags")
        assert np.array_equal(ids, text_ids) and np.array_equal(offsets, np.load("o.npy"))
        assert len(offsets) == 3001 and 0 <= ids.min() and ids.max() < rows
        assert abs(len(ids) / 3000 / length - 1) < 0.06


def test_the_seed_decides_everything():
    def files(seed):
        run(XGATHER, "generate", "--table", "t.npy", "--bags", "bags", "--rows", 500, "--dim", 3,
            "--count", 100, "--seed", seed)
        return Path("t.npy").read_bytes(), Path("bags").read_bytes()

    assert files(7) == files(7)
    assert all(a != b for a, b in zip(files(7), files(8)))
    table = np.load("t.npy")
    assert table.shape == (500, 3) and table.dtype == np.float32
    assert -1 <= table.min() < -0.9 and 0.9 < table.max() <= 1


def test_refusals_write_nothing():
    for options, cause in [
        ([], "nothing to write"),
        (["--table", "t", "--rows", "0"], "--rows takes a whole number from 1"),
        (["--table", "t", "--bags", "t"], "t: named for two outputs"),
        (["--table", "t", "--bags", "./t"], "t: named for two outputs"),
        (["--indices", "i"], "go together"),
        (["--table", "t", "--bags", "missing/bags"], "missing/bags: cannot write"),
    ]:
        assert_refused([XGATHER, "generate", *options], cause)
    assert not os.listdir()


ktap.run_tests(globals())
