# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Many hosts look up the same bags in four ways, and every sum is checked."""

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from oracle import Mismatch, Oracle, read_bags
from programs import XGATHER, Failed, link_bytes, lookup_command, measure, run

sys.path.append(str(Path(__file__).resolve().parent.parent / "bench"))
import contenders  # noqa: E402
import planner  # noqa: E402
from harness import Regime  # noqa: E402
from workloads import Workload, inputs_of  # noqa: E402

# The links are slow, so that they are the limit although all hosts share this machine's cores.
HOSTS, MBITS = 64, 10
LINKS = ["--rate", f"{MBITS}mbit"]
WAYS: list[tuple[str, str, list[str]]] = [
    ("Per-row get, plain bridge", "bridge", ["--per-row"]),
    ("xgather, plain bridge", "bridge", []),
    ("xgather, XDP switch", "full", []),
]


def make_workload() -> Oracle:
    # Each owner reads a table this small for itself, so the links carry only the lookups.
    run(XGATHER, "generate", "--table", "table.npy", "--bags", "bags.txt", "--count", 49152,
        "--rows", 120000)
    table = np.load("table.npy")
    ids, offsets = read_bags("bags.txt")
    print(f"{HOSTS} hosts on {MBITS} Mbit/s links share a table of {len(table):,} rows x "
          f"{table.shape[1]} floats.\nThey sum {len(offsets) - 1:,} bags of {len(ids):,} rows "
          "in all, reused as in Meta's DLRM traces.\n")
    return Oracle(table, ids, offsets)


def print_result(traffic: int, seconds: float) -> None:
    print(f"{traffic / 1e6:6.0f} MB {seconds:7.2f} s   all right")


def show_way(oracle: Oracle, name: str, switch: str, options: list[str]) -> dict[str, Any]:
    print(f"  {name:28}", end="", flush=True)
    report = measure(HOSTS, ["--switch", switch, "--cache-lines", 1 << 19, *LINKS],
                     lookup_command("table.npy", "bags.txt", "sums.npy", *options))
    oracle.check(np.load("sums.npy"))
    report["traffic"] = link_bytes(report)
    print_result(report["traffic"], report["seconds"])
    return report


def show_peer() -> None:
    """It has a table of the same shape, in the layout that moves the fewest bytes."""
    print(f"  {'Best MPI, plain bridge':28}", end="", flush=True)
    inputs = inputs_of(Workload(trace=Path("bags.txt"), hosts=HOSTS))
    setting = contenders.Setting(Regime("", HOSTS, [*LINKS, "--report", "mpi.json"]), Path())
    figures, = contenders.run_mpi(setting, [(inputs, "yield direct " +
                                             planner.plans(inputs)[0].text())])
    print_result(link_bytes(json.loads(Path("mpi.json").read_text())),
                 inputs.timed_bags / figures["rate"])


def demo() -> None:
    oracle = make_workload()
    print(f"  {'':28}{'traffic':>9} {'time':>9}   sums against float64")
    per_row, bridge, switch = [show_way(oracle, *way) for way in WAYS]
    show_peer()
    print(f"\nThe switch served {switch['cache_hits']:,} rows from its cache and merged "
          f"{switch['vectors_merged']:,} vectors,\nwith {switch['proof_failures']} proof failures "
          f"and {switch['retries']} retries.")
    print(f"It saved {1 - switch['traffic'] / per_row['traffic']:.0%} of the traffic of per-row "
          f"get, and {1 - switch['traffic'] / bridge['traffic']:.0%} of xgather's without it.")


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            demo()
    except (Failed, Mismatch) as error:
        sys.exit(f"\n{error}")
    except KeyboardInterrupt:
        sys.exit(130)
