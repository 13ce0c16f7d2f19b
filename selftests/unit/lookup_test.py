#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather lookup on a single rank: the files it takes and refuses, and the file it leaves."""

import contextlib
import gzip
import json
import os
import pickle
import pty
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

import ktap
from lookups import (LOOKUP, assert_refused, bfloat16_bits, checked_sums, lookup_with, random_bags,
                     random_table, write_inputs, write_safetensors)
from programs import XGATHER, run

ARRAYS = [XGATHER, "lookup", "--table", "table.npy", "--indices", "i.npy", "--offsets", "o.npy",
          "--out", "sums.npy"]
MATRIX = ARRAYS[:6] + ARRAYS[8:]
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


def test_spellings_of_a_type():
    expected, table = plain_sums(), np.load("table.npy")
    for spelling in "float32", "f4", "=f", "single", "float16", ">e", "double", "float":
        with open("table.npy", "wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": spelling, "fortran_order": False, "shape": table.shape})
            file.write(table.astype(spelling).tobytes())
        assert_gives(expected, *LOOKUP)


def test_tables_in_containers():
    expected, table = plain_sums(), np.load("table.npy")
    for save in np.savez, np.savez_compressed:
        for order in "CF":
            save("one.npz", table.astype(">f8", order))
            assert_gives(expected, *lookup_with("--table", "one.npz"))
        save("a:b.npz", first=-table, **{"c:d": table})
        assert_gives(expected, *lookup_with("--table", "a:b.npz:c:d"))
    for dtype in "f2", "f4", "f8":
        write_safetensors("one", weight=table.astype(dtype))
        assert_gives(expected, *lookup_with("--table", "one"))
    write_safetensors("two", first=-table, ids=np.array(IDS), offsets=np.array(OFFSETS, "i4"))
    assert_gives(-expected, XGATHER, "lookup", "--table", "two:first", "--indices", "two:ids",
                 "--offsets", "two:offsets", "--out", "sums.npy")
    assert_refused(lookup_with("--table", "two"), "3 arrays", "two:NAME", "first, ids, offsets")
    assert_refused(lookup_with("--table", "a:b.npz:e"), "no array of that name", "first, c:d")
    assert_refused(lookup_with("--table", "table.npy:a"), "has no name")
    assert_refused([*lookup_with("--table", "two:first")[:-1], "two"], "would replace the input")


def test_bfloat16():
    bits = bfloat16_bits(random_table(100, 5) * np.float32(1e20))
    write_inputs((bits.astype(np.uint32) << 16).view(np.float32), BAGS)
    write_safetensors("narrow", weight=bits)
    run(*lookup_with("--table", "narrow"))
    checked_sums()


def test_damaged_containers():
    write_inputs(random_table(1000, 8), BAGS)
    write_safetensors("whole", weight=np.load("table.npy"))
    np.savez("stored.npz", np.load("table.npy"))
    np.savez_compressed("deflated.npz", np.load("table.npy"))
    with zipfile.ZipFile("sheet", "w") as sheet:
        sheet.writestr("sheet1.xml", "")
    whole, stored, deflated, sheet = (Path(name).read_bytes() for name in
                                      ["whole", "stored.npz", "deflated.npz", "sheet"])
    for content, cause in [
        (whole[:-1], "truncated"), (whole[:20], "truncated"), (stored[:-30], "truncated"),
        (whole.replace(b"[1000, 8]", b"[1000, 9]"), "malformed"), (sheet, "no .npy file"),
        (whole.replace(b'"shape"', b'"shape '), "malformed"),
        (whole.replace(b"F32", b"C64"), "dtype 'C64'"),
        *[(data[:9000] + b"harm" + data[9004:], "zip archive") for data in (stored, deflated)],
    ]:
        Path("table.npy").write_bytes(content)
        assert_refused(LOOKUP, "table.npy: ", cause)


def convert_as_told(command, cause, module):
    error = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert cause in error, error
    run(sys.executable, "-c", f"import numpy, {module}\n" + error.split("with: ")[1])


def test_pickles_are_refused_with_a_line_that_converts_them():
    expected, table = plain_sums(), np.load("table.npy")
    Path("it's").write_bytes(pickle.dumps({"weight": table}))
    convert_as_told(lookup_with("--table", "it's:weight"), "is a pickle", "pickle")
    assert_gives(expected, *lookup_with("--table", "array.npy"))
    np.save("i.npy", np.array(BAGS, object))
    np.savez("i.npz", np.array(BAGS, object))
    for path in "i.npy", "i.npz":
        convert_as_told([*MATRIX[:5], path, *MATRIX[6:]], "array of Python objects", "sys")
        assert_gives(expected, *lookup_with("--bags", "rows.txt"))
        os.unlink("rows.txt")
    run(sys.executable, "-c", """if True:
        import numpy, torch
        weight = torch.nn.Parameter(-torch.from_numpy(numpy.load("table.npy")))
        torch.save(weight, "new.pt")
        torch.save(weight, "old.pt", _use_new_zipfile_serialization=False)""")
    assert_refused(lookup_with("--table", "old.pt"), "pickle from torch.save", "torch.load(")
    convert_as_told(lookup_with("--table", "new.pt"), "pickle from torch.save", "torch")
    assert_gives(-expected, *lookup_with("--table", "array.npy"))


def test_matrices_columns_and_padding():
    bags = [bag[bag != 5] for bag in random_bags(9000, 100)]
    write_inputs(random_table(100, 5), bags)
    run(*LOOKUP, "--mode", "mean")
    expected = checked_sums("mean")
    for padding, dtype, order in (-1, "i4", "C"), (5, "u1", "F"), (100, "f8", "C"), (-1, "f4", "F"):
        matrix = np.array([[padding, *bag] + [padding] * (20 - len(bag)) for bag in bags])
        options = ["--mode", "mean", "--padding", padding, "--batch", 8500]
        np.save("i.npy", matrix.astype(dtype, order))
        assert_gives(expected, *MATRIX, *options)
        np.savetxt("bags", matrix, "%.18e" if order == "C" else "%d")
        assert_gives(expected, *LOOKUP, *options)
        np.save("i.npy", matrix.reshape(-1, 1))
        np.save("o.npy", np.arange(0, matrix.size + 1, 21)[:, None])
        assert_gives(expected, *ARRAYS, *options)
    np.save("i.npy", [[3], [4]])
    assert_gives(np.load("table.npy")[3:5], *MATRIX)


def test_pipes():
    expected = plain_sums()
    np.save("i.npy", IDS)
    np.save("o.npy", OFFSETS)
    for script in ["gzip <bags | zcat | $@ --bags -", "$@ --bags /dev/stdin <bags",
                   "$@ --bags <(cat bags)", "$@ --indices <(cat i.npy) --offsets - <o.npy"]:
        assert_gives(expected, "bash", "-c", script, "-", *LOOKUP[:4], *LOOKUP[6:])
    assert_refused(["bash", "-c", "echo 1 x | $@", "-", *lookup_with("--bags", "-")], "-: line 1")
    assert_refused(["bash", "-c", "$@ <bags", "-", *LOOKUP[:5], "-", "--out", "bags"], "replace")


def test_untidy_text():
    expected = plain_sums(BAGS[:-1])
    for text in ["1 2 3\r\n\r\n99 7\r\n7\r\n", "\ufeff1 2 3\n\n99 7\n7\n", "1\t2\t3\n\n99\t7\n7\n",
                 "1,2,3\n,,\n99, 7,\n7,,\n", " 1 2  3 \n \t\n99 7 \n7 \n", "1 2 3\n\n99 7\n7",
                 "01 002 " + "0" * 30 + "3\n\n099 7\n7\n", "1.0 2. +3.00\n\n9.9e1 70E-1\n7e0\n",
                 "[1, 2, 3]\n[]\n(99, 7)\n{7},\n", '"1","2","3"\n""\n"[99, 7]"\n[\'7\']\n',
                 "1 2 3\r\r99 7\r7\r", ",1,2,3\n,\n99,7\n7\n",
                 "1;2;3\n;;\n99;7;\n7;;\n", ",1,2,3\n,,,\n,99,7,\n,7,,\n"]:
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
        (b"1\n\n1e-1\n", "line 3: '1e-1' is not"),
        (b"2.0000000000000000000001\n", "is not a row id"),
        (b"1.23457e+06\n", "line 1: '1.23457e+06' may have been rounded"),
        (b"1e30\n", "row id 1e30 is out"),
        (b"1 nan\n", "'nan' is not"),
        (b"1,0;2,0\n", "line 1: has both commas and semicolons"),
        (b'1\n"1,002"\n', "line 2: a comma in quotes"),
        (b"1'002\n", "is not a row id"),
        (b'"1\n2"\n', "line 1: a quote is not closed"),
        *[(text, "line 1: a list in brackets") for text in
          [b'0,"[1, 2]"\n', b"[1] 2\n", b"[1] [2]\n", b"[[1, 2], [3]]", b"[1 2\n 3]\n"]],
        *[(text, "line 1: looks like a header", "header=False, index=False") for text in
          [b",0,1,2\n0,11,12,13\n1,14,15,16\n", b"\t0\t1\r\n0\t5\t6\r\n", b",0,1\n",
           b'"","0"\n"0","5"\n', b';4;5\n0;1;2\n', b'\xef\xbb\xbf,0\n0,"[1, 2]"\n']],
        ("1\n2\u00a03\n".encode(), "line 2: a no-break space (U+00A0)"),
        ("1\uff0c2\n".encode(), "line 1: the character '\uff0c' (U+FF0C)"),
        (b"1\n\n2\xa03\n", "line 3: a byte that is not UTF-8 (0xa0)"),
        (b"1\n3 100\n", "line 2 (bag 1): row id 100 is out of range", "100 rows"),
        (b"5 -1\n", "line 1 (bag 0): row id -1 is out", "--padding -1"),
        (b"18446744073709551617\n", "row id 18446744073709551617 is out"),
        (b"1\r\r\n2\r\r\n", "line 1: a carriage return alone"),
        (b"1\x002\x1b\n", "line 1: a control character (U+0000)"),
        ("1 2\n".encode("utf-16"), "is UTF-16 text"),
        (gzip.compress(b"1\n"), "is compressed", "zcat"),
        (Path("table.npy").read_bytes(), "is a .npy file", "--indices"),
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
        (IDS, [], "o.npy: position 0: there are no offsets", "ids but no bags"),
        ([1, 2, 100, 3], [0, 2, 2, 3, 4], "i.npy: position 2 (bag 2): row id 100 is out"),
        (np.array([1, -1], "i1"), [0, 2, 2], "i.npy: position 1 (bag 0): row id -1 is out"),
        (np.array([2 ** 63], "u8"), [0, 1], "i.npy: position 0: 9223372036854775808 is out"),
        ([1, 1.5], [0, 2], "i.npy: position 1: 1.5 is not a whole number"),
        ([np.nan], [0, 1], "nan is not a whole number"),
        (np.array([2 ** 24], "f4"), [0, 1], "may have been rounded"),
        (np.array([1], "f2"), [0, 1], "i.npy: holds 16-bit floats"),
        ([[1, 2], [3, 4]], [0, 4], "indices are a flat array", "without --offsets"),
    ]:
        np.save("i.npy", ids)
        np.save("o.npy", offsets)
        assert_refused(ARRAYS, *causes)
    for ids, *causes in [(IDS, "i.npy: there are ids but no bags"), ([[[1]]], "3-dimensional"),
                         ([[1, 2], [3, -1]], "(bag 1): row id -1", "--padding -1")]:
        np.save("i.npy", ids)
        assert_refused(MATRIX, *causes)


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
        (np.zeros((2, 2), "V2"), "bfloat16"), (np.ones((2, 2), "f4,f4"), "structured"),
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
        (["--padding", "x"], "--padding takes"), (["--padding", "1"] * 2, "or one for all"),
        (["--host-cache", "1GB"], "--host-cache takes"),
        ([*LOOKUP[2:6], "--out", "./sums.npy"], "an output of its own"),
        ([*LOOKUP[2:4], "--bags", "one", "--out", "b"], "one: has 1 bags, but bags has 5"),
        ([*LOOKUP[2:4], "--bags", "one", "--out", "bags"], "would replace the input bags"),
    ]:
        assert_refused(LOOKUP + options, cause)
    for options, cause in [
        (["--bags", "missing"], "missing: No such file"), (["--table", "pipe"], "not a regular"),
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
