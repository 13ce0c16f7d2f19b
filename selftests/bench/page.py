# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Fills in performance.md.in, where each ${name} is a table, a plot or a figure."""

import math
import re
import string
from pathlib import Path
from typing import Any

import bench
import calls
import exchanger
import fabric
import plots
import switch
import targets
from harness import REGIMES, Table, best, format_number, format_ratio
from results import Results

TEMPLATE = Path(__file__).with_name("performance.md.in")
README_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*?(?=<!-- end of figures -->)", re.DOTALL)
UNMEASURED = "*This has not been measured yet for the present code.*"
MAIN_REGIMES = ["link", "large", "wire", "jumbo", "veth"]
PEERS = {"mpi": "best MPI", "mpi-cache": "best MPI + cache", "no-switch": "no switch",
         "per-row": "per-row get"}
PLOTS = {"gain-hosts": "Speed-up against the number of hosts",
         "gain-rate": "Speed-up against the rate of the links",
         "sort-range": "Throughput against key range", "sort-size": "Throughput against data size"}
# The sweep over hosts gives them this much in all, so that the cores are never the limit.
SWEEP_MBITS = 640
# The buyer's table.
BUYER_HOSTS, BUYER_GBITS, SWITCH_CORES, HOST_CORES = (8, 16, 64), (1, 10, 25, 100), 64, 16


def markdown(table: Table) -> str:
    """Columns of figures are aligned to the right. Rows with no figure are left out."""
    rows = [row for row in table[1:] if any(row[1:]) or row[0].startswith("**")]
    if not any(any(row[1:]) for row in rows):
        return UNMEASURED
    rule = ["--:" if all(re.fullmatch(r"[^a-wyz]*", cell) for cell in column) else "---"
            for column in zip(*rows)]
    rule[0] = "---"
    return "\n".join(f"| {' | '.join(row)} |" for row in (table[0], rule, *rows))


def regime_title(regime: str) -> str:
    return f"{REGIMES[regime].title}, {REGIMES[regime].hosts} hosts"


def summary_table(results: Results) -> Table:
    rows = [("Lookups in six real data sets, over best MPI", "lookups", "traces", "mpi", "xgather"),
            ("… over best MPI with the same spare memory", "lookups", "traces",
             "mpi-cache", "xgather"),
            ("… over xgather with no switch", "lookups", "traces", "no-switch", "xgather"),
            ("Lookups in one giant table, over best MPI", "lookups", "giant", "mpi", "xgather"),
            ("Lookups in DLRM's 26 tables, over best MPI", "lookups", "dlrm", "mpi", "xgather"),
            ("… from PyTorch, over TorchRec", "lookups", "dlrm-multi-hot", "torchrec", "torch"),
            ("A training step on those data sets, over best MPI", "training", "traces", "mpi",
             "xgather"),
            ("A whole DLRM training step, over TorchRec", "training", "dlrm-multi-hot",
             "torchrec-model", "torch-model")]
    regimes = {"link": "Link-bound, 16 hosts", "large": "Link-bound, 64 hosts",
               "wire": "CPU-bound, 8 hosts"}
    sorts = results.parts.get("sort", {}).get("sort", {})
    return [["xgather's speed-up", *regimes.values()],
            *([label, *(format_ratio(results.mean(kind, regime, name, theirs, ours))
                        for regime in regimes)] for label, kind, name, theirs, ours in rows),
            ["Sorting 32-bit keys, over MPI (8 hosts)",
             *(format_ratio(exchanger.ratio(next(iter(sorts.get(regime, {}).values()), {})))
               for regime in regimes)]]


def comparison_table(results: Results, kind: str, groups: list[str]) -> Table:
    """A row for each workload that ran from C, and one for the traces together."""
    table = [["", "xgather, bags/s", "… all through the switch", "best MPI, bags/s",
              *(f"over {name}" for name in PEERS.values())]]
    for regime in MAIN_REGIMES:
        rows = [[name if name != "traces" else "*traces, geometric mean*",
                 *(format_number(results.figure(kind, regime, name, key))
                   for key in ("xgather", "switched", "mpi")),
                 *(format_ratio(results.mean(kind, regime, name, peer)) for peer in PEERS)]
                for group in groups
                for name in [*results.group(kind, regime, group), *[group] * (group == "traces")]]
        if any(row[1] for row in rows):
            table += [[f"**{regime_title(regime)}**", *[""] * len(table[0][1:])], *rows]
    used = [column for column in zip(*table) if any(column[1:])]
    return [list(row) for row in zip(*used)] or table


def torch_table(results: Results) -> Table:
    table = [["Bags a second", "xgather.torch", "the other", "ratio"]]
    for what, kind, group, ours, theirs in (
            ("inference, beside TorchRec", "lookups", "dlrm", "torch", "torchrec"),
            ("training, beside TorchRec", "training", "dlrm", "torch", "torchrec"),
            ("the whole model, beside TorchRec", "training", "dlrm", "torch-model",
             "torchrec-model"),
            ("training, beside xgather from C", "training", "binding", "torch", "xgather")):
        table += [[f"{REGIMES[regime].title}, {name}: {what}", format_number(best(runs, ours)),
                   format_number(best(runs, theirs)), format_ratio(bench.ratio(runs, ours, theirs))]
                  for regime in MAIN_REGIMES
                  for name, runs in results.group(kind, regime, group).items() if ours in runs]
    return table


def cpu_table(results: Results) -> Table:
    keys = {"xgather:host_cpu": "xgather's hosts", "xgather:switch_cpu": "its switch",
            "switched:host_cpu": "hosts, if all goes through the switch",
            "switched:switch_cpu": "that switch",
            "mpi:host_cpu": "best MPI's hosts", "mpi:switch_cpu": "their bridge"}
    return [["µs a bag", *keys.values()],
            *([name, *(format_number(1e6 * results.figure("cpu", "wire", name, key))
                       for key in keys)] for name in ("traces", "giant-128"))]


def buyer_table(results: Results) -> Table:
    table = [["Hosts", "Gbit/s", "Gain, given the cores", "Cores of the switch", "Cores of a host",
              "… for best MPI", f"Gain with {SWITCH_CORES} and {HOST_CORES} cores"]]
    for hosts in BUYER_HOSTS:
        mbits = SWEEP_MBITS // hosts
        switch_cpu, our_cpu, their_cpu = (
            results.figure("cpu", f"{hosts}@jumbo", "generated", key)
            for key in ("switched:switch_cpu", "switched:host_cpu", "mpi:host_cpu"))
        for gbits in BUYER_GBITS:
            # The bags a second that the links could carry.
            ours, theirs = (results.figure("sweeps", f"{hosts}@{mbits}mbit", "generated", key)
                            * 1000 * gbits / mbits for key in ("switched", "mpi"))
            cores = ours * switch_cpu, ours * our_cpu / hosts, theirs * their_cpu / hosts
            if not math.isnan(sum(cores)):
                gain = (ours / max(1, cores[0] / SWITCH_CORES, cores[1] / HOST_CORES)
                        / (theirs / max(1, cores[2] / HOST_CORES)))
                table.append([str(hosts), str(gbits), f"{ours / theirs:.1f}x",
                              *(f"{float(f'{count:.2g}'):,g}" for count in cores), f"{gain:.1f}x"])
    return table


def estimates_table(results: Results) -> Table:
    columns = [(kind, regime) for kind in ("lookups", "training") for regime in ("link", "large")]
    names = dict.fromkeys(name for group in ("traces", "giant", "dlrm")
                          for name in results.group("lookups", "link", group))
    return [["Estimated / measured", *(f"{kind}, {REGIMES[regime].hosts} hosts"
                                       for kind, regime in columns)],
            *([name, *(format_ratio(results.mean(kind, regime, name, "xgather", "estimate"))
                       for kind, regime in columns)] for name in names)]


def shapes_table(results: Results) -> Table:
    return [["Wire frames", "xgather, bags/s", "over best MPI"],
            *([name, format_number(best(runs, "xgather")),
               format_ratio(bench.ratio(runs, "xgather", "mpi"))]
              for name, runs in results.group("shapes", "wire", "shapes").items())]


def tables_of(results: Results) -> dict[str, Table]:
    parts = results.parts
    unmeasured: Table = []
    scenarios, adders, simd = (switch.tables(parts["switch"]) if "switch" in parts
                               else [unmeasured] * 3)
    return {
        "summary": summary_table(results),
        "targets": targets.targets_table(results),
        "lookups": comparison_table(results, "lookups", ["traces", "giant", "dlrm"]),
        "training": comparison_table(results, "training", ["traces"]),
        "torch": torch_table(results),
        "cpu": cpu_table(results),
        "buyer": buyer_table(results),
        "estimates": estimates_table(results),
        "shapes": shapes_table(results),
        "calls": calls.tables(parts["calls"])[0] if "calls" in parts else unmeasured,
        "sort": exchanger.tables(parts.get("sort", {}) | parts.get("large", {}))[0],
        "switch": scenarios,
        "adders": adders,
        "simd": simd,
        **dict.fromkeys(fabric.PARTS, unmeasured),
        **parts.get("ablation", {}), **parts.get("stress", {}), **parts.get("soak", {}),
    }


def write(parts: dict[str, Any], directory: Path) -> None:
    results = Results({name: part["samples"] for name, part in parts.items()})
    tables = tables_of(results)
    figures = plots.of_sorts(results.parts.get("plots", {})) | plots.of_lookups(results)
    verdicts = [row[-1] for row in tables["targets"][1:]]
    text = string.Template(TEMPLATE.read_text()).substitute(
        {name: markdown(table) for name, table in tables.items()} | {
            name.replace("-", "_"): f"![{title}]({name}.svg)" if name in figures else UNMEASURED
            for name, title in PLOTS.items()},
        parts=markdown([["Part", "Runs", "Minutes"], *(
            [name, str(part["runs"]), f"{part['seconds'] / 60:.1f}"]
            for name, part in parts.items())]),
        machine="; ".join(sorted({part["machine"] for part in parts.values()})),
        met=verdicts.count("met"), missed=verdicts.count("**missed**"),
        sweep_mbits=SWEEP_MBITS, switch_cores=SWITCH_CORES, host_cores=HOST_CORES)
    (directory / "performance.md").write_text(text)
    plots.save(figures, directory)
    readme = directory.parent / "README.md"
    if readme.exists():
        readme.write_text(README_FIGURES.sub(lambda _: markdown(tables["summary"]) + "\n",
                                             readme.read_text()))
