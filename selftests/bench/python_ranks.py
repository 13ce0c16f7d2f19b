# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the ranks that are written in Python share."""

import os
import time
from typing import Callable

from oracle import Array


def rank_and_size() -> tuple[int, int]:
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def deal(ids: Array, offsets: Array, batch: int) -> list[tuple[Array, Array]]:
    """This rank's ids and offsets for each step. The last may have no bags."""
    (rank, ranks), bags, batches = rank_and_size(), len(offsets) - 1, []
    for step in range(0, bags, batch * ranks):
        edges = offsets[min(step + rank * batch, bags):][:batch + 1]
        batches.append((ids[edges[0]:edges[-1]].copy(), edges - edges[0]))
    return batches


def timed(barrier: Callable[[], object], steps: Callable[[], object]) -> float:
    barrier()
    start = time.monotonic()
    steps()
    barrier()
    seconds = time.monotonic() - start
    # Keeps what follows off the cores until rank 0 has read the clock.
    barrier()
    return seconds
