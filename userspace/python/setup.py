# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Builds libxgather.so from the checkout, and puts it in the package."""

import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CHECKOUT = Path(__file__).resolve().parent.parent.parent
CHANGELOG = (CHECKOUT / "userspace/package/debian/changelog").read_text()


class BuildLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return fullname.replace(".", "/") + ".so"

    def build_extension(self, ext: Extension) -> None:
        library = "build/libxgather.so"
        # With no skeletons to wait for, the library needs no BPF toolchain.
        subprocess.run(["make", "-C", CHECKOUT, "O=build", "SKELETONS=", library], check=True)
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / library, target)


setup(version=CHANGELOG.split()[1].strip("()"), ext_modules=[Extension("xgather.libxgather", [])],
      cmdclass={"build_ext": BuildLibrary})
