# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Python tests define functions named test_* and end with ktap.run_tests(globals())."""

import contextlib
import sys
import tempfile
import time
import traceback
from typing import Any

import ksft

SLOW_SECONDS = 5


def run_tests(namespace: dict[str, Any]) -> None:
    """Runs each case, or those on the command line, in an empty directory of its own."""
    names = sys.argv[1:] or [name for name in namespace if name.startswith("test_")]
    ksft.print_header()
    ksft.set_plan(len(names))
    for name in names:
        started = time.monotonic()
        try:
            with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
                namespace[name]()
        except Exception:
            for line in traceback.format_exc().splitlines():
                ksft.print_msg(line)
            ksft.test_result_fail(name.removeprefix("test_"))
        else:
            ksft.test_result_pass(name.removeprefix("test_"))
        if (seconds := time.monotonic() - started) >= SLOW_SECONDS:
            ksft.print_msg(f"{name.removeprefix('test_')} took {seconds:.0f} s")
    ksft.finished()
