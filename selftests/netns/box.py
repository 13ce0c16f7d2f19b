# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A lab of one switch, in which a test runs the daemon and the jobs itself."""

import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable

import numpy as np

from programs import BUILD, XGATHER, lookup_command, run

PINS = Path("/run/xgather/bpf/xgather")  # in the lab's private mounts, so that it goes with them
FABRIC = Path("fabric.ini")
UNIT = Path(__file__).resolve().parents[2] / "userspace/daemon/xgatherd.service"
HOSTS = ["h0", "h1", "h2", "h3"]
Case = Callable[[], None]


def in_lab(*options: str) -> Callable[[Case], Case]:
    """The test's script runs again as rank 0, for this case alone."""
    def decorate(case: Case) -> Case:
        @functools.wraps(case)
        def enter() -> None:
            if "XGATHER_FABRIC" in os.environ:
                prepare()
                case()
                return
            run(XGATHER, "lab", "run", "--topology", "star:4", "--rate", "4mbit", *options, "--",
                "sh", "-c", '[ "$RANK" != 0 ] || exec "$@" >&2', "sh", sys.executable,
                sys.modules["__main__"].__file__, case.__name__)
        return enter
    return decorate


def prepare() -> None:
    run(XGATHER, "lab", "switch", "s0", "stop")
    PINS.parent.mkdir()
    run("mount", "-t", "bpf", "bpf", PINS.parent)
    FABRIC.write_text(Path(os.environ["XGATHER_FABRIC"]).read_text())


def inside(node: str, *command: object) -> list[str]:
    return [str(word) for word in (XGATHER, "lab", "exec", node, "--", *command)]


def ip(node: str, *lines: str) -> str:
    return "".join(run(*inside(node, "ip", *line.split())) for line in lines)


def attached() -> list[str]:
    return sorted(link["ifname"] for link in json.loads(ip("s0", "-j link")) if "xdp" in link)


def edit(old: str, new: str) -> None:
    assert old in FABRIC.read_text(), old
    FABRIC.write_text(FABRIC.read_text().replace(old, new))


def show(topic: str) -> Any:
    answer = json.loads(run(XGATHER, "show", topic, "--json"))
    return answer.get(topic, answer)


def counter(name: str, job: str = "job0") -> int:
    return int(show("stats")["jobs"][job][name])


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def await_hits(job: str = "job0") -> None:
    before = counter("cache_hits", job)
    wait_until(lambda: counter("cache_hits", job) > before + 200)


def start_daemon() -> "subprocess.Popen[bytes]":
    """It has only the capabilities that its systemd unit gives it."""
    names = UNIT.read_text().split("CapabilityBoundingSet=")[1].splitlines()[0].lower().split()
    bounds = ",".join(["-all", *(name.replace("cap_", "+") for name in names)])
    daemon = subprocess.Popen(inside("s0", "setpriv", "--no-new-privs", "--bounding-set", bounds,
                                     BUILD / "xgatherd", "--config", FABRIC, f"--pin={PINS}"))

    def answers() -> bool:
        assert daemon.poll() is None
        return not subprocess.run([XGATHER, "show", "jobs"], capture_output=True).returncode

    wait_until(answers)
    return daemon


class Job:
    """A lookup that the slow links keep running until it is told to finish."""

    def __init__(self, name: str = "job0", hosts: list[str] = HOSTS, bags: int = 60000):
        table = f"{name}-table.npy"
        run(XGATHER, "generate", "--table", table, "--bags", f"{name}.bags", "--rows", 5000,
            "--count", bags)
        lookup = lookup_command(table, f"{name}.bags", f"{name}.npy", "--precision", "fixed",
                                "--layout", "rows,switched")
        run("env", "-i", *lookup)
        self.expected = np.load(f"{name}.npy").tobytes()
        os.unlink(f"{name}.npy")
        self.name, self.stats = name, Path(f"{name}.stats")
        self.stats.unlink(missing_ok=True)
        self.ranks = [subprocess.Popen(inside(
            host, "env", f"RANK={rank}", f"WORLD_SIZE={len(hosts)}", f"XGATHER_JOB={name}",
            f"XGATHER_FABRIC={FABRIC}", f"XGATHER_STATS_FILE={self.stats}", "XGATHER_TIMEOUT=30",
            *lookup)) for rank, host in enumerate(hosts)]

    def wait(self) -> dict[str, int]:
        """Check the sums bit for bit against one rank's, and return the ranks' total counts."""
        assert [rank.wait(120) for rank in self.ranks] == [0] * len(self.ranks)
        assert np.load(f"{self.name}.npy").tobytes() == self.expected
        lines = [json.loads(line) for line in self.stats.read_text().splitlines()]
        return {key: sum(line[key] for line in lines) for key in lines[0]}

    def finish(self) -> dict[str, int]:
        assert all(rank.poll() is None for rank in self.ranks), "the job ended too soon"
        for host in HOSTS:
            for qdisc in json.loads(run(*inside(host, "tc", "-j", "qdisc"))):
                if qdisc["kind"] == "tbf":
                    run(*inside(host, "tc", "qdisc", "change", "dev", qdisc["dev"], "root", "tbf",
                                "rate", "1gbit", "burst", "1m", "limit", "10m"))
        return self.wait()
