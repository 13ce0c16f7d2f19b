# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Measure lookups on many switches, on lossy and congested links, and their memory.

The sums of every run are checked against float64.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from bench import Workload, generate_traces, print_table
from programs import BUILD, XGATHER, Failed, lookup_command, run, run_lab

Rows = Iterator[list[str]]

LINK_BYTES_PER_SECOND = 100e6 / 8
ROW_BYTES = 64 * 4
# Five vectors and their share of every header, on an Ethernet link of MTU 1500.
WIRE_ROW_BYTES = ROW_BYTES + 20 + 74 / 5
SETTINGS = {"forward": "forward", "cache": "cache only", "reduce": "reduce only", "full": "both"}
SOAK_SAMPLES = 10


def look_up(workload: Workload, topology: str, options: Sequence[object],
            prefix: Sequence[object] = ()) -> dict[str, Any]:
    command = lookup_command(workload.table, workload.bags, workload.out("xgather"), "--json")
    report = run_lab(topology, options, [*prefix, *command])
    workload.check("xgather", 0)
    return {**report, **json.loads(report["output"])}


def generated(scratch: Path, *options: object) -> Workload:
    run(XGATHER, "generate", "--bags", scratch / "generated.bags", *options)
    return Workload(scratch / "generated.bags", scratch)


def traces(args: argparse.Namespace, scratch: Path) -> Iterator[Workload]:
    for bags in sorted((args.traces or generate_traces(scratch)).glob("*.bags")):
        yield Workload(bags, scratch)


def ablation(args: argparse.Namespace, scratch: Path) -> Rows:
    """TRACI's measures of each table's worth. They count bytes, so one run is enough."""
    reports: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for workload in traces(args, scratch):
        for topology in args.topologies:
            for switch in SETTINGS:
                report = look_up(workload, topology, ["--switch", switch])
                reports.setdefault((topology, switch), []).append(report)
    for topology in args.topologies:
        yield [f"{topology}, geometric means", "bisection bytes a bag", "hops a row"]
        for switch, label in SETTINGS.items():
            runs = reports[topology, switch]
            crossing = statistics.geometric_mean(r["bisection_bytes"] / r["bags"] for r in runs)
            hops = statistics.geometric_mean(r["mean_hops"] for r in runs)
            yield [f"  {label}", f"{crossing:,.0f}", f"{hops:.2f}"]


def loss(args: argparse.Namespace, scratch: Path) -> Rows:
    yield ["star:8 at 100 Mbit/s", "bags/s, no loss", "at 1% loss", "kept"]
    for workload in traces(args, scratch):
        runs = [[look_up(workload, "star:8", ["--rate", "100mbit", "--loss", share,
                                              "--seed", seed + 1])["bags_per_s"]
                 for share in (0, 0.01)]
                for seed in range(args.runs)]
        clean, lossy = (statistics.median(pair[i] for pair in runs) for i in (0, 1))
        yield [f"  {workload.bags.stem}", f"{clean:,.0f}", f"{lossy:,.0f}", f"{lossy / clean:.0%}"]


def incast(args: argparse.Namespace, scratch: Path) -> Rows:
    """Every row is rank 0's. The cache is off, so each crosses that rank's link."""
    ids = np.random.default_rng(1).integers(0, 1000, 64 * 128 * 12) * 64
    np.savetxt(scratch / "incast.bags", ids, fmt="%d")
    workload = Workload(scratch / "incast.bags", scratch)
    yield ["63 hosts ask one, at 100 Mbit/s", "link full of useful frames", "of row data alone"]
    for queue in 16, 64:
        options = ["--rate", "100mbit", "--queue", queue, "--switch", "reduce"]
        reports = [look_up(workload, "star:64", options) for _ in range(args.runs)]
        rows = statistics.median(r["host_total"]["remote_rows"] / r["seconds"] for r in reports)
        yield [f"  queues of {queue} frames",
               *(f"{rows * size / LINK_BYTES_PER_SECOND:.0%}"
                 for size in (WIRE_ROW_BYTES, ROW_BYTES))]


def large(args: argparse.Namespace, scratch: Path) -> Rows:
    report = look_up(generated(scratch, "--count", 65536), "fattree:16x16", [])
    yield ["fattree:16x16", "count"]
    for counter in "bags", "cache_hits", "vectors_merged", "retries", "proof_failures":
        yield [f"  {counter}", f"{report[counter]:,}"]


def memory(args: argparse.Namespace, scratch: Path) -> Rows:
    yield ["The largest of 4 ranks, MB", "shard", "peak", "difference"]
    for rows, count in (10_000, 200_000), (10_000, 2_000_000), (2_000_000, 200_000):
        workload = generated(scratch, "--rows", rows, "--count", count, "--length", 4)
        peaks = scratch / f"peaks-{rows}-{count}"
        look_up(workload, "star:4", [], ["/usr/bin/time", "-f", "%M", "-a", "-o", peaks])
        peak = max(map(int, peaks.read_text().split())) * 1024 / 1e6
        shard = workload.table.stat().st_size / 4 / 1e6
        yield [f"  {rows:,} rows, {count:,} bags",
               *(f"{size:.1f}" for size in (shard, peak, peak - shard))]


def kilobytes(path: Path, field: str) -> int:
    return sum(int(line.split()[1]) for line in path.read_text().splitlines()
               if line.startswith(field))


def memory_of_children(lab: int) -> list[str]:
    sizes = {"training_rank": 0, "xgatherd": 0, "maps": 0}
    for pid in Path(f"/proc/{lab}/task/{lab}/children").read_text().split():
        name = Path(f"/proc/{pid}/comm").read_text().strip()
        if name in sizes:
            sizes[name] += kilobytes(Path(f"/proc/{pid}/status"), "VmRSS:")
        if name == "xgatherd":
            sizes["maps"] += sum(kilobytes(descriptor, "memlock:")
                                 for descriptor in Path(f"/proc/{pid}/fdinfo").iterdir()) // 1024
    return [f"{size:,}" for size in sizes.values()]


def soak(args: argparse.Namespace, scratch: Path) -> Rows:
    """Lookups and updates under every fault, which the ranks check at each step."""
    faults = [word for fault in ("loss", "duplicate", "reorder", "corrupt")
              for word in (f"--{fault}", "0.01")]
    yield ["fattree:2x2 with faults, KB in all", "ranks", "daemons", "BPF maps"]
    with subprocess.Popen([XGATHER, "lab", "run", "--topology", "fattree:2x2", "--rate", "20mbit",
                           *faults, "--report", scratch / "soak.json", "--",
                           BUILD / "selftests/netns/training_rank", "1", "0",
                           str(args.soak_seconds + 5)]) as lab:
        for sample in range(1, SOAK_SAMPLES + 1):
            time.sleep(args.soak_seconds / SOAK_SAMPLES)
            yield [f"  after {sample * args.soak_seconds / SOAK_SAMPLES:g} s",
                   *memory_of_children(lab.pid)]
    if lab.returncode:
        raise Failed("the soak failed")
    totals = json.loads((scratch / "soak.json").read_text())["host_total"]
    yield [f"  {totals['bags']:,} bags, {totals['retries']:,} retries", "", "", ""]


def main() -> None:
    parts: dict[str, Callable[[argparse.Namespace, Path], Rows]] = {
        part.__name__: part for part in (ablation, loss, incast, large, memory, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--traces", type=Path, help="a directory of .bags files")
    parser.add_argument("--topologies", nargs="+",
                        default=["fattree:4x4", "mesh:4x2x2", "fattree:8x8", "mesh:4x4x4"])
    parser.add_argument("--runs", type=int, default=5, help="of each timing (default: 5)")
    parser.add_argument("--soak-seconds", type=int, default=600)
    args = parser.parse_args()
    try:
        for name in args.parts:
            with tempfile.TemporaryDirectory() as scratch:
                print_table(list(parts[name](args, Path(scratch))))
    except Failed as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
