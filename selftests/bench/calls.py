# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Time every call but the lookup, and starting up, on one input and on ten times as much.

Each goes through every interface that has it, and Open MPI if it has the like. Every run's output
is checked.
"""

import argparse
import collections
import json
import statistics
import sys
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy as np

import bench
import binding  # noqa: F401
import exchanger
import harness
from harness import REGIMES, Runs, Table, format_number, generate_table, variants
from oracle import Array
from programs import BUILD, Failed, lab_command, lookup_command, run
from python_ranks import timed
from ranks import run_ranks

import xgather

REGIME = "wire"
_, HOSTS, LINKS = REGIMES[REGIME]
SCALES = 1, 10
# The inputs at scale 1.
ROWS, DIM, BYTES, KEYS = 65536, 64, 65536, 2 ** 20
# These are xg_table_calls.c's.
BAG, RATE = 16, 0.125
TABLE_CALLS = ["create a table", "load", "replace rows", "update, SGD", "update, Adagrad", "save"]
COLLECTIVES = ["allreduce", "alltoallv", "allgather", "broadcast", "barrier"]
BARRIERS = 20
PYTHON_START_UP = """import numpy, sys, xgather
with xgather.join() as job:
    sums = xgather.Table.from_file(job, sys.argv[1]).lookup([[0]])
    job.rank or numpy.save(sys.argv[2], sums)"""
CONTENDERS = {"c": "C", "command": "command", "python": "Python", "mpi": "MPI"}

# Seconds, by call and scale.
Samples = dict[str, dict[str, Runs]]
# A call, a contender and its seconds.
Timings = Iterator[tuple[str, str, float]]


def in_python(scratch: Path, function: Callable[[xgather.Job], list[float]]) -> list[float]:
    """Return what the function does on rank 0."""
    def take_part() -> None:
        with xgather.join() as job:
            seconds = function(job)
            if not job.rank:
                (scratch / "seconds").write_text(json.dumps(seconds))

    run_ranks(HOSTS, LINKS, take_part)
    return list(json.loads((scratch / "seconds").read_text()))


def named_rows(rows: int, rank: int) -> Array:
    count = rows // HOSTS // BAG // 4 * BAG
    return rank * count // 2 + np.arange(count)


def change_table(job: xgather.Job, first: Path, loaded: Path, saved: Path) -> list[float]:
    cells = np.load(first, "r")
    tables: list[xgather.Table] = []
    ids, shard = named_rows(len(cells), job.rank), cells[job.rank::HOSTS].copy()
    values, state = shard[:len(ids)].copy(), np.zeros(len(shard), np.float32)

    def update(optimiser: xgather.SGD | xgather.RowwiseAdagrad) -> None:
        bags = xgather.Bags(tables[0], ids.reshape(-1, BAG))
        tables[0].update([(bags, values[:len(bags)])], optimiser)

    return [timed(job.barrier, call) for call in (
        lambda: tables.append(xgather.Table(job, len(cells), DIM, shard)),
        lambda: tables[0].load(loaded), lambda: tables[0].replace(ids, values),
        lambda: update(xgather.SGD(RATE)), lambda: update(xgather.RowwiseAdagrad(RATE, state)),
        lambda: tables[0].save(saved))]


def changed(first: Array, table: Array) -> Array:
    gradient = np.zeros((named_rows(len(table), HOSTS - 1)[-1] + 1, DIM))
    for rank in range(HOSTS):
        ids = named_rows(len(table), rank)
        table[ids] = values = first[rank::HOSTS][:len(ids)]
        gradient[ids] += np.repeat(values[:len(ids) // BAG], BAG, axis=0)
    adagrad = gradient / np.sqrt(np.mean(gradient ** 2, axis=1, keepdims=True))
    table[:len(gradient)] -= RATE * (gradient + adagrad)
    return table


def table_calls(scale: int, runs: int, scratch: Path) -> Timings:
    first, loaded = (generate_table(scratch, ROWS * scale, DIM, seed) for seed in (1, 2))
    files = first, loaded, scratch / "saved.npy"
    expected = changed(np.load(first, "r"), np.load(loaded))
    contenders: dict[str, Callable[[], list[float]]] = {
        "c": lambda: list(map(float, run(*lab_command(
            HOSTS, LINKS, [BUILD / "xg_table_calls", *files])).split())),
        "python": lambda: in_python(scratch, lambda job: change_table(job, *files))}
    for name, contender in [*contenders.items()] * runs:
        yield from zip(TABLE_CALLS, [name] * len(TABLE_CALLS), contender())
        if not np.abs(np.load(files[2], "r") - expected).max() < 1e-4:
            raise Failed(f"{name}: the saved table is wrong")
        files[2].unlink()


def exchange(job: xgather.Job, size: int) -> list[float]:
    """The calls of exchanger/collectives.c. Of two rounds, the second counts."""
    def repeat_barrier() -> None:
        for _ in range(BARRIERS - 1):
            job.barrier()

    for seed in 0, 1:
        # By sender and receiver.
        cells = np.random.default_rng(seed).random((HOSTS, HOSTS, size // 4), np.float32)
        own, copy = cells[job.rank], cells[job.rank, 0].copy()
        got: list[Any] = []
        seconds = [timed(job.barrier, lambda: got.append(call())) for call in (
            lambda: xgather.allreduce(job, own[0]), lambda: xgather.alltoall(job, list(own)),
            lambda: xgather.allgather(job, own[0]), lambda: xgather.broadcast(job, copy))]
        if not (np.allclose(got[0], cells[:, 0].sum(axis=0), rtol=0, atol=1e-5)
                and np.array_equal(got[1], cells[:, job.rank])
                and np.array_equal(got[2], cells[:, 0]) and np.array_equal(copy, cells[0, 0])):
            raise Failed("a collective call's result is wrong")
    return [*seconds, timed(job.barrier, repeat_barrier) / BARRIERS]


def collectives(scale: int, runs: int, scratch: Path) -> Timings:
    for _ in range(runs):
        for call, name, seconds in exchanger.time_collectives(
                REGIME, dict.fromkeys(COLLECTIVES, BYTES * scale)):
            yield call, "c" if name == "xgather" else name, seconds
        yield from zip(COLLECTIVES, ["python"] * len(COLLECTIVES),
                       in_python(scratch, lambda job: exchange(job, BYTES * scale)))


def sort_share(job: xgather.Job, workload: exchanger.Workload) -> list[float]:
    keys = np.array_split(np.load(workload.files[0], "r"), HOSTS)[job.rank].copy()
    seconds = timed(job.barrier, lambda: xgather.sort(job, keys))
    if not np.array_equal(keys, np.array_split(workload.expected[0], HOSTS)[job.rank]):
        raise Failed("the sorted keys differ from NumPy's")
    return [seconds]


def sorts(scale: int, runs: int, scratch: Path) -> Timings:
    """The command's timed region is one call from C."""
    case = exchanger.Case("", KEYS * scale)
    workload = exchanger.Workload(case, scratch)
    for _ in range(runs):
        for name, rate in exchanger.time_sort(REGIME, case, workload):
            if name != "memory":
                yield "sort", "command" if name == "xgather" else name, 4e-9 * case.keys / rate
        yield "sort", "python", in_python(scratch, lambda job: sort_share(job, workload))[0]


def process_seconds(options: list[str], command: list[object]) -> float:
    """From the start of the first rank to the end of the last."""
    script = 'date +%s.%N; "$@" >/dev/null && date +%s.%N'
    output = run(*lab_command(HOSTS, LINKS + options, ["sh", "-c", script, "sh", *command]))
    return float(np.ptp(np.array(output.split(), float)))


def start_ups(scale: int, runs: int, scratch: Path) -> Timings:
    """Whole processes that load a table and look up one bag."""
    (scratch / "one.bags").write_text("0\n")
    workload = bench.Workload(scratch / "one.bags", scratch, DIM, ROWS * scale)
    files = workload.table, workload.bags, workload.out("one")
    commands: dict[str, list[object]] = {
        "c": [BUILD / "xg_lookup", *files, 1, "sum", "auto", 1],
        "command": lookup_command(*files),
        "python": [sys.executable, "-B", "-c", PYTHON_START_UP, *files[::2]],
        "mpi": [BUILD / "mpi_lookup", *files[:2], "partial", files[2]]}
    for _ in range(runs):
        for name, command in commands.items():
            options = ["--switch", "bridge", "--mpi"] if name == "mpi" else []
            yield "start up", name, process_seconds(options, command)
            workload.check("one", HOSTS)


GROUPS = {"start-up": start_ups, "table": table_calls, "collectives": collectives, "sort": sorts}


def collect(args: argparse.Namespace, scratch: Path) -> Samples:
    samples: Samples = collections.defaultdict(lambda: collections.defaultdict(dict))
    for group in args.groups:
        harness.progress(group)
        for scale in SCALES:
            for call, contender, seconds in GROUPS[group](scale, args.runs, scratch):
                samples[call][f"{scale}x"].setdefault(contender, []).append(seconds)
    return samples


def fastest(runs: Runs) -> dict[str, float]:
    """The median seconds of each contender that ran, at its best tuning."""
    return {name: min(statistics.median(seconds) for seconds in variants(runs, name))
            for name in CONTENDERS if variants(runs, name)}


def tables(samples: Samples) -> list[Table]:
    table = [["Milliseconds at 1x → 10x", *CONTENDERS.values()]]
    for call, by_scale in samples.items():
        scales = [fastest(runs) for runs in by_scale.values()][:1 if call == "barrier" else None]
        table.append([call, *(" → ".join(format_number(1e3 * seconds[name])
                                         for seconds in scales if name in seconds)
                              for name in CONTENDERS)])
    return [table]


def main() -> None:
    parser = harness.new_parser(__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    harness.main(parser.parse_args(), collect, tables)


if __name__ == "__main__":
    main()
