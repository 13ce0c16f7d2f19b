#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The lab's count of CPU time agrees with the kernel's, and goes to the node that did the work."""

import json
import subprocess
import sys

import ktap
from programs import XGATHER, lab_command, run_lab

# Prints the lab's counts before and after some work.
BURNER = f"""
import json, subprocess, time
def read():
    return json.loads(subprocess.check_output(["{XGATHER}", "lab", "cpu"]))
before, start = read(), time.process_time()
while time.process_time() < start + 0.3:
    pass
time.sleep(0.3)
print(json.dumps([before, read()]))
"""
SENDER = """
import os, socket
sock = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(20000 * (os.environ["RANK"] == "0")):
    sock.sendto(bytes(1000), ("10.0.0.2", 5000))
"""


def test_a_process_counts_for_its_node_and_only_while_it_runs():
    for node, busy, idle in ("h0", "host", "switch"), ("s0", "switch", "host"):
        report = run_lab("star:1", ["--switch", "bridge"],
                         [XGATHER, "lab", "exec", node, sys.executable, "-c", BURNER])
        before, after = json.loads(report["output"])
        spent = {key.split("_")[0]: after[key] - before[key] for key in after}
        assert 0.2 < spent[busy] < 0.55 and abs(spent[idle]) < 0.01, spent
        assert report[f"{busy}_cpu_seconds"] >= after[f"{busy}_cpu_seconds"], report


def test_forwarding_counts_for_the_switch_although_it_runs_on_the_sender():
    for options in ["--switch", "bridge"], ["--switch", "forward"], ["--rate", "10gbit"]:
        report = run_lab("star:2", options, [sys.executable, "-c", SENDER])
        idle = run_lab("star:2", options, ["true"])
        # No CPU forwards a frame in 50 ns.
        assert report["switch_cpu_seconds"] > 20000 * 50e-9 + idle["switch_cpu_seconds"], options
        assert report["host_cpu_seconds"] > report["switch_cpu_seconds"], options


def test_asking_needs_a_report():
    result = subprocess.run([str(word) for word in lab_command(1, ["--switch", "bridge"],
                                                               [XGATHER, "lab", "cpu"])],
                            capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "start it with --report" in result.stderr, result


ktap.run_tests(globals())
