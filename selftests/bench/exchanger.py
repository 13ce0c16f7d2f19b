# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Compare xgather's sort and collectives with Open MPI and vqsort, in four link regimes.

Every figure is a median of interleaved runs, and every run's output is checked.
"""

import argparse
import collections
import functools
import json
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

import numpy as np

import harness
from harness import (ON_BRIDGE, PROGRAMS, REGIMES, Runs, Table, best, format_number, format_ratio,
                     on_tuned_tcp, variants)
from programs import Failed, lab_command, run, sort_command

HOSTS = 8
OWN_REGIMES = ["link", "wire", "jumbo", "veth"]
KEY_BITS = [8, 16, 20, 24, 32]  # the sorts change their methods between 16 and 24
# An all-reduce of counts beats the peer's exchange only with this many keys a rank for each count.
PEER_KEYS_PER_COUNT = {"link": 1, "wire": 4, "jumbo": 4, "veth": 4}
# Open MPI's numbered algorithms, and whether its ranks poll or sleep. The peer's best counts.
PAIRWISE = ["OMPI_MCA_coll_tuned_use_dynamic_rules=1", "OMPI_MCA_coll_tuned_alltoallv_algorithm=2"]
ALGORITHMS: dict[str, list[str]] = {
    "default": [],
    "ring": [*PAIRWISE, "OMPI_MCA_coll_tuned_allreduce_algorithm=4",
             "OMPI_MCA_coll_tuned_allgather_algorithm=4", "OMPI_MCA_coll_tuned_bcast_algorithm=3",
             "OMPI_MCA_coll_tuned_bcast_algorithm_segmentsize=8192"],
    "halving": [*PAIRWISE, "OMPI_MCA_coll_tuned_allreduce_algorithm=6"]}
WAITS: dict[str, list[str]] = {"": [], "-polling": ["BENCH_MPI_YIELDS=1"]}
# The bytes are those of a rank's vector, or in an all-to-all of what it sends to each other rank.
COLLECTIVES = {"allreduce, 4 MB of floats": 4 << 20, "alltoallv, 1 MB a pair": 1 << 20,
               "allgather, 512 KB a rank": 512 << 10, "allreduce, 64 KB of floats": 64 << 10,
               "alltoallv, 8 KB a pair": 8 << 10, "broadcast, 512 KB": 512 << 10}
WITHOUT_AVX512 = ["GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F"]
CHUNK_KEYS = 2**16
MOST_TRIAL_KEYS = 2**24
PLOTTED = ["range", "size"]
SECTIONS = ["sort", "collectives", "pairs", "wide", "single", *PLOTTED, "large"]

# GB/s, by section, regime and case. "memory" is the peak over a rank's share of the data.
Samples = dict[str, dict[str, dict[str, Runs]]]
# The label of a case, a contender, and its figure in one run.
Sample = tuple[str, str, float]


class Case(NamedTuple):
    """A sort of uniform keys below 2^bits."""

    label: str
    keys: int
    bits: int = 32
    pairs: bool = False
    hosts: int = HOSTS
    prefix: Sequence[str] = ()  # of both contenders' commands


def cases(section: str, size: int) -> list[Case]:
    plain = Case(f"2^{size} keys", 2**size)
    narrow = plain._replace(label=f"{plain.label}, AVX-512 off", prefix=["env", *WITHOUT_AVX512])
    single = Case(f"2^{size - 2} keys on one rank", 2**(size - 2), hosts=1)
    return {
        "sort": [plain, narrow] if "avx512f" in Path("/proc/cpuinfo").read_text() else [plain],
        "wide": [Case(f"2^{size - 3} keys of 64 bits", 2**(size - 3), 64)],
        "pairs": [Case(f"2^{size - 3} keys and values", 2**(size - 3), pairs=True)],
        "single": [single._replace(label=f"{single.label}, against vqsort"),
                   single._replace(label=f"{single.label} and core",
                                   prefix=["taskset", "-c", "0"])],
        "range": [Case(f"{bits} bits, 2^{size} keys", 2**size, bits) for bits in KEY_BITS],
        "size": [Case(f"2^{less} keys", 2**less) for less in range(size - 8, size + 1, 2)],
        "large": [Case(f"2^{size + 3} keys", 2**(size + 3))],
    }[section]


def uniform_keys(count: int, bits: int = 32) -> np.ndarray:
    return np.random.default_rng(count).integers(0, 2**bits, count, np.dtype(f"uint{bits}"))


@functools.lru_cache(maxsize=None)
def sorted_keys(count: int, bits: int) -> np.ndarray:
    keys = uniform_keys(count, bits)
    keys.sort()
    return keys


@functools.lru_cache(maxsize=None)
def stable_order(count: int) -> np.ndarray:
    return np.argsort(uniform_keys(count), kind="stable").astype(np.uint32)


class Workload:
    """The files of a case, and what NumPy makes of them."""

    def __init__(self, case: Case, scratch: Path) -> None:
        width = max(case.bits, 32)
        keys = uniform_keys(case.keys, width)
        keys >>= keys.dtype.type(width - case.bits)
        self.files = [scratch / "keys.npy", scratch / "sorted.npy"]
        np.save(self.files[0], keys)
        self.expected = [sorted_keys(case.keys, width)]
        if case.bits < 32:
            self.expected[0] = self.expected[0] >> 32 - case.bits
        if case.pairs:
            self.files += [scratch / "values.npy", scratch / "moved.npy"]
            np.save(self.files[2], np.arange(len(keys), dtype=np.uint32))
            self.expected.append(stable_order(case.keys))

    def warm_memory(self) -> None:
        """A hypervisor takes back idle pages, and their next use can cost more than the sort."""
        np.ones(min(3 * sum(path.stat().st_size for path in self.files[::2]), 2**31), np.uint8)

    def check(self, contender: str) -> None:
        for path, expected in zip(self.files[1::2], self.expected):
            if not np.array_equal(np.load(path, mmap_mode="r"), expected):
                raise Failed(f"{contender}: {path.name} differs from NumPy's")
            path.unlink()


class LargeWorkload(Workload):
    """Checked for order and by a hash of the keys, since NumPy would take minutes to sort them."""

    def __init__(self, case: Case, scratch: Path) -> None:
        self.files = [scratch / "keys.npy", scratch / "sorted.npy"]
        np.save(self.files[0], uniform_keys(case.keys))
        self.hash, _ = self.survey(self.files[0])

    @staticmethod
    def survey(path: Path) -> tuple[int, bool]:
        """A hash that ignores the keys' order, and whether they rise."""
        keys, total, rising = np.load(path, mmap_mode="r"), 0, True
        for first in range(0, len(keys), CHUNK_KEYS):
            chunk = np.asarray(keys[first:first + CHUNK_KEYS + 1])
            rising = rising and bool((chunk[:-1] <= chunk[1:]).all())
            wide = chunk[:CHUNK_KEYS].astype(np.uint64) + np.uint64(1)
            mixed = wide * np.uint64(0x9E3779B97F4A7C15)
            total += int(np.dot(mixed, mixed >> np.uint64(29)))
        return total % 2**64, rising

    def check(self, contender: str) -> None:
        if self.survey(self.files[1]) != (self.hash, True):
            raise Failed(f"{contender}: the output is not the keys in order")
        self.files[1].unlink()


def tunings_of(regime: str) -> dict[str, list[str]]:
    return {f"mpi/{name}{wait}": [*ALGORITHMS[name], *settings]
            for name in (["ring"] if regime == "link" else ["default", "halving"])
            for wait, settings in WAITS.items()}


def run_mpi(regime: str, hosts: int, settings: list[str], command: Sequence[object]) -> str:
    return run(*lab_command(hosts, [*REGIMES[regime].options, *ON_BRIDGE, "--mpi"],
                            on_tuned_tcp("env", *settings, *command)))


def time_our_sort(regime: str, case: Case, workload: Workload) -> Iterator[tuple[str, float]]:
    workload.warm_memory()
    result = json.loads(run(*lab_command(
        case.hosts, REGIMES[regime].options,
        [*case.prefix, *sort_command(*workload.files), "--key-bits", case.bits, "--json"])))
    workload.check("xgather")
    yield "xgather", result["gb_per_s"]
    item_bytes = 8 if case.pairs or case.bits > 32 else 4
    yield "memory", result["peak_bytes"] / (result["largest_share"] * item_bytes)


def peer_counts(regime: str, case: Case) -> bool:
    return not case.pairs and 2**case.bits * PEER_KEYS_PER_COUNT[regime] <= case.keys // case.hosts


def time_their_sort(regime: str, case: Case, workload: Workload, settings: list[str]) -> float:
    method = "counts" if peer_counts(regime, case) else "exchange"
    workload.warm_memory()
    result = json.loads(run_mpi(regime, case.hosts, settings, [
        *case.prefix, PROGRAMS / "mpi_sort", method, case.bits, *workload.files]))
    workload.check("MPI sort")
    return float(result["gb_per_s"])


@functools.lru_cache(maxsize=None)
def best_tuning(regime: str, trial: Case, scratch: Path) -> list[str]:
    workload = Workload(trial, scratch)
    return max(tunings_of(regime).values(),
               key=lambda settings: time_their_sort(regime, trial, workload, settings))


def tune_their_sort(regime: str, case: Case, scratch: Path) -> list[str]:
    """One run with each tuning picks the peer's. Cases that make the same calls share a trial."""
    if case.hosts == 1:
        return []
    if peer_counts(regime, case):
        return best_tuning(regime, case, scratch)
    return best_tuning(regime, Case("", min(case.keys, MOST_TRIAL_KEYS)), scratch)


def time_collectives(regime: str) -> Iterator[Sample]:
    """The ranks check the results."""
    words = [word for label, size in COLLECTIVES.items() for word in (label.split(",")[0], size)]
    outputs = {"xgather": run(*lab_command(HOSTS, REGIMES[regime].options,
                                           [PROGRAMS / "xg_collectives", *words]))}
    for tuning, settings in tunings_of(regime).items():
        outputs[tuning] = run_mpi(regime, HOSTS, settings, [PROGRAMS / "mpi_collectives", *words])
    for contender, output in outputs.items():
        for (label, size), seconds in zip(COLLECTIVES.items(), output.split(), strict=True):
            sent = size * (HOSTS - 1 if label.startswith("alltoallv") else 1)
            yield label, contender, sent / float(seconds) / 1e9


def time_section(section: str, regime: str, args: argparse.Namespace,
                 scratch: Path) -> Iterator[Sample]:
    if section == "collectives":
        for _ in range(args.runs):
            yield from time_collectives(regime)
        return
    for case in cases(section, args.size - 2 if regime == "link" else args.size):
        tuning = None if section == "large" else tune_their_sort(regime, case, scratch)
        workload = (LargeWorkload if section == "large" else Workload)(case, scratch)
        for _ in range(1 if section == "large" else args.runs):
            for contender, value in time_our_sort(regime, case, workload):
                yield case.label, contender, value
            if tuning is not None:
                yield case.label, "mpi", time_their_sort(regime, case, workload, tuning)


def regimes_of(section: str, chosen: list[str] | None) -> list[str]:
    if section in ("single", "large"):
        return ["veth"]
    return chosen or (["link", "wire"] if section in PLOTTED else OWN_REGIMES)


def collect(args: argparse.Namespace, scratch: Path) -> Samples:
    samples: Samples = {section: {} for section in args.sections}
    for section in args.sections:
        for regime in regimes_of(section, args.regimes):
            harness.progress(f"{section}: {REGIMES[regime].title}")
            by_case = samples[section][regime] = collections.defaultdict(dict)
            for label, contender, value in time_section(section, regime, args, scratch):
                by_case[label].setdefault(contender, []).append(value)
    return samples


def each_case(samples: Samples) -> Iterator[tuple[str, str, Runs]]:
    for by_regime in samples.values():
        for regime, by_case in by_regime.items():
            for label, runs in by_case.items():
                yield regime, label, runs


def ratio(runs: Runs) -> float:
    return best(runs, "xgather") / best(runs, "mpi")


def tables(samples: Samples) -> list[Table]:
    table = [["GB/s", "xgather", "peer", "ratio", "peak memory / share"]]
    for regime, label, runs in each_case(samples):
        peer = ([format_number(best(runs, "mpi")), format_ratio(ratio(runs))]
                if variants(runs, "mpi") else ["", ""])
        table.append([f"{REGIMES[regime].title}: {label}", format_number(best(runs, "xgather")),
                      *peer, f"{max(runs['memory']):.2f}" if "memory" in runs else ""])
    return [table]


def parse_arguments() -> argparse.Namespace:
    parser = harness.new_parser(__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS[:5],
                        help="default: the first five; large is one run, with no peer, in 16 GB")
    parser.add_argument("--regimes", nargs="+", choices=OWN_REGIMES,
                        help="default: all, but link and wire for range and size")
    parser.add_argument("--size", type=int, default=27, choices=range(16, 28), metavar="N",
                        help="sort 2^N keys, and a quarter of that link-bound (default: 27)")
    parser.add_argument("--plots", type=Path, help="draw range and size in this directory")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    samples = harness.main(args, collect, tables)
    if args.plots:
        import plots
        plots.save(plots.of_sorts(samples), args.plots)


if __name__ == "__main__":
    main()
