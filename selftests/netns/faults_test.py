#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Lookups on a hostile network. With fixed precision, each must match one rank's bit for bit."""

from pathlib import Path

import numpy as np

import ktap
from lookups import LOOKUP, checked_sums
from programs import XGATHER, run, run_lab

FIXED = [*LOOKUP, "--precision", "fixed", "--layout", "rows,switched"]
FAULTS = {"loss": "lost", "duplicate": "duplicated", "reorder": "reordered", "corrupt": "corrupted"}
ALL_FAULTS = ["--loss", 0.05, "--duplicate", 0.03, "--reorder", 0.05, "--corrupt", 0.03]
DISTURB = Path(__file__).resolve().parent / "disturb.sh"


def reference(count=2048, seed=1):
    run(XGATHER, "generate", "--table", "table.npy", "--bags", "bags", "--rows", 5000,
        "--count", count, "--seed", seed)
    run(*FIXED)
    return checked_sums(precision="fixed").tobytes()


def same_sums(expected, topology, options, prefix=()):
    report = run_lab(topology, options, [*prefix, *FIXED])
    assert checked_sums(precision="fixed").tobytes() == expected, (topology, options)
    return report


def disturbed(action, topology="fattree:2x2", switch="leaf0"):
    """Slow links make the run last long enough to be interrupted."""
    return same_sums(reference(12288), topology, ["--rate", "10mbit"], [DISTURB, switch, action])


def test_each_fault():
    expected = reference()
    for fault, counter in FAULTS.items():
        report = same_sums(expected, "star:4", [f"--{fault}", 0.1])
        assert report["faults"][counter] > 50, report
        assert report["cache_hits"] > 0 and report["vectors_merged"] > 0, report
        assert fault != "loss" or report["retries"] > 0, report
        assert fault != "corrupt" or report["switch_total"]["drop_checksum"] > 0, report


def test_all_faults_on_every_fabric():
    expected = reference(1024)
    for topology, switch in [("star:5", "full"), ("star:3", "bridge"), ("star:3", "cache"),
                             ("fattree:2x3", "full"), ("mesh:2x2x2", "full")]:
        report = same_sums(expected, topology, [*ALL_FAULTS, "--switch", switch])
        assert report["retries"] > 0 and (report["cache_hits"] > 0) == (switch != "bridge"), report


def test_every_mode_at_ten_percent_loss():
    reference(512)
    for mode in "mean", "max":
        report = run_lab("fattree:2x2", [*ALL_FAULTS, "--loss", 0.1], [*LOOKUP, "--mode", mode])
        checked_sums(mode)
        assert report["retries"] > 0, report


def test_tables_of_a_few_entries():
    expected = reference(1024)
    for faults in [], ALL_FAULTS:
        report = same_sums(expected, "fattree:2x2", ["--cache-lines", 3, "--slots", 2, *faults])
        counters = report["switch_total"]
        assert counters["cache_evictions"] > 0 and counters["vectors_unmerged"] > 0, report
        assert faults or report["proof_failures"] == 0, report


def test_a_switch_wiped():
    report = disturbed("for _ in 1 2 3 4 5; do xgather flush --switch leaf0; sleep 0.03; done")
    assert report["switches"]["leaf0"]["cache_fills"] > report["switches"]["leaf1"]["cache_fills"]


def test_a_switch_detached():
    report = disturbed("xgather lab switch leaf0 kill")
    assert report["switches"]["leaf0"]["requests"] < report["switches"]["leaf1"]["requests"] / 2


def test_a_switch_reloaded():
    report = disturbed("xgather lab switch s0 restart; xgather show stats --json", "star:4", "s0")
    assert report["retries"] > 0 and report["cache_hits"] > 10000, report


def test_a_link_down_for_seconds():
    report = disturbed("xgather lab link leaf0-spine1 down; sleep 3; "
                       "xgather lab link leaf0-spine1 up")
    # Results wait in the spine, so there are retries only if a request met the dead link. But two
    # ranks probe two owners beyond it, at least ten times a second.
    assert report["host_total"]["probes"] >= 100, report


def test_a_paused_rank_is_not_asked_twice():
    report = disturbed("kill -STOP $pid; sleep 2; kill -CONT $pid")
    assert report["host_total"]["probes"] > 0 and report["retries"] <= 40, report


def test_the_same_job_again_on_another_table():
    expected, lookup = [], [XGATHER, "lookup", "--bags", "bags", "--precision", "fixed"]
    for seed in 2, 3:
        reference(seed=1)
        np.save(f"{seed}.npy", np.load("table.npy") * seed)
        run(*lookup, "--table", f"{seed}.npy", "--out", "sums.npy")
        expected.append(np.load("sums.npy").tobytes())
    twice = 'for n in 2 3; do "$@" --table $n.npy --out out$n.npy || exit; done'
    for faults in [], ["--reorder", 0.1]:
        report = run_lab("fattree:2x2", faults, ["sh", "-c", twice, "sh", *lookup])
        assert [np.load(f"out{n}.npy").tobytes() for n in (2, 3)] == expected
        assert report["proof_failures"] == 0 and report["cache_hits"] > 0, report


ktap.run_tests(globals())
