#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A git URL, an sdist and a wheel each install with no checkout nearby, and run the example."""

import os
import shutil
import sys
from pathlib import Path

import ktap
from programs import XGATHER, run

ROOT = Path(__file__).resolve().parents[2]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def pip(*arguments):
    run("env", "CFLAGS=-O0", sys.executable, "-m", "pip", *arguments, *OFFLINE)


def test_each_kind_of_package():
    for part in "include", "kmod", "LICENSES", "userspace":
        shutil.copytree(ROOT / part, Path("checkout", part))
    for name in "Makefile", "LICENSE":
        shutil.copy(ROOT / name, "checkout")
    git = ["git", "-C", "checkout", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ["init", "-q"], ["add", "."], ["commit", "-qm", "Everything"]:
        run(*git, *command)
    pip("install", "--target", "from-git",
        f"git+file://{os.getcwd()}/checkout#subdirectory=userspace/python")
    run("env", "-C", "checkout/userspace/python", sys.executable, "-c",
        f"import setuptools.build_meta as backend; backend.build_sdist({os.getcwd()!r})")
    shutil.rmtree("checkout")
    # pip installs an sdist by way of a wheel, so this covers both.
    pip("wheel", *Path().glob("xgather-*.tar.gz"))
    wheel, = Path().glob(f"xgather-{run(XGATHER, '--version').split()[1]}-py3-none-linux_*.whl")
    pip("install", "--target", "from-sdist", wheel)
    for site in "from-git", "from-sdist":
        assert Path(site, "xgather/py.typed").exists()
        assert "step 1 loss" in run(
            "env", "-i", f"PYTHONPATH={site}", "RANK=0", "WORLD_SIZE=1", "MASTER_ADDR=127.0.0.1",
            "MASTER_PORT=29500", "GLOO_SOCKET_IFNAME=lo", "PATH=/usr/bin:/usr/sbin", "unshare",
            "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable,
            ROOT / "userspace/python/examples/dlrm.py", "--steps", 2)


ktap.run_tests(globals())
