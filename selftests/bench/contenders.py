# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs each contender on some workloads, checks its sums, and finds the best plan of each peer."""

import itertools
import json
import os
import shlex
import shutil
import statistics
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import numpy as np

import planner
from harness import ON_BRIDGE, PROGRAMS, Regime, on_tuned_tcp, progress
from programs import XGATHER, Failed, lab_command, run
from workloads import CACHE, Inputs, Workload, bags_of, digest, inputs_of

HELP = {
    "xgather": "the library, from C",
    "no-switch": "the same on a kernel bridge",
    "per-row": "the same, with every row fetched alone",
    "half": "xgather with precision=half",
    "publishing": "xgather while rank 0 replaces 1,000 rows a second",
    "switched": "xgather with the table split by rows, through the switch",
    "two-channels": "xgather with two channels in each rank",
    "one-core": "xgather with all ranks held to one core",
    "command": "xgather lookup, on one table, from cold, through the switch",
    "baseline": "the same from the build that --baseline names, with that build's switch",
    "estimate": "what xgather estimate predicts for xgather, on shaped links",
    "mpi": "best MPI",
    "mpi-cache": "best MPI with a cache on each host, or a second replica of the tables",
    "torch": "xgather.torch",
    "torchrec": "TorchRec on Gloo",
    "torch-model": "a whole DLRM, with dense layers, on xgather.torch",
    "torchrec-model": "the same on TorchRec",
}
PLANS = CACHE / "plans"
PER_ROW_SAMPLES = 8192
# Release 0.2.0 refuses the keys that fabric files have gained since.
OLD_DAEMON = """#!/bin/sh
sed -Ei '/^(rate|cores|channels) =/d' /run/xgather/lab/fabric.ini
exec {} "$@"
"""
MOST_CACHE_LINES = 1 << 20
# On shaped links a plan gets a trial only if its bytes are this close to the fewest.
SHAPED_MARGIN, SHAPED_PLANS, UNSHAPED_PLANS = 1.25, 3, 12
FINALISTS = 2
# A run is repeated if a hypervisor took this share of its time, and more than a clock tick.
MOST_STOLEN_SHARE, TICK_SECONDS, MOST_ATTEMPTS = 0.05, 0.011, 4
# How ranks wait, and the order in which they send vectors: see mpi/tables.c.
TRANSPORTS = ["sleep direct", "yield direct", "sleep pairwise", "yield pairwise"]

# "rate" in bags a second, and for each bag: "retries", and perhaps "host_cpu" and "switch_cpu".
Figures = dict[str, float]
# Inputs, and the peer's plan for them.
Run = tuple[Inputs, str]


class Setting(NamedTuple):
    regime: Regime
    scratch: Path
    cpu: bool = False
    baseline: Path | None = None

    @property
    def links(self) -> list[Any]:
        """The lab counts CPU time only for a report, and counting costs a few percent."""
        report = ["--report", self.scratch / "report.json"] if self.cpu else []
        return [*self.regime.options, *report]


def applies(contender: str, regime: Regime, workload: Workload, is_trace: bool) -> bool:
    if contender in ("command", "baseline"):
        return len(workload.tables) == 1 and not workload.training and not workload.weighted
    if contender in ("publishing", "switched"):
        return len(workload.tables) == 1
    if contender.endswith("-model"):
        return len(workload.tables) > 1 and workload.training
    if contender == "torchrec":
        return len(workload.tables) > 1
    return {"per-row": is_trace, "half": is_trace, "estimate": regime.shaped,
            "mpi-cache": not workload.training}.get(contender, True)


def as_run_by(contender: str, workload: Workload, regime: Regime) -> Workload:
    workload = workload._replace(hosts=workload.hosts or regime.hosts)
    step = workload.hosts * workload.batch
    if workload.warm_samples:
        workload = workload._replace(samples=max(workload.samples, step),
                                     warm_samples=max(workload.warm_samples, step))
    if contender.startswith("mpi"):
        # Plain sums are the least that a peer could do.
        workload = workload._replace(mode="sum", weighted=False, precision="auto")
    changes: dict[str, dict[str, Any]] = {
        # One step is enough to touch its buffers and open its windows.
        "mpi": {"most_warm_steps": 1} if regime.shaped and workload.warm_samples else {},
        "per-row": {"most_samples": PER_ROW_SAMPLES}, "half": {"precision": "half"}}
    return workload._replace(**changes.get(contender, {}))


def figures_of(lines: list[dict[str, Any]], bags: int) -> Figures:
    """From what each rank said of one run."""
    seconds = max(line["end"] for line in lines) - min(line["start"] for line in lines)
    figures = {"rate": bags / seconds, "retries": sum(line["retries"] for line in lines) / bags}
    for before, after in (line["cpu"] for line in lines if line["cpu"][0]):
        figures.update((key.removesuffix("_seconds"), (after[key] - before[key]) / bags)
                       for key in after)
    return figures


def take_steps(who: str, setting: Setting, options: list[str], program: Sequence[object],
               runs: list[Run], checked: bool = True) -> Iterator[tuple[Figures, bool]]:
    """Run steps.c once, on inputs with their plans. All have the same hosts.

    Each run's figures come with whether it was left undisturbed.
    """
    outs = [setting.scratch / f"{number}.sums" for number in range(len(runs))]
    words = [word for (inputs, plan), out in zip(runs, outs)
             for word in (inputs.path, plan, out if checked else "")]
    output = run(*lab_command(runs[0][0].workload.hosts, setting.links + options,
                              [*program, *words]))
    lines = [json.loads(line) for line in output.splitlines()]
    for number, ((inputs, _), out) in enumerate(zip(runs, outs)):
        if checked:
            inputs.check(who, np.memmap(out, np.float32, "r"))
            out.unlink()
        own = [line for line in lines if line["run"] == number]
        figures = figures_of(own, inputs.timed_bags)
        seconds = inputs.timed_bags / figures["rate"]
        yield figures, max(line["stolen"] for line in own) <= max(MOST_STOLEN_SHARE * seconds,
                                                                  TICK_SECONDS)


def undisturbed(launch: Callable[[list[Run]], Iterator[tuple[Figures, bool]]],
                runs: list[Run]) -> list[Figures]:
    """A hypervisor takes freed memory back some seconds later, at the next contender's expense."""
    results: dict[int, Figures] = {}
    left = list(range(len(runs)))
    for _ in range(MOST_ATTEMPTS):
        outcomes = dict(zip(left, launch([runs[number] for number in left]))) if left else {}
        results.update((number, figures) for number, (figures, _) in outcomes.items())
        left = [number for number, (_, calm) in outcomes.items() if not calm]
    return list(results.values())


def run_mpi(setting: Setting, runs: list[Run], checked: bool = True) -> list[Figures]:
    """Open MPI is slow to start, so one launch makes all the runs that have the same hosts."""
    def launch(wanted: list[Run]) -> Iterator[tuple[Figures, bool]]:
        for _, some in itertools.groupby(wanted, lambda run: run[0].workload.hosts):
            yield from take_steps("MPI", setting, [*ON_BRIDGE, "--mpi"],
                                  on_tuned_tcp(PROGRAMS / "mpi_steps"), list(some), checked)

    return undisturbed(launch, runs)


def cache_options(inputs: Inputs) -> list[str]:
    """The lab's usual cache is small, and the daemon's default would take a second to clear."""
    return ["--cache-lines", str(min(max(4 * sum(inputs.rows), 1 << 16), MOST_CACHE_LINES))]


def run_library(contender: str, setting: Setting, inputs: Inputs) -> Figures:
    """Each run has a new fabric, and so a cold switch."""
    prefix = {"per-row": ["env", "BENCH_PER_ROW=1"], "one-core": ["taskset", "-c", "0"],
              "publishing": ["env", "BENCH_PUBLISH=1"], "switched": ["env", "BENCH_SWITCHED=1"],
              "two-channels": ["env", "XGATHER_CHANNELS=2"]}
    options = ON_BRIDGE if contender in ("no-switch", "per-row") else cache_options(inputs)
    options = options + ["--channels", "2"] * (contender == "two-channels")
    program = [*prefix.get(contender, []), PROGRAMS / "xg_steps"]
    return undisturbed(lambda runs: take_steps(contender, setting, options, program, runs),
                       [(inputs, "")])[0]


def command_lab(contender: str, setting: Setting, hosts: int, words: list[object]) -> list[object]:
    if contender == "command":
        return lab_command(hosts, setting.links, [XGATHER, *words, "--layout", "rows,switched"])
    if not setting.baseline:
        raise Failed("the contender 'baseline' needs --baseline")
    # The lab starts the daemon that lies beside it.
    daemon = setting.scratch / "xgatherd"
    daemon.write_text(OLD_DAEMON.format(shlex.quote(str(setting.baseline.resolve() / "xgatherd"))))
    daemon.chmod(0o755)
    return [shutil.copy(XGATHER, setting.scratch),
            *lab_command(hosts, setting.links, [setting.baseline / "xgather", *words])[1:]]


def run_command(contender: str, setting: Setting, inputs: Inputs) -> Figures:
    """The hosts' CPU time includes loading. The switch's share of that is timed and taken off."""
    workload, scratch = inputs.workload, setting.scratch
    table = scratch / f"{inputs.path.stem}-table.npy"
    if not table.exists():
        np.save(table, inputs.cells(0))
    _, ids, offsets = bags_of(workload)[0]

    def look_up(bags: int) -> dict[str, Any]:
        np.save(scratch / "ids.npy", ids[:offsets[bags]])
        np.save(scratch / "offsets.npy", offsets[:bags + 1])
        result: dict[str, Any] = json.loads(run(*command_lab(contender, setting, workload.hosts, [
            "lookup", "--table", table, "--indices", scratch / "ids.npy",
            "--offsets", scratch / "offsets.npy", "--out", scratch / "sums.npy",
            "--batch", workload.batch, "--mode", workload.mode, "--precision", workload.precision,
            "--json"])))
        return result | (json.loads((scratch / "report.json").read_text()) if setting.cpu else {})

    loading = look_up(1) if setting.cpu else {}
    result = look_up(len(offsets) - 1)
    # An older release made another promise.
    if contender == "command":
        inputs.check(contender, np.load(scratch / "sums.npy", "r"))
    figures = {"rate": result["bags_per_s"]}
    if setting.cpu:
        figures["host_cpu"] = result["host_cpu_seconds"] / result["bags"]
        figures["switch_cpu"] = ((result["switch_cpu_seconds"] - loading["switch_cpu_seconds"])
                                 / result["bags"])
    return figures


def run_estimate(setting: Setting, inputs: Inputs) -> Figures:
    workload, cores = inputs.workload, len(os.sched_getaffinity(0))
    words: list[object] = [*["--training"] * workload.training,
                           *["--warm"] * bool(workload.warm_samples)]
    for table, (rows, *arrays) in enumerate(bags_of(workload)):
        words += ["--rows", rows]
        for name, array in zip(("indices", "offsets"), arrays):
            np.save(path := setting.scratch / f"{name}-{table}.npy", array)
            words += [f"--{name}", path]
    answer = json.loads(run(
        XGATHER, "estimate", *words, "--dim", workload.dim, "--batch", workload.batch,
        "--hosts", workload.hosts, *setting.regime.options, *cache_options(inputs),
        "--cores", cores, "--shared-cores", cores, "--channels", 1, "--json"))
    return {"rate": answer["settings"][-1]["bags_per_s"]}


def fastest(setting: Setting, entries: dict[Inputs, list[str]], repeats: int,
            kept: int) -> dict[Inputs, list[str]]:
    """Try some plans of each workload, and keep the best few.

    A trial is a whole run, since one step from cold says more about TCP's start than the plan.
    """
    tried = [(inputs, plan) for inputs, plans in entries.items() if len(plans) > kept
             for plan in plans * repeats]
    results = run_mpi(setting, tried, checked=False)
    rates: dict[Run, list[float]] = {}
    for entry, figures in zip(tried, results):
        rates.setdefault(entry, []).append(figures["rate"])
    return {inputs: sorted(plans, key=lambda plan: -statistics.fmean(
        rates.get((inputs, plan), [0])))[:kept] for inputs, plans in entries.items()}


def plan_file(contender: str, regime: Regime, inputs: Inputs) -> Path:
    PLANS.mkdir(parents=True, exist_ok=True)
    return PLANS / digest(contender, regime.options, inputs.path.name, Path(planner.__file__))


def hold_trials(contender: str, setting: Setting, all_inputs: list[Inputs]) -> None:
    """Pick layouts with the first transport, and then the best transport for those."""
    shaped, cached = setting.regime.shaped, contender == "mpi-cache"
    summaries: dict[str, str] = {}
    entries = {}
    for inputs in all_inputs:
        plans = planner.plans(inputs, cached)
        if shaped:
            plans = [plan for plan in plans[:SHAPED_PLANS]
                     if plan.link_bytes <= plans[0].link_bytes * SHAPED_MARGIN]
        summaries.update((plan.text(), plan.summary()) for plan in plans)
        entries[inputs] = [f"{TRANSPORTS[0]} {plan.text()}" for plan in plans[:UNSHAPED_PLANS]]
    entries = fastest(setting, entries, 1, 1 if shaped else FINALISTS)
    # Sending to one rank at a time never won on links that are not shaped.
    transports = TRANSPORTS if shaped else TRANSPORTS[:2]
    entries = {inputs: [plan.replace(TRANSPORTS[0], transport) for plan in plans
                        for transport in transports] for inputs, plans in entries.items()}
    for inputs, (plan,) in fastest(setting, entries, 1 if shaped else 2, 1).items():
        plan_file(contender, setting.regime, inputs).write_text(plan)
        *transport, layouts = plan.split(" ", 2)
        progress(f"  {summaries[layouts]}; {' '.join(transport)}")


def best_plans(contender: str, setting: Setting, all_inputs: list[Inputs]) -> list[str]:
    """They are kept for later runs."""
    untried = [inputs for inputs in dict.fromkeys(all_inputs)
               if not plan_file(contender, setting.regime, inputs).exists()]
    if untried:
        progress(f"{setting.regime.title}: trying the plans of {contender}")
        hold_trials(contender, setting._replace(cpu=False), untried)
    return [plan_file(contender, setting.regime, inputs).read_text()
            for inputs in all_inputs]


def run_once(contender: str, setting: Setting, workloads: list[Workload]) -> list[Figures]:
    all_inputs = [inputs_of(as_run_by(contender, workload, setting.regime))
                  for workload in workloads]
    if contender.startswith("mpi"):
        plans = best_plans(contender, setting, all_inputs)
        # Polling is not work, and must not count as the peer's CPU time.
        return run_mpi(setting, [(inputs, plan.replace("yield", "sleep") if setting.cpu else plan)
                                 for inputs, plan in zip(all_inputs, plans)])
    if contender.startswith("torch") and all_inputs:
        import torch_contenders
        return [torch_contenders.run_once(contender, setting, inputs) for inputs in all_inputs]
    if contender == "estimate":
        return [run_estimate(setting, inputs) for inputs in all_inputs]
    runner = run_command if contender in ("command", "baseline") else run_library
    return [runner(contender, setting, inputs) for inputs in all_inputs]
