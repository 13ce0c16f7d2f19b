# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests of xgather lookup share. Its files are table.npy, bags and sums.npy."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from oracle import Array, Oracle, read_bags
from programs import lookup_command

LOOKUP = lookup_command("table.npy", "bags", "sums.npy")
MODES = ["sum", "mean", "max"]


def lookup_with(option: str, value: object) -> list[object]:
    """LOOKUP with another value for an option, or with that option added."""
    at = LOOKUP.index(option) if option in LOOKUP else len(LOOKUP)
    return [*LOOKUP[:at], option, value, *LOOKUP[at + 2:]]


def random_table(rows: int, dim: int) -> Array:
    return np.random.default_rng(rows + dim).standard_normal((rows, dim), np.float32)


def random_bags(count: int, rows: int) -> list[Array]:
    """Bags of up to 20 ids, some empty, with popular rows."""
    random = np.random.default_rng(count)
    return [(random.random(length) ** 3 * rows).astype(int)
            for length in random.integers(0, 21, count)]


def write_inputs(table: Array, bags: Sequence[Any]) -> None:
    np.save("table.npy", table)
    Path("bags").write_text("".join(" ".join(map(str, bag)) + "\n" for bag in bags))


def write_safetensors(path: str, **tensors: Array) -> None:
    """An array of uint16 stands for bfloat16."""
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, array in tensors.items():
        dtype = f"{array.dtype.kind.upper()}{8 * array.itemsize}".replace("U16", "BF16")
        header[name] = {"dtype": dtype, "shape": array.shape,
                        "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


def bfloat16_bits(table: Array) -> Array:
    bits: Array = (table.view(np.uint32) >> 16).astype(np.uint16)
    return bits


def checked_sums(mode: str = "sum", precision: str = "auto") -> Array:
    """Check the output against the oracle, and remove it so that no later check can see it."""
    sums: Array = np.load("sums.npy")
    os.unlink("sums.npy")
    Oracle(np.load("table.npy"), *read_bags("bags"), mode, precision).check(sums)
    return sums


def directory_state() -> dict[str, tuple[int, int]]:
    return {entry.name: (entry.inode(), entry.stat().st_mtime_ns) for entry in os.scandir()}


def assert_refused(command: Sequence[object], *causes: str) -> None:
    """The command fails with one line, which has every cause, and changes no file."""
    before = directory_state()
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            timeout=60, check=False)
    lines = [line for line in result.stderr.splitlines() if not line.startswith("xgather lab:")]
    assert result.returncode > 0 and not result.stdout, result
    assert len(lines) == 1 and all(cause in lines[0] for cause in causes), (causes, result)
    assert directory_state() == before, result
