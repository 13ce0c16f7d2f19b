#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The oracle accepts what the accuracy promise allows, and nothing else."""

import numpy as np

import ktap
from binding import raises
from oracle import Mismatch, Oracle

# The sums may be off by 8 x 2^-24 x 5 and 500, which is 5 and 7.8 steps of a float32.
TABLE = [[1, 400], [4, 100]]


def accepts(sums, table=TABLE, **options):
    """For two bags: one empty, and one of both rows."""
    oracle = Oracle(np.array(table), np.array([0, 1]), np.array([0, 0, 2]), **options)
    try:
        oracle.check(np.array(sums, np.float32))
    except Mismatch:
        return False
    return True


def test_each_column_has_its_own_bound():
    assert accepts([[0, 0], [5 + 5 * 2 ** -21, 500 - 7 * 2 ** -15]])
    assert not accepts([[0, 0], [5 + 6 * 2 ** -21, 500]])
    assert not accepts([[0, 0], [5, 500 - 8 * 2 ** -15]])
    assert not accepts([[0, 0], [0, 500]], [[1e-40, 400], [1e-40, 100]])
    assert not accepts([[1e-30, 0], [5, 500]])
    assert not accepts([[5, 500]])


def test_a_lone_row_keeps_every_bit():
    oracle = Oracle(np.array([[-0.0, 1]]), np.array([0]), np.array([0, 1]))
    oracle.check(np.float32([[-0.0, 1]]))
    for wrong in [0.0, 1], [-0.0, 1 + 2 ** -23]:
        with raises(Mismatch, "has one row"):
            oracle.check(np.float32([wrong]))


def test_modes_and_fixed_precision():
    assert accepts([[0, 0], [2.5 + 5 * 2 ** -22, 250]], mode="mean")
    assert not accepts([[0, 0], [2.5 + 6 * 2 ** -22, 250]], mode="mean")
    assert accepts([[0, 0], [4, 400]], mode="max")
    assert not accepts([[0, 0], [4 + 5e-7, 400]], mode="max")
    assert accepts([[0, 0], [5 + 2 ** -21, 500]], precision="fixed")
    assert not accepts([[0, 0], [5 + 2 ** -20, 500]], precision="fixed")


def test_nan_and_infinity_only_where_due():
    table = [[np.inf, np.inf, 3e38, 1], [-np.inf, 1, 3e38, 1]]
    right = [np.nan, np.inf, np.inf, 2]
    assert accepts([[0] * 4, right], table)
    for column, value in [(0, np.inf), (0, 0), (1, -np.inf), (1, np.nan), (1, 3e38), (2, 3e38),
                          (3, np.nan)]:
        assert not accepts([[0] * 4, right[:column] + [value] + right[column + 1:]], table)
    assert not accepts([[0, 0], [np.inf, 500]])


ktap.run_tests(globals())
