"""Which of the author's files a build backend copied into a wheel, under whatever name."""

import filecmp
import hashlib
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.metadata import PathDistribution
from itertools import chain, islice
from pathlib import Path

from telo_abi.tools.bundle.contents import Selection, is_environment
from telo_abi.tools.bundle.ignored import Ignored

_CACHES = (".git", "__pycache__", "node_modules")


class Originals:
    """The files from which the build that `started` then could copy."""

    def __init__(self, selection: Selection, started: int) -> None:
        self._selection = selection
        self._shipped = {selection.folder / each for each in selection.files}
        self._started = started
        # Git is asked again, since the build may have added files.
        self._ignored = Ignored(selection.root_file)
        self._near = {selection.folder, *filter(_is_the_authors, selection.named_paths)}
        # The files that may ship, and were found in the wheel.
        self._copied: set[Path] = set()

    def that_must_not_ship(self, info: Path, likely: dict[Path, Path]) -> dict[Path, Path]:
        """Each of a wheel's files that is a copy of an ignored one, with that original.

        `likely` has each name in the wheel, and the file of the project that it suggests.
        """
        scripts = {Path("bin", each.name) for each in PathDistribution(info).entry_points}
        refused: dict[Path, Path] = {}
        doubtful = []
        for name in likely.keys() - scripts:
            file = self._selection.folder / likely[name]
            could_be = file.is_file() and (file in self._shipped or self._is_old(file.stat()))
            if could_be and filecmp.cmp(file, info.parent / name, shallow=False):
                if self._may_ship(file):
                    continue
                refused[name] = file
            doubtful.append(info.parent / name)
        for built, namesakes, equal in self._search(doubtful):
            self._copied.update(islice(filter(self._may_ship, chain(namesakes, equal)), 1))
            if (likeliest := namesakes or equal) and not any(map(self._may_ship, likeliest)):
                refused.setdefault(built.relative_to(info.parent), likeliest[0])
        return refused

    def that_may_ship(self) -> set[Path]:
        """Enough to build the project again."""

        def is_skipped(path: Path) -> bool:
            return self._selection.is_excluded(self._selection.relative(path)) or (
                path in self._ignored
            )

        near = {file for root in self._near for file, _ in _walk(root, is_skipped, links=True)}
        return near | self._shipped | self._copied

    def _may_ship(self, file: Path) -> bool:
        if file in self._shipped or self._selection.is_included(file):
            return True
        return file not in self._ignored

    def _is_old(self, status: os.stat_result) -> bool:
        return not self._started < status.st_mtime_ns <= time.time_ns()

    def _search(self, built: list[Path]) -> Iterator[tuple[Path, list[Path], list[Path]]]:
        """Each with the equal files that have its name, and with all the equal files."""
        sizes = {each.stat().st_size for each in built}
        starts = set(map(_start_of, built))
        equal: dict[tuple[bytes, str], list[Path]] = defaultdict(list)
        for file, status in self._files() if built else ():
            is_alike = status.st_size in sizes and self._is_old(status)
            if is_alike and os.access(file, os.R_OK) and _start_of(file) in starts:
                digest = _digest_of(file)
                equal[digest, file.name].append(file)
                # Empty files are all equal, so only a name can tie one to another.
                equal[digest, ""] += [file] if status.st_size else []
        for each in built:
            digest = _digest_of(each)
            yield each, equal[digest, each.name], equal[digest, ""]

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        roots = sorted(self._near) + sorted({self._ignored.tree} - self._near)
        for root in roots:
            others = set(roots) - {root}
            yield from _walk(root, others.__contains__, links=root in self._near)


def _is_the_authors(path: Path) -> bool:
    """Environments and caches are not, nor is what setuptools kept of an earlier wheel."""
    if (
        path.name.startswith("lib")
        and path.parent.name == "build"
        and any(path.parent.glob("bdist.*"))
    ):
        return False
    is_cache = path.name in _CACHES or os.path.exists(path / "CACHEDIR.TAG")
    return not (is_cache or is_environment(path))


def _walk(
    root: Path, is_skipped: Callable[[Path], bool], links: bool, above: tuple[Path, ...] = ()
) -> Iterator[tuple[Path, os.stat_result]]:
    """The author's files in it. `links` enters those that lead to folders."""
    try:
        status = root.stat()
        if is_skipped(root):
            return
        if stat.S_ISREG(status.st_mode):
            yield root, status
            return
        real = root.resolve()
        is_barred = root.is_symlink() and (
            not links or any(it.is_relative_to(real) for it in above)
        )
        if above and (is_barred or not _is_the_authors(root)):
            return
        names = sorted(os.listdir(root))
    except OSError:
        # The backend could not read it either.
        return
    for name in names:
        yield from _walk(root / name, is_skipped, links, (*above, real))


def _start_of(file: Path) -> tuple[int, int]:
    with file.open("rb") as opened:
        return file.stat().st_size, hash(opened.read(4096))


def _digest_of(file: Path) -> bytes:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()
