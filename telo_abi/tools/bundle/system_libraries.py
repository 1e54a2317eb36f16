"""What a bundle's compiled files need of the machine that runs them."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from telo_abi.tools.bundle import dist_info
from telo_abi.tools.bundle.binaries import Binary, read_binary
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.targets import Target

_GLIBC = {"libc", "libm", "libmvec", "libdl", "librt", "libpthread", "libutil", "libresolv"}
_GLIBC |= {"libanl", "ld-linux-x86-64", "ld-linux-aarch64"}
# A compiler's own, and zlib, which every distribution has under the same names.
_COMMON = {"libgcc_s", "libstdc++", "libatomic", "libz", "libasan", "libtsan", "libubsan"}
_ORIGIN = re.compile(r"^(\$ORIGIN|\$\{ORIGIN\}|@loader_path)")


@dataclass
class Needs:
    """`floor` is the oldest glibc or macOS that will do, and `set_by` a file that needs it."""

    floor: tuple[int, ...] = ()
    set_by: Path | None = None
    libraries: set[str] = field(default_factory=set)

    def check_glibc(self, version: str) -> None:
        """Refuse a bundle that would not load with that glibc."""
        if self.floor > tuple(map(int, version.split("."))):
            raise BundleError(
                f"{self.set_by} needs glibc {'.'.join(map(str, self.floor))}, and --glibc says"
                f" {version}. Pass a manylinux wheel of it with --find-links, or bundle on a"
                " machine with that glibc"
            )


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
            files.update(bundle / "lib" / name for name in dist_info.files_of(info))
    return files


def _folders_searched(path: Path, binary: Binary) -> list[str]:
    """Those of its search path that move with it."""
    relative = (_ORIGIN.subn(lambda _: str(path.parent), each) for each in binary.search_path)
    return [folder for folder, replaced in relative if replaced]


class _Libraries:
    """Which libraries in a bundle the system's linker will find."""

    def __init__(self, files: list[Path], binaries: dict[Path, Binary], portable: set[Path]):
        self.carried = {each.name for each in files}
        # A wheel that carries a library sees to loading it.
        self._loaded = {each.name for each in portable}
        self._scripts = [it for it in files if it.suffix == ".py" and it not in portable]
        self._binaries = binaries

    def is_found(self, library: str, path: Path) -> bool:
        """Whether the file at `path` gets the bundle's copy of a library that it needs."""
        name = os.path.basename(library)
        if name not in self.carried or ("/" in library and library[0] not in "@$"):
            return False
        if name in self._loaded or _ORIGIN.match(library):
            return True
        users = [it for it, binary in self._binaries.items() if _needs(binary, path.name)]
        searching = [path, *(each for each in users if self._binaries[each].passes_search_path_on)]
        folders = [it for each in searching for it in _folders_searched(each, self._binaries[each])]
        # Code that names it loads it first, as with `ctypes.CDLL`.
        return any(os.path.isfile(os.path.join(each, name)) for each in folders) or any(
            os.fsencode(name) in each.read_bytes() for each in self._scripts
        )


def _needs(binary: Binary, name: str) -> bool:
    return name in map(os.path.basename, binary.libraries)


def _unreachable(name: Path, library: str, is_carried: bool) -> BundleError:
    if is_carried:
        return BundleError(
            f"{name} needs {library}, and will not find the bundle's copy once it has moved. Link"
            " it with a path from its own folder, such as `-Wl,-rpath,'$ORIGIN/libs'`, or set one"
            " with `patchelf --set-rpath`"
        )
    return BundleError(
        f"{name} needs {library}, which is not in the bundle, and which another machine may lack."
        " Use a wheel that carries it or, if every target has it, add"
        f' `system-libraries = ["{library}"]` under [tool.telo]'
    )


def audit(bundle: Path, target: Target, allowed: Collection[str]) -> Needs:
    """Refuses a file that cannot load on the target. `allowed` libraries are known to be there."""
    files = sorted(filter(Path.is_file, bundle.rglob("*")))
    read = ((it, read_binary(it, target.arch)) for it in files if it.suffix not in (".py", ".pyc"))
    binaries = {path: binary for path, binary in read if binary}
    portable = _portable_files(bundle) | {
        it for it in files if it.is_relative_to(bundle / "python")
    }
    libraries, needs = _Libraries(files, binaries, portable), Needs()
    for path, binary in binaries.items():
        name = path.relative_to(bundle)
        if (binary.os, binary.arch) != (target.os, target.arch):
            # A library under any other name may be data, or one of several to choose from.
            if path not in portable and ".cpython-" in path.name:
                raise BundleError(
                    f"{name} is compiled for {binary.os}/{binary.arch}, and the bundle is for"
                    f" {target}; depend on a wheel of it, or list it in `exclude` under [tool.telo]"
                )
            continue
        if binary.floor > needs.floor:
            needs.floor, needs.set_by = binary.floor, name
        wanted = (each for each in binary.libraries if not _is_the_systems(each))
        outside = {each for each in wanted if not libraries.is_found(each, path)}
        needs.libraries |= outside
        missing = outside & set(unusual_libraries(binary)) - set(allowed)
        if missing and path not in portable:
            library = min(missing)
            raise _unreachable(name, library, os.path.basename(library) in libraries.carried)
    return needs
