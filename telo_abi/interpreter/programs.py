"""Making a bundle's programs runnable again, since publishing clears every exec bit.

This also loads into release 0.1.0's runtime, so it uses nothing of ours that is newer.
"""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from importlib.util import source_hash

LISTING = "programs.txt"


def _cache() -> str:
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


def cached(bundle: str, inputs: object, fill: Callable[[str, str], None], sign: str) -> str:
    """A folder that depends on `inputs` alone, and is whole if it holds `sign`.

    `fill` is given the folder to fill, and the path that it will have.
    """
    name = f"{os.path.basename(bundle)[:40]}-{source_hash(ascii((bundle, inputs)).encode()).hex()}"
    final = os.path.join(_cache(), name)
    if os.path.exists(os.path.join(final, sign)):
        return final
    draft = f"{final}.{os.urandom(6).hex()}"
    os.mkdir(draft, 0o700)
    fill(draft, final)
    try:
        os.rename(draft, final)
    except OSError:
        import shutil

        # Another process was first, or a cleaner has removed part of the folder.
        if not os.path.exists(os.path.join(final, sign)):
            shutil.rmtree(final)
            os.rename(draft, final)
        shutil.rmtree(draft, ignore_errors=True)
    return final


def runnable(bundle: str) -> str:
    """The bundle's folder or, if that is read-only, a likeness of it whose programs can run."""
    try:
        with open(os.path.join(bundle, LISTING), "rb") as file:
            digest, *programs = map(os.fsdecode, file.read().splitlines())
    except FileNotFoundError:
        return bundle
    stuck = [each for each in programs if not _allow_running(os.path.join(bundle, each))]
    if not stuck:
        return bundle
    return cached(bundle, digest, lambda draft, _: _mirror(bundle, draft, stuck), stuck[0])


def _allow_running(path: str) -> bool:
    if os.access(path, os.X_OK) or not os.path.exists(path):
        return True
    with suppress(OSError):
        mode = stat.S_IMODE(os.stat(path).st_mode)
        os.chmod(path, mode | (mode & 0o444) >> 2)
    return os.access(path, os.X_OK)


def _mirror(original: str, likeness: str, programs: list[str]) -> None:
    """Copies the programs, and links to everything else."""
    import shutil

    for name in os.listdir(original):
        real, like = os.path.join(original, name), os.path.join(likeness, name)
        below = [each.partition("/")[2] for each in programs if each.startswith(f"{name}/")]
        if name in programs:
            shutil.copyfile(real, like)
            os.chmod(like, 0o755)
        elif below:
            os.mkdir(like)
            _mirror(real, like, below)
        else:
            os.symlink(real, like)
