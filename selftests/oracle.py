#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Check the output of a lookup against float64 arithmetic.

An element of a sum of n rows may be off by:

  auto, ieee  max(n, 8) x 2^-24 x the sum of its cells' magnitudes; a bag of
              one row must be that row, bit for bit
  fixed       n x 2^-24 x the column's largest finite magnitude, plus the
              rounding of the result to float32

A mean may be off by that over n, plus half of the smallest float32. A maximum
is exact. NaN and infinities must be just where exact arithmetic puts them.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CHUNK_CELLS = 1 << 18
HALF_SMALLEST_FLOAT32 = 2.0 ** -150


class Mismatch(Exception):
    """The sums are wrong."""


def read_bags(path: Path | str) -> tuple[Array, Array]:
    """Return the ids of a text file, and one offset more than it has bags."""
    lines = Path(path).read_text("utf-8-sig").replace(",", " ").splitlines()
    bags = [line.split() for line in lines]
    ids = np.array([int(word) for bag in bags for word in bag], np.int64)
    return ids, np.cumsum([0] + [len(bag) for bag in bags])


def pool(operation: Any, table: Array, ids: Array,
         offsets: Array) -> Array:
    """Reduce each bag's rows in float64. An empty bag gives zeros."""
    pooled = np.zeros((len(offsets) - 1, table.shape[1]))
    filled = np.flatnonzero(np.diff(offsets))
    chunks = offsets[filled] * table.shape[1] // CHUNK_CELLS
    for bags in np.split(filled, np.flatnonzero(np.diff(chunks)) + 1):
        if bags.size:
            first, end = offsets[bags[0]], offsets[bags[-1] + 1]
            rows = table[ids[first:end]].astype(np.float64)
            pooled[bags] = operation.reduceat(rows, offsets[bags] - first)
    return pooled


def finite_magnitudes(table: Array) -> Array:
    return np.where(np.isfinite(table), np.abs(table), 0).astype(np.float64)


class Oracle:
    """The right answers to one lookup, and how far each may be missed."""

    @np.errstate(invalid="ignore", over="ignore")
    def __init__(self, table: Array, ids: Array, offsets: Array,
                 mode: str = "sum", precision: str = "auto",
                 lone_rows_exact: bool = True) -> None:
        table = np.ascontiguousarray(table, np.float32)
        lengths = np.diff(offsets)[:, None]
        operation = np.maximum if mode == "max" else np.add
        self.exact = pool(operation, table, ids, offsets)
        self.lone_bags = np.flatnonzero((np.diff(offsets) == 1) & lone_rows_exact &
                                        (precision != "fixed"))
        self.lone_rows = table[ids[offsets[self.lone_bags]]]
        if mode == "max":
            self.bound = np.zeros_like(self.exact)
        elif precision == "fixed":
            largest = finite_magnitudes(table).max(axis=0, initial=0)
            self.bound = 2.0 ** -24 * (largest * lengths +
                                       finite_magnitudes(self.exact))
        else:
            sizes = pool(np.add, finite_magnitudes(table), ids, offsets)
            self.bound = 2.0 ** -24 * sizes * np.maximum(lengths, 8)
        if mode == "mean":
            self.exact /= np.maximum(lengths, 1)
            self.bound /= np.maximum(lengths, 1)
            self.bound += HALF_SMALLEST_FLOAT32

    @np.errstate(invalid="ignore", over="ignore", divide="ignore")
    def check(self, sums: Array) -> float:
        """Raise Mismatch, or return the largest error over its bound."""
        if sums.dtype != np.float32 or sums.shape != self.exact.shape:
            raise Mismatch(f"{sums.dtype} {sums.shape}, expected "
                           f"float32 {self.exact.shape}")
        errors = np.abs(sums - self.exact)
        close = errors <= self.bound
        if not close.all():
            self.check_non_finite(sums, ~close)
        changed = sums[self.lone_bags].view(np.uint32) != self.lone_rows.view(np.uint32)
        if changed.any():
            bag, column = np.argwhere(changed)[0]
            raise Mismatch(f"bag {self.lone_bags[bag]} has one row, but differs from it in "
                           f"column {column}")
        return float(np.max(errors / self.bound, initial=0,
                            where=close & (errors > 0)))

    def check_non_finite(self, sums: Array, suspects: Array) -> None:
        """Excuse a NaN or an infinity that is due, overflow included."""
        got, exact = sums[suspects], self.exact[suspects]
        reach = exact + np.copysign(self.bound[suspects], got)
        due = np.where(np.isnan(exact), np.isnan(got),
                       np.isinf(got) & (got == reach.astype(np.float32)))
        if not due.all():
            wrong = np.argwhere(suspects)[~due]
            cell = tuple(wrong[0])
            raise Mismatch(
                f"{len(wrong)} wrong values; the first is in bag {cell[0]}, "
                f"column {cell[1]}: {sums[cell]:.9g}, expected "
                f"{self.exact[cell]:.9g} within {self.bound[cell]:.3g}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--table", type=Path, required=True)
    parser.add_argument("--bags", type=Path, required=True)
    parser.add_argument("--sums", type=Path, required=True, nargs="+")
    parser.add_argument("--mode", choices=["sum", "mean", "max"],
                        default="sum")
    parser.add_argument("--precision", choices=["auto", "fixed", "ieee"],
                        default="auto")
    args = parser.parse_args()
    oracle = Oracle(np.load(args.table), *read_bags(args.bags), args.mode,
                    args.precision)
    for path in args.sums:
        try:
            worst = oracle.check(np.load(path))
        except (Mismatch, OSError, ValueError) as error:
            sys.exit(f"{path}: {error}")
        print(f"{path}: all {len(oracle.exact)} bags are right; the largest "
              f"error is {worst:.1%} of its bound")


if __name__ == "__main__":
    main()
