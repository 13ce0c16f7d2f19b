#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather estimate against what the lab measures, and its conclusions."""

import json
from pathlib import Path

import numpy as np
import torch

import ktap
from binding import raises
from estimates import compare
from lookups import assert_refused
from programs import XGATHER, run

import xgather
import xgather.torch

ESTIMATE = [XGATHER, "estimate", "--bags", "bags"]


def generate(*options, name="bags"):
    run(XGATHER, "generate", "--bags", name, "--rows", 30000, "--count", 8192, *options)


def answer(*options):
    return json.loads(run(*ESTIMATE, *options, "--json"))


def assert_close(hosts, dim=64, options=(), fabric=()):
    ratios = compare("bags", hosts, dim, options, fabric)
    assert len(ratios) == 3 and all(0.8 < ratio < 1.2 for ratio in ratios.values()), ratios


def test_the_planned_layout():
    generate()
    assert_close(6)


def test_the_switch_with_wide_rows_and_small_batches():
    generate("--length", 8)
    assert_close(4, 100, ["--batch", 16, "--layout", "rows,switched"])


def test_no_popular_rows_and_a_small_cache_over_ipv6():
    generate("--ids", "uniform")
    assert_close(4, 16, ["--layout", "rows,switched"], ["--cache-lines", 1024, "--ipv6"])


def test_the_verdict_follows_the_links_and_the_cores():
    generate("--count", 65536)
    slow, fast = (answer("--hosts", 64, "--rate", rate) for rate in ("10mbit", "100gbit"))
    assert slow["switch_pays"] and slow["gain"] > 2 and slow["limit"] == "links", slow
    assert 1 <= slow["switch_cores"] <= 2 and slow["switch_bytes"] > 0, slow
    assert not fast["switch_pays"] and fast["switch_gain"] == 1 and fast["limit"] == "hosts", fast
    small = answer("--hosts", 64, "--rate", "1gbit", "--cores", 1)
    assert not small["switch_pays"] and small["ample_switch_gain"] > 1.2, small
    assert small["switch_cores"] > 20 and "with cores to spare" in small["verdict"], small
    forced = answer("--hosts", 64, "--rate", "100gbit", "--layout", "rows,switched")
    assert forced["limit"] == "switch" and forced["gain"] < 1 and forced["switch_cores"] > 8, forced
    text = run(*ESTIMATE, "--hosts", 64, "--rate", "10mbit")
    assert slow["plan"] in text and slow["verdict"] in text and "A switch pays here." in text
    training = answer("--hosts", 64, "--rate", "10mbit", "--training")
    assert training["settings"][3]["bags_per_s"] < slow["settings"][3]["bags_per_s"] / 2


def test_several_tables_by_their_files_or_their_shapes():
    generate()
    generate("--rows", 10, name="small")
    np.save("a.npy", np.zeros((30000, 32), np.float32))
    np.save("b.npy", np.zeros((10, 8), np.float32))
    both = ["--hosts", 8, "--bags", "small"]
    files = answer(*both, "--table", "a.npy", "--table", "b.npy")
    assert files == answer(*both, "--rows", 30000, "--dim", 32, "--rows", 10, "--dim", 8)
    assert [table["layout"] for table in files["tables"]] == ["8x1,switched", "copied"]
    assert files["bags"] == 2 * 8192


def test_a_batch_larger_than_the_file_gains_nothing():
    generate()
    large, even = (answer("--hosts", 16, "--batch", batch) for batch in (1000000, 512))
    assert large["settings"] == even["settings"] and "batches of 512" in large["verdict"]


def test_bad_input_is_named():
    Path("bags").write_text("1 2\n3 x\n")
    assert_refused([*ESTIMATE, "--hosts", 4], "bags: line 2")
    Path("bags").write_text("\n")
    assert_refused([*ESTIMATE, "--hosts", 4], "bags: has no row ids")
    Path("bags").write_text("1 2\n3\n")
    Path("one").write_text("1\n")
    assert_refused(ESTIMATE, "--hosts or --topology")
    for options, cause in [
        (["--topology", "fattree:4x2"], "has 8"), (["--hosts", 300], "256 ports"),
        (["--rate", "fast"], "--rate takes"), (["--rows", 3], "row id 3 is out of range"),
        (["--bags", "one"], "one: has 1 bags, but bags has 2"), (["--dim", 0], "--dim takes"),
        (["--dim", 1, "--dim", 2], "1 table and 2 --dim"), (["--layout", "3x2"], "4 ranks"),
        (["--table", "a.npy", "--dim", 2], "either --table"),
    ]:
        assert_refused([*ESTIMATE, "--hosts", 4, *options], cause)


def test_python_gets_the_commands_answer():
    generate("--indices", "i.npy", "--offsets", "o.npy")
    ids, offsets = np.load("i.npy"), np.load("o.npy")
    expected = answer("--hosts", 64, "--rate", "10mbit", "--rows", 30000, "--padding", ids[0],
                      "--training", "--cores", 2, "--host-cache", 0, "--ipv6")
    del expected["topology"], expected["tables"][0]["bags"]
    cluster = {"hosts": 64, "cores": 2, "host_cache_bytes": 0, "ipv6": True}
    table = {"rows": 30000, "dim": 64, "ids": ids.astype("i4"), "offsets": offsets}
    got = xgather.estimate([{**table, "padding": ids[0]}], rate=1e7, training=True, **cluster)
    assert got == expected, (got, expected)
    model = torch.nn.ModuleDict(
        {"users": torch.nn.EmbeddingBag(30000, 64, padding_idx=int(ids[0]), device="meta")})
    inputs = {"users": (torch.from_numpy(ids), torch.from_numpy(offsets[:-1]))}
    expected["tables"][0]["name"] = "users"
    assert xgather.torch.estimate(model, rate="10mbit", inputs=inputs, **cluster) == expected
    assumed = xgather.torch.estimate(model.eval(), 64, rate="10mbit", bag_length={"users": 30})
    assert assumed["ids"] == 30 * assumed["bags"] and assumed["verdict"].startswith("Lookups")
    for tables, options, cause in [
        ([], {}, "from 1 to 4096 tables"), ([table], {"hosts": 0}, "hosts must be"),
        ([table], {"rate": "fast"}, "not 'fast'"), ([{**table, "rows": 3}], {}, "of 3 rows"),
        ([{**table, "offsets": offsets[:-1]}], {}, "table 0: offsets"),
        ([table, {"rows": 9, "dim": 1}], {}, "or for none"),
        ([table, {"rows": 9, "dim": 1, "ids": [[1]]}], {}, "table 1: it has 1 bags"),
    ]:
        with raises(ValueError, cause):
            xgather.estimate(tables, **{"hosts": 4, **options})


ktap.run_tests(globals())
