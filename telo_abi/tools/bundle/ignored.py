"""Which of an author's files git ignores."""

import os
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

IsIgnored = Callable[[Path], bool]


def ignored_under(folder: Path, root_file: Path | None = None) -> IsIgnored:
    """`root_file` defines the project. A repository that ignores even that does not manage it."""
    is_ignored = _ask_git(folder) or _read_gitignores(_top_of(folder))
    return _read_gitignores(folder) if root_file and is_ignored(root_file) else is_ignored


def _ask_git(folder: Path) -> IsIgnored | None:
    """Only git knows which files are tracked, and what the user ignores everywhere."""
    listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    # A hook's variables would point git at another repository.
    kept = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_INDEX_FILE")}
    try:
        names = subprocess.check_output(
            ["git", *listing], cwd=folder, env=kept, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    listed = {folder / os.fsdecode(name) for name in names.split(b"\0") if name}
    return lambda path: not listed.isdisjoint([path, *path.parents])


def _top_of(folder: Path) -> Path:
    """The root of its repository or, in a copy that has none, of its workspace."""
    above = [folder, *folder.parents]
    repositories = (each for each in above if (each / ".git").exists())
    workspaces = (each for each in reversed(above) if (each / "pyproject.toml").exists())
    return next(repositories, None) or next(workspaces, folder)


def _read_gitignores(top: Path) -> IsIgnored:
    """For an unpacked archive or a container, which has `.gitignore` files and no git."""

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
