# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Lays a workload's tables out for the peers, in every way that is worth a trial.

A table is copied to every host, or cut into groups of rows and slices of columns. A peer that may
have a cache may instead spend that memory on a second replica of all the tables, so that each half
of the hosts keeps to itself. Bytes are counted by the MPI peer's own router, caches included.
"""

import ctypes
import functools
import itertools
import math
import struct
from typing import Iterator, NamedTuple

import numpy as np

from oracle import Array
from workloads import Inputs, native

SLICES = 1, 2, 4, 8, 16
# No piece may exceed a host's even share by more, so a lone table spans all hosts, as a large
# table must.
IMBALANCE = 1.25
HEADERS = 1514 / 1460  # Ethernet, IP and TCP, on full frames
MESSAGE_BYTES = 130  # the headers of its last frame, Open MPI's own, and an ack
# The values of alone_from (see router.h) among which a plan's tables may choose.
UNCACHED_SCHEMES = (0,), (1,), (0, 1, 2, 3, 5)
CACHED_SCHEMES = (1,), (2,), (1, 2, 3, 5, 9, 17)


class Layout(NamedTuple):
    groups: int = 1
    alone_from: int = 0
    cache_lines: int = 0
    slices: int = 0  # or a copy on every host
    owners: tuple[int, ...] = ()


class Plan(NamedTuple):
    link_bytes: float  # for each sample of a host, on the link that the step waits for
    layouts: tuple[Layout, ...]
    replicas: int = 1

    def text(self) -> str:
        """As layout.h reads it."""
        return " ".join([str(self.replicas), *(str(number) for layout in self.layouts
                                               for number in (*layout[:4], *layout.owners))])

    def summary(self) -> str:
        def words(layout: Layout) -> str:
            way = {0: "sums", 1: "distinct rows"}.get(layout.alone_from,
                                                      f"rows from use {layout.alone_from}")
            return f"{layout.groups}x{layout.slices} {way}" if layout.slices else "copied"

        kinds = sorted(map(words, self.layouts))
        return ", ".join(f"{kinds.count(kind)} {kind}" if len(kinds) > 1 else kind
                         for kind in dict.fromkeys(kinds)) + ", twice" * (self.replicas == 2)


class Choice(NamedTuple):
    layout: Layout
    loads: Array  # for each piece and sample: the bytes of its requests, and of its answers
    total: float
    largest: float


@functools.lru_cache(maxsize=None)
def traffic(inputs: Inputs, table: int, groups: int, alone_from: int, lines: int) -> Array:
    counts = np.zeros((groups, 2))
    samples: int = native().count_traffic(inputs.file.ctypes, ctypes.c_size_t(table),
                                          struct.pack("3Q", groups, alone_from, lines),
                                          counts.ctypes)
    return counts / samples


@functools.lru_cache(maxsize=None)
def choices(inputs: Inputs, hosts: int, table: int, slices: int, alone_from: int,
            lines: int) -> list[Choice]:
    dim = inputs.workload.dim
    fewest_pieces = inputs.rows[table] * hosts / sum(inputs.rows) / IMBALANCE
    found = []
    for groups in sorted({hosts // slices, *(2 ** power for power in range(9))}):
        if dim % slices == 0 and fewest_pieces <= groups * slices <= hosts:
            loads = np.repeat(traffic(inputs, table, groups, alone_from, lines), slices, axis=0)
            loads[:, 1] *= 4 * dim // slices * (1 + inputs.workload.training)
            found.append(Choice(Layout(groups, alone_from, lines, slices), loads, loads.sum(),
                                loads.sum(axis=1).max()))
    return found


def place(inputs: Inputs, hosts: int, chosen: dict[int, Choice]) -> Plan:
    """Give the busiest pieces to the idlest hosts."""
    workload, layouts = inputs.workload, [Layout()] * len(inputs.rows)
    loads = np.zeros((hosts, 2))
    for table, choice in sorted(chosen.items(), key=lambda item: -item[1].largest):
        owners = np.argsort(loads.sum(axis=1), kind="stable")[:len(choice.loads)]
        loads[owners] += choice.loads
        layouts[table] = choice.layout._replace(owners=tuple(owners.tolist()))
    # The busiest owner takes every other host's requests, and then sends the answers.
    busiest = loads.max(axis=0).sum() * (hosts - 1) * HEADERS
    messages = (2 + workload.training) * (hosts - 1) * MESSAGE_BYTES
    copied_rows = sum(rows for rows, layout in zip(inputs.rows, layouts) if not layout.slices)
    all_reduce = workload.training * 2 * copied_rows * workload.dim * 4 * HEADERS
    return Plan(busiest + (messages + all_reduce) / workload.batch, tuple(layouts),
                workload.hosts // hosts)


def balanced(inputs: Inputs, hosts: int, options: dict[int, list[Choice]]) -> Iterator[Plan]:
    """The plan with the least traffic, and the one whose busiest link has the least."""
    def within(limit: float) -> Plan:
        return place(inputs, hosts, {
            table: min(some, key=lambda choice: (max(choice.largest, limit), round(choice.total, 3),
                                                 len(choice.loads)))
            for table, some in options.items()})

    mean_load = sum(min(choice.total for choice in some)
                    for some in options.values()) / hosts
    yield within(math.inf)
    yield min((within(mean_load * 2 ** (step / 3)) for step in range(6, -7, -1)),
              key=lambda plan: round(plan.link_bytes))


def spare_memory(inputs: Inputs, cached: bool) -> Iterator[dict[int, int]]:
    """Ways to spend the budget: the cache lines of each table that is not copied."""
    workload = inputs.workload
    budget = inputs.cache_bytes // (4 * workload.dim)
    order = np.argsort(inputs.rows, kind="stable")
    rows = np.array(inputs.rows)[order]
    if workload.training:
        # Every step all-reduces a copy's gradient, so only a table smaller than a batch can gain.
        counts = {0, np.count_nonzero((rows <= workload.batch) & (rows.cumsum() <= budget))}
    else:
        counts = {np.count_nonzero(rows.cumsum() <= budget // part)
                  for part in ((1, 4) if cached else (1,))}
    for copies in sorted(counts):
        left, lines = (budget - rows[:copies].sum()) * cached, {}
        ids = {table: traffic(inputs, table, 1, 1, 0)[0, 1] for table in order[copies:].tolist()}
        for table in list(ids):
            lines[table] = int(min(left * ids[table] // sum(ids.values()), inputs.rows[table]))
            left -= lines[table]
            del ids[table]
        yield lines


def plans(inputs: Inputs, cached: bool = False, for_torchrec: bool = False) -> list[Plan]:
    """Those with the fewest bytes come first. On CPUs, TorchRec can only split columns."""
    found: dict[str, Plan] = {}
    all_hosts = inputs.workload.hosts
    schemes = [(0,)] if for_torchrec else CACHED_SCHEMES if cached else UNCACHED_SCHEMES
    ways = list(itertools.product([all_hosts], spare_memory(inputs, cached), schemes, SLICES))
    if cached and all_hosts % 2 == 0:
        ways += itertools.product([all_hosts // 2], [dict.fromkeys(range(len(inputs.rows)), 0)],
                                  UNCACHED_SCHEMES, SLICES)
    for hosts, lines, scheme, most in ways:
        options = {table: [choice for slices in SLICES if slices <= most for alone_from in scheme
                           for choice in choices(inputs, hosts, table, slices, alone_from,
                                                 lines[table])
                           if choice.layout.groups == 1 or not for_torchrec] for table in lines}
        if all(options.values()):
            found.update((plan.text(), plan) for plan in balanced(inputs, hosts, options))
    return sorted(found.values())
