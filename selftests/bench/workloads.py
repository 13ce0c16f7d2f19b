# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The workloads, the files in which contenders get them, and the check of what they return."""

import ctypes
import functools
import hashlib
import struct
import tempfile
from pathlib import Path
from typing import Iterator, NamedTuple

import numpy as np

from harness import PROGRAMS
from oracle import Array, read_bags
from programs import XGATHER, Failed, run

# Inputs and the peers' plans are kept here between runs.
CACHE = PROGRAMS / "cache"
MODES = ["sum", "mean", "max"]
# In the order of enum xg_precision: the relative and the absolute error that an addition may make.
PRECISIONS = {"auto": (2.0 ** -24, 0), "fixed": (2.0 ** -24, 2.0 ** -24), "ieee": (2.0 ** -24, 0),
              "half": (2.0 ** -8, 2.0 ** -126)}
LEARNING_RATE = 2.0 ** -7  # inputs.h has it too
META_SAMPLES = 65536  # over which Meta measured its reuse


class TableSpec(NamedTuple):
    rows: int
    length: int  # of a bag: the mean with one table, and exact with several


class Workload(NamedTuple):
    """A sample has one bag for each table. In a step, each host takes a batch of samples."""

    tables: tuple[TableSpec, ...] = (TableSpec(100_000, 16),)
    samples: int = 8192
    warm_samples: int = 0  # that come before those, untimed
    dim: int = 64
    batch: int = 128
    ids: str = "meta"
    trace: Path | None = None  # in place of generated bags
    mode: str = "sum"
    weighted: bool = False
    precision: str = "auto"
    training: bool = False
    hosts: int = 0  # or the regime's
    # For contenders with no cache, whose steps are all alike:
    most_warm_steps: int | None = None
    most_samples: int = 0  # time only evenly spaced steps that have this many


# MLPerf's DLRM-DCNv2.
MLPERF_ROWS = [40_000_000, 39060, 17295, 7424, 20265, 3, 7122, 1543, 63, 40_000_000, 3067956,
               405282, 10, 2209, 11938, 155, 4, 976, 14, 40_000_000, 40_000_000, 40_000_000,
               590152, 12973, 108, 36]
MLPERF_LENGTHS = [3, 2, 1, 2, 6, 1, 1, 1, 1, 7, 3, 8, 1, 6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1]


def dlrm(lengths: list[int]) -> Workload:
    return Workload(tuple(TableSpec(min(rows, 1_000_000), length)
                          for rows, length in zip(MLPERF_ROWS, lengths)), 4096, 4096, dim=128)


def shape(samples: int = 32768, rows: int = 100_000, length: int = 16) -> Workload:
    return Workload((TableSpec(rows, length),), samples)


GIANT = Workload((TableSpec(4_000_000, 16),), 65536, 65536)
# As large as a real trace, with as many rows as it names.
GENERATED = shape(65536, 150_000)
GROUPS = {
    "giant": {"giant-128": GIANT, "giant-2048": GIANT._replace(batch=2048)},
    "dlrm": {"dlrm-multi-hot": dlrm(MLPERF_LENGTHS), "dlrm-one-hot": dlrm([1] * 26)},
    "generated": {"generated": GENERATED},
    "binding": {"binding-128": shape()._replace(warm_samples=2048),
                "binding-8192": shape(131072, length=4)._replace(batch=8192, warm_samples=65536)},
    # Each changes one thing in the base, and has enough bags for about a tenth of a second.
    "shapes": {
        "base": shape(),
        "dim 1": shape()._replace(dim=1),
        "dim 16": shape()._replace(dim=16),
        "dim 128": shape(16384)._replace(dim=128),
        "dim 1,024": shape(8192, 10_000, 4)._replace(dim=1024),
        "bags of 1": shape(131072, length=1),
        "bags of 1,000": shape(2048, length=1000),
        "batch 1": shape(4096)._replace(batch=1),
        "batch 1,024": shape()._replace(batch=1024),
        "batch 8,192": shape(131072, length=4)._replace(batch=8192),
        "2 hosts": shape()._replace(hosts=2),
        "4 hosts": shape()._replace(hosts=4),
        "64 hosts": shape(16384)._replace(hosts=64),
        "200 tables on 64 hosts": Workload((TableSpec(10_000, 2),) * 200, 1024, dim=16, batch=16,
                                           hosts=64),
        "10M rows of dim 16": shape(rows=10_000_000)._replace(dim=16),
        "no reuse": shape(16384, 1_000_000)._replace(ids="uniform"),
        "no reuse, bags of 1": shape(131072, 1_000_000, 1)._replace(ids="uniform"),
        "precision fixed": shape()._replace(precision="fixed"),
        "mean": shape()._replace(mode="mean"),
        "max": shape()._replace(mode="max"),
        "weights": shape()._replace(weighted=True),
    },
}


def traces(path: Path | None) -> dict[str, Workload]:
    if not path:
        return {"generated-trace": GENERATED}
    files = [path] if path.is_file() else sorted(path.glob("*.bags"))
    if not files:
        raise Failed(f"{path}: no .bags files there")
    return {file.stem: Workload(trace=file.resolve()) for file in files}


def generate(count: int, rows: int, length: int, ids: str, seed: int) -> tuple[Array, Array]:
    with tempfile.TemporaryDirectory() as directory:
        files = Path(directory, "ids.npy"), Path(directory, "offsets.npy")
        run(XGATHER, "generate", "--indices", files[0], "--offsets", files[1], "--count", count,
            "--rows", rows, "--length", length, "--ids", ids, "--seed", seed)
        return np.load(files[0]).astype(np.int32), np.load(files[1])


@functools.lru_cache(maxsize=None)
def read_trace(path: Path) -> tuple[int, Array, Array]:
    try:
        ids, offsets = read_bags(path)
    except (ValueError, OverflowError) as error:
        raise Failed(f"{path}: {error}") from error
    if not ids.size or ids.min() < 0 or ids.max() >= 2 ** 31:
        raise Failed(f"{path}: has no row ids, or one that is negative or beyond 2^31")
    return int(ids.max()) + 1, ids, offsets


@functools.lru_cache(maxsize=None)
def generated_bags(tables: tuple[TableSpec, ...], samples: int,
                   ids: str) -> list[tuple[int, Array, Array]]:
    if len(tables) == 1:
        return [(tables[0].rows, *generate(samples, *tables[0], ids, 1))]
    # A part of as many samples as Meta's, so that the skew doesn't depend on the length of a run.
    return [(rows, generate(max(samples, META_SAMPLES) * length, rows, 1, ids,
                            seed)[0][:samples * length].copy(), np.arange(samples + 1) * length)
            for seed, (rows, length) in enumerate(tables, 1)]


def bags_of(workload: Workload) -> list[tuple[int, Array, Array]]:
    """Each table's rows, ids and offsets."""
    if workload.trace:
        return [read_trace(workload.trace)]
    return generated_bags(workload.tables, workload.warm_samples + workload.samples, workload.ids)


def steps_of(workload: Workload, samples: int) -> tuple[list[range], list[range]]:
    """The samples of each warming step, and of each timed one."""
    def cut(first: int, end: int) -> list[range]:
        return [range(start, min(start + size, end)) for start in range(first, end, size)]

    size = workload.hosts * workload.batch
    timed = cut(workload.warm_samples, samples)
    every = max(len(timed) // -(-(workload.most_samples or samples) // size), 1)
    return cut(0, workload.warm_samples)[:workload.most_warm_steps], timed[every // 2::every]


def dealt(workload: Workload, step: range, ids: Array,
          offsets: Array) -> Iterator[tuple[Array, Array]]:
    """Each host's offsets and ids in a step."""
    for host in range(workload.hosts):
        first = min(step.start + host * workload.batch, step.stop)
        edges = offsets[first:min(first + workload.batch, step.stop) + 1]
        yield edges - edges[0], ids[edges[0]:edges[-1]]


def read_back(workload: Workload, ids: Array) -> Iterator[tuple[Array, Array]]:
    """One more step, whose bags have every row that training changes, once each."""
    rows, bags = np.unique(ids), workload.hosts * workload.batch
    # In this order a bag's rows mostly share their owner, which keeps the step short.
    rows = rows[np.argsort(rows % workload.hosts, kind="stable")]
    return dealt(workload, range(bags), rows, np.arange(bags + 1) * len(rows) // bags)


def write_inputs(workload: Workload, path: Path) -> None:
    """inputs.h and inputs.c describe the file."""
    tables = bags_of(workload)
    warm, timed = steps_of(workload, len(tables[0][2]) - 1)
    by_table = [[batch for step in warm + timed for batch in dealt(workload, step, ids, offsets)]
                + list(read_back(workload, ids) if workload.training else [])
                for _, ids, offsets in tables]
    share = sum(rows for rows, _, _ in tables) * workload.dim * 4 // workload.hosts
    head = struct.pack("11Q2d", workload.hosts, len(tables), workload.dim, workload.batch,
                       len(warm), len(timed), workload.training, share, MODES.index(workload.mode),
                       workload.weighted, list(PRECISIONS).index(workload.precision),
                       *PRECISIONS[workload.precision])
    for (rows, _, offsets), batches in zip(tables, by_table):
        head += struct.pack("2Qd", rows, max(len(ids) for _, ids in batches),
                            offsets[-1] / (len(offsets) - 1))
    entries, words, sample = [], [], 0
    position = len(head) + 24 * len(tables) * len(by_table[0])
    for batch in zip(*by_table):
        for offsets, ids in batch:
            entries.append((len(offsets) - 1, sample, position))
            words += [offsets, ids]
            position += 4 * (len(offsets) + len(ids))
        sample += entries[-1][0]
    partial = path.with_suffix(".partial")
    partial.write_bytes(head + np.array(entries, np.uint64).tobytes()
                        + np.concatenate(words).astype(np.int32).tobytes())
    partial.rename(path)


@functools.lru_cache(maxsize=None)
def native() -> ctypes.CDLL:
    library = ctypes.CDLL(str(PROGRAMS / "libinputs.so"))
    library.check_sums.restype = ctypes.c_char_p
    library.count_traffic.restype = ctypes.c_size_t
    return library


def digest(*parts: object) -> str:
    """A name that changes with the parts, and with the contents of those that are files."""
    return hashlib.sha256(b"".join(part.read_bytes() if isinstance(part, Path)
                                   else repr(part).encode() for part in parts)).hexdigest()[:16]


class Inputs:
    """The file of a workload whose hosts are set."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.path = CACHE / f"{digest(workload, workload.trace, Path(__file__))}.inputs"
        if not self.path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            write_inputs(workload, self.path)
        self.file = np.memmap(self.path, np.uint8, "r")
        words = self.file[:len(self.file) // 8 * 8].view(np.int64)
        tables, self.warm_steps, self.timed_steps, self.cache_bytes = words[[1, 4, 5, 7]].tolist()
        self.rows = words[13:][:3 * tables:3].tolist()
        steps = self.warm_steps + self.timed_steps + workload.training
        # By step, host and table: the bags, their first sample, and their place in the file.
        self.entries = words[13 + 3 * tables:][:steps * workload.hosts * tables * 3].reshape(
            steps, workload.hosts, tables, 3)
        self.timed_bags = int(self.entries[self.warm_steps:][:self.timed_steps, :, :, 0].sum())
        self.sums_shape = int(self.entries[:, :, 0, 0].sum()), tables * workload.dim

    def bags(self, step: int, host: int) -> list[tuple[Array, Array]]:
        """Each table's ids and offsets."""
        bags = []
        for count, _, position in self.entries[step, host]:
            words = self.file[position:].view(np.int32)
            bags.append((np.array(words[count + 1:][:words[count]]), np.array(words[:count + 1])))
        return bags

    def cells(self, table: int) -> Array:
        rows, dim = self.rows[table], self.workload.dim
        cells = np.empty((rows, dim), np.float32)
        native().fill_cells(self.file.ctypes, struct.pack("6Q", table, 0, 1, rows, 0, dim),
                            cells.ctypes)
        return cells

    def gradient(self, host: int) -> Array:
        gradient = np.empty((self.workload.batch, self.sums_shape[1]), np.float32)
        native().fill_gradient(self.file.ctypes, ctypes.c_size_t(host), gradient.ctypes)
        return gradient

    def check(self, who: str, sums: Array) -> None:
        if sums.size != np.prod(self.sums_shape):
            raise Failed(f"{who}: {sums.size} floats, for sums of the shape {self.sums_shape}")
        verdict = native().check_sums(self.file.ctypes, sums.ctypes)
        if verdict:
            raise Failed(f"{who}: {verdict.decode()}")


@functools.lru_cache(maxsize=None)
def inputs_of(workload: Workload) -> Inputs:
    return Inputs(workload)
