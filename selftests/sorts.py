# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests of xgather sort share: inputs, and NumPy's stable sort as the oracle."""

import os

import numpy as np

from programs import sort_command

TYPES = ["u4", "i4", "f4", "u8", "i8", "f8"]
SORT_KEYS = sort_command("keys.npy", "sorted.npy")
SORT_PAIRS = sort_command("keys.npy", "sorted.npy", "values.npy", "moved.npy")


def random_bits(count: int, dtype: str) -> np.ndarray:
    """Every bit pattern is as likely, so floats include NaNs of both signs."""
    return np.frombuffer(np.random.default_rng(count).bytes(count * int(dtype[1])), dtype)


def edge_keys(count: int, dtype: str) -> np.ndarray:
    """Many copies of the keys at which an order can go wrong."""
    if dtype[0] == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        noise = random_bits(50000, dtype)
        edges = np.array([0, tiny, 1, np.finfo(dtype).max, np.inf, np.nan], dtype)
        edges = np.concatenate([edges, -edges, noise[np.isnan(noise)][:4]])
    else:
        limits = np.iinfo(dtype)
        edges = np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)
    return np.random.default_rng(count).choice(edges, count)


def skewed_keys(count: int, dtype: str) -> dict[str, np.ndarray]:
    random = np.random.default_rng(count)
    rising = np.arange(count) * 37
    kinds = {
        "zipf": random.zipf(1.2, count) % 2**31,
        "equal": np.full(count, 7),
        "sorted": rising,
        "reversed": rising[::-1],
        "outlier": np.append(np.full(count - 1, 2**30), 3),
    }
    return {name: keys.astype(dtype) for name, keys in kinds.items()}


def write_inputs(keys: np.ndarray, values: np.ndarray | None = None) -> list[object]:
    """Return the command that sorts them."""
    np.save("keys.npy", keys)
    if values is None:
        return SORT_KEYS
    np.save("values.npy", values)
    return SORT_PAIRS


def positions(keys: np.ndarray) -> np.ndarray:
    return np.arange(len(keys), dtype="u4")


def check_outputs(keys: np.ndarray, values: np.ndarray | None = None) -> None:
    """Compare bit for bit, and remove the outputs so that no later check can see them."""
    order = np.argsort(keys, kind="stable")
    for path, given in ("sorted.npy", keys), ("moved.npy", values):
        if given is not None:
            found, expected = np.load(path), given[order].astype(given.dtype.newbyteorder("="))
            os.unlink(path)
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape), found
            assert found.tobytes() == expected.tobytes(), (path, found, expected)
