# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Compare xgather's lookups with per-row get and Open MPI, in three link regimes.

Every figure is a median of interleaved runs. Each run of xgather has a new fabric, so a cold
cache, and the sums of every run are checked against float64.
"""

import argparse
import collections
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from oracle import Mismatch, Oracle, read_bags
from programs import BUILD, XGATHER, Failed, lab_command, lookup_command, measure, run

# Title, hosts and the lab's options.
REGIMES: dict[str, tuple[str, int, list[str]]] = {
    "link": ("Link-bound, 100 Mbit/s", 16, ["--rate", "100mbit"]),
    "wire": ("Wire frames", 8, ["--offload", "off"]),
    "veth": ("Open veth", 8, []),
}
# The lab's options and the lookup's.
LOOKUPS: dict[str, tuple[list[str], list[str]]] = {
    "xgather": ([], []),
    "barrier": ([], ["--barrier"]),
    "small-cache": (["--cache-lines", "8192"], []),
    "per-row": (["--switch", "bridge"], ["--per-row"]),
}
MPI_SCHEMES = {"mpi": ["partial", "distinct"], "mpi-cache": ["cached"]}
# Pairwise exchange is 10-25% faster than Open MPI's own choice on shaped links, and slower on fast
# ones, where no other algorithm measured better than the default.
MPI_TUNING = {"link": ["OMPI_MCA_coll_tuned_use_dynamic_rules=1",
                       "OMPI_MCA_coll_tuned_alltoallv_algorithm=2"]}
# On some workloads the linear algorithm beats it, so both run.
LINEAR = ["OMPI_MCA_coll_tuned_use_dynamic_rules=1", "OMPI_MCA_coll_tuned_alltoallv_algorithm=1"]
# A row's title, what it measures, and what against.
RATIOS = [
    ("xgather / per-row get", "xgather", "per-row"),
    ("xgather / best MPI", "xgather", "mpi"),
    ("xgather / MPI + host cache", "xgather", "cached"),
    ("barrier per batch / best MPI", "barrier", "mpi"),
    ("8,192 lines / per-row get", "small-cache", "per-row"),
    ("8,192 lines / best MPI", "small-cache", "mpi"),
]
RATES = [("xgather", "xgather"), ("per-row get", "per-row"), ("MPI, partial sums", "partial"),
         ("MPI, distinct rows", "distinct"), ("MPI + host cache", "cached")]
GENERATED = {
    "short-bags": ["--count", 65536, "--length", 4],
    "meta-reuse": ["--count", 32768, "--length", 16],
    "large-table": ["--count", 65536, "--length", 16, "--rows", 1000000],
    "no-reuse": ["--count", 16384, "--length", 16, "--rows", 1000000, "--ids", "uniform"],
}

# Bags a second in each run, by regime, contender and workload.
Samples = dict[str, dict[str, dict[str, list[float]]]]


class Workload:
    """A file of bags, with a generated table of dim 64 to fit it."""

    peers = ["per-row", *MPI_SCHEMES, "barrier", "small-cache"]
    regimes = list(REGIMES)
    ratios, rates = RATIOS, RATES
    mpi_program = "mpi_lookup"
    checked = "Every sum of every run was checked."

    def __init__(self, bags: Path, scratch: Path) -> None:
        self.bags, self.scratch, self.table = bags, scratch, scratch / "table.npy"
        try:
            ids, offsets = read_bags(bags)
        except ValueError as error:
            raise Failed(f"{bags}: {error}") from error
        if not ids.size or ids.min() < 0:
            raise Failed(f"{bags}: has no row ids, or a negative one")
        run(XGATHER, "generate", "--table", self.table, "--rows", ids.max() + 1, "--dim", 64)
        self.oracle = Oracle(np.load(self.table), ids, offsets)

    def out(self, contender: str) -> Path:
        return self.scratch / f"{contender}.npy"

    def check(self, contender: str, hosts: int) -> None:
        try:
            self.oracle.check(np.load(self.out(contender)))
        except Mismatch as error:
            raise Failed(f"{contender} on {self.bags.name}: {error}") from error
        self.out(contender).unlink()

    def rate(self, contender: str, report: dict[str, Any]) -> float:
        if report["proof_failures"]:
            raise Failed(f"{contender} on {self.bags.name}: proofs failed on a clean fabric")
        return float(report["bags_per_s"])

    def run_once(self, regime: str, peers: list[str]) -> Iterator[tuple[str, float]]:
        _, hosts, links = REGIMES[regime]
        for name, (fabric, options) in LOOKUPS.items():
            if name in peers or name == "xgather":
                command = lookup_command(self.table, self.bags, self.out(name), *options)
                yield name, self.rate(name, measure(hosts, links + fabric, command))
        yield from self.run_peers(regime, peers)

    def run_peers(self, regime: str, peers: list[str]) -> Iterator[tuple[str, float]]:
        yield from self.run_mpi(regime, peers, MPI_TUNING.get(regime, []))
        if regime in MPI_TUNING:
            yield from self.run_mpi(regime, peers, LINEAR, "-linear")

    def run_mpi(self, regime: str, peers: list[str], tuning: list[str],
                variant: str = "") -> Iterator[tuple[str, float]]:
        _, hosts, links = REGIMES[regime]
        outputs = [word for peer in peers for scheme in MPI_SCHEMES.get(peer, [])
                   for word in (scheme, self.out(scheme + variant))]
        if outputs:
            command = ["env", *tuning, BUILD / self.mpi_program, self.table,
                       self.bags, *outputs]
            lines = run(*lab_command(hosts, links + ["--switch", "bridge", "--mpi"], command))
            for result in map(json.loads, lines.splitlines()):
                yield result["scheme"] + variant, result["bags_per_s"]


def generate_traces(directory: Path) -> Path:
    for name, options in GENERATED.items():
        run(XGATHER, "generate", "--bags", directory / f"{name}.bags", *options)
    return directory


def collect(kind: type[Workload], args: argparse.Namespace, scratch: Path) -> Samples:
    samples: Samples = {regime: collections.defaultdict(dict) for regime in args.regimes}
    traces = args.traces or generate_traces(scratch)
    files = [traces] if traces.is_file() else sorted(traces.glob("*.bags"))
    if not files:
        raise Failed(f"{traces}: no .bags files there")
    for bags in files:
        workload = kind(bags, scratch)
        for regime in args.regimes:
            print(f"{bags.stem}: {REGIMES[regime][0]}", file=sys.stderr)
            for _ in range(args.runs):
                for contender, rate in workload.run_once(regime, args.peers):
                    workload.check(contender, REGIMES[regime][1])
                    samples[regime][contender].setdefault(bags.stem, []).append(rate)
    return samples


def medians(samples: dict[str, dict[str, list[float]]]) -> dict[str, list[float]]:
    rates = {contender: [statistics.median(runs) for runs in files.values()]
             for contender, files in samples.items()}
    # A contender that was also run as NAME-VARIANT counts at its best on each workload.
    for variant in samples:
        name = variant.rpartition("-")[0]
        if name in ("partial", "distinct", "cached"):
            rates[name] = [max(pair) for pair in zip(rates[name], rates[variant])]
    if "partial" in rates:
        rates["mpi"] = [max(pair) for pair in zip(rates["partial"], rates["distinct"])]
    return rates


def format_ratio(ratio: float) -> str:
    """Round down, so that a near miss never shows as a target met."""
    return f"{math.floor(ratio * 100) / 100:.2f}x"


def table_rows(kind: type[Workload], samples: Samples) -> Iterator[list[str]]:
    for regime, by_contender in samples.items():
        title, hosts, _ = REGIMES[regime]
        names, rates = list(by_contender["xgather"]), medians(by_contender)
        yield [f"{title}, {hosts} hosts", *names, "geomean", "worst"]
        for label, ours, theirs in kind.ratios:
            if ours in rates and theirs in rates:
                ratios = [a / b for a, b in zip(rates[ours], rates[theirs])]
                summary = [statistics.geometric_mean(ratios), min(ratios)]
                yield [f"  {label}", *map(format_ratio, ratios + summary)]
        for label, contender in kind.rates:
            if contender in rates:
                yield [f"  bags/s: {label}", *(f"{rate:,.0f}" for rate in rates[contender]), "", ""]


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    for label, *cells in rows:
        line = "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        print(line if label.startswith(" ") else f"\n{line}")


def parse_arguments(kind: type[Workload], description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--traces", type=Path,
                        help="a .bags file or a directory of them (default: generated ones)")
    parser.add_argument("--regimes", nargs="+", choices=REGIMES, default=kind.regimes)
    parser.add_argument("--peers", nargs="*", choices=kind.peers, default=kind.peers,
                        help="what to run beside xgather (default: all)")
    parser.add_argument("--runs", type=int, default=5, help="of each (default: 5)")
    parser.add_argument("--samples", type=Path, help="save every run's bags/s here, as JSON")
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    return args


def main(kind: type[Workload], description: str) -> None:
    args = parse_arguments(kind, description)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            samples = collect(kind, args, Path(scratch))
    except Failed as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    print_table(list(table_rows(kind, samples)))
    print(f"\nEach figure is the median of {args.runs}. {kind.checked}")
    if args.samples:
        args.samples.write_text(json.dumps(samples, indent=1) + "\n")


if __name__ == "__main__":
    main(Workload, __doc__)
