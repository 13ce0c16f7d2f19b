#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Each folder of userspace/ includes only the headers that docs/contributing.md allows it."""

import os
import re
from pathlib import Path

import ktap

USERSPACE = Path(__file__).resolve().parents[2] / "userspace"

# The library's layers. Each may use only itself, those before it, and common/.
LAYERS = ["net", "control", "model", "table", "planner", "lookup", "collective", "train",
          "engine", "api"]

# Headers that are open beyond their own part, and to which files.
ENTRY_POINTS = {"tools/commands.h": "tools/", "lib/planner/estimate.h": "tools/estimate/",
                "exchanger/exchanger.h": "lib/api/"}


def part_of(path):
    """The library, the exchanger, the daemon, common, or one tool."""
    words = path.split("/")
    return "/".join(words[:2]) if words[0] == "tools" and len(words) > 2 else words[0]


def layer_of(path):
    folder = path.split("/")[1]
    assert folder in LAYERS, f"{path} is in no layer"
    return LAYERS.index(folder)


def allowed(source, header):
    if header in ENTRY_POINTS and source.startswith(ENTRY_POINTS[header]):
        return True
    if part_of(header) != part_of(source):
        return part_of(header) == "common"
    return part_of(source) != "lib" or layer_of(header) <= layer_of(source)


def includes():
    """Every (source, header) of userspace/, found as the compiler would, in either bracket."""
    for source in sorted(USERSPACE.rglob("*.[ch]")):
        for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', source.read_text(), re.M):
            for header in source.parent / name, USERSPACE / name:
                if header.is_file():
                    yield os.path.relpath(source, USERSPACE), os.path.relpath(header, USERSPACE)
                    break


def test_every_include_is_allowed():
    found = list(includes())
    assert ("tools/estimate/command.h", "lib/planner/estimate.h") in found
    broken = [f"{source} includes {header}" for source, header in found
              if not allowed(source, header)]
    assert not broken, "\n".join(broken)


def test_the_rules_refuse_what_they_should():
    for source, header in [("tools/lab/lab.c", "tools/bench/bench.h"),
                           ("tools/main.c", "tools/lab/lab.h"),
                           ("tools/doctor/nic.c", "daemon/server.h"),
                           ("tools/lab/lab.c", "lib/planner/estimate.h"),
                           ("tools/estimate/command.c", "lib/lookup/bags.h"),
                           ("daemon/main.c", "tools/commands.h"),
                           ("exchanger/sort.c", "lib/api/job.h"),
                           ("common/error.c", "lib/api/job.h"),
                           ("lib/api/job.c", "../bpf/state.h"),
                           ("lib/net/frame.c", "lib/table/table.h")]:
        assert not allowed(source, header), (source, header)
    assert allowed("lib/api/job.c", "lib/net/frame.h")


ktap.run_tests(globals())
