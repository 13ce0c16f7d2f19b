# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests of the Python package share. Import it before xgather, which it locates."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Iterator

from programs import BUILD, run

PACKAGE = Path(__file__).resolve().parent.parent / "userspace/python"

if BUILD.name == "asan" and "LD_PRELOAD" not in os.environ:
    os.execve(sys.executable, [sys.executable, *sys.argv], {
        **os.environ, "LD_PRELOAD": run("gcc", "-print-file-name=libasan.so").strip(),
        "PYTHONMALLOC": "malloc", "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":detect_leaks=0"})

sys.path.insert(0, str(PACKAGE))
os.environ["PYTHONPATH"] = os.pathsep.join([str(PACKAGE), os.environ.get("PYTHONPATH", "")])
os.environ["XGATHER_LIBRARY"] = str(BUILD / "libxgather.so")


@contextlib.contextmanager
def raises(kind: type[BaseException], *causes: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert all(cause in str(error) for cause in causes), (causes, error)
    else:
        raise AssertionError(f"no {kind.__name__} about {causes}")
