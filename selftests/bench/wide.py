# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Time lookups of every shape through C, the command and Python, beside Open MPI.

Each case changes one thing in a base case. The sums of every run are checked against float64.
"""

import argparse
import collections
import functools
import statistics
from pathlib import Path
from typing import Iterator, NamedTuple

import numpy as np

import bench
import binding  # noqa: F401
import harness
from bench import has, rate_of
from harness import REGIMES, Runs, Table, format_ratio
from oracle import Array, Oracle
from programs import BUILD, XGATHER, lookup_command, measure, run
from python_ranks import deal, rank_and_size, timed
from ranks import run_ranks

import xgather


class Case(NamedTuple):
    bags: int = 8192
    length: int = 16  # of a bag, on average
    ids: str = "meta"
    rows: int = 100_000
    dim: int = 64
    batch: int = 128
    hosts: int = 0  # or the regime's
    mode: str = "sum"
    precision: str = "auto"
    tables: int = 1


# The bag lengths and table sizes of MLPerf's DLRM-DCNv2. Each table is cut to MLPERF_ROWS.
MLPERF_LENGTHS = [3, 2, 1, 2, 6, 1, 1, 1, 1, 7, 3, 8, 1, 6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1]
MLPERF_SIZES = [40_000_000, 39060, 17295, 7424, 20265, 3, 7122, 1543, 63, 40_000_000, 3067956,
                405282, 10, 2209, 11938, 155, 4, 976, 14, 40_000_000, 40_000_000, 40_000_000,
                590152, 12973, 108, 36]
MLPERF_ROWS = 16384
MLPERF_SAMPLES = 32  # in a batch

# Counts keep each run to a few tenths of a second.
CASES = {
    "base": Case(),
    "10x the bags": Case(bags=81920),
    "dim 1": Case(dim=1, bags=32768),
    "dim 16": Case(dim=16, bags=16384),
    "dim 128": Case(dim=128, bags=4096),
    "dim 1,024": Case(dim=1024, bags=2048, length=4, rows=10_000),
    "bags of 1": Case(length=1, bags=65536),
    "bags of 1,000": Case(length=1000, bags=2048),
    "batch 1": Case(batch=1, bags=4096),
    "batch 1,024": Case(batch=1024, bags=16384),
    "batch 8,192": Case(batch=8192, bags=131072, length=4),
    "2 hosts": Case(hosts=2),
    "4 hosts": Case(hosts=4),
    "64 hosts": Case(hosts=64),
    "10M rows of dim 16": Case(rows=10_000_000, dim=16, bags=16384),
    "no reuse": Case(ids="uniform", rows=1_000_000, bags=4096),
    "no reuse, bags of 1": Case(ids="uniform", rows=1_000_000, length=1, bags=65536),
    "MLPerf's 26 tables": Case(tables=26, rows=26 * MLPERF_ROWS, dim=128, batch=26 * MLPERF_SAMPLES,
                               bags=26 * MLPERF_SAMPLES * 16),
    "precision fixed": Case(precision="fixed"),
    "precision ieee": Case(precision="ieee"),
    "mean": Case(mode="mean"),
    "max": Case(mode="max"),
    "weights": Case(mode="weighted"),
}
INTERFACES = ["c", "command", "python"]
PERCENTILES = {"median": 50, "99th percentile": 99}
WARM_UP_BATCHES = 2
INTERFACE_RUNS = 3  # at most, of the command and of Python

# Bags a second, by regime and case. The case "latency" has the seconds of "PERCENTILE:CONTENDER".
Samples = dict[str, dict[str, Runs]]


def write_bags(case: Case, path: Path) -> Path:
    if case.tables == 1:
        run(XGATHER, "generate", "--bags", path, "--count", case.bags, "--length", case.length,
            "--rows", case.rows, "--ids", case.ids)
        return path
    random = np.random.default_rng(1)
    with path.open("w") as file:
        for _ in range(case.bags // case.batch):
            for table, (length, size) in enumerate(zip(MLPERF_LENGTHS, MLPERF_SIZES)):
                ids = random.integers(0, min(size, MLPERF_ROWS), (MLPERF_SAMPLES, length))
                np.savetxt(file, table * MLPERF_ROWS + ids, "%d")
    return path


def weights_of(offsets: Array) -> Array:
    """Those of xg_lookup.c."""
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
    return (1 + places / 16).astype(np.float32)


def bags_of(case: Case, tables: list[xgather.Table], ids: Array,
            offsets: Array) -> list[tuple[xgather.Table, Array, Array, Array | None]]:
    """A batch's bags are those of the tables in turn, in equal parts."""
    count, parts = (len(offsets) - 1) // len(tables), []
    for index, table in enumerate(tables):
        edges = offsets[index * count:][:count + 1]
        parts.append((table, ids[edges[0]:edges[-1]] % table.rows, edges - edges[0],
                      weights_of(edges) if case.mode == "weighted" else None))
    return parts


def with_python(case: Case, cells: Array,
                batches: list[tuple[Array, Array]]) -> tuple[float, list[Array]]:
    """Return the seconds taken, and the sums of each batch."""
    def steps() -> None:
        for parts, out in zip(prepared, sums):
            if case.tables == 1:
                table, ids, offsets, weights = parts[0]
                table.lookup(ids, offsets, mode=mode, weights=weights, out=out)
            else:
                np.concatenate(xgather.lookup(xgather.Bags(*part[:3]) for part in parts), out=out)

    mode = "sum" if case.mode == "weighted" else case.mode
    sums = [np.ones((len(offsets) - 1, case.dim), np.float32) for _, offsets in batches]
    with xgather.join() as job:
        tables = [xgather.Table.from_array(job, part, precision=case.precision)
                  for part in np.split(cells, case.tables)]
        prepared = [bags_of(case, tables, *batch) for batch in batches]
        return timed(job.barrier, steps), sums


class Shape(bench.Workload):
    """The peers add plain FP32 rows whatever the case, which is the least that they could do."""

    def __init__(self, case: Case, scratch: Path) -> None:
        bags = write_bags(case, scratch / f"{'-'.join(map(str, case))}.bags")
        super().__init__(bags, scratch, case.dim, case.rows)
        self.case = case
        self.mpi_command = [*self.mpi_command, "--batch", case.batch]

    def hosts(self, regime: str) -> int:
        return self.case.hosts or super().hosts(regime)

    @functools.cached_property
    def own_oracle(self) -> Oracle:
        if (self.case.mode, self.case.precision) == ("sum", "auto"):
            return self.oracle
        cells, ids = self.used_rows()
        if self.case.mode == "weighted":
            return Oracle(cells[ids] * weights_of(self.offsets)[:, None], np.arange(len(ids)),
                          self.offsets, lone_rows_exact=False)
        return Oracle(cells, ids, self.offsets, self.case.mode, self.case.precision)

    def check(self, contender: str, hosts: int) -> None:
        self.check_against(self.own_oracle if contender in INTERFACES else self.oracle, contender)

    def take_part(self) -> None:
        case, (rank, ranks) = self.case, rank_and_size()
        batches = deal(self.ids, self.offsets, case.batch)
        # Faults in the fork's pages. It is another job on other rows, so it warms no cache.
        with_python(case._replace(tables=1), np.ones((ranks, case.dim), np.float32),
                    [(ids[:offsets[1]], offsets[:2]) for ids, offsets in batches[:WARM_UP_BATCHES]
                     if len(ids)])
        seconds, sums = with_python(case, np.load(self.table, "r"), batches)
        out = np.load(self.out("python"), "r+")
        for step, rows in enumerate(sums):
            out[(step * ranks + rank) * case.batch:][:len(rows)] = rows
        if not rank:
            (self.scratch / "seconds").write_text(str(seconds))

    def run_once(self, regime: str, peers: list[str]) -> Iterator[tuple[str, float]]:
        case, hosts, links = self.case, self.hosts(regime), REGIMES[regime].options
        command = [BUILD / "xg_lookup", self.table, self.bags, self.out("c"), case.batch, case.mode,
                   case.precision, case.tables]
        yield "c", self.rate("c", measure(hosts, links, command, []))
        if "command" in peers and case.mode != "weighted":
            command = lookup_command(self.table, self.bags, self.out("command"), "--batch",
                                     case.batch, "--mode", case.mode, "--precision", case.precision)
            yield "command", self.rate("command", measure(hosts, links, command))
        if "python" in peers:
            np.save(self.out("python"), np.zeros((case.bags, case.dim), np.float32))
            report = run_ranks(hosts, links, self.take_part)
            report["bags_per_s"] = case.bags / float((self.scratch / "seconds").read_text())
            yield "python", self.rate("python", report)
        yield from self.run_mpi(regime, peers)


class Latency(Shape):
    """Every rank looks up one bag after another, and the programs in C time each call."""

    def __init__(self, case: Case, scratch: Path) -> None:
        super().__init__(case, scratch)
        self.seconds: dict[str, Runs] = collections.defaultdict(dict)

    def run_once(self, regime: str, peers: list[str]) -> Iterator[tuple[str, float]]:
        for contender, rate in super().run_once(regime, peers):
            yield contender, rate
            if contender not in INTERFACES[1:]:
                calls = np.concatenate([np.fromfile(f"{self.out(contender)}.{rank}")
                                        for rank in range(self.hosts(regime))])
                for name, percent in PERCENTILES.items():
                    self.seconds[regime].setdefault(f"{name}:{contender}", []).append(
                        np.percentile(calls, percent))


def collect(args: argparse.Namespace, scratch: Path) -> Samples:
    shapes = {name: (Latency if CASES[name].batch == 1 else Shape)(CASES[name], scratch)
              for name in args.cases}
    # The peers' work in these is that of the base case, so its runs serve.
    like_base = [name for name, shape in shapes.items() if "base" in shapes and name != "base"
                 and shape.case._replace(mode="sum", precision="auto") == CASES["base"]]
    for turn in range(args.runs):
        for name, shape in shapes.items():
            harness.progress(f"run {turn + 1}: {name}")
            for regime in args.regimes:
                peers = set() if name in like_base else {"mpi"}
                # Where the links are the limit, the interface makes no difference.
                if regime != "link" and turn < INTERFACE_RUNS:
                    peers.update(INTERFACES)
                shape.sample(regime, list(peers.intersection(args.peers)))
    for name in like_base:
        for regime in args.regimes:
            shapes[name].runs[regime].update(
                (peer, rates) for peer, rates in shapes["base"].runs[regime].items()
                if peer not in INTERFACES)
    samples = {regime: {name: shape.runs[regime] for name, shape in shapes.items()}
               for regime in args.regimes}
    for shape in shapes.values():
        if isinstance(shape, Latency):
            for regime, seconds in shape.seconds.items():
                samples[regime]["latency"] = seconds
    return samples


def latencies(runs: Runs, percentile: str) -> tuple[float, float]:
    """The seconds of xgather, and of the MPI scheme that is best at this percentile."""
    seconds = {name.partition(":")[2]: statistics.median(figures) for name, figures in runs.items()
               if name.startswith(percentile)}
    return seconds.pop("c"), min(seconds.values(), default=np.nan)


def latency_table(samples: Samples) -> Table:
    table = [["Batch of 1", "xgather, µs", "best MPI, µs", "ratio"]]
    for regime, by_case in samples.items():
        title, hosts, _ = REGIMES[regime]
        for percentile in PERCENTILES if "latency" in by_case else []:
            ours, theirs = latencies(by_case["latency"], percentile)
            table.append([f"{title}, {hosts} hosts, {percentile}", f"{ours * 1e6:,.0f}",
                          f"{theirs * 1e6:,.0f}", f"{np.ceil(100 * ours / theirs) / 100:.2f}x"])
    return table


def cells_of(regime: str, runs: Runs) -> dict[str, str]:
    def ratio(ours: str, theirs: str) -> str:
        return (format_ratio(rate_of(runs, ours) / rate_of(runs, theirs))
                if has(runs, ours, theirs) else "")

    cells = {f"{REGIMES[regime].title}: C, bags/s": f"{rate_of(runs, 'c'):,.0f}",
             "C / best MPI": ratio("c", "mpi")}
    if regime != "link":
        cells.update({"command / C": ratio("command", "c"), "Python / C": ratio("python", "c")})
    return cells


def matrix_table(samples: Samples) -> Table:
    heading, rows = ["Case"], []
    for name in next(iter(samples.values())):
        if name in CASES:
            cells = [cell for regime in samples
                     for cell in cells_of(regime, samples[regime][name]).items()]
            heading[1:] = [title for title, _ in cells]
            rows.append([name, *(text for _, text in cells)])
    return [heading, *rows]


def tables(samples: Samples) -> list[Table]:
    return [table for table in (latency_table(samples), matrix_table(samples)) if table[1:]]


def main() -> None:
    parser, cases, peers = harness.new_parser(__doc__), list(CASES), ["mpi", *INTERFACES]
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases, metavar="CASE",
                        type=lambda name: "batch 1" if name == "latency" else name,
                        help=f"default: {'; '.join(cases)}. 'latency' is 'batch 1'")
    parser.add_argument("--regimes", nargs="+", choices=REGIMES, default=["link", "wire"])
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers,
                        help="what to run beside C (default: all)")
    harness.main(parser.parse_args(), collect, tables)


if __name__ == "__main__":
    main()
