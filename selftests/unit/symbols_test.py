#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The libraries define the public calls, and no name that could clash with a program's."""

import re
from pathlib import Path

import ktap
from programs import BUILD, run

INCLUDE = Path(__file__).resolve().parents[2] / "include"


def test_only_the_public_calls_are_global():
    headers = "".join(path.read_text() for path in INCLUDE.glob("xgather*.h"))
    declared = set(re.findall(r"^XG_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    for library, option in ("libxgather.a", "--extern-only"), ("libxgather.so", "--dynamic"):
        names = run("nm", option, "--defined-only", "--just-symbols", BUILD / library).split()
        if option == "--dynamic":
            names.remove("XGATHER_0")
            assert all(name.endswith("@@XGATHER_0") for name in names), names
            names = [name.partition("@")[0] for name in names]
        assert set(names) == declared, (library, set(names) ^ declared)


ktap.run_tests(globals())
