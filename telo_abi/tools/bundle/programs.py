"""A bundle's programs: making scripts movable, and listing what must be runnable."""

import hashlib
import os
import shlex
from pathlib import Path

from telo_abi.interpreter.bundles.environment import SCRIPT_START
from telo_abi.interpreter.bundles.restoring import ARCHIVE, LISTING
from telo_abi.interpreter.bundles.settings import Settings
from telo_abi.tools.bundle.binaries import read_binary

# How uv starts a script when its interpreter's path is too long, or has a space.
_THROUGH_THE_SHELL = b"#!/bin/sh\n'''exec' "


def relocate_scripts(bundle: Path, settings: Settings) -> None:
    """An installer's scripts name its own interpreter. These find the bundle's instead."""
    if os.path.isabs(settings.interpreter):
        finding = f"python={shlex.quote(settings.interpreter)}\n"
        finding += f'[ -x "$python" ] || python=python{settings.python}\n'
    else:
        finding = f'python="$bundle/{settings.interpreter}"\n'
    launch = f'"$bundle/{settings.runtime}/telo_abi/carriers/launch.py"'
    shell = f'bundle="${{0%/*}}/../.."\n{finding}'
    shell += f'exec "${{TELO_PYTHON:-$python}}" -I -S {launch} "$bundle" "$0" "$@"\n\'\'\'\n'
    for path in filter(Path.is_file, bundle.glob("lib/bin/*")):
        with path.open("rb") as file:
            start = file.read(4096)
        lines = 3 if start.startswith(_THROUGH_THE_SHELL) else 1
        if lines == 3 or (start.startswith(b"#!") and b"python" in start.partition(b"\n")[0]):
            body = path.read_bytes().split(b"\n", lines)[-1]
            path.write_bytes(SCRIPT_START + os.fsencode(shell) + body)


def _is_program(path: Path, arch: str) -> bool:
    """Wheels also set the exec bit on libraries, modules and data."""
    if not path.stat().st_mode & 0o100 or {".so", ".dylib"} & set(path.suffixes):
        return False
    with path.open("rb") as file:
        is_script = file.read(2) == b"#!" and (path.suffix != ".py" or path.parent.name == "bin")
    return is_script or read_binary(path, arch) is not None


def list_programs(bundle: Path, arch: str) -> None:
    """The digest tells a cached mirror of this bundle from that of the one it replaces."""
    files = sorted(filter(Path.is_file, bundle.rglob("*")))
    programs = [each for each in files if _is_program(each, arch)]
    digest = hashlib.sha256(b"\0".join(os.fsencode(it.relative_to(bundle)) for it in files))
    # A mirror holds copies of these, and of the packages whose files are in the archive.
    has_archive = (bundle / ARCHIVE).exists()
    for each in files if has_archive else programs:
        digest.update(each.read_bytes())
    if programs or has_archive:
        lines = [digest.hexdigest(), *(str(each.relative_to(bundle)) for each in programs)]
        (bundle / LISTING).write_bytes(os.fsencode("\n".join(lines) + "\n"))
