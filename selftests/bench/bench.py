# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Compare xgather's lookups with per-row get and Open MPI, in three link regimes.

Every figure is a median of interleaved runs. Each run of xgather has a new fabric, so a cold
cache, and the sums of every run are checked against float64.
"""

import argparse
import collections
import functools
import json
import statistics
from pathlib import Path
from typing import Any, Iterator

import numpy as np

import harness
from harness import REGIMES, Runs, Table, best, format_ratio, generate_table, is_beaten, variants
from oracle import Array, Mismatch, Oracle, read_bags
from programs import BUILD, XGATHER, Failed, lookup_command, measure, run

# The lab's options and the lookup's.
LOOKUPS: dict[str, tuple[list[str], list[str]]] = {
    "xgather": ([], []),
    "barrier": ([], ["--barrier"]),
    "small-cache": (["--cache-lines", "8192"], []),
    "per-row": (["--switch", "bridge"], ["--per-row"]),
}
# The peers that count at the best of several schemes.
SCHEMES = {"mpi": ["partial", "distinct"], "mpi-cache": ["cached"],
           "gloo": ["gloo-partial", "gloo-distinct"]}
# On shaped links the pairwise all-to-all is 10-25% faster than Open MPI's own choice, and on some
# workloads the linear one beats it. On fast links none measured better than the default.
TUNINGS = {"link": {"": {"alltoallv": 2}, "/linear": {"alltoallv": 1}}}
# Link-bound runs differ by about a tenth, so a scheme that is this far behind another stays there.
HOPELESS = 1.3
GENERATED = {
    "short-bags": ["--count", 65536, "--length", 4],
    "meta-reuse": ["--count", 32768, "--length", 16],
    "large-table": ["--count", 65536, "--length", 16, "--rows", 1000000],
    "no-reuse": ["--count", 16384, "--length", 16, "--rows", 1000000, "--ids", "uniform"],
}

# Bags a second, by regime and workload.
Samples = dict[str, dict[str, Runs]]


class Workload:
    """A file of bags, with a generated table to fit it."""

    peers = ["per-row", "mpi", "mpi-cache", "barrier", "small-cache"]
    other_peers: list[str] = []  # which run only on request
    regimes = list(REGIMES)
    # A row's title, what it measures, and what against if it is a ratio.
    rows = [("xgather, bags/s", "xgather", ""), ("best MPI, bags/s", "mpi", ""),
            ("xgather / per-row get", "xgather", "per-row"),
            ("xgather / best MPI", "xgather", "mpi"),
            ("xgather / MPI + host cache", "xgather", "mpi-cache"),
            ("barrier each batch / best MPI", "barrier", "mpi"),
            ("8,192 lines / per-row get", "small-cache", "per-row"),
            ("8,192 lines / best MPI", "small-cache", "mpi")]
    mpi_command: list[object] = [BUILD / "mpi_lookup"]

    def __init__(self, bags: Path, scratch: Path, dim: int = 64, table_rows: int = 0) -> None:
        self.bags, self.scratch = bags, scratch
        try:
            self.ids, self.offsets = read_bags(bags)
        except ValueError as error:
            raise Failed(f"{bags}: {error}") from error
        if not self.ids.size or self.ids.min() < 0:
            raise Failed(f"{bags}: has no row ids, or a negative one")
        self.table = generate_table(scratch, table_rows or self.ids.max() + 1, dim)
        self.runs: dict[str, Runs] = collections.defaultdict(dict)

    def used_rows(self) -> tuple[Array, Array]:
        """The rows that occur, and ids among those. They spare the oracle a large table."""
        rows, places = np.unique(self.ids, return_inverse=True)
        return np.load(self.table, "r")[rows], places

    @functools.cached_property
    def oracle(self) -> Oracle:
        return Oracle(*self.used_rows(), self.offsets)

    def hosts(self, regime: str) -> int:
        return REGIMES[regime].hosts

    def out(self, contender: str) -> Path:
        return self.scratch / f"{contender.replace('/', '-')}.npy"

    def check_against(self, oracle: Oracle, contender: str) -> None:
        try:
            oracle.check(np.load(self.out(contender)))
        except Mismatch as error:
            raise Failed(f"{contender} on {self.bags.name}: {error}") from error
        self.out(contender).unlink()

    def check(self, contender: str, hosts: int) -> None:
        self.check_against(self.oracle, contender)

    def rate(self, contender: str, report: dict[str, Any]) -> float:
        if report["proof_failures"]:
            raise Failed(f"{contender} on {self.bags.name}: proofs failed on a clean fabric")
        return float(report["bags_per_s"])

    def sample(self, regime: str, peers: list[str]) -> None:
        for contender, rate in self.run_once(regime, peers):
            self.check(contender, self.hosts(regime))
            self.runs[regime].setdefault(contender, []).append(rate)

    def run_once(self, regime: str, peers: list[str]) -> Iterator[tuple[str, float]]:
        for name, (fabric, options) in LOOKUPS.items():
            if name in peers or name == "xgather":
                command = lookup_command(self.table, self.bags, self.out(name), *options)
                report = measure(self.hosts(regime), REGIMES[regime].options + fabric, command)
                yield name, self.rate(name, report)
        yield from self.run_mpi(regime, peers)

    def worth_running(self, regime: str, peer: str, contender: str) -> bool:
        """Shaped runs are slow and steady, so there a peer's losing schemes are dropped."""
        runs = self.runs[regime]
        return regime != "link" or contender not in runs or not (
            max(runs[contender]) * HOPELESS < rate_of(runs, peer)
            or is_beaten(runs[contender], variants(runs, *SCHEMES.get(peer, []))))

    def run_mpi(self, regime: str, peers: list[str]) -> Iterator[tuple[str, float]]:
        for tuning, algorithms in TUNINGS.get(regime, {"": {}}).items():
            outputs = [word for peer in ("mpi", "mpi-cache") if peer in peers
                       for scheme in SCHEMES[peer]
                       if self.worth_running(regime, peer, scheme + tuning)
                       for word in (scheme, self.out(scheme + tuning))]
            if outputs:
                lines = harness.run_mpi(regime, self.hosts(regime), algorithms,
                                        [*self.mpi_command, self.table, self.bags, *outputs])
                for result in map(json.loads, lines.splitlines()):
                    yield result["scheme"] + tuning, result["bags_per_s"]


def trace_files(traces: Path | None, scratch: Path) -> list[Path]:
    if not traces:
        for name, options in GENERATED.items():
            run(XGATHER, "generate", "--bags", scratch / f"{name}.bags", *options)
        return [scratch / f"{name}.bags" for name in GENERATED]
    files = [traces] if traces.is_file() else sorted(traces.glob("*.bags"))
    if not files:
        raise Failed(f"{traces}: no .bags files there")
    return files


def collect(kind: type[Workload], args: argparse.Namespace, scratch: Path) -> Samples:
    samples: Samples = {regime: {} for regime in args.regimes}
    for bags in trace_files(args.traces, scratch):
        workload = kind(bags, scratch)
        for regime in args.regimes:
            harness.progress(f"{bags.stem}: {REGIMES[regime].title}")
            for _ in range(args.runs):
                workload.sample(regime, args.peers)
            samples[regime][bags.stem] = workload.runs[regime]
    return samples


def rate_of(runs: Runs, peer: str) -> float:
    return best(runs, *SCHEMES.get(peer, [peer]))


def has(runs: Runs, *peers: str) -> bool:
    return all(variants(runs, *SCHEMES.get(peer, [peer])) for peer in peers if peer)


def ratios(by_workload: dict[str, Runs], ours: str, theirs: str) -> dict[str, float]:
    return {name: rate_of(runs, ours) / rate_of(runs, theirs) for name, runs in by_workload.items()}


def tables(kind: type[Workload], samples: Samples) -> Iterator[Table]:
    for regime, by_workload in samples.items():
        title, hosts, _ = REGIMES[regime]
        table = [[f"{title}, {hosts} hosts", *by_workload, "geomean"]]
        for label, ours, theirs in kind.rows:
            if not all(has(runs, ours, theirs) for runs in by_workload.values()):
                continue
            if theirs:
                figures = list(ratios(by_workload, ours, theirs).values())
                cells = map(format_ratio, [*figures, statistics.geometric_mean(figures)])
                table.append([label, *cells])
            else:
                table.append([label, *(f"{rate_of(runs, ours):,.0f}"
                                       for runs in by_workload.values()), ""])
        yield table


def add_traces_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--traces", type=Path,
                        help="a .bags file or a directory of them (default: generated ones)")


def main(kind: type[Workload], description: str) -> None:
    parser = harness.new_parser(description)
    add_traces_option(parser)
    parser.add_argument("--regimes", nargs="+", choices=REGIMES, default=kind.regimes)
    parser.add_argument("--peers", nargs="*", choices=kind.peers + kind.other_peers,
                        default=kind.peers,
                        help=f"what to run beside xgather (default: {' '.join(kind.peers)})")
    harness.main(parser.parse_args(), functools.partial(collect, kind),
                 functools.partial(tables, kind))


if __name__ == "__main__":
    main(Workload, __doc__)
