"""Restoring what publishing takes from a bundle: every exec bit, and some files."""

import os
import stat
from contextlib import suppress

from telo_abi.interpreter.bundles.run_cache import cached

LISTING = "programs.txt"
# A second copy of the files that publishing drops.
ARCHIVE = "unpublished.zip"


def restored(bundle: str) -> str:
    """The bundle's folder or, if that cannot be mended in place, a mirror of it that is whole."""
    digest, programs = _read_listing(bundle)
    stuck = [each for each in programs if not _allow_running(os.path.join(bundle, each))]
    dropped = _dropped_from(bundle)
    if not stuck and not dropped:
        return bundle

    def fill(draft: str, final: str) -> None:
        # Whole packages, since their code may look for its files beside its real path.
        packages = {"/".join(name.split("/")[:2]) for name in dropped}
        _mirror(bundle, draft, [*stuck, *packages])
        if dropped:
            import zipfile

            with zipfile.ZipFile(os.path.join(bundle, ARCHIVE)) as archive:
                archive.extractall(draft, dropped)
        for each in programs:
            _allow_running(os.path.join(draft, each))

    return cached(bundle, (digest, stuck, dropped), fill, [*stuck, *dropped][0])


def _read_listing(bundle: str) -> tuple[str, list[str]]:
    try:
        with open(os.path.join(bundle, LISTING), "rb") as file:
            digest, *programs = map(os.fsdecode, file.read().splitlines())
    except FileNotFoundError:
        return "", []
    return digest, programs


def _dropped_from(bundle: str) -> list[str]:
    if not os.path.exists(path := os.path.join(bundle, ARCHIVE)):
        return []
    import zipfile

    with zipfile.ZipFile(path) as archive:
        return [it for it in archive.namelist() if not os.path.exists(os.path.join(bundle, it))]


def _allow_running(path: str) -> bool:
    if os.access(path, os.X_OK) or not os.path.exists(path):
        return True
    with suppress(OSError):
        mode = stat.S_IMODE(os.stat(path).st_mode)
        os.chmod(path, mode | (mode & 0o444) >> 2)
    return os.access(path, os.X_OK)


def _mirror(original: str, mirror: str, copied: list[str]) -> None:
    """Copies these files and folders, and links to everything else."""
    import shutil

    for name in os.listdir(original):
        real, like = os.path.join(original, name), os.path.join(mirror, name)
        below = [each.partition("/")[2] for each in copied if each.startswith(f"{name}/")]
        if name in copied and os.path.isfile(real):
            shutil.copyfile(real, like)
        elif name in copied or below:
            os.mkdir(like)
            _mirror(real, like, os.listdir(real) if name in copied else below)
        else:
            os.symlink(real, like)
