# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Builds libxgather.so and puts it in the package. An sdist carries the library's sources."""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

try:
    from setuptools.command.bdist_wheel import bdist_wheel
except ImportError:  # before setuptools 70.1
    from wheel.bdist_wheel import bdist_wheel

HERE = Path(__file__).resolve().parent
IN_SDIST = "library"
ROOT = HERE / IN_SDIST if (HERE / "PKG-INFO").exists() else HERE.parent.parent
CHANGELOG = (ROOT / "userspace/package/debian/changelog").read_text()
SOURCES = ["include", "kmod", "LICENSES", "userspace/common", "userspace/exchanger",
           "userspace/lib", "userspace/package"]


class BuildLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return fullname.replace(".", "/") + ".so"

    def build_extension(self, ext: Extension) -> None:
        library = "build/wheel/libxgather.so"
        # With no skeletons to wait for, the library needs no BPF toolchain. A user's compiler may
        # have warnings that ours lacks.
        subprocess.run(["make", "-C", ROOT, f"-j{os.cpu_count()}", "O=build/wheel", "SKELETONS=",
                        "WARNINGS=", library], check=True)
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / library, target)


class SourcesWithLibrary(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        for directory in SOURCES:
            shutil.copytree(ROOT / directory, Path(base_dir, IN_SDIST, directory))
        for name in "Makefile", "LICENSE":
            shutil.copy(ROOT / name, Path(base_dir, IN_SDIST))
        shutil.copytree(HERE / "examples", Path(base_dir, "examples"), dirs_exist_ok=True)


class WheelForAnyPython(bdist_wheel):
    """The library is loaded with ctypes, so only the platform matters."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(version=CHANGELOG.split()[1].strip("()"), ext_modules=[Extension("xgather.libxgather", [])],
      cmdclass={"build_ext": BuildLibrary, "sdist": SourcesWithLibrary,
                "bdist_wheel": WheelForAnyPython})
