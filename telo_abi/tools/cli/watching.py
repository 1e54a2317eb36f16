"""Notices that a source's files have changed, for `telo-py run --reload`."""

import importlib.util
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from telo_abi.interpreter.settings import NAME as BUNDLE_SETTINGS

# File times work on every file system, a container's mounted folder among them.
_LOOK_SECONDS = 0.2
_NOT_SOURCE = {"__pycache__", "node_modules"}

_Stamps = dict[str, tuple[int, int, int]]


def _modules(folder: Path, *, everywhere: bool) -> Iterator[str]:
    """Unless `everywhere`, the search goes only through folders that hold modules themselves."""
    for parent, folders, files in os.walk(folder):
        modules = [name for name in files if name.endswith(".py") and not name.startswith(".")]
        is_installed = "pyvenv.cfg" in files or BUNDLE_SETTINGS in files
        if parent != str(folder) and (is_installed or not (modules or everywhere)):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name.isidentifier() and name not in _NOT_SOURCE]
        yield from (os.path.join(parent, name) for name in modules)


class Watcher:
    """Watches the Python files of a project, or those beside a file, and some `others`."""

    def __init__(self, code: Path, others: Iterable[Path]) -> None:
        self._code = code
        self._others = list(map(str, others))
        self._stamps = self._look()

    def _look(self) -> _Stamps:
        is_project = self._code.suffix != ".py"
        modules = _modules(self._code if is_project else self._code.parent, everywhere=is_project)
        stamps = {}
        for path in (*modules, *self._others):
            with suppress(OSError):
                status = os.stat(path)
                stamps[path] = (status.st_mtime_ns, status.st_size, status.st_ino)
        return stamps

    def next_change(self, stop: threading.Event) -> str | None:
        """A file that has changed, once an editor has finished saving. None if `stop` is set."""
        latest = self._stamps
        while not stop.wait(_LOOK_SECONDS):
            previous, latest = latest, self._look()
            if latest == previous != self._stamps:
                changed = sorted({path for path, _ in latest.items() ^ self._stamps.items()})
                self._stamps = latest
                for path in changed:
                    _drop_bytecode(path)
                return changed[0]
        return None


def _drop_bytecode(path: str) -> None:
    """Python trusts it after an edit that keeps the file's size and the second of its time."""
    if path.endswith(".py"):
        with suppress(OSError):
            os.remove(importlib.util.cache_from_source(path))
