"""Where things are, in this package and in a bundle."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from telo_abi.carriers.settings import NAME, Settings, read_settings

PACKAGE = Path(__file__).resolve().parent.parent
NATIVE = PACKAGE / "_native"
RELAY = NATIVE / "telo-abi-relay"
HEADER = NATIVE / "telo_abi.h"
ARTIFACT = "controller.dylib" if sys.platform == "darwin" else "controller.so"
ABIS = ("telo-6", "telo-3")

# What a bundle's folder may hold, besides what file managers leave.
_OWN = {NAME, "controller.so", "controller.dylib", "lib", "source", ".DS_Store"}


class BundleError(Exception):
    """Why a bundle cannot be made, and what to do."""


def artifact_in(folder: Path) -> Path | None:
    """The library that a kernel opens, if this folder is a bundle."""
    return folder / ARTIFACT if (folder / NAME).is_file() else None


def write_loader(folder: Path, settings: Settings) -> None:
    try:
        (folder / NAME).write_bytes(os.fsencode(settings.text()))
    except ValueError as error:
        raise BundleError(str(error)) from None
    shutil.copy(NATIVE / f"loader-{settings.abi}", folder / ARTIFACT)


def _check_replaceable(target: Path) -> None:
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    try:
        read_settings(str(target))
    except (OSError, ValueError):
        raise BundleError(f"{target} exists and is not a bundle; choose another folder") from None
    if others := sorted({entry.name for entry in target.iterdir()} - _OWN):
        raise BundleError(f"{target} holds {others[0]}, which is no part of a bundle; move it out")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A folder to fill, which takes the target's place only if the block succeeds."""
    _check_replaceable(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(prefix=f".{target.name}-", dir=target.parent))
    fresh, previous = work / "fresh", work / "previous"
    try:
        fresh.mkdir()
        yield fresh
        _check_replaceable(target)
        if target.exists():
            target.rename(previous)
        fresh.rename(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
        shutil.rmtree(work)
