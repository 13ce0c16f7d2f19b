#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather lookup on a single rank: the files it takes and refuses, and the file it leaves."""

import contextlib
import gzip
import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np

import ktap
from lookups import (LOOKUP, assert_refused, checked_sums, lookup_with, random_bags, random_table,
                     write_inputs)
from programs import XGATHER, run

ARRAYS = [XGATHER, "lookup", "--table", "table.npy", "--indices", "i.npy", "--offsets", "o.npy",
          "--out", "sums.npy"]
BAGS = [[1, 2, 3], [], [99, 7], [7], []]
IDS, OFFSETS = [1, 2, 3, 99, 7, 7], [0, 3, 3, 5, 6, 6]


def plain_sums(bags=BAGS):
    """Of a table that float16 holds exactly."""
    write_inputs(random_table(100, 5).astype(np.float16).astype(np.float32), bags)
    run(*LOOKUP)
    return checked_sums()


def assert_gives(expected, *command):
    run(*command)
    assert np.array_equal(np.load("sums.npy"), expected), command
    os.unlink("sums.npy")


def test_table_types_layouts_and_versions():
    expected, table = plain_sums(), np.load("table.npy")
    for index, dtype in enumerate(["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"]):
        for order in "CF":
            with open("table.npy", "wb") as file:
                np.lib.format.write_array(file, table.astype(dtype, order), (1 + index % 3, 0))
            assert_gives(expected, *LOOKUP)
    np.save("table.npy", np.repeat(table, 2, axis=1)[:, ::2])
    assert_gives(expected, *LOOKUP)


def test_untidy_text():
    expected = plain_sums(BAGS[:-1])
    for text in ["1 2 3\r\n\r\n99 7\r\n7\r\n", "\ufeff1 2 3\n\n99 7\n7\n", "1\t2\t3\n\n99\t7\n7\n",
                 "1,2,3\n,,\n99, 7,\n7,,\n", " 1 2  3 \n \t\n99 7 \n7 \n", "1 2 3\n\n99 7\n7",
                 "01 002 " + "0" * 30 + "3\n\n099 7\n7\n"]:
        Path("bags").write_bytes(text.encode())
        assert_gives(expected, *LOOKUP)


def test_every_integer_type_and_both_forms_of_offsets():
    expected = plain_sums()
    for dtype in ["i1", "u1", "<i2", ">u2", "<i4", ">i4", "<u4", "<i8", ">i8", "<u8"]:
        np.save("i.npy", np.array(IDS, dtype))
        np.save("o.npy", np.array(OFFSETS, dtype))
        assert_gives(expected, *ARRAYS, "--batch", 2)
    np.save("o.npy", OFFSETS[:-1])
    assert_gives(expected, *ARRAYS, "--no-last-offset")
    np.save("o.npy", OFFSETS[:-2])
    assert_gives(expected[:-1], *ARRAYS, "--no-last-offset")


def test_no_bags_and_only_empty_ones():
    assert plain_sums([]).shape == (0, 5)
    np.save("i.npy", [])
    np.save("o.npy", [0])
    assert_gives(np.zeros((0, 5)), *ARRAYS)
    assert_gives(np.zeros((1, 5)), *ARRAYS, "--no-last-offset")


def test_bags_and_sums_beyond_their_windows():
    run(XGATHER, "generate", "--table", "table.npy", "--bags", "bags", "--indices", "i.npy",
        "--offsets", "o.npy", "--rows", 1000, "--count", 70001, "--length", 8)
    run(*LOOKUP)
    assert_gives(checked_sums(), *ARRAYS, "--batch", 50000)
    assert_refused(["env", "TMPDIR=missing", *LOOKUP], "missing: cannot spool", "TMPDIR")


def test_bad_text():
    plain_sums()
    for text, *causes in [
        (b"user,item\n1,2\n", "bags: line 1: 'user' is not a row id"),
        (b"1\n2 2.5\n", "line 2: '2.5' is not"),
        (b"1\n\n1e1\n", "line 3: '1e1' is not"),
        (b"1;2\n", "line 1: '1;2' is not"),
        (b"1\n3 100\n", "line 2 (bag 1): row id 100 is out of range", "100 rows"),
        (b"5 -1\n", "line 1 (bag 0): row id -1 is out"),
        (b"18446744073709551617\n", "row id 18446744073709551617 is out"),
        (b"1\r2\r", "line 1: a carriage return alone"),
        (b"1\x002\x1b\n", "line 1: '1?2?' is not"),
        ("1 2\n".encode("utf-16"), "is UTF-16 text"),
        (gzip.compress(b"1\n"), "is a gzip file"),
        (Path("table.npy").read_bytes(), "is a .npy file"),
    ]:
        Path("bags").write_bytes(text)
        assert_refused(LOOKUP, *causes)


def test_bad_arrays():
    plain_sums()
    for ids, offsets, *causes in [
        (IDS, [0, 3, 2, 6], "o.npy: position 2: offsets decrease"),
        (IDS, [1, 3, 6], "o.npy: position 0: offsets start at 1"),
        (IDS, [0, 3, 5], "o.npy: position 2: offsets end at 5, short", "--no-last-offset"),
        (IDS, [0, 7, 6], "o.npy: position 1: offset 7 is beyond"),
        (IDS, [], "o.npy: position 0: there are no offsets"),
        ([1, 2, 100, 3], [0, 2, 2, 3, 4], "i.npy: position 2 (bag 2): row id 100 is out"),
        (np.array([1, -1], "i1"), [0, 2, 2], "i.npy: position 1 (bag 0): row id -1 is out"),
        (np.array([2 ** 63], "u8"), [0, 1], "i.npy: position 0: 9223372036854775808 is out"),
        ([1.0], [0, 1], "i.npy: holds floats"),
        ([[1]], [0, 1], "i.npy: indices are a flat array"),
    ]:
        np.save("i.npy", ids)
        np.save("o.npy", offsets)
        assert_refused(ARRAYS, *causes)


def test_bad_tables():
    write_inputs(random_table(2, 2), [[0]])
    whole = Path("table.npy").read_bytes()
    for content, cause in [(whole[:-1], "truncated: it has 3 of its 4 values"), (b"", "empty"),
                           (b"0.5,0.25\n", "not a .npy file"), (b"PK\3\4....", "zip archive"),
                           (whole[:6] + b"\4" + whole[7:], "version 4.0")]:
        Path("table.npy").write_bytes(content)
        assert_refused(LOOKUP, "table.npy: ", cause)
    for table, cause in [
        (np.ones(4), "1-dimensional"), (np.ones((2, 2, 2)), "3-dimensional"),
        (np.ones((2, 2), int), "holds integers"), (np.ones((2, 2), complex), "c16"),
        (np.ones((2, 2), object), "|O"), (np.ones((2, 2), "f4,f4"), "structured"),
        (np.ones((2, 0)), "dim is 0"), (np.ones((1, 65537)), "from 1 to 65536"),
        (np.array([[1, 2], [1e39, 3]]), "row 1, column 0: 1e+39 is too large for float32"),
    ]:
        np.save("table.npy", table)
        assert_refused(LOOKUP, "table.npy: ", cause)


def test_a_table_past_the_limit_is_refused_unread():
    write_inputs(random_table(2, 2), [[0]])
    np.lib.format.open_memmap("table.npy", "w+", np.float16, (2 ** 32 + 1, 1))
    assert_refused(LOOKUP, "table.npy: too large", "2^32")


def test_bad_options():
    plain_sums()
    os.mkfifo("pipe")
    Path("one").write_text("1\n")
    os.symlink("table.npy", "link")
    for options, cause in [
        (["--mode", "min"], "--mode takes sum|mean|max"), (["--batch", "0"], "--batch takes"),
        (["--batch", "-1"], "--batch takes"), (["--batch"], "--batch needs a value"),
        (["--precision", "full"], "takes auto"), (["--fast"], "unknown option '--fast'"),
        (["extra"], "unexpected argument"), (["--indices", "i.npy"], "either --bags"),
        (["--bags", "bags"], "1 table and 2 --bags"), (["--out", "b"], "1 table and 2 --out"),
        (["--layout", "2x"], "--layout takes"), (["--layout", "rows,fast"], "--layout takes"),
        (["--layout", "0x1"], "--layout takes"), (["--layout", "2x1"], "more than the job's 1"),
        (["--layout", "rows"] * 2, "or one for all"),
        (["--host-cache", "1GB"], "--host-cache takes"),
        ([*LOOKUP[2:6], "--out", "./sums.npy"], "an output of its own"),
        ([*LOOKUP[2:4], "--bags", "one", "--out", "b"], "one: has 1 bags, but bags has 5"),
        ([*LOOKUP[2:4], "--bags", "one", "--out", "bags"], "would replace the input bags"),
    ]:
        assert_refused(LOOKUP + options, cause)
    for options, cause in [
        (["--bags", "missing"], "missing: No such file"), (["--bags", "pipe"], "not a regular"),
        (["--out", "./bags"], "would replace the input"), (["--out", "link"], "would replace"),
        (["--out", "missing/sums"], "missing/sums: cannot write"),
        (["--out", "pipe"], "must be a regular file"), (["--out", "."], "must be a regular file"),
    ]:
        assert_refused(lookup_with(*options), cause)


def test_an_old_output_survives_failure_and_keeps_its_place():
    write_inputs(random_table(100, 64), random_bags(100, 100))
    Path("old").write_text("old")
    os.chmod("old", 0o600)
    os.symlink("old", "sums.npy")
    assert_refused(["prlimit", "--fsize=1000", *LOOKUP], "sums.npy: cannot write: File too large")
    run(*LOOKUP)
    assert os.path.islink("sums.npy") and os.stat("old").st_mode & 0o777 == 0o600
    checked_sums()
    assert sorted(os.listdir()) == ["bags", "old", "table.npy"]


def test_json():
    plain_sums()
    name = 'a "quoted" \\ n\u00e4me'
    result = json.loads(run(*lookup_with("--out", name), "--json"))
    assert (result["out"], result["bags"], result["dim"], result["ranks"]) == (name, 5, 5, 1)
    assert np.isclose(result["bags_per_s"] * result["seconds"], 5)


def test_progress_only_on_a_terminal():
    plain_sums()
    assert not subprocess.run(LOOKUP, capture_output=True, check=True).stderr
    ours, theirs = pty.openpty()
    subprocess.run(LOOKUP, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # how a terminal says that it has ended
        while True:
            shown += os.read(ours, 4096)
    assert b"Reading bags" in shown and shown.endswith(b"\r\033[K"), shown


ktap.run_tests(globals())
