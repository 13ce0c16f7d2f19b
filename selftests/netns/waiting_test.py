# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Ranks that wait: for each other, for a slow link, or for frames that never come."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import ktap
from binding import raises
from programs import XGATHER, run
from ranks import run_ranks

import xgather


def train_ones(job, bag_count, rows=40000):
    """One step on a table of ones. Returns when its results have been checked."""
    table = xgather.Table.from_array(job, np.ones((rows, 64), "f4"))
    ids = [np.random.default_rng(rank).integers(0, rows, (bag_count, 8))
           for rank in range(job.world_size)]
    bags = xgather.Bags(table, ids[job.rank])
    assert (xgather.lookup([bags])[0] == 8).all()
    table.update([(bags, np.ones((bag_count, 64), "f4"))], xgather.SGD(1))
    uses = np.bincount(np.ravel(ids), minlength=rows)[job.rank::job.world_size]
    assert (table.shard == 1 - uses[:, None]).all()


def test_a_long_wait_is_reported_once():
    def rank():
        with xgather.join() as job, tempfile.TemporaryFile("w+") as errors:
            os.dup2(errors.fileno(), 2)
            if job.rank in (1, 3):
                while not all(Path(f"reported{peer}").exists() for peer in (0, 2)):
                    time.sleep(0.1)
            else:
                subprocess.Popen(["sh", "-c", f"until grep -q waited /dev/stderr; do sleep 0.2;"
                                  f" done; sleep 1.5; touch reported{job.rank}"])
            xgather.allreduce(job, np.zeros(1, "f4"))
            errors.seek(0)
            assert errors.read() == ("" if job.rank % 2 else f"xgather: rank {job.rank} has waited "
                                     "30 s in xg_allreduce() for ranks 1 and 3\n")

    run_ranks(4, [], rank)


def test_a_job_that_is_suspended_carries_on():
    def rank():
        with xgather.join(timeout=0.5) as job:
            pids = " ".join(map(str, xgather.allgather(job, os.getpid())))
            table = xgather.Table.from_array(job, np.ones((1000, 64), "f4"))
            # The second rank wakes a little later, so the first finds no answer waiting.
            stopper = None if job.rank else subprocess.Popen(
                ["sh", "-c", f"sleep 0.2; kill -STOP {pids}; sleep 2; "
                 f"for pid in {pids}; do kill -CONT $pid; sleep 0.05; done"])
            while not xgather.allreduce(job, int(bool(stopper) and stopper.poll() == 0)):
                assert (table.lookup(np.arange(1000).reshape(-1, 4)) == 4).all()

    run_ranks(2, ["--rate", "20mbit"], rank)


def test_a_rank_that_copies_for_long_still_answers():
    def rank():
        with xgather.join(timeout=0.3) as job:
            # Untouched pages make rank 1's copy of its own part last for seconds.
            own = np.zeros(job.rank << 31, "u1")
            parts = [own if peer == job.rank else np.ones(10 ** 6, "u1") for peer in range(2)]
            got = xgather.alltoall(job, parts)
            assert len(got[job.rank]) == len(own) and got[1 - job.rank].all()

    run_ranks(2, [], rank)


def test_a_very_slow_link_is_no_failure():
    def rank():
        with xgather.join(timeout=1) as job:
            train_ones(job, 12)
            got = xgather.alltoall(job, [np.full(9000, job.rank, "u1")] * job.world_size)
            assert all((part == peer).all() for peer, part in enumerate(got))

    assert run_ranks(3, ["--rate", "100kbit"], rank)["vectors_merged"] > 0


def test_a_queue_of_one_frame():
    def rank():
        with xgather.join(timeout=4) as job:
            train_ones(job, 100)
            assert (xgather.allreduce(job, np.ones(5000, "f4")) == job.world_size).all()

    for mtu in 576, 1500:
        report = run_ranks(4, ["--rate", "20mbit", "--mtu", mtu, "--queue", 1], rank)
        assert report["queue_drops"] > 0 and report["vectors_merged"] > 0, report


def test_a_path_that_drops_large_frames_is_named():
    def rank(mtu, call):
        job = xgather.join(timeout=1)
        if job.rank == 0:
            run(XGATHER, "lab", "exec", "s0", "ip", "link", "set", "p1", "mtu", mtu)
        job.barrier()
        with raises(xgather.JobEnded, "MTU of at least 1500"):
            call(job)
            job.barrier()
        job.abort("done")

    for case in [(1000, lambda job: xgather.broadcast(job, np.zeros(1020, "u1"))),
                 (1000, lambda job: xgather.alltoall(job, [np.zeros(9999, "u1")] * 2)),
                 (300, lambda job: xgather.Table.from_array(job, np.ones((99, 64))).take([0, 1]))]:
        run_ranks(2, [], lambda: rank(*case))


def test_ranks_with_different_fabric_files_are_refused():
    def rank():
        text = Path(os.environ["XGATHER_FABRIC"]).read_text()
        path = Path(f"fabric{os.environ['RANK']}")
        path.write_text(text.replace("= 1500", "= 1400") if path.name == "fabric1" else text)
        with raises(xgather.Error, "mtu is 1400 for rank 1, but 1500 for rank 0"):
            xgather.join(fabric=path)

    run_ranks(3, [], rank)


ktap.run_tests(globals())
