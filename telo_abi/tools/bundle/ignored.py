"""Which of an author's files git ignores."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from telo_abi.tools.bundle import git

_IsIgnored = Callable[[Path], bool]


class Ignored:
    """The paths that git ignores, wherever they are, for the project that `root_file` defines."""

    def __init__(self, root_file: Path) -> None:
        self._given = root_file.parent
        folder = self._given.resolve()
        self._repository_of = cache(git.repository_of)
        self._top = self._repository_of(folder) or folder
        # What is ignored under each folder that has been asked about.
        self._under = {folder: _ignored_under(folder)}
        # The root of the repository that manages the project, or else of its workspace.
        self.tree: Path = _top_of(folder)
        if self._under[folder](folder / root_file.name) and _ignores_all_of(folder):
            self._under[folder] = _ignored_otherwise(folder / root_file.name)
            self.tree = _workspace_of(folder)

    def __contains__(self, path: Path) -> bool:
        """Whether git ignores a link on the way to it, or the place where it really is."""
        on_the_way = (it for it in (path, *path.parents) if not self._given.is_relative_to(it))
        places = [it.parent.resolve() / it.name for it in on_the_way if it.is_symlink()]
        return any(map(self._ignores, [*places, path.resolve()] if path.exists() else places))

    def _ignores(self, real: Path) -> bool:
        top = self._repository_of(real.parent)
        asked = (it for it in real.parents if it in self._under and self._repository_of(it) == top)
        folder = next(asked, real.parent)
        if folder not in self._under:
            self._under[folder] = _ignored_under(folder)
        if self._under[folder](real):
            return True
        # Git looks into no repository inside the project's, but may ignore the whole of it.
        return top is not None and self._top in top.parents and self._ignores(top)


def _workspace_of(folder: Path) -> Path:
    above = reversed([folder, *folder.parents])
    return next((each for each in above if (each / "pyproject.toml").exists()), folder)


def _top_of(folder: Path) -> Path:
    return git.repository_of(folder) or _workspace_of(folder)


def _ignored_under(folder: Path) -> _IsIgnored:
    """Only git knows which files are tracked, and what the user ignores everywhere."""
    if top := _where_to_ask(folder):
        return _covered_by(git.ignored_under(top, folder))
    return _read_gitignores(_top_of(folder))


def _ignores_all_of(folder: Path) -> bool:
    if top := _where_to_ask(folder):
        return bool(git.matched(top, [folder / git.UNUSED_NAME]))
    return _read_gitignores(_top_of(folder))(folder / git.UNUSED_NAME)


def _ignored_otherwise(root_file: Path) -> _IsIgnored:
    """For a project that is ignored whole: what the rules say, but for those that ignore it."""
    folder = root_file.parent
    if not (top := _where_to_ask(folder)):
        return _read_gitignores(folder)
    is_ignored = _covered_by(git.ignored_if_entered(top, folder))
    if not is_ignored(root_file):
        return is_ignored
    # A rule such as `*` matches each file, which hides all other rules but the project's own.
    return _covered_by(git.ignored_by_own_rules(top, folder))


def _covered_by(listed: set[Path]) -> _IsIgnored:
    return lambda path: not listed.isdisjoint([path, *path.parents])


def _where_to_ask(folder: Path) -> Path | None:
    """The root of its repository, or None if the `.gitignore` files have to do."""
    top = git.repository_of(folder)
    if top is None or (refusal := git.refusal_of(top)) is None:
        return top
    own = top / ".git/info/exclude"
    if (top / ".git").is_file() or (own.is_file() and re.search(rb"(?m)^[^#\s]", own.read_bytes())):
        raise refusal
    return None


def _read_gitignores(top: Path) -> _IsIgnored:
    """For an unpacked archive or a container, which has `.gitignore` files and no git to ask."""

    @cache
    def rules_in(folder: Path) -> GitIgnoreSpec:
        file = folder / ".gitignore"
        text = file.read_text("utf-8-sig", "surrogateescape") if file.is_file() else ""
        return GitIgnoreSpec.from_lines(text.splitlines())

    @cache
    def is_ignored(path: Path) -> bool:
        if path == top or not path.is_relative_to(top):
            return False
        slash = "/" if path.is_dir() else ""
        verdicts = (
            rules_in(each).check_file(f"{path.relative_to(each)}{slash}").include
            for each in path.parents
            if each.is_relative_to(top)
        )
        return is_ignored(path.parent) or next((it for it in verdicts if it is not None), False)

    return is_ignored
