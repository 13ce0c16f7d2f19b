# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Compare xgather's sort and collectives with Open MPI and vqsort, in three link regimes.

Every figure is a median of interleaved runs, and every run's output is checked.
"""

import argparse
import collections
import functools
import json
from pathlib import Path
from typing import Container, Iterator, NamedTuple

import numpy as np

import harness
from harness import (REGIMES, Runs, Table, best, format_number, format_ratio, is_beaten, run_mpi,
                     variants)
from programs import BUILD, Failed, lab_command, run, sort_command

HOSTS = 8
KEY_BITS = range(4, 33, 4)
# An all-reduce of counts beats the peer's exchange only with this many keys a rank for each count.
PEER_KEYS_PER_COUNT = {"link": 1, "wire": 4, "veth": 4}
# Open MPI's algorithms, of which the peer's best counts.
TUNINGS: dict[str, dict[str, int]] = {
    "mpi/default": {}, "mpi/ring": {"allreduce": 4, "alltoallv": 2},
    "mpi/halving": {"allreduce": 6, "alltoallv": 2}}
UNSHAPED_TUNINGS = ["mpi/default", "mpi/halving"]
# Of a rank's vector, and of what it sends to each other rank.
COLLECTIVE_BYTES = {"allreduce": 4 << 20, "alltoallv": 1 << 20}
COLLECTIVE_LABELS = {"allreduce": "allreduce, 4 MB of floats",
                     "alltoallv": "alltoallv, 1 MB a pair"}
CHUNK_KEYS = 2**16
PLOTTED = ["range", "size"]
SECTIONS = ["sort", "collectives", "pairs", "single", *PLOTTED, "large"]

# GB/s, by section, regime and case. "memory" is the peak over a rank's share of the data.
Samples = dict[str, dict[str, dict[str, Runs]]]


class Case(NamedTuple):
    """A sort of uniform keys below 2^bits."""

    label: str
    keys: int
    bits: int = 32
    pairs: bool = False
    hosts: int = HOSTS


def cases(section: str, size: int) -> list[Case]:
    return {
        "sort": [Case(f"2^{size} keys", 2**size)],
        "pairs": [Case(f"2^{size - 2} keys and values", 2**(size - 2), pairs=True)],
        "single": [Case(f"2^{size - 2} keys on one rank, against vqsort", 2**(size - 2), hosts=1)],
        "range": [Case(f"{bits} bits, 2^{size} keys", 2**size, bits) for bits in KEY_BITS],
        "size": [Case(f"2^{less} keys", 2**less) for less in range(size - 8, size + 1, 2)],
        "large": [Case(f"2^{size + 3} keys", 2**(size + 3))],
    }[section]


def uniform_keys(count: int) -> np.ndarray:
    return np.random.default_rng(count).integers(0, 2**32, count, np.uint32)


@functools.lru_cache(maxsize=None)
def sorted_keys(count: int) -> np.ndarray:
    keys = uniform_keys(count)
    keys.sort()
    return keys


@functools.lru_cache(maxsize=None)
def stable_order(count: int) -> np.ndarray:
    return np.argsort(uniform_keys(count), kind="stable").astype(np.uint32)


class Workload:
    """The files of a case, and what NumPy makes of them."""

    def __init__(self, case: Case, scratch: Path) -> None:
        keys = uniform_keys(case.keys)
        keys >>= 32 - case.bits
        self.files = [scratch / "keys.npy", scratch / "sorted.npy"]
        np.save(self.files[0], keys)
        self.expected = [sorted_keys(case.keys)]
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


def tunings_of(regime: str) -> list[str]:
    return ["mpi/ring"] if regime == "link" else UNSHAPED_TUNINGS


def time_sort(regime: str, case: Case, workload: Workload,
              dropped: Container[str] = ()) -> Iterator[tuple[str, float]]:
    workload.warm_memory()
    result = json.loads(run(*lab_command(
        case.hosts, REGIMES[regime].options,
        [*sort_command(*workload.files), "--key-bits", case.bits, "--json"])))
    workload.check("xgather")
    yield "xgather", result["gb_per_s"]
    yield "memory", result["peak_bytes"] / (result["largest_share"] * (8 if case.pairs else 4))
    counting = not case.pairs and (2**case.bits * PEER_KEYS_PER_COUNT[regime]
                                   <= case.keys / case.hosts)
    command = [BUILD / "mpi_sort", "counts" if counting else "exchange", case.bits, *workload.files]
    untuned = counting and case.bits <= 8 or case.hosts == 1
    for tuning in ["mpi/default"] if untuned else tunings_of(regime):
        if tuning in dropped:
            continue
        workload.warm_memory()
        result = json.loads(run_mpi(regime, case.hosts, TUNINGS[tuning], command))
        workload.check("MPI sort")
        yield tuning, result["gb_per_s"]


def time_collectives(regime: str, sizes: dict[str, int]) -> Iterator[tuple[str, str, float]]:
    """Yield each call, contender and seconds. The ranks check the results."""
    words = [word for pair in sizes.items() for word in pair]
    outputs = {"xgather": run(*lab_command(HOSTS, REGIMES[regime].options,
                                           [BUILD / "xg_collectives", *words]))}
    for tuning in tunings_of(regime):
        outputs[tuning] = run_mpi(regime, HOSTS, TUNINGS[tuning],
                                  [BUILD / "mpi_collectives", *words])
    for contender, output in outputs.items():
        for call, seconds in zip(sizes, output.split(), strict=True):
            yield call, contender, float(seconds)


def time_section(section: str, regime: str, args: argparse.Namespace,
                 scratch: Path) -> Iterator[tuple[str, str, float]]:
    if section == "collectives":
        for _ in range(args.runs):
            for call, contender, seconds in time_collectives(regime, COLLECTIVE_BYTES):
                sent = COLLECTIVE_BYTES[call] * (HOSTS - 1 if call == "alltoallv" else 1)
                yield COLLECTIVE_LABELS[call], contender, sent / seconds / 1e9
        return
    for case in cases(section, args.size - 2 if regime == "link" else args.size):
        workload = (LargeWorkload if section == "large" else Workload)(case, scratch)
        runs: Runs = {}
        for _ in range(1 if section == "large" else args.runs):
            dropped = [name for name in TUNINGS if section == "large" or section in PLOTTED
                       and is_beaten(runs.get(name, []), variants(runs, "mpi"))]
            for contender, value in time_sort(regime, case, workload, dropped):
                runs.setdefault(contender, []).append(value)
                yield case.label, contender, value


def regimes_of(section: str, chosen: list[str] | None) -> list[str]:
    if section in ("single", "large"):
        return ["veth"]
    return chosen or (["link", "veth"] if section in PLOTTED else list(REGIMES))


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
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS[:4],
                        help="default: the first four; large is one run, with no peer, in 16 GB")
    parser.add_argument("--regimes", nargs="+", choices=REGIMES,
                        help="default: all, but link and veth for range and size")
    parser.add_argument("--size", type=int, default=27, choices=range(16, 28), metavar="N",
                        help="sort 2^N keys, and a quarter of that link-bound (default: 27)")
    parser.add_argument("--plots", type=Path, help="draw range and size in this directory")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    samples = harness.main(args, collect, tables)
    if args.plots:
        from plots import draw_sorts
        draw_sorts(samples, args.plots)


if __name__ == "__main__":
    main()
