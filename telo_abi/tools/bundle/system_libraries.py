"""What a bundle's compiled files need of the machine that runs them."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from telo_abi.tools.bundle import records
from telo_abi.tools.bundle.binaries import Binary, read_binary
from telo_abi.tools.bundle.layout import BundleError
from telo_abi.tools.bundle.targets import Target

_GLIBC = {"libc", "libm", "libmvec", "libdl", "librt", "libpthread", "libutil", "libresolv"}
_GLIBC |= {"libanl", "ld-linux-x86-64", "ld-linux-aarch64"}
# A compiler's own, and zlib, which every distribution has under the same names.
_COMMON = {"libgcc_s", "libstdc++", "libatomic", "libz", "libasan", "libtsan", "libubsan"}


@dataclass
class Needs:
    """`floor` is the oldest glibc or macOS that will do, and `set_by` a file that needs it."""

    floor: tuple[int, ...] = ()
    set_by: Path | None = None
    libraries: set[str] = field(default_factory=set)


def _stem(library: str) -> str:
    return os.path.basename(library).partition(".so")[0]


def _is_the_systems(library: str) -> bool:
    # The loader has opened libpython by the time that anything needs it.
    is_python = _stem(library).startswith("libpython3")
    return _stem(library) in _GLIBC or is_python or library.startswith(("/usr/lib/", "/System/"))


def unusual_libraries(binary: Binary) -> list[str]:
    """Those that a machine cannot be assumed to have."""
    return [it for it in binary.libraries if not _is_the_systems(it) and _stem(it) not in _COMMON]


def _portable_files(bundle: Path) -> set[Path]:
    """Those of wheels that were made for shipping, whose makers answer for what they link."""
    files: set[Path] = set()
    for info in bundle.glob("lib/*.dist-info"):
        if not (info / "WHEEL").is_file():
            continue
        tags = (info / "WHEEL").read_text("utf-8")
        # Only a wheel that was built from source has notes on its build, or a bare Linux tag.
        if not (info / "uv_build.json").exists() and "-linux_" not in tags:
            files.update(bundle / "lib" / name for name in records.files_of(info))
    return files


def audit(bundle: Path, target: Target, allowed: Collection[str]) -> Needs:
    """Refuses a file that cannot load on the target. `allowed` libraries are known to be there."""
    files = sorted(filter(Path.is_file, bundle.rglob("*")))
    carried = {each.name for each in files}
    portable, needs = _portable_files(bundle), Needs()
    for path in files:
        if path.suffix in (".py", ".pyc") or not (binary := read_binary(path, target.arch)):
            continue
        name = path.relative_to(bundle)
        if (binary.os, binary.arch) != (target.os, target.arch):
            # A library under any other name may be data, or one of several to choose from.
            if path not in portable and ".cpython-" in path.name and name.parts[0] != "python":
                raise BundleError(
                    f"{name} is compiled for {binary.os}/{binary.arch}, and the bundle is for"
                    f" {target}; depend on a wheel of it, or list it in `exclude` under [tool.telo]"
                )
            continue
        if binary.floor > needs.floor:
            needs.floor, needs.set_by = binary.floor, name
        outside = [
            it for it in binary.libraries if os.path.basename(it) not in carried or "/" in it[:1]
        ]
        needs.libraries.update(each for each in outside if not _is_the_systems(each))
        missing = set(outside) & set(unusual_libraries(binary)) - set(allowed)
        if missing and path not in portable and name.parts[0] != "python":
            raise BundleError(
                f"{name} needs {min(missing)}, which is not in the bundle, and which another"
                " machine may lack. Use a wheel that carries it or, if every target has it, add"
                f' `system-libraries = ["{min(missing)}"]` under [tool.telo]'
            )
    return needs
