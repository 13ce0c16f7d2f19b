# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Run the benchmarks, and write docs/performance.md and its plots.

Each part's samples replace its last ones in docs/performance.json, of which the page is made.
"""

import argparse
import json
import math
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import harness
import page
from bench import add_traces_option
from programs import BUILD, XGATHER, Failed, run

HERE = Path(__file__).resolve().parent
SAMPLES = BUILD / "performance"


class Part(NamedTuple):
    script: str
    options: str = ""
    on_traces: bool = False
    most_runs: float = math.inf
    by_default: bool = True


PARTS = {
    "lookups": Part("bench", "--regimes link", on_traces=True),
    "unshaped": Part("bench", "--regimes wire veth --peers per-row mpi mpi-cache barrier", True),
    "training": Part("pytorch", "--peers per-row mpi gloo", on_traces=True),
    "binding": Part("pytorch", "--regimes wire --peers mpi numpy --traces generated.bags"),
    "sort": Part("exchanger"),
    "plots": Part("exchanger", "--sections range size --size 24"),
    "switch": Part("switch"),
    # A short trace lacks even one batch for each host of the larger fabrics.
    "ablation": Part("fabric", "--parts ablation", most_runs=1),
    "stress": Part("fabric", "--parts loss incast memory", on_traces=True, most_runs=3),
    "wide": Part("wide"),
    "calls": Part("calls"),
    "soak": Part("fabric", "--parts soak large", most_runs=1, by_default=False),
    "large": Part("exchanger", "--sections large --scratch /var/tmp", most_runs=1,
                  by_default=False),
}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    kernel = ".".join(platform.release().split(".")[:2])
    return (f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
            f"Linux {kernel}")


def measure(name: str, args: argparse.Namespace) -> dict[str, Any]:
    part, start = PARTS[name], time.monotonic()
    runs, path = min(args.runs, part.most_runs), SAMPLES / f"{name}.json"
    command: list[str | Path] = [sys.executable, "-B", HERE / f"{part.script}.py",
                                 *part.options.split(), "--runs", str(runs), "--samples", path]
    if part.on_traces and args.traces:
        command += ["--traces", args.traces.resolve()]
    search_path = {"PYTHONPATH": str(HERE.parent), "XG_BUILD": str(BUILD)}
    if subprocess.run(command, cwd=SAMPLES, env=os.environ | search_path, check=False).returncode:
        raise Failed(name)
    return {"runs": runs, "seconds": round(time.monotonic() - start), "machine": machine(),
            "samples": json.loads(path.read_text(),
                                  parse_float=lambda text: float(f"{float(text):.5g}"))}


def save(results: dict[str, Any], path: Path) -> None:
    """With a line for each part, so that a part's change is one line's."""
    lines = [f"{json.dumps(name)}: {json.dumps(results[name])}" for name in PARTS]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def update(args: argparse.Namespace) -> list[str]:
    """Return the parts that failed. They keep their last samples, and don't stop the others."""
    path, failed = args.docs / "performance.json", []
    results = json.loads(path.read_text())
    SAMPLES.mkdir(parents=True, exist_ok=True)
    run(XGATHER, "generate", "--bags", SAMPLES / "generated.bags", "--count", 16384)
    for name in (name for name in PARTS if name in args.parts):
        harness.progress(f"\nPart: {name}")
        try:
            results[name] = measure(name, args)
        except Failed:
            failed.append(name)
        save(results, path)
    page.write(results, args.docs)
    return failed


def main() -> None:
    default = [name for name, part in PARTS.items() if part.by_default]
    parser = argparse.ArgumentParser(description=__doc__)
    add_traces_option(parser)
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "none"], default=default,
                        help="to measure (default: all but soak and large)")
    parser.add_argument("--runs", type=harness.count, default=5, help="of each (default: 5)")
    parser.add_argument("--docs", type=Path, default=HERE.parent.parent / "docs",
                        help="the directory of the page and its samples")
    try:
        failed = update(parser.parse_args())
    except (Failed, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    if failed:
        sys.exit(f"These parts failed, and the page has their last figures: {' '.join(failed)}")


if __name__ == "__main__":
    main()
