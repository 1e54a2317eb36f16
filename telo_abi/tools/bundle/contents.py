"""Which of an author's files go into a bundle."""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from telo_abi.interpreter.bundles.settings import NAME
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.ignored import Ignored
from telo_abi.tools.bundle.neighbours import with_neighbours
from telo_abi.tools.bundle.project import Project

_NEVER = ("__pycache__", ".git")
_NOT_AT_THE_TOP = ("tests", "test", "docs", "build", "dist", "wheelhouse", "telo.yaml")
# What marks a virtual environment, or a bundle.
_MARKERS = ("pyvenv.cfg", "conda-meta", NAME)


class Selection:
    """The files of one folder that ship. Each list is relative to that folder."""

    def __init__(self, folder: Path, project: Project | None, skipped: Collection[Path]) -> None:
        """`skipped` holds the folders that are no part of it, such as the bundle's own."""
        self.folder = folder
        self.files: list[Path] = []
        # The files and folders that would have shipped, if git did not ignore them.
        self.ignored: list[Path] = []
        # The files that a build backend copied, and whose copies were dropped for that reason.
        self.withheld: list[Path] = []
        self.named_paths: set[Path] = project.named_paths if project else set()
        self.include: list[str] = project.setting("include") if project else []
        self._skipped = skipped
        self._origin = project.origin if project else None
        self._included = self._matching(project, "include")
        self._excluded = self._matching(project, "exclude")
        self._leading_to_included = {it for each in self._included for it in each.parents}
        entries = sorted(folder.iterdir())
        usual = {each for each in entries if each.name not in _NOT_AT_THE_TOP}
        if project and project.is_script:
            usual = set(with_neighbours(project.source))
        self.root_file: Path = self._origin or folder / "setup.py"
        self._git_ignores = Ignored(self.root_file)
        for path in entries:
            self._visit(path, path in usual, named=False)

    def is_excluded(self, relative: Path) -> bool:
        """Whether a file must stay out, even if a build backend would ship it."""
        above = [self.folder / each for each in relative.parents[:-1]]
        return not self._excluded.isdisjoint([self.folder / relative, *above]) or any(
            map(is_environment, above)
        )

    def is_included(self, path: Path) -> bool:
        """Whether `include` asks for it, which it may do from outside the folder."""
        for each in (path, *path.parents):
            if each in self._included or each in self._excluded or each.name.startswith("."):
                return each in self._included and each not in self._excluded
        return False

    def relative(self, path: Path) -> Path:
        return Path(os.path.relpath(path, self.folder))

    def _holds_any(self, path: Path) -> bool:
        """Whether there is anything worth the author's notice, which caches and bundles are not."""
        if path.name in _NEVER or path.suffix == ".pyc" or path in self._skipped:
            return False
        if not path.is_dir() or path.is_symlink():
            return True
        inside = (each for each in path.iterdir() if not each.name.startswith("."))
        return not is_environment(path) and any(map(self._holds_any, inside))

    def _matching(self, project: Project | None, setting: str) -> set[Path]:
        found: set[Path] = set()
        for pattern in project.setting(setting) if project else ():
            where = f"{project and project.origin}: `{setting}` has {pattern!r}"
            # As in .gitignore, a pattern with no slash inside it matches at any depth.
            anchored = pattern.strip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
            anchored = anchored.removesuffix("/**").removeprefix("./")
            # Only a build backend can bring a file from outside.
            may_leave = setting == "include" and project is not None and project.has_backend
            if (".." in Path(anchored).parts and not may_leave) or anchored.strip("./") in (
                "",
                "**",
            ):
                raise BundleError(f"{where}, which does not name something inside the project")
            if pattern.startswith("!") or "\\" in pattern:
                raise BundleError(f"{where}; a pattern has no `!`, and folders end with `/`")
            try:
                matches = {Path(os.path.normpath(it)) for it in self.folder.glob(anchored)}
            except ValueError as error:
                raise BundleError(f"{where}: {error}") from None
            if not matches and setting == "include":
                raise BundleError(f"{where}, which matches no file")
            if any(map(self.folder.is_relative_to, matches)):
                raise BundleError(f"{where}, which matches the whole project")
            found |= matches
        return found

    def _visit(self, path: Path, usual: bool, named: bool) -> None:
        """The pattern that matches nearest to a file decides, and else whether it is `usual`."""
        if path.name in _NEVER or path.suffix == ".pyc" or path in self._skipped:
            return
        # Hidden files stay behind, since that is where secrets such as `.env` are kept.
        if path.name.startswith(".") or path.name == "node_modules" or path.suffix == ".egg-info":
            usual = named = False
        if path in self._excluded:
            usual = named = False
        elif path in self._included:
            named = True
        if not (usual or named or path in self._leading_to_included):
            return
        is_asked_for = named or path in self._leading_to_included or path == self._origin
        if not is_asked_for and path in self._git_ignores:
            if self._holds_any(path):
                self.ignored.append(path.relative_to(self.folder))
            return
        if path.is_symlink() and (not path.exists() or path.resolve() in path.parents):
            raise BundleError(f"the link {path} leads nowhere, or to a folder that holds it")
        if path.is_file():
            self.files.append(path.relative_to(self.folder))
        elif path.is_dir() and not is_environment(path):
            for each in sorted(path.iterdir()):
                self._visit(each, usual, named)


def is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / marker) for marker in _MARKERS)


def copy_files(names: Iterable[Path], folder: Path, into: Path) -> list[Path]:
    """Returns the copies, which can be written to."""
    copies = []
    for name in names:
        (into / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / name, into / name)
        (into / name).chmod(0o755 if (folder / name).stat().st_mode & 0o100 else 0o644)
        copies.append(into / name)
    return copies
