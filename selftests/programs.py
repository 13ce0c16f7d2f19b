# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs the built programs for the demo, the benchmark and the tests of lookups."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Sequence

BUILD = Path(os.environ.get("XG_BUILD", Path(__file__).parent.parent / "build")).resolve()
XGATHER = BUILD / "xgather"


class Failed(Exception):
    """A program exited with an error, which is this exception's text."""


def run(*command: object) -> str:
    """Return a command's output. Ctrl-C reaches it too, and it gets the time to clean up."""
    with subprocess.Popen([str(word) for word in command], text=True, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            output, errors = process.communicate()
        except KeyboardInterrupt:
            process.wait()
            raise
    if process.returncode:
        raise Failed(errors.strip() or f"{command[0]} ended with status {process.returncode}")
    return output


def lookup_command(table: object, bags: object, out: object, *options: object) -> list[object]:
    return [XGATHER, "lookup", "--table", table, "--bags", bags, "--out", out, *options]


def sort_command(*files: object) -> list[object]:
    """The files are the keys and their output, and then perhaps the values and theirs."""
    flags = zip(["--in", "--out", "--values", "--values-out"], files)
    return [XGATHER, "sort", *(word for flag in flags for word in flag)]


def lab_command(hosts: int, options: Sequence[object], command: Sequence[object]) -> list[object]:
    return [XGATHER, "lab", "run", "--topology", f"star:{hosts}", *options, "--", *command]


def measure(hosts: int, options: Sequence[object], lookup: Sequence[object],
            json_options: Sequence[str] = ("--json",)) -> dict[str, Any]:
    """Run a lookup on a star. Return the lab's report with the lookup's result added."""
    report = run_lab(f"star:{hosts}", options, [*lookup, *json_options])
    return {**report, **json.loads(report["output"])}


def link_bytes(report: dict[str, Any]) -> int:
    return sum(link["tx_bytes"] + link["rx_bytes"] for link in report["links"])


def busiest_link(report: dict[str, Any]) -> int:
    return max(int(link[way]) for link in report["links"] for way in ("tx_bytes", "rx_bytes"))


def run_lab(topology: str, options: Sequence[object], command: Sequence[object]) -> dict[str, Any]:
    """Run a command on every host. Return the lab's report, with the command's text as "output"."""
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "report.json")
        output = run(XGATHER, "lab", "run", "--topology", topology, *options, "--report", report,
                     "--", *command)
        return {**json.loads(report.read_text()), "output": output}
