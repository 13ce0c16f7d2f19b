# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the benchmarks share: the link regimes, their command line, and their samples and tables."""

import argparse
import json
import math
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterable, NamedTuple

from programs import BUILD, Failed


PROGRAMS = BUILD / "bench"


class Regime(NamedTuple):
    title: str
    hosts: int
    options: list[str]  # of the lab

    @property
    def shaped(self) -> bool:
        return "--rate" in self.options


REGIMES = {
    "link": Regime("Link-bound", 16, ["--rate", "100mbit"]),
    "large": Regime("Large", 64, ["--rate", "10mbit"]),
    "wire": Regime("Wire frames", 8, ["--offload", "off"]),
    "jumbo": Regime("Jumbo", 8, ["--offload", "off", "--mtu", "9000"]),
    "veth": Regime("Open veth", 8, ["--nominal-rate", "10gbit"]),
    "queues": Regime("Four queues", 8, ["--queues", "4"]),
}
LINK_BYTES_PER_SECOND = 100e6 / 8
SCRATCH_BYTES = 4 << 30

# Every MPI rank would survey the PCI bus, which is a third of its start-up in a guest.
os.environ.setdefault("HWLOC_COMPONENTS", "-pci,-linuxio,-opencl,-gl")
ON_BRIDGE = ["--switch", "bridge"]
# Tail loss probes take a queue for a loss, and resend 5% of the frames on slow links. Timestamps
# cost 12 bytes a frame, and a window that closes between steps costs round trips.
TCP_SETTINGS = [f"net.ipv4.tcp_{name}=0"
                for name in ("early_retrans", "timestamps", "slow_start_after_idle")]

# Each contender's figure in each run.
Runs = dict[str, list[float]]
# A heading, and then rows of as many cells.
Table = list[list[str]]


def regime_named(name: str) -> Regime:
    """Besides the usual ones, HOSTS@wire is one of those on other hosts, and HOSTS@1gbit a rate."""
    hosts, _, links = name.rpartition("@")
    if links in REGIMES:
        return REGIMES[links]._replace(hosts=int(hosts or REGIMES[links].hosts))
    return Regime(links, int(hosts), ["--rate", links])


def on_tuned_tcp(*command: object) -> list[object]:
    """A peer's command, for inside a lab alone: it first changes its host's own TCP settings."""
    return ["sh", "-c", f'sysctl -qw {" ".join(TCP_SETTINGS)} && exec "$@"', "sh", *command]


def variants(runs: Runs, *names: str) -> list[list[float]]:
    """The runs of some contenders, and of their other tunings, which are named NAME/TUNING."""
    return [figures for name, figures in runs.items() if name.partition("/")[0] in names]


def best(runs: Runs, *names: str) -> float:
    """The highest median among them, or NaN if none has run."""
    return max((statistics.median(figures) for figures in variants(runs, *names)),
               default=math.nan)


def is_beaten(figures: list[float], rivals: list[list[float]]) -> bool:
    """Whether a scheme's best run, of two or more, is slower than every run of some rival."""
    return len(figures) > 1 and any(len(rival) > 1 and min(rival) > max(figures)
                                    for rival in rivals)


def geomean(figures: Iterable[float]) -> float:
    """NaN if there are none, or if any is."""
    logs = [math.log(figure) for figure in figures]
    return math.exp(statistics.fmean(logs)) if logs else math.nan


def format_ratio(ratio: float) -> str:
    """Round down, so that a near miss never shows as a target met."""
    return "" if math.isnan(ratio) else f"{math.floor(ratio * 100) / 100:.2f}x"


def format_number(number: float) -> str:
    """Three digits, or all those before the point."""
    if math.isnan(number):
        return ""
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}".rstrip(".")


def print_table(table: Table) -> None:
    widths = [max(map(len, column)) for column in zip(*table)]
    print()
    for label, *cells in table:
        print("  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())


def progress(text: str) -> None:
    print(text, file=sys.stderr)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def new_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=count, default=5, help="of each (default: 5)")
    roomy = shutil.disk_usage("/dev/shm").free > SCRATCH_BYTES
    parser.add_argument("--scratch", default="/dev/shm" if roomy else None,
                        help="for files (default: /dev/shm, or if that is small $TMPDIR)")
    parser.add_argument("--samples", type=Path, help="save every run's figures here, as JSON")
    return parser


def add_traces_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--traces", type=Path,
                        help="a .bags file or a directory of them (default: a generated trace)")


def main(args: argparse.Namespace, collect: Callable[[argparse.Namespace, Path], Any],
         tables: Callable[[Any], Iterable[Table]]) -> Any:
    """Collect samples, and save, print and return them."""
    try:
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            samples = collect(args, Path(scratch))
        if args.samples:
            args.samples.write_text(json.dumps(samples, indent=1) + "\n")
    except (Failed, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    for table in tables(samples):
        print_table(table)
    return samples
