"""Asking git what it ignores. `top` is the root of a repository, and no path has a link in it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from telo_abi.tools.bundle.errors import BundleError

# No file has it, and no rule but one for all files matches it.
UNUSED_NAME = "telo-unused-name"
# A hook's variables would point git at another repository, or change what a path means.
_DROPPED_VARIABLES = re.compile(r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|\w+_PATHSPECS)")
_LISTING = ("ls-files", "-z", "--others", "--ignored", "--directory")


def repository_of(folder: Path) -> Path | None:
    """Its root, whether or not git is installed or would open it."""
    for each in (folder, *folder.parents):
        try:
            if (each / ".git").is_file() or (each / ".git/HEAD").exists():
                return each
        except PermissionError:
            return each
    return None


def refusal_of(top: Path) -> BundleError | None:
    """Why git cannot be asked about it, as when a container mounts another user's checkout."""
    if not shutil.which("git"):
        return BundleError(f"only git can say which files of {top} it ignores; install git")
    try:
        _ask(top, "rev-parse")
    except BundleError as refusal:
        return refusal
    return None


def matched(top: Path, paths: list[Path]) -> list[Path]:
    """Those that a rule ignores, whether or not they exist or are tracked."""
    names = b"".join(os.fsencode(f"./{each.relative_to(top)}\0") for each in paths)
    found = _ask(top, "check-ignore", "-z", "--no-index", "--stdin", sent=names) if paths else []
    return [top / each for each in found]


def ignored_under(top: Path, folder: Path) -> set[Path]:
    """A folder in the result stands for all that it holds."""
    # Git fails if it is asked to list a part of a folder that it ignores.
    return _list(top, next(iter(matched(top, _way_down(top, folder))), folder))


def ignored_if_entered(top: Path, folder: Path) -> set[Path]:
    """What would be ignored under it, if neither it nor a folder above it were."""
    names = (str(each.relative_to(top)) for each in _way_down(top, folder))
    escaped = (re.sub(r"[\\*?[]", r"\\\g<0>", name) for name in names)
    return _list(top, folder, *(f"--exclude=!/{name}/" for name in escaped))


def ignored_by_own_rules(top: Path, folder: Path) -> set[Path]:
    """What the `.gitignore` files in and under it ignore."""
    alone = {"GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(folder / UNUSED_NAME)}
    names = _ask(top, *_LISTING, "--exclude-per-directory=.gitignore", variables=alone)
    return {folder / each for each in names}


def _way_down(top: Path, folder: Path) -> list[Path]:
    return [each for each in reversed([folder, *folder.parents]) if top in each.parents]


def _list(top: Path, folder: Path, *rules: str) -> set[Path]:
    where = f":(literal){folder.relative_to(top)}"
    return {top / each for each in _ask(top, *_LISTING, "--exclude-standard", *rules, "--", where)}


def _ask(
    top: Path, *words: str, sent: bytes = b"", variables: dict[str, str] | None = None
) -> list[str]:
    env = {k: v for k, v in os.environ.items() if not _DROPPED_VARIABLES.fullmatch(k)}
    env |= variables or {}
    done = subprocess.run(["git", *words], cwd=top, env=env, input=sent, capture_output=True)
    # `check-ignore` ends with 1 if no path is ignored.
    if done.returncode and (words[0], done.returncode) != ("check-ignore", 1):
        raise BundleError(
            f"git cannot say which files of {top} it ignores, and those must not ship. It said:\n"
            f"{done.stderr.decode(errors='replace').strip()}\n"
            "Make `git status` work there for this user, or bundle a fresh clone."
        )
    return [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]
