"""Which of an author's files go into a bundle."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from telo_abi.interpreter.settings import NAME
from telo_abi.tools.bundle.ignored import ignored_under, looks_private
from telo_abi.tools.bundle.layout import BundleError
from telo_abi.tools.bundle.project import Project
from telo_abi.tools.bundle.static_analysis import with_neighbours

_NEVER = ("__pycache__", ".git")
_NOT_AT_THE_TOP = ("tests", "test", "docs", "build", "dist", "wheelhouse", "telo.yaml")
# What marks a virtual environment, or a bundle.
_MARKERS = ("pyvenv.cfg", "conda-meta", NAME)


class Selection:
    """The files of one folder that ship. Each list is relative to that folder."""

    def __init__(self, folder: Path, project: Project | None, apart: Collection[Path]) -> None:
        """`apart` holds the folders that are no part of it, such as the bundle's own."""
        self.folder = folder
        self.files: list[Path] = []
        self.ignored_but_shipped: list[Path] = []
        self.private: list[Path] = []
        self._apart = apart
        self._included = self._matching(project, "include")
        self._excluded = self._matching(project, "exclude")
        self._leading_to_included = {it for each in self._included for it in each.parents}
        entries = sorted(folder.iterdir())
        usual = {each for each in entries if each.name not in _NOT_AT_THE_TOP}
        if project and project.is_script:
            usual = set(with_neighbours(project.source))
        # A script may lie in a vast folder, and a project holds its virtual environment.
        asked = (
            {it for it in usual if it.name[0] != "."} | self._leading_to_included | self._included
        )
        # None stands for every file, since without git none is known to be meant for sharing.
        self._ignored = ignored_under(folder, [it.name for it in entries if it in asked])
        for path in entries:
            self._visit(path, path in usual, named=False)

    def withholds(self, relative: Path) -> bool:
        """Whether a file must stay out, even if a build backend would ship it."""
        path = self.folder / relative
        above = [self.folder / each for each in relative.parents[:-1]]
        return (
            relative in self.private
            or not self._excluded.isdisjoint([path, *above])
            or (self._is_ignored(path) and looks_private(relative))
            or any((each / marker).exists() for each in above for marker in _MARKERS)
        )

    def _is_ignored(self, path: Path) -> bool:
        return self._ignored is not None and not self._ignored.isdisjoint([path, *path.parents])

    def _matching(self, project: Project | None, setting: str) -> set[Path]:
        found: set[Path] = set()
        for pattern in project.setting(setting) if project else ():
            where = f"{project and project.origin}: `{setting}` has {pattern!r}"
            # As in .gitignore, a pattern with no slash inside it matches at any depth.
            anchored = pattern.strip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
            anchored = anchored.removesuffix("/**").removeprefix("./")
            if ".." in Path(anchored).parts or anchored.strip("./") in ("", "**"):
                raise BundleError(f"{where}, which does not name something inside the project")
            try:
                matches = set(self.folder.glob(anchored))
            except ValueError as error:
                raise BundleError(f"{where}: {error}") from None
            if not matches and setting == "include":
                raise BundleError(f"{where}, which matches no file")
            found |= matches
        return found

    def _visit(self, path: Path, usual: bool, named: bool) -> None:
        """The pattern that matches nearest to a file decides, and else whether it is `usual`."""
        if path.name in _NEVER or path.suffix == ".pyc" or path in self._apart:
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
        if path.is_symlink() and (not path.exists() or path.resolve() in path.parents):
            raise BundleError(f"the link {path} leads nowhere, or to a folder that holds it")
        if path.is_file():
            self._add(path, named)
        elif path.is_dir() and not any((path / marker).exists() for marker in _MARKERS):
            # git does not look through a link, or into another repository.
            if self._ignored is not None and (path.is_symlink() or (path / ".git").exists()):
                self._ignored |= ignored_under(path) or set()
            for each in sorted(path.iterdir()):
                self._visit(each, usual, named)

    def _add(self, path: Path, named: bool) -> None:
        relative = path.relative_to(self.folder)
        ignored = self._is_ignored(path)
        unknown = self._ignored is None and path.suffix != ".py"
        if (ignored or unknown) and not named and looks_private(relative):
            self.private.append(relative)
            return
        self.files.append(relative)
        if ignored:
            self.ignored_but_shipped.append(relative)


def copy_files(names: Iterable[Path], folder: Path, into: Path) -> list[Path]:
    """Returns the copies, which can be written to."""
    copies = []
    for name in names:
        (into / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / name, into / name)
        (into / name).chmod(0o755 if (folder / name).stat().st_mode & 0o100 else 0o644)
        copies.append(into / name)
    return copies
