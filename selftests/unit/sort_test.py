#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather sort on a single rank: every kind of file, and every refusal."""

import json
import os
from pathlib import Path

import numpy as np

import ktap
from lookups import assert_refused
from programs import XGATHER, run, sort_command
from sorts import (SORT_KEYS, SORT_PAIRS, TYPES, check_outputs, edge_keys, positions, random_bits,
                   skewed_keys, write_inputs)


def sort(keys, values=None, options=()):
    output = run(*write_inputs(keys, values), *options)
    check_outputs(keys, values)
    return output


def test_every_type_with_and_without_values():
    for dtype in TYPES:
        for keys in random_bits(150000, dtype), edge_keys(1000, dtype), random_bits(0, dtype):
            sort(keys)
            sort(keys, positions(keys))


def test_floats_that_need_no_ties():
    for dtype in "f4", "f8":
        sort(np.append(np.random.default_rng(1).standard_normal(5000), [0, np.inf, -np.inf])
             .astype(dtype))


def test_zeros_and_nans_alone_keep_their_order():
    for keys in [0.0, -0.0, 0.0, -0.0], [np.nan, -np.nan, np.nan], [-0.0, -1.0]:
        sort(np.array(keys, "f4"))


def test_skews():
    for keys in skewed_keys(150000, "i8").values():
        sort(keys, positions(keys))


def test_values_of_any_width_and_either_byte_order():
    keys = (random_bits(3000, "u4") % 100).astype(">u4")
    for dtype, shape in ("u1", ()), (">f2", ()), ("i8", (1,)), ("u1", (3,)), ("f4", (64,)):
        sort(keys, np.random.default_rng(2).integers(0, 256, (3000, *shape)).astype(dtype))
    sort(keys[:60], random_bits(60 * 8192, "u8").reshape(60, -1))


def test_key_bits():
    for dtype, bits in ("u4", 1), ("i4", 31), ("u8", 33), ("i8", 8), ("u8", 63):
        keys = (random_bits(999, "u8") >> np.uint64(64 - bits)).astype(dtype)
        keys[5] = 2**bits - 1
        sort(keys, options=["--key-bits", bits])
        keys[700] = bad = -1 if dtype == "i4" else 2**bits
        assert_refused([*write_inputs(keys), "--key-bits", bits],
                       f"keys.npy: index 700: key {bad} is outside {bits} key bits")
    sort(edge_keys(50, "i4"), options=["--key-bits", 32])
    assert_refused([*SORT_KEYS, "--key-bits", 33], "more than", "int32")
    assert_refused([*write_inputs(np.ones(3)), "--key-bits", 8], "only integer keys")


def test_json():
    result = json.loads(sort(random_bits(1000, "u8"), options=["--json"]))
    assert (result["out"], result["keys"], result["ranks"]) == ("sorted.npy", 1000, 1), result
    assert abs(result["gb_per_s"] * result["seconds"] * 1e9 - 8000) < 1, result
    assert json.loads(sort(random_bits(0, "u4"), options=["--json"]))["gb_per_s"] == 0


def test_bad_files_leave_an_older_output_alone():
    keys = random_bits(10, "u4")
    Path("sorted.npy").write_text("older")
    for bad, cause in [(keys.astype("u2"), "dtype 'u2'"), (keys.reshape(2, 5), "2 dimensions"),
                       (keys[0], "0 dimensions"), (keys.astype(str), "dtype")]:
        assert_refused(write_inputs(bad), "keys.npy", cause)
    for bad, cause in [(keys[:9], "9 values, but keys.npy has 10 keys"),
                       (np.ones(11), "11 values"), (np.ones((10, 2, 2)), "3 dimensions"),
                       (np.ones((10, 2), order="F"), "column-major"), (np.ones((10, 0)), "empty"),
                       (np.ones((10, 8193)), "limit is 65536")]:
        assert_refused(write_inputs(keys, bad), "values.npy", cause)
    os.truncate("keys.npy", 140)
    assert_refused(SORT_KEYS, "keys.npy", "truncated")
    assert_refused(sort_command("absent.npy", "sorted.npy"), "absent.npy")


def test_bad_options():
    write_inputs(np.ones(3), np.ones(3))
    assert_refused([XGATHER, "sort"], "--in is required")
    assert_refused(SORT_PAIRS[:-2], "--values-out")
    assert_refused([*SORT_PAIRS[:-1], "./sorted.npy"], "the same file")
    assert_refused([*SORT_PAIRS[:-1], "keys.npy"], "would replace the input")
    assert_refused([*SORT_PAIRS[:-1], "absent/moved.npy"], "absent/moved.npy")
    for bits in 0, 65, "x":
        assert_refused([*SORT_KEYS, "--key-bits", bits], "from 1 to 64")


ktap.run_tests(globals())
