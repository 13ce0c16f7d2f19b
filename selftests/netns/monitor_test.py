#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What a switch and its hosts tell of their work: traces, hot rows, top and metrics."""

import json
import os
import pty
import subprocess
from pathlib import Path

import ktap
from lookups import LOOKUP, assert_refused, random_bags, random_table, write_inputs
from programs import XGATHER, lab_command, run, run_lab

PROMTOOL = Path(os.environ["XG_DEPS"], "prometheus/promtool")


def acceleration(topology, *options, command=LOOKUP):
    write_inputs(random_table(100, 8), random_bags(50, 100))
    return json.loads(run_lab(topology, options, [*command, "--json"])["output"])["acceleration"]


def on_rank_0(script, *options, lookup=LOOKUP):
    """Rank 0 runs the script, in which $@ is the lookup that the other ranks run."""
    return run_lab("star:4", options, [
        "timeout", 60, "bash", "-ec",
        f'[ $RANK = 0 ] || exec "$@"; PATH=${{1%/*}}:$PATH\n{script}', "bash", *lookup])


def load(name):
    return json.loads(Path(name).read_text())


def test_a_host_learns_what_the_switch_does():
    for mode, counts, words in [("full", [2, 2, 2], "every peer"), ("cache", [2, 2, 0], "no sums"),
                                ("reduce", [2, 0, 2], "no rows"), ("forward", [2, 0, 0], "forward"),
                                ("bridge", [0, 0, 0], "no xgather switch")]:
        found = acceleration("star:3", "--switch", mode)
        assert [found["switched"], found["cached"], found["merged"]] == counts, found
        assert found["accelerated"] == any(counts[1:]) and words in found["reason"], found


def test_a_host_learns_other_reasons():
    found = acceleration("fattree:2x2x1", "--plain", "leaf0,leaf1", "--loss", 0.1)
    assert (found["peers"], found["cached"]) == (3, 2) and "some peers" in found["reason"], found
    found = acceleration("star:2", command=[*LOOKUP, "--per-row"])
    assert not found["accelerated"] and "per-row" in found["reason"], found
    stop = '[ $RANK = 1 ] || "$1" lab switch s0 stop; exec "$@"'
    found = acceleration("star:2", command=["sh", "-c", stop, "sh", *LOOKUP])
    assert not found["accelerated"] and "doctor" in found["reason"], found
    assert "one rank" in json.loads(run(*LOOKUP, "--json"))["acceleration"]["reason"]


def test_a_terminal_gets_one_line():
    write_inputs(random_table(100, 8), random_bags(50, 100))
    command = [str(word) for word in lab_command(2, [], LOOKUP)]
    ours, theirs = pty.openpty()
    subprocess.run(command, stdout=theirs, check=True)
    assert os.read(ours, 4096).decode().splitlines()[1].startswith("Accelerated: ")
    assert "ccelerated" not in run(*command)


def test_the_hottest_rows_are_named():
    bags = [[*bag[:3], 701, 701, 701, *[402] * (i % 2)]
            for i, bag in enumerate(random_bags(8000, 1000))]
    write_inputs(random_table(1005, 100), [[row + 5 for row in bag] for bag in bags])
    # At any other precision, a host would ask for so hot a row only once a batch.
    on_rank_0('"$@"; xgather show hot --dim 100 --json >hot',
              lookup=[*LOOKUP, "--precision", "fixed"])
    hot = load("hot")["hot"]
    assert {(row["table"], row["row"], row["cached"]) for row in hot[:2]} == {(0, 706, True)}, hot
    assert {row["segment"] for row in hot[:2]} == {1412, 1413}
    # Three of the four ranks ask for it over the network.
    assert all(0.6 < row["requests"] / (8000 * 3 * 3 / 4) < 1.4 for row in hot[:2]), hot


def test_top_agrees_with_the_counters():
    write_inputs(random_table(2000, 16), random_bags(4000, 2000))
    # Stopped between its two samples, top has the whole lookup in one interval.
    total = on_rank_0("""
        xgather top --json --interval 500 >top & top=$!
        until [ -s top ]; do sleep 0.01; done
        kill -STOP $top; "$@"; kill -CONT $top
        until [ $(wc -l <top) -ge 3 ]; do sleep 0.05; done; kill $top
        xgather top --count 1 --interval 10 >text; xgather show ports --json >ports
    """)["switch_total"]
    intervals = [json.loads(line) for line in Path("top").read_text().splitlines()]
    busy = max(intervals, key=lambda interval: interval["jobs"][0]["rows_per_s"])
    job, ports = busy["jobs"][0], load("ports")["ports"]
    rows = total["cache_hits"] + total["cache_misses"]
    assert abs(job["rows_per_s"] * busy["seconds"] / rows - 1) < 0.02, (busy, total)
    assert abs(job["hit_ratio"] - total["cache_hits"] / rows) < 0.001
    merged = total["vectors_merged"]
    assert abs(job["merge_ratio"] - merged / (merged + total["vectors_emitted"])) < 0.001
    assert all(port["hit_ratio"] > 0.5 and port["tx_mbit_per_s"] > 0 for port in busy["ports"])
    for counter in "cache_hits", "cache_misses", "vectors_merged", "vectors_emitted":
        assert sum(port[counter] for port in ports) == total[counter], counter
    assert "merge_ratio" in Path("text").read_text()


def test_metrics_pass_promtool_and_stay_on_loopback():
    write_inputs(random_table(2000, 16), random_bags(1000, 2000))
    total = on_rank_0("""
        "$@"; xgather metrics >printed; ip link set lo up
        xgather metrics --port 9792 & xgather metrics --port 9793 --address 10.0.0.1 &
        until curl -sf --noproxy '*' -o served 127.0.0.1:9792/metrics; do sleep 0.05; done
        until curl -sf --noproxy '*' -o outside 10.0.0.1:9793/metrics; do sleep 0.05; done
        ss -Hltn >sockets; xgather metrics --port 9792 2>taken || kill $(jobs -p)
    """)["switch_total"]
    hits = f'xgather_cache_hits_total{{switch="s0",fabric_job="job0"}} {total["cache_hits"]}\n'
    for name in "printed", "served", "outside":
        text = Path(name).read_text()
        subprocess.run([PROMTOOL, "check", "metrics"], input=text, text=True, check=True)
        assert hits in text and 'xgather_port_attached{switch="s0",interface="p3"} 1\n' in text
    listening = {line.split()[3] for line in Path("sockets").read_text().splitlines()}
    assert listening == {"127.0.0.1:9792", "10.0.0.1:9793"}, listening
    assert "Address already in use" in Path("taken").read_text()


def test_a_dead_switch_is_down_and_its_name_stays_text():
    Path('a"\\b.sock').touch()
    text = run(XGATHER, "metrics", "--run-dir", ".")
    subprocess.run([PROMTOOL, "check", "metrics"], input=text, text=True, check=True)
    assert r'xgather_up{switch="a\"\\b"} 0' in text
    assert_refused([XGATHER, "top", "--run-dir", "."], "no xgatherd is running")
    assert_refused([XGATHER, "metrics", "--address", "127.0.0.1"], "needs --port")


def test_only_frames_that_the_driver_drops_are_counted():
    write_inputs(random_table(200, 64), random_bags(400, 200))
    # Then rank 1 tries to join again, while rank 0's veth takes no redirected frame.
    report = on_rank_0("""
        "$@"; xgather show ports --json >before; ethtool -K eth0 gro off
        XGATHER_TIMEOUT=0.2 RANK=1 xgather lab exec h1 "$@" || xgather show ports --json >after
    """)
    before, after = load("before")["ports"], load("after")["ports"]
    assert report["switch_total"]["carriers"] > report["switch_total"]["frames_emitted"]
    assert [port["tx_dropped"] for port in before] == [0, 0, 0, 0], before
    joins = after[0]["tx_frames"] - before[0]["tx_frames"]
    assert joins and [port["tx_dropped"] for port in after] == [joins, 0, 0, 0], after


ktap.run_tests(globals())
