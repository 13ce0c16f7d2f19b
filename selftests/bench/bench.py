# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Time lookups or training steps of xgather beside its peers.

Every figure is a median of interleaved runs, and the sums of every run are checked. The inputs and
each peer's best plan are kept in the build directory, so the same command is quicker a second time.
"""

import argparse
import itertools
import math
import shutil
from pathlib import Path
from typing import Iterator

import contenders
import harness
import workloads
from harness import REGIMES, Runs, Table, best, format_number, format_ratio, geomean, regime_named
from programs import Failed
from workloads import GROUPS, Workload

# By regime and workload: bags a second under CONTENDER, and the rest under CONTENDER:FIGURE.
Samples = dict[str, dict[str, Runs]]


def chosen_workloads(names: list[str], traces: dict[str, Workload]) -> dict[str, Workload]:
    groups = {"traces": traces, **GROUPS}
    singles = {name: {name: workload} for group in groups.values()
               for name, workload in group.items()}
    for name in set(names) - groups.keys() - singles.keys():
        raise Failed(f"no workload is named '{name}'; there are: {'; '.join(groups | singles)}")
    return {key: workload for name in names for key, workload in (singles | groups)[name].items()}


def offer_smaller_batches(chosen: dict[str, Workload], by_workload: dict[str, Runs]) -> None:
    """A peer could cut a batch into pieces, so its runs with smaller batches count as tunings."""
    for (name, workload), (other, smaller) in itertools.product(chosen.items(), repeat=2):
        if smaller.batch < workload.batch and smaller._replace(batch=workload.batch) == workload:
            by_workload[name].update((f"{peer}/{other}", by_workload[other][peer])
                                     for peer in ("mpi", "mpi-cache") if peer in by_workload[other])


def collect(args: argparse.Namespace, scratch: Path) -> Samples:
    traces = workloads.traces(args.traces)
    chosen = {name: workload._replace(training=args.train)
              for name, workload in chosen_workloads(args.workloads, traces).items()}
    samples: Samples = {regime: {name: {} for name in chosen} for regime in args.regimes}
    if args.new_trials:
        shutil.rmtree(contenders.PLANS, ignore_errors=True)
    for regime, by_workload in samples.items():
        setting = contenders.Setting(regime_named(regime), scratch, args.cpu, args.baseline)
        for turn in range(args.runs):
            harness.progress(f"{regime}: run {turn + 1}")
            for contender in args.contenders:
                names = [name for name, workload in chosen.items()
                         if contenders.applies(contender, setting.regime, workload, name in traces)]
                results = contenders.run_once(contender, setting, [chosen[name] for name in names])
                for name, figures in zip(names, results):
                    for figure, value in figures.items():
                        key = contender if figure == "rate" else f"{contender}:{figure}"
                        if figure != "retries" or regime == "queues" or args.cpu:
                            by_workload[name].setdefault(key, []).append(value)
        offer_smaller_batches(chosen, by_workload)
    return samples


def rate(runs: Runs, contender: str) -> float:
    """A peer that may have a cache may also leave it off."""
    if contender == "mpi-cache" and contender in runs:
        return best(runs, "mpi-cache", "mpi")
    return best(runs, contender)


def ratio(runs: Runs, ours: str, theirs: str) -> float:
    return rate(runs, ours) / rate(runs, theirs)


def rows_of(by_workload: dict[str, Runs]) -> Iterator[list[str]]:
    keys = list(dict.fromkeys(key for runs in by_workload.values() for key in runs
                              if "/" not in key))
    ours, *others = [key for key in keys if ":" not in key] or [""]
    for key in keys:
        contender, _, figure = key.partition(":")
        label, scale = {"": ("bags/s", 1), "retries": ("retries a million bags", 1e6)}.get(
            figure, (f"{figure.replace('_cpu', '')} CPU, µs a bag", 1e6))
        yield [f"{contender}, {label}",
               *(format_number(scale * best(runs, key)) for runs in by_workload.values()), ""]
    for theirs in others:
        ratios = [ratio(runs, ours, theirs) for runs in by_workload.values()]
        mean = geomean(figure for figure in ratios if not math.isnan(figure))
        yield [f"{ours} / {theirs}", *map(format_ratio, [*ratios, mean])]


def tables(samples: Samples) -> Iterator[Table]:
    for regime, by_workload in samples.items():
        title, hosts, _ = regime_named(regime)
        yield [[f"{title}, {hosts} hosts", *by_workload, "geomean"], *rows_of(by_workload)]


def regime(name: str) -> str:
    regime_named(name)
    return name


def main() -> None:
    parser = harness.new_parser(__doc__)
    harness.add_traces_option(parser)
    parser.add_argument("--workloads", nargs="+", default=["traces"], metavar="NAME",
                        help=f"traces (the default), {', '.join(GROUPS)}, or one member of those")
    parser.add_argument("--regimes", nargs="+", type=regime, default=["link", "wire"],
                        metavar="NAME", help=f"{', '.join(REGIMES)}, or as in 32@wire and 8@1gbit "
                        "(default: link wire)")
    parser.add_argument("--contenders", nargs="+", choices=contenders.HELP, metavar="NAME",
                        default=["xgather", "no-switch", "mpi", "mpi-cache"],
                        help="the first is compared with the others. " + "; ".join(
                            f"{name}: {text}" for name, text in contenders.HELP.items()))
    parser.add_argument("--train", action="store_true", help="time training steps")
    parser.add_argument("--cpu", action="store_true",
                        help="count CPU time and retries too, at a small cost")
    parser.add_argument("--baseline", type=Path, help="the build directory of another release")
    parser.add_argument("--new-trials", action="store_true", help="forget the peers' best plans")
    harness.main(parser.parse_args(), collect, tables)


if __name__ == "__main__":
    main()
