"""Notices that a source's files have changed, for `telo-py dev` and `telo-py run --reload`."""

import importlib.util
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from telo_abi.interpreter.bundles.settings import NAME as BUNDLE_SETTINGS

_NOT_SOURCE = {"__pycache__", "node_modules"}
# An editor has finished saving once it has been quiet for this long.
_QUIET_MS = 30
# How soon after it starts the watcher first answers, if nothing happens.
_FIRST_ANSWER_MS = 250

_Stamps = dict[str, tuple[int, int, int]]


class Watcher:
    """Watches the Python files of a project, or those beside a file, and some `others`.

    Each folder is watched by itself, since a whole tree would take in its virtual environment.
    """

    def __init__(self, code: Path, others: Iterable[Path]) -> None:
        self._code = code
        self._others = [os.path.realpath(each) for each in others]
        self._folders, self._stamps = self._look()

    def _look(self) -> tuple[set[str], _Stamps]:
        """Beside a single file, the search goes only through folders that hold modules."""
        is_project = self._code.suffix != ".py"
        top = str(self._code if is_project else self._code.parent)
        paths, watched = list(self._others), set()
        for parent, folders, files in os.walk(top):
            modules = [name for name in files if name.endswith(".py") and name[0] != "."]
            if parent != top and ("pyvenv.cfg" in files or BUNDLE_SETTINGS in files):
                folders.clear()
                continue
            inside = folders if modules or is_project else []
            folders[:] = [
                name for name in inside if name.isidentifier() and name not in _NOT_SOURCE
            ]
            watched.add(parent)
            paths += [os.path.realpath(os.path.join(parent, name)) for name in modules]
        stamps = {}
        for path in paths:
            with suppress(OSError):
                status = os.stat(path)
                stamps[path] = (status.st_mtime_ns, status.st_size, status.st_ino)
        return watched | set(filter(os.path.isdir, map(os.path.dirname, paths))), stamps

    def changes(self, stop: threading.Event) -> Iterator[list[str]]:
        """The files of each save, until `stop` is set."""
        while not stop.is_set():
            with suppress(FileNotFoundError):  # A folder went before it could be watched.
                yield from self._until_the_folders_change(stop)
            self._folders = self._look()[0] or {str(self._code.parent)}

    def _until_the_folders_change(self, stop: threading.Event) -> Iterator[list[str]]:
        from watchfiles import watch

        answers = watch(
            *self._folders,
            watch_filter=None,
            step=_QUIET_MS,
            stop_event=stop,
            rust_timeout=_FIRST_ANSWER_MS,
            yield_on_timeout=True,
            recursive=False,
            ignore_permission_denied=True,
        )
        for number, events in enumerate(answers):
            # The first look also finds what changed before the watching began.
            if number and not events:
                continue
            folders, stamps = self._look()
            changed = sorted({path for path, _ in stamps.items() ^ self._stamps.items()})
            self._stamps = stamps
            for path in changed:
                _drop_bytecode(path)
            if changed:
                yield changed
            # A folder that was replaced has its old name, but is no longer watched.
            if folders != self._folders or any(path in folders for _, path in events):
                return


def _drop_bytecode(path: str) -> None:
    """Python trusts it after an edit that keeps the file's size and the second of its time."""
    if path.endswith(".py"):
        with suppress(OSError):
            os.remove(importlib.util.cache_from_source(path))
