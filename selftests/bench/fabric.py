# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Measure lookups on many switches, on lossy and congested links, and their memory.

The sums of every run are checked against float64.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable, Iterable, Sequence

import numpy as np

import harness
from harness import LINK_BYTES_PER_SECOND, Table
from oracle import Mismatch, Oracle
from programs import BUILD, XGATHER, Failed, busiest_link, lookup_command, run, run_lab
from workloads import digest, read_trace, traces as trace_workloads

ROW_BYTES = 64 * 4
SETTINGS = {"forward": "forward", "cache": "cache only", "reduce": "reduce only", "full": "both"}
LARGEST = "fattree:16x16"
GENERATED_BAGS = 65536
SOAK_SAMPLES = 10

# The finished table of each part.
Samples = dict[str, Table]


class Workload:
    """A file of bags, with a generated table to fit it."""

    def __init__(self, bags: Path, scratch: Path) -> None:
        rows, ids, offsets = read_trace(bags)
        self.bags, self.table, self.out = bags, scratch / f"{rows}.npy", scratch / "sums.npy"
        run(XGATHER, "generate", "--table", self.table, "--rows", rows)
        self.oracle = Oracle(np.load(self.table, "r"), ids, offsets)


def look_up(workload: Workload, topology: str, options: Sequence[object],
            prefix: Sequence[object] = (), layout: str = "rows,switched") -> dict[str, Any]:
    command = lookup_command(workload.table, workload.bags, workload.out, "--json",
                             "--layout", layout)
    report = run_lab(topology, options, [*prefix, *command])
    try:
        workload.oracle.check(np.load(workload.out))
    except Mismatch as error:
        raise Failed(f"{workload.bags.name}: {error}") from error
    workload.out.unlink()
    return {**report, **json.loads(report["output"])}


def generated(scratch: Path, *options: object) -> Workload:
    bags = scratch / digest(options) / "generated.bags"
    bags.parent.mkdir(exist_ok=True)
    run(XGATHER, "generate", "--bags", bags, *options)
    return Workload(bags, scratch)


def traces(args: argparse.Namespace, scratch: Path) -> list[Workload]:
    return [Workload(trace.trace, scratch) if trace.trace
            else generated(scratch, "--count", GENERATED_BAGS)
            for trace in trace_workloads(args.traces).values()]


def measured_setting(workloads: list[Workload], topology: str, switch: str) -> str:
    # With offloads, the lab would count one set of headers for many frames.
    reports = [look_up(workload, topology, ["--switch", switch, "--offload", "off"])
               for workload in workloads]
    busiest, crossing, hops = map(statistics.geometric_mean, zip(*(
        (busiest_link(report) / report["bags"], report["bisection_bytes"] / report["bags"],
         report["mean_hops"]) for report in reports)))
    return f"{busiest:,.0f} / {crossing:,.0f} / {hops:.2f}"


def ablation(args: argparse.Namespace, scratch: Path) -> Iterable[list[str]]:
    """TRACI's measures of each table's worth. They count bytes, so one run is enough."""
    yield ["Busiest link / bisection / hops", *SETTINGS.values()]
    workloads = traces(args, scratch)
    for topology in args.topologies:
        yield [topology, *(measured_setting(workloads, topology, switch) for switch in SETTINGS)]


def loss(args: argparse.Namespace, scratch: Path) -> Iterable[list[str]]:
    kept = {}
    for workload in traces(args, scratch):
        runs = [[look_up(workload, "star:8", ["--rate", "100mbit", "--loss", share,
                                              "--seed", seed + 1])["bags_per_s"]
                 for share in (0, 0.01)]
                for seed in range(args.runs)]
        clean, lossy = np.median(runs, axis=0)
        kept[workload.bags.stem] = lossy / clean
    kept["geomean"] = statistics.geometric_mean(kept.values())
    yield ["8 hosts at 100 Mbit/s", *kept]
    yield ["Throughput kept at 1% loss on every link", *(f"{share:.0%}" for share in kept.values())]


def incast(args: argparse.Namespace, scratch: Path) -> Iterable[list[str]]:
    """Every row is rank 0's. The caches are off, so each crosses that rank's link."""
    ids = np.random.default_rng(1).integers(0, 1000, 64 * 128 * 12) * 64
    np.savetxt(scratch / "incast.bags", ids, fmt="%d")
    workload = Workload(scratch / "incast.bags", scratch)
    yield ["63 hosts ask one, at 100 Mbit/s", "its link is busy",
           "rows delivered, as FP32 / link rate"]
    for queue in 16, 64:
        options = ["--rate", "100mbit", "--queue", queue, "--switch", "reduce"]
        reports = [look_up(workload, "star:64", options, ["env", "XGATHER_HOST_CACHE=0"])
                   for _ in range(args.runs)]
        rates = [(busiest_link(report) / report["seconds"],
                  report["host_total"]["remote_rows"] * ROW_BYTES / report["seconds"])
                 for report in reports]
        yield [f"queues of {queue} frames",
               *(f"{statistics.median(runs) / LINK_BYTES_PER_SECOND:.0%}" for runs in zip(*rates))]


def tcp(args: argparse.Namespace, scratch: Path) -> Iterable[list[str]]:
    """The flow shares host 1's link one way, and host 0's the other. Lookups would fill both."""
    workload = generated(scratch, "--count", args.tcp_megabits * 800, "--ids", "uniform")
    algorithms, result = ["cubic", "bbr"], scratch / "tcp"
    yield [f"A TCP flow's share of a link of {args.tcp_megabits} Mbit/s", *algorithms]

    def share(route: str, algorithm: str) -> float:
        look_up(workload, "star:4", ["--rate", f"{args.tcp_megabits}mbit"],
                [sys.executable, Path(__file__).with_name("tcp_flow.py"), algorithm, result],
                f"rows,{route}")
        return float(result.read_text()) * 8 / (args.tcp_megabits * 1e6)

    for route in "switched", "direct":
        shares = [statistics.median(share(route, algorithm) for _ in range(args.runs))
                  for algorithm in algorithms]
        yield [f"beside lookups on the {route} route", *(f"{share:.0%}" for share in shares)]


def large(args: argparse.Namespace, scratch: Path) -> Iterable[list[str]]:
    report = look_up(generated(scratch, "--count", GENERATED_BAGS), LARGEST, [])
    counters = "bags", "cache_hits", "vectors_merged", "retries", "proof_failures"
    yield ["256 hosts in the lab", *(counter.replace("_", " ") for counter in counters)]
    yield [LARGEST, *(f"{report[counter]:,}" for counter in counters)]


def memory(args: argparse.Namespace, scratch: Path) -> Iterable[list[str]]:
    yield ["xgather lookup, the largest of 4 ranks", "shard, MB", "peak beyond it, MB"]
    for rows, count in (10_000, 200_000), (10_000, 2_000_000), (2_000_000, 200_000):
        workload = generated(scratch, "--rows", rows, "--count", count, "--length", 4)
        peaks = scratch / f"peaks-{rows}-{count}"
        look_up(workload, "star:4", [], ["/usr/bin/time", "-f", "%M", "-a", "-o", peaks])
        peak = max(map(int, peaks.read_text().split())) * 1024 / 1e6
        shard = workload.table.stat().st_size / 4 / 1e6
        yield [f"{rows:,} rows, {count:,} bags", f"{shard:.1f}", f"{peak - shard:.1f}"]


def kilobytes(path: Path, field: str) -> int:
    return sum(int(line.split()[1]) for line in path.read_text().splitlines()
               if line.startswith(field))


def memory_of_children(lab: int) -> list[str]:
    sizes = {"layouts_rank": 0, "xgatherd": 0, "maps": 0}
    for pid in Path(f"/proc/{lab}/task/{lab}/children").read_text().split():
        name = Path(f"/proc/{pid}/comm").read_text().strip()
        if name in sizes:
            sizes[name] += kilobytes(Path(f"/proc/{pid}/status"), "VmRSS:")
        if name == "xgatherd":
            sizes["maps"] += sum(kilobytes(descriptor, "memlock:")
                                 for descriptor in Path(f"/proc/{pid}/fdinfo").iterdir()) // 1024
    return [f"{size:,}" for size in sizes.values()]


def soak(args: argparse.Namespace, scratch: Path) -> Iterable[list[str]]:
    """Lookups, updates and publications under every fault. The ranks check each result."""
    faults = [word for fault in ("loss", "duplicate", "reorder", "corrupt")
              for word in (f"--{fault}", "0.01")]
    yield ["Soak, KB in all", "ranks", "daemons", "BPF maps"]
    with subprocess.Popen([XGATHER, "lab", "run", "--topology", "fattree:2x2", "--channels", "2",
                           "--queues", "4", *faults, "--report", scratch / "soak.json", "--",
                           "env", "XGATHER_CHANNELS=2", "XGATHER_HOST_CACHE=1",
                           f"SOAK_SECONDS={args.soak_seconds + 5}",
                           BUILD / "selftests/netns/layouts_rank", "soak"]) as lab:
        for sample in range(1, SOAK_SAMPLES + 1):
            time.sleep(args.soak_seconds / SOAK_SAMPLES)
            if sample in (1, SOAK_SAMPLES - 1, SOAK_SAMPLES):
                yield [f"after {sample * args.soak_seconds / SOAK_SAMPLES:g} s",
                       *memory_of_children(lab.pid)]
    if lab.returncode:
        raise Failed("the soak failed")
    report = json.loads((scratch / "soak.json").read_text())
    yield [f"{report['host_total']['bags']:,} bags, {report['cache_hits']:,} cache hits, "
           f"{report['vectors_merged']:,} merges and {report['retries']:,} retries", "", "", ""]


PARTS: dict[str, Callable[[argparse.Namespace, Path], Iterable[list[str]]]] = {
    part.__name__: part for part in (ablation, loss, incast, tcp, large, memory, soak)}


def collect(args: argparse.Namespace, scratch: Path) -> Samples:
    samples = {}
    for name in args.parts:
        harness.progress(name)
        samples[name] = list(PARTS[name](args, scratch))
    return samples


def main() -> None:
    parser = harness.new_parser(__doc__)
    harness.add_traces_option(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--topologies", nargs="+",
                        default=["fattree:4x4", "mesh:4x2x2", "fattree:8x8", "mesh:4x4x4"])
    parser.add_argument("--tcp-megabits", type=int, default=100)
    parser.add_argument("--soak-seconds", type=int, default=600)
    harness.main(parser.parse_args(), collect, dict.values)


if __name__ == "__main__":
    main()
