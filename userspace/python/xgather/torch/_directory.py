# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A checkpoint's directory, whose files change all at once. docs/checkpoints.md has the format.

A save writes its files in a staging directory. Replacing the manifest commits it, and the files
are then moved to their places. Until a file has moved, a reader takes it from the staging
directory that the manifest names.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from .._native import FileError

MANIFEST = "xgather.json"
_FORMAT = 2
_STAGING = re.compile("xgather-save-[0-9a-f]{16}")


def staging_name(number: int) -> str:
    return f"xgather-save-{number:016x}"


def read_manifest(directory: Path) -> dict[str, Any]:
    """A directory of format 1 has no manifest, and gives an empty one."""
    path = directory / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] != _FORMAT:
            raise FileError(f"{path}: has format {manifest['format']!r}, which this release of "
                            "xgather cannot read")
        if not _STAGING.fullmatch(manifest["save"]) or not all(
                isinstance(entry["optimiser"], str) and isinstance(entry.get("step", 0), int)
                and all(isinstance(value, (int, float)) for value in entry["settings"].values())
                for entry in manifest["tables"].values()):
            raise ValueError("a field has the wrong type")
        return dict(manifest)
    except FileNotFoundError:
        return {"save": None, "tables": {}}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FileError(f"{path}: is not a checkpoint's manifest: {error!r}") from None


def open_file(directory: Path, manifest: dict[str, Any], name: str) -> int:
    """The descriptor is of this manifest's save if the manifest is unchanged afterwards."""
    if manifest["save"]:
        with contextlib.suppress(FileNotFoundError):
            return os.open(directory / manifest["save"] / name, os.O_RDONLY)
    return os.open(directory / name, os.O_RDONLY)


def begin(directory: Path, staging: str) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    clean_up(directory)
    (directory / staging).mkdir()


def commit(directory: Path, staging: str, tables: dict[str, Any]) -> None:
    """tables has each saved table's entry for the manifest, or None if it has no optimiser."""
    for path in (directory / staging).iterdir():
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(directory / path.name, path)
    entries = {**read_manifest(directory)["tables"], **tables}
    with open(directory / staging / MANIFEST, "w") as file:
        json.dump({"format": _FORMAT, "save": staging,
                   "tables": {name: entry for name, entry in entries.items() if entry}},
                  file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    _sync(directory)
    os.replace(directory / staging / MANIFEST, directory / MANIFEST)
    _sync(directory)
    clean_up(directory)


def clean_up(directory: Path) -> None:
    """Finish the save that was committed, and remove any that was not."""
    committed = read_manifest(directory)["save"]
    for path in list(directory.iterdir()):
        if path.name == committed:
            _move_into_place(path, directory)
        elif _STAGING.fullmatch(path.name):
            shutil.rmtree(path)


def _move_into_place(staging: Path, directory: Path) -> None:
    names = sorted(os.listdir(staging))
    # A program that ignores the manifest may then miss a file, but never gets files of two saves.
    for name in names:
        (directory / name).unlink(missing_ok=True)
    _sync(directory)
    for name in names:
        os.replace(staging / name, directory / name)
    _sync(directory)
    staging.rmdir()


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some file systems cannot sync a directory.
        if error.errno != errno.EINVAL:
            raise
    finally:
        os.close(descriptor)
