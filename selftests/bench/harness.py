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
from typing import Any, Callable, Iterable, NamedTuple, Sequence

from programs import XGATHER, Failed, lab_command, run


class Regime(NamedTuple):
    title: str
    hosts: int
    options: list[str]  # of the lab


REGIMES = {
    "link": Regime("Link-bound", 16, ["--rate", "100mbit"]),
    "wire": Regime("Wire frames", 8, ["--offload", "off"]),
    "veth": Regime("Open veth", 8, []),
}
LINK_BYTES_PER_SECOND = 100e6 / 8
SCRATCH_BYTES = 4 << 30

# Every MPI rank would survey the PCI bus, which is a third of its start-up in a guest.
os.environ.setdefault("HWLOC_COMPONENTS", "-pci,-linuxio,-opencl,-gl")

# Each contender's figure in each run.
Runs = dict[str, list[float]]
# A heading, and then rows of as many cells.
Table = list[list[str]]


def run_mpi(regime: str, hosts: int, algorithms: dict[str, int], command: Sequence[object]) -> str:
    """Run a peer on a kernel bridge, with Open MPI's numbered algorithms for some collectives."""
    settings = [f"OMPI_MCA_coll_tuned_{call}_algorithm={number}"
                for call, number in algorithms.items()]
    if settings:
        settings.append("OMPI_MCA_coll_tuned_use_dynamic_rules=1")
    return run(*lab_command(hosts, [*REGIMES[regime].options, "--switch", "bridge", "--mpi"],
                            ["env", *settings, *command]))


def generate_table(scratch: Path, rows: int, dim: int, seed: int = 1) -> Path:
    path = scratch / f"table-{rows}x{dim}-{seed}.npy"
    if not path.exists():
        run(XGATHER, "generate", "--table", path, "--rows", rows, "--dim", dim, "--seed", seed)
    return path


def variants(runs: Runs, *names: str) -> list[list[float]]:
    """The runs of some contenders, and of their other tunings, which are named NAME/TUNING."""
    return [figures for name, figures in runs.items() if name.partition("/")[0] in names]


def best(runs: Runs, *names: str) -> float:
    """The highest median among them."""
    return max(statistics.median(figures) for figures in variants(runs, *names))


def is_beaten(figures: list[float], rivals: list[list[float]]) -> bool:
    """Whether a scheme's best run, of two or more, is slower than every run of some rival."""
    return len(figures) > 1 and any(len(rival) > 1 and min(rival) > max(figures)
                                    for rival in rivals)


def format_ratio(ratio: float) -> str:
    """Round down, so that a near miss never shows as a target met."""
    return f"{math.floor(ratio * 100) / 100:.2f}x"


def format_number(number: float) -> str:
    """Three digits, or all those before the point."""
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
