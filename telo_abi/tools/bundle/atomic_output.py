"""A bundle's folder, which is replaced whole or not at all."""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from telo_abi.interpreter.bundles.restoring import ARCHIVE, LISTING
from telo_abi.interpreter.bundles.settings import NAME, read_settings
from telo_abi.tools.bundle.bridge import BRIDGE_ENTRIES
from telo_abi.tools.bundle.errors import BundleError

# What a bundle's folder may hold, besides what file managers leave.
_OWN = {NAME, LISTING, ARCHIVE, "controller.so", "controller.dylib", "lib", "python", "source"}
_OWN |= {*BRIDGE_ENTRIES, ".DS_Store"}
# What the folder that a bundle is made in may hold.
_IN_PROGRESS = {"fresh", "previous"}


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
def _locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """The system lets go of the lock however its holder ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError:
            # Some network file systems lock nothing.
            if not wait:
                raise
        yield
    finally:
        os.close(descriptor)


def _clear(work: Path, target: Path) -> None:
    if (work / "previous").exists() and not target.exists():
        (work / "previous").rename(target)
    shutil.rmtree(work)


def _clear_abandoned(target: Path) -> None:
    """What a run that was killed left beside the target."""
    for work in target.parent.iterdir():
        if re.fullmatch(rf"\.{re.escape(target.name)}-[a-z0-9_]{{8}}", work.name):
            with suppress(OSError), _locked(work, wait=False):
                if set(os.listdir(work)) <= _IN_PROGRESS:
                    _clear(work, target)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A folder to fill, which takes the target's place only if the block succeeds."""
    _check_replaceable(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with _locked(target.parent):
            _clear_abandoned(target)
            work = Path(tempfile.mkdtemp(prefix=f".{target.name}-", dir=target.parent))
            stack.enter_context(_locked(work))
        stack.callback(_clear, work, target)
        (work / "fresh").mkdir()
        yield work / "fresh"
        with _locked(target.parent):
            _check_replaceable(target)
            if target.exists():
                target.rename(work / "previous")
            (work / "fresh").rename(target)
