#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Layouts, storage, host caches, channels and publications. The ranks check their own results."""

import ktap
from programs import BUILD, run, run_lab

RANK = BUILD / "selftests/netns/layouts_rank"
FAULTS = ["--loss", 0.01, "--duplicate", 0.02, "--reorder", 0.02, "--corrupt", 0.01]


def run_cases(topology, options, *cases, **variables):
    settings = [f"XGATHER_{name.upper()}={value}" for name, value in variables.items()]
    return run_lab(topology, options, ["env", *settings, "timeout", 200, RANK, *cases])


def test_one_rank_on_two_channels():
    run("env", "XGATHER_CHANNELS=2", RANK, "layouts", "publishing")


def test_every_layout_with_no_host_cache():
    report = run_cases("star:5", [], "layouts", "bad", host_cache=0)
    assert report["cache_hits"] > 0 and report["vectors_merged"] > 0, report
    assert report["host_total"]["host_cache_hits"] == 0, report


def test_every_layout_with_host_caches_and_faults():
    report = run_cases("star:3", FAULTS, "layouts", host_cache=8)
    assert report["retries"] > 0 and report["vectors_merged"] > 0, report
    assert report["host_total"]["host_cache_hits"] > 0, report


def test_channels_ranks_that_share_hosts_and_jumbo_frames():
    options = ["--channels", 2, "--ranks-per-host", 2, "--mtu", 9000, "--queues", 4]
    report = run_cases("star:2", options, "soak", channels=2, host_cache=1)
    assert report["switch_total"]["arrivals_merged"] > 0, report
    assert report["cache_hits"] > 0 and report["host_total"]["host_cache_hits"] > 0, report


def test_an_update_recalls_the_ids_of_lookups():
    run_lab("star:4", [], ["env", "COUNT_BYTES=1", "XGATHER_HOST_CACHE=0", RANK, "memos"])
    report = run_cases("star:4", [*FAULTS, "--nominal-rate", "100mbit"], "memos", host_cache=1)
    assert report["retries"] > 0 and report["host_total"]["host_cache_hits"] > 0, report


def test_many_tables_share_frames():
    assert run_cases("star:4", [], "many")["vectors_merged"] > 0


def test_rows_are_published_whole_under_faults():
    for megabytes in 0, 1:
        report = run_cases("star:3", FAULTS, "publishing", host_cache=megabytes)
        assert report["switch_total"]["cache_fills"] > 0 and report["retries"] > 0, report
        assert (report["host_total"]["host_cache_hits"] > 0) == bool(megabytes), report


def test_a_publication_evicts_its_own_rows_and_no_others():
    report = run_cases("star:6", [], "evictions", host_cache=0)
    assert report["switch_total"]["cache_evictions"] == 25 * 3, report
    assert report["retries"] == report["proof_failures"] == 0, report
    report = run_cases("fattree:2x3", [], "evictions", host_cache=0)
    assert report["switch_total"]["cache_evictions"] > 2 * 25 * 3, report
    assert report["retries"] == report["proof_failures"] == 0, report


def test_a_rank_takes_its_own_hosts_place():
    shuffled = ["sh", "-c", 'RANK=$(((RANK + 1) % 3)) exec "$@"', "sh", RANK, "bad"]
    assert run_lab("star:3", [], shuffled)["vectors_merged"] > 0


ktap.run_tests(globals())
