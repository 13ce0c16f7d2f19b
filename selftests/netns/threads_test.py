# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Threads that share a job's two channels, over a real switch, also under ThreadSanitizer."""

import ktap
from programs import BUILD, run_lab

RANKS = [BUILD / "selftests/netns/threads_rank", BUILD / "tsan/selftests/netns/threads_rank"]


def run_case(name, *options):
    for program in RANKS:
        directory = program.parents[2].name
        yield run_lab("star:3", ["--channels", 2, *options],
                      ["env", "XGATHER_CHANNELS=2", "sh", "-c",
                       'mkdir -p "$3" && exec timeout 120 "$@"', "rank", program, name, directory])


def test_lookups_run_beside_every_collective_call():
    for report in run_case("collectives"):
        assert report["cache_hits"] > 0 and report["proof_failures"] == 0, report


def test_lookups_run_beside_collective_calls_under_faults():
    for report in run_case("collectives", "--loss", 0.01, "--reorder", 0.02):
        assert report["retries"] > 0 and report["vectors_merged"] > 0, report


def test_lookups_go_on_while_a_call_waits_for_a_late_rank():
    for report in run_case("waiting"):
        assert report["vectors_merged"] > 0, report


def test_an_abort_ends_the_calls_of_other_threads():
    for report in run_case("abort"):
        assert report["host_total"]["bags"] >= 50, report


def test_publications_beside_readers_have_no_data_race():
    report = run_lab("star:3", ["--channels", 2],
                     ["env", "XGATHER_CHANNELS=2", "XGATHER_HOST_CACHE=1", "timeout", 120,
                      BUILD / "tsan/selftests/netns/layouts_rank", "publishing", "bad"])
    assert report["switch_total"]["cache_fills"] > 0, report
    assert report["host_total"]["host_cache_hits"] > 0, report


ktap.run_tests(globals())
