"""Folders that a bundle needs at run time and cannot hold itself, under ~/.cache.

A process holds a shared lock on each folder that it uses. Making a new one removes those that
nobody holds, and that nobody has opened for a month.
"""

import fcntl
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import source_hash

UNUSED_SECONDS = 30 * 24 * 3600
# In each folder. Its time is that of the last use.
LOCK = ".in-use"

# The descriptor of each lock, which stays open for the life of the process.
_held: dict[str, int] = {}


def _root() -> str:
    """A folder that only this user can write to."""
    homes = [os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")]
    temporary = [os.environ.get("TMPDIR", ""), "/tmp"]
    folders = [os.path.join(each, "telo-abi-run") for each in homes]
    folders += [os.path.join(each, f"telo-abi-run-{os.geteuid()}") for each in temporary]
    for folder in filter(os.path.isabs, folders):
        with suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
            about = os.lstat(folder)
            ours = about.st_uid == os.geteuid() and not about.st_mode & 0o022
            if stat.S_ISDIR(about.st_mode) and ours and os.access(folder, os.W_OK):
                return folder
    raise OSError("no folder can be written to; set XDG_CACHE_HOME or TMPDIR to one")


def cached(label: str, inputs: object, fill: Callable[[str, str], None], marker: str) -> str:
    """A folder that depends on `inputs` alone, and is complete if it holds `marker`.

    `fill` is given the folder to fill, and the path that it will have.
    """
    digest = source_hash(ascii((LOCK, label, inputs)).encode()).hex()
    final = os.path.join(_root(), f"{os.path.basename(label)[:40]}-{digest}")

    def is_usable() -> bool:
        return _hold(final) and os.path.exists(os.path.join(final, marker))

    if is_usable():
        return final
    import shutil

    _prune(os.path.dirname(final))
    draft = f"{final}.{os.urandom(6).hex()}"
    os.mkdir(draft, 0o700)
    open(os.path.join(draft, LOCK), "x").close()
    try:
        fill(draft, final)
        try:
            os.rename(draft, final)
        except OSError:
            # Another process was first, or a cleaner has removed part of the folder.
            if not is_usable():
                shutil.rmtree(final)
                os.rename(draft, final)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _hold(final)
    return final


def line_that_holds(folder: str) -> str:
    """For a `.pth` file, so that each interpreter that reads it holds that folder too."""
    locking = f"fcntl.flock(os.open({os.path.join(folder, LOCK)!a}, os.O_RDWR), fcntl.LOCK_SH)"
    guarded = f"try: {locking}\nexcept OSError: pass"
    return f"import fcntl, os; exec({guarded!a})\n"


def _hold(folder: str) -> bool:
    path = os.path.join(folder, LOCK)
    try:
        descriptor = os.open(path, os.O_RDWR)
    except FileNotFoundError:
        return False
    with suppress(OSError):  # A file system that locks nothing is never pruned.
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    os.utime(descriptor)
    if path in _held:
        os.close(_held[path])
    _held[path] = descriptor
    # It may have been pruned while we waited.
    return os.path.exists(path)


def _prune(root: str) -> None:
    import shutil

    for name in os.listdir(root):
        folder = os.path.join(root, name)
        with suppress(OSError), open(os.path.join(folder, LOCK), "r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if time.time() - os.fstat(lock.fileno()).st_mtime > UNUSED_SECONDS:
                # Renamed first, so that nobody finds half of it.
                os.rename(folder, pruned := f"{folder}.{os.urandom(6).hex()}")
                shutil.rmtree(pruned)
