#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather lookup on several ranks fails once, everywhere, and leaves no partial output."""

import glob
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np

import ktap
from lookups import LOOKUP, assert_refused, random_bags, random_table, write_inputs
from programs import XGATHER, lab_command, run

HOSTS = 4


def prepare():
    write_inputs(random_table(100, 8), random_bags(1000, 100))
    Path("sums.npy").write_text("an older output")


def on_every_rank(script, *lab):
    """Runs a shell script that has the lookup's command line in "$@", and `swap OLD NEW "$@"`."""
    swap = 'swap() { local old=$1 new=$2; shift 2; "${@/#$old/$new}"; }; '
    return lab_command(HOSTS, lab, ["bash", "-c", swap + script, "rank", *LOOKUP])


def assert_all_refuse(script, *causes):
    """The lab sees success only if every rank's lookup failed, so it cuts none of them short."""
    command = on_every_rank(f"! {{ {script}; }}")
    assert_refused(["bash", "-c", '! "$@"', "lab", *command], *causes)


def test_a_bad_lookup_fails_the_lab():
    prepare()
    os.truncate("table.npy", 1000)
    assert_refused(lab_command(HOSTS, [], LOOKUP), "table.npy: truncated")


def test_bad_input_that_all_ranks_see():
    prepare()
    assert_all_refuse('swap table.npy bags "$@"', "bags: not a .npy file")
    assert_all_refuse('"$@" --mode median', "--mode takes")
    assert_all_refuse('swap sums missing/sums "$@"', "missing/sums.npy: cannot write")


def test_bad_input_that_one_rank_sees():
    prepare()
    Path("range").write_text("1\n" * 300 + "2 100\n")
    Path("fraction").write_text("1\n" * 400 + "0.5\n")
    np.save("large.npy", np.where(np.arange(100)[:, None] == 7, 1e300, 1.0))
    assert_all_refuse('swap bags range "$@"',
                      "range: line 301 (bag 300): row id 100 is out of range")
    assert_all_refuse('swap bags fraction "$@"', "fraction: line 401: '0.5'")
    assert_all_refuse('swap table large "$@"', "large.npy: row 7, column 0")


def test_ranks_that_disagree():
    prepare()
    np.save("wider.npy", random_table(100, 9))
    np.save("longer.npy", random_table(101, 8))
    Path("fewer").write_text("1\n")
    for words, *causes in [
        ('swap table wider "$@"', "rank 2", "9"), ('swap table longer "$@"', "rank 2", "101"),
        ('"$@" --precision fixed', "ranks disagree", "precision fixed, 100 x 8", "on rank 2"),
        ('"$@" --layout whole', "ranks disagree", "fixed layouts", "rank 2"),
        ('"$@" "${@:3:4}" --out more.npy', "rank 0 has 1 table", "rank 2 has 2 tables"),
        ('"$@" --batch 64', "ranks disagree", "rank 2", "--batch 64"),
        ('swap bags fewer "$@"', "rank 0 has 1000 bags", "rank 2 has 1 bags"),
        ('swap sums ../sums "$@"', "a directory that all ranks share"),
    ]:
        assert_all_refuse(f'((RANK == 2)) && set -- {words}; "$@"', *causes)


def test_a_malformed_fabric_file():
    prepare()
    Path("fabric").write_text("[nonsense\n")
    assert_refused(["env", "XGATHER_FABRIC=fabric", "RANK=0", *LOOKUP], "fabric:1")


def test_a_missing_peer():
    prepare()
    assert_all_refuse('((RANK != 2)) && XGATHER_TIMEOUT=1 "$@"', "rank 2")


def stop_a_rank(number):
    """Signals rank 2 in a lookup that takes many seconds. Returns what the ranks printed."""
    run(XGATHER, "generate", "--table", "table.npy", "--bags", "bags", "--rows", 10000)
    Path("sums.npy").write_text("an older output")
    script = 'XGATHER_TIMEOUT=2 "$@" & ((RANK == 2)) && echo $! >pid; ! wait $! 2>/dev/null'
    with subprocess.Popen(on_every_rank(script, "--rate", "5mbit"), text=True,
                          stderr=subprocess.PIPE) as lab:
        while lab.poll() is None and not has_begun():
            time.sleep(0.01)
        os.kill(int(Path("pid").read_text()), number)
        errors = lab.communicate()[1]
    assert lab.returncode == 0, errors
    assert sorted(os.listdir()) == ["bags", "pid", "sums.npy", "table.npy"]
    assert Path("sums.npy").read_text() == "an older output"
    return [line for line in errors.splitlines() if line.startswith("xgather lookup:")]


def has_begun():
    return glob.glob(".xgather-*") and os.path.exists("pid") and os.path.getsize("pid")


def test_a_stopped_rank_tells_the_others():
    for number in signal.SIGINT, signal.SIGTERM:
        lines = stop_a_rank(number)
        assert len(lines) == HOSTS and all(number.name in line for line in lines), lines


def test_a_killed_rank_is_named_by_the_others():
    lines = stop_a_rank(signal.SIGKILL)
    assert len(lines) == HOSTS - 1 and all("rank 2" in line for line in lines), lines


ktap.run_tests(globals())
