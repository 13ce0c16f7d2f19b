# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Compare xgather's sort and collectives with Open MPI and vqsort, in three link regimes.

Every figure is a median of interleaved runs, and every run's output is checked.
"""

import argparse
import collections
import functools
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterator, NamedTuple

import numpy as np

from bench import REGIMES, format_ratio, print_table
from programs import BUILD, Failed, lab_command, run, sort_command

HOSTS = 8
KEY_BITS = range(4, 33, 4)
# An all-reduce of counts beats the peer's exchange only with this many keys a rank for each count.
PEER_KEYS_PER_COUNT = {"link": 1, "wire": 4, "veth": 4}
# Open MPI's algorithms for the all-reduce and the all-to-all, of which the peer's best counts.
TUNINGS = {"default": (0, 0), "ring": (4, 2), "halving": (6, 2)}
REGIME_TUNINGS = {"link": ["ring"], "wire": ["default", "halving"], "veth": ["default", "halving"]}
LINK_GB_PER_S = 100e6 / 8 / 1e9
SECTIONS = ["sort", "collectives", "pairs", "single", "range", "size", "large"]

# GB/s of each run, by section, regime, case and contender.
Samples = dict[str, dict[str, dict[str, dict[str, list[float]]]]]


class Case(NamedTuple):
    """A sort of 2^size uniform keys below 2^bits."""

    label: str
    size: int
    bits: int = 32
    pairs: bool = False
    hosts: int = HOSTS


def cases(section: str, size: int) -> list[Case]:
    return {
        "sort": [Case(f"2^{size} keys", size)],
        "pairs": [Case(f"2^{size - 2} keys and values", size - 2, pairs=True)],
        "single": [Case(f"2^{size - 2} keys, one rank", size - 2, hosts=1)],
        "range": [Case(f"{bits} bits", size, bits) for bits in KEY_BITS],
        "size": [Case(f"2^{less} keys", less) for less in range(size - 12, size + 1, 2)],
        "large": [Case(f"2^{size + 3} keys", size + 3)],
    }[section]


def uniform_keys(size: int) -> np.ndarray:
    return np.random.default_rng(size).integers(0, 2**32, 2**size, np.uint32)


@functools.lru_cache(maxsize=None)
def sorted_keys(size: int) -> np.ndarray:
    keys = uniform_keys(size)
    keys.sort()
    return keys


class Workload:
    """The files of a case, and what NumPy makes of them."""

    def __init__(self, case: Case, scratch: Path) -> None:
        keys = uniform_keys(case.size)
        keys >>= 32 - case.bits
        self.files = [scratch / "keys.npy", scratch / "sorted.npy"]
        np.save(self.files[0], keys)
        self.expected = [sorted_keys(case.size)]
        if case.bits < 32:
            self.expected[0] = self.expected[0] >> 32 - case.bits
        if case.pairs:
            self.files += [scratch / "values.npy", scratch / "moved.npy"]
            np.save(self.files[2], np.arange(len(keys), dtype=np.uint32))
            self.expected.append(np.argsort(keys, kind="stable"))

    def warm_memory(self) -> None:
        """A hypervisor takes back idle pages, and their next use can cost more than the sort."""
        np.ones(min(3 * self.expected[0].nbytes * len(self.expected), 2**31), np.uint8)

    def check(self, contender: str) -> None:
        for path, expected in zip(self.files[1::2], self.expected):
            if not np.array_equal(np.load(path, mmap_mode="r"), expected):
                raise Failed(f"{contender}: {path.name} differs from NumPy's")
            path.unlink()


def run_ours(regime: str, hosts: int, command: list[object]) -> dict[str, Any]:
    return json.loads(run(*lab_command(hosts, REGIMES[regime][2], command)))


def run_peer(regime: str, hosts: int, tuning: str, command: list[object]) -> dict[str, Any]:
    settings = zip(["use_dynamic_rules", "allreduce_algorithm", "alltoallv_algorithm"],
                   [1, *TUNINGS[tuning]])
    environment = [f"OMPI_MCA_coll_tuned_{name}={value}" for name, value in settings]
    options = [*REGIMES[regime][2], "--switch", "bridge", "--mpi"]
    return json.loads(run(*lab_command(hosts, options, ["env", *environment, *command])))


def time_sort(regime: str, case: Case, workload: Workload) -> Iterator[tuple[str, float]]:
    workload.warm_memory()
    result = run_ours(regime, case.hosts,
                      [*sort_command(*workload.files), "--key-bits", case.bits, "--json"])
    workload.check("xgather")
    yield "xgather", result["gb_per_s"]
    yield "memory", result["peak_bytes"] / (result["largest_share"] * (8 if case.pairs else 4))
    counting = not case.pairs and (2**case.bits * PEER_KEYS_PER_COUNT[regime]
                                   <= 2**case.size / case.hosts)
    command = [BUILD / "mpi_sort", "counts" if counting else "exchange", case.bits, *workload.files]
    tunings = REGIME_TUNINGS[regime]
    if counting and case.bits <= 8 or case.hosts == 1:
        tunings = ["default"]
    for tuning in tunings:
        workload.warm_memory()
        result = run_peer(regime, case.hosts, tuning, command)
        workload.check("MPI sort")
        yield tuning, result["gb_per_s"]


def time_section(section: str, regime: str, args: argparse.Namespace,
                 scratch: Path) -> Iterator[tuple[str, str, float]]:
    if section == "collectives":
        for _ in range(args.runs):
            for call, rate in run_ours(regime, HOSTS, [BUILD / "xg_collectives"]).items():
                yield call, "xgather", rate
            for tuning in REGIME_TUNINGS[regime]:
                rates = run_peer(regime, HOSTS, tuning, [BUILD / "mpi_collectives"])
                yield from ((call, tuning, rate) for call, rate in rates.items())
        return
    for case in cases(section, args.size - 2 if regime == "link" else args.size):
        workload = Workload(case, scratch)
        for _ in range(1 if section == "large" else args.runs):
            for contender, value in time_sort(regime, case, workload):
                yield case.label, contender, value


def regimes_of(section: str, chosen: list[str] | None) -> list[str]:
    if section in ("single", "large"):
        return ["veth"]
    return chosen or (["link", "veth"] if section in ("range", "size") else list(REGIMES))


def collect(args: argparse.Namespace, scratch: Path) -> Samples:
    samples: Samples = {section: {} for section in args.sections}
    for section in args.sections:
        for regime in regimes_of(section, args.regimes):
            print(f"{section}: {REGIMES[regime][0]}", file=sys.stderr)
            by_case = samples[section][regime] = collections.defaultdict(dict)
            for label, contender, value in time_section(section, regime, args, scratch):
                by_case[label].setdefault(contender, []).append(value)
            for runs in by_case.values():
                runs["peer"] = max((runs[name] for name in TUNINGS if name in runs),
                                   key=statistics.median)
    return samples


def remark(regime: str, label: str, runs: dict[str, list[float]]) -> str:
    if regime == "link" and label == "alltoallv":
        return f"{statistics.median(runs['xgather']) / LINK_GB_PER_S:.1%} of the link"
    return f"peak {max(runs['memory']):.2f}x a share" if "memory" in runs else ""


def table_rows(samples: Samples) -> Iterator[list[str]]:
    for section, by_regime in samples.items():
        yield [f"{section}, GB/s", "xgather", "peer", "ratio", ""]
        for regime, by_case in by_regime.items():
            for label, runs in by_case.items():
                ours, theirs = statistics.median(runs["xgather"]), statistics.median(runs["peer"])
                yield [f"  {REGIMES[regime][0]}: {label}", f"{ours:#.3g}", f"{theirs:#.3g}",
                       format_ratio(ours / theirs), remark(regime, label, runs)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS[:4],
                        help="default: the first four; large is one run, and takes 20 GB")
    parser.add_argument("--regimes", nargs="+", choices=REGIMES,
                        help="default: all, but link and veth for range and size")
    parser.add_argument("--runs", type=int, default=5, help="of each (default: 5)")
    parser.add_argument("--size", type=int, default=27, choices=range(16, 28), metavar="N",
                        help="sort 2^N keys, and a quarter of that link-bound (default: 27)")
    parser.add_argument("--scratch", default="/dev/shm", help="for files (default: /dev/shm)")
    parser.add_argument("--plots", type=Path, help="draw range and size in this directory")
    parser.add_argument("--samples", type=Path, help="save every run's GB/s here, as JSON")
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    try:
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            samples = collect(args, Path(scratch))
    except (Failed, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    print_table(list(table_rows(samples)))
    if args.samples:
        args.samples.write_text(json.dumps(samples, indent=1) + "\n")
    if args.plots:
        from plots import draw
        for section in {"range", "size"} & set(samples):
            draw(samples[section], section, args.plots / f"sort-{section}.svg")


if __name__ == "__main__":
    main()
