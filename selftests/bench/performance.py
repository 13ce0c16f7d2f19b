# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Run the benchmarks, and write docs/performance.md, its plots and the README's table.

Each part's samples replace its last ones in docs/performance.json, of which the page is made.
"""

import argparse
import json
import math
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import contenders
import harness
import page
from programs import BUILD, Failed

HERE = Path(__file__).resolve().parent
SAMPLES = BUILD / "performance"


class Part(NamedTuple):
    script: str
    options: str = ""
    most_runs: float = math.inf


def bench(workloads: str, regimes: str, names: str, flags: str = "") -> Part:
    return Part("bench", f"--workloads {workloads} --regimes {regimes} --contenders {names} "
                + flags)


USUAL = "xgather switched no-switch mpi mpi-cache"
SWEPT_HOSTS = " ".join(f"{hosts}@{page.SWEEP_MBITS // hosts}mbit" for hosts in (4, 8, 16, 32, 64))
DEFAULT_PARTS = {
    "lookups": bench("traces", "link large", f"{USUAL} per-row estimate"),
    "large-tables": bench("giant dlrm", "link large", "xgather mpi mpi-cache estimate"),
    "unshaped": bench("traces", "wire jumbo veth", USUAL),
    "large-tables-unshaped": bench("giant dlrm", "wire jumbo veth", "xgather mpi"),
    "training": bench("traces", "link large wire", "xgather mpi per-row estimate", "--train"),
    "hosts": bench("generated", SWEPT_HOSTS, "xgather switched no-switch mpi"),
    "bytes": Part("model", most_runs=1),
    "rates": bench("generated", "64@10mbit 64@25mbit 64@100mbit 64@veth",
                   "xgather no-switch mpi"),
    "cpu": bench("traces giant-128", "wire", "xgather switched mpi", "--cpu"),
    "cpu-hosts": bench("generated", " ".join(f"{hosts}@jumbo" for hosts in page.BUYER_HOSTS),
                       "switched mpi", "--cpu"),
}
PARTS = DEFAULT_PARTS | {
    "queues": bench("traces", "queues", "switched"),
    "shapes": bench("shapes", "wire", "xgather mpi"),
    "cores": bench("'batch 8,192'", "1@wire", "two-channels one-core"),
    "publishing": bench("generated", "link large", "publishing xgather"),
    "calls": Part("calls"),
    "switch": Part("switch"),
    "half": bench("traces", "link large", "half xgather"),
    "baseline": bench("giant-128", "wire", "command baseline", "--cpu"),
    "torchrec": bench("dlrm-multi-hot", "link", "torch torchrec"),
    "torchrec-training": bench("dlrm-multi-hot", "link", "torch torchrec", "--train"),
    "torchrec-large": bench("dlrm-multi-hot", "large", "torch torchrec"),
    "torchrec-large-training": bench("dlrm-multi-hot", "large", "torch torchrec", "--train"),
    "model": bench("dlrm-multi-hot", "link wire", "torch-model torchrec-model", "--train"),
    "binding": bench("binding", "wire", "xgather torch", "--train"),
    "sort": Part("exchanger"),
    "plots": Part("exchanger", "--sections range size --size 24"),
    "large": Part("exchanger", "--sections large --scratch /var/tmp", most_runs=1),
    "ablation": Part("fabric", "--parts ablation", most_runs=1),
    "stress": Part("fabric", "--parts loss incast tcp memory", most_runs=3),
    "soak": Part("fabric", "--parts soak large", most_runs=1),
}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    kernel = ".".join(platform.release().split(".")[:2])
    return (f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
            f"Linux {kernel}")


def measure(name: str, args: argparse.Namespace) -> dict[str, Any]:
    part, start = PARTS[name], time.monotonic()
    runs, path = min(args.runs, part.most_runs), SAMPLES / f"{name}.json"
    python = os.environ["TORCH_PYTHON"] if " torch" in part.options else sys.executable
    command: list[str | Path] = [python, "-B", HERE / f"{part.script}.py",
                                 *shlex.split(part.options), "--runs", str(runs), "--samples", path]
    # The ablation needs a batch for each host of the larger fabrics, which a short trace lacks.
    if args.traces and (part.script == "bench" or name == "stress"):
        command += ["--traces", args.traces.resolve()]
    if args.baseline and name == "baseline":
        command += ["--baseline", args.baseline.resolve()]
    search_path = {"PYTHONPATH": str(HERE.parent), "XG_BUILD": str(BUILD)}
    if subprocess.run(command, cwd=SAMPLES, env=os.environ | search_path, check=False).returncode:
        raise Failed(name)
    return {"runs": runs, "seconds": round(time.monotonic() - start), "machine": machine(),
            "samples": json.loads(path.read_text(),
                                  parse_float=lambda text: float(f"{float(text):.5g}"))}


def save(results: dict[str, Any], path: Path) -> None:
    """With a line for each part, so that a part's change is one line's."""
    lines = [f"{json.dumps(name)}: {json.dumps(results[name])}" for name in PARTS
             if name in results]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def update(args: argparse.Namespace) -> list[str]:
    """Return the parts that failed. They keep their last samples, and don't stop the others."""
    path, failed = args.docs / "performance.json", []
    results = json.loads(path.read_text())
    SAMPLES.mkdir(parents=True, exist_ok=True)
    # Plans that were chosen on a busy machine must not reach the page.
    if not args.keep_plans and any(PARTS[name].script == "bench"
                                   for name in PARTS.keys() & args.parts):
        shutil.rmtree(contenders.PLANS, ignore_errors=True)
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
    default = list(DEFAULT_PARTS)
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_traces_option(parser)
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "none"], default=default,
                        metavar="PART", help=f"to measure (default: {' '.join(default)}; also "
                        f"{' '.join(name for name in PARTS if name not in default)})")
    parser.add_argument("--baseline", type=Path, help="the build directory of release 0.2.0")
    parser.add_argument("--keep-plans", action="store_true",
                        help="reuse the peers' best plans, if a quiet machine chose them")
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
