"""Carrying a CPython in a bundle, as plain files, since publishing drops links."""

import os
import shutil
from pathlib import Path

from packaging.version import Version

from telo_abi.tools.bundle.binaries import Binary, read_binary
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.installer import Installer, announce
from telo_abi.tools.bundle.targets import Target

FOLDER = "python"
# A server has no use for these: packages, tests, tools for building, and the desktop toolkit.
_UNUSED = ["site-packages", "dist-packages", "sitecustomize.py", "__pycache__", "config-3*"]
_UNUSED += ["test", "_test*.so", "_ctypes_test.*", "xx*.so", "_xxtest*", "ensurepip", "lib2to3"]
_UNUSED += ["idlelib", "tkinter", "_tkinter.*", "turtledemo", "turtle.py"]


def _prefix_of(path: Path) -> Path:
    """`path` is an installation's folder, or its interpreter."""
    prefix = path if path.is_dir() else path.resolve().parent.parent
    if (prefix / "pyvenv.cfg").exists():
        return (prefix / "bin/python").resolve().parent.parent
    return prefix.resolve()


def versions_at(path: Path) -> list[str]:
    """The versions of CPython that an installation has, or the one that an interpreter is."""
    found = [it.parent.name for it in _prefix_of(path).glob("lib/python3.*/os.py")]
    named = [each for each in found if each == path.resolve().name]
    return sorted({each.removeprefix("python") for each in named or found})


def _executable(prefix: Path, target: Target) -> Binary | None:
    path = prefix / f"bin/python{target.python}"
    binary = read_binary(path, target.arch) if path.is_file() else None
    return binary if binary and (binary.os, binary.arch) == (target.os, target.arch) else None


def choose(offered: list[Path], installer: Installer) -> Path:
    """The folder of the installation for the target: one that was offered, or else uv's."""
    target = installer.target
    for prefix in map(_prefix_of, offered):
        if _executable(prefix, target):
            return prefix
    if offered:
        places = " or ".join(str(_prefix_of(it) / f"bin/python{target.python}") for it in offered)
        raise BundleError(f"--with-python: there is no interpreter for {target} at {places}")
    minor = target.python.removesuffix("t")
    variant = "+freethreaded" if minor != target.python else ""
    system = (
        f"macos-{target.machine}-none" if target.os == "darwin" else f"linux-{target.machine}-gnu"
    )
    managed = Path(installer.run("finding uv's Pythons", "python", "dir").strip())

    def installed() -> list[Path]:
        found = managed.glob(f"cpython-{minor}.*[0-9]{variant}-{system}")
        return sorted(found, key=lambda each: Version(each.name.split("-")[1].partition("+")[0]))

    if not installed():
        announce(f"Downloading CPython for {target}")
        what = "downloading CPython, which --with-python PATH would do without,"
        installer.run(what, "python", "install", "--no-bin", f"cpython-{minor}{variant}-{system}")
    return choose([installed()[-1]], installer)


def carry(prefix: Path, bundle: Path, target: Target) -> str:
    """Returns the interpreter's path in the bundle."""
    announce(f"Copying {prefix}")
    into, name = bundle / FOLDER, f"python{target.python}"
    library = f"lib{name}.dylib" if target.os == "darwin" else f"lib{name}.so.1.0"
    folders = [prefix / it for it in ("lib", "lib64", f"lib/{target.machine}-linux-gnu")]
    _check(prefix, target, [each / library for each in folders])
    (into / "bin").mkdir(parents=True)
    shutil.copyfile(prefix / "bin" / name, into / "bin" / name)
    (into / "bin" / name).chmod(0o755)
    unused = shutil.ignore_patterns(*_UNUSED)
    shutil.copytree(
        prefix / "lib" / name,
        into / "lib" / name,
        ignore=unused,
        copy_function=shutil.copyfile,
    )
    wanted = [library]
    for path in filter(Path.is_file, into.rglob("*")):
        wanted += _libraries_of(path, target)
    # An installation in /usr shares its folders with the system, whose C library must stay behind.
    is_shared = any((each / "libc.so.6").exists() for each in folders)
    for each in wanted:
        found = next(filter(Path.is_file, (folder / each for folder in folders)), None)
        if found and not (into / "lib" / each).exists() and (each == library or not is_shared):
            shutil.copyfile(found, into / "lib" / each)
            wanted += _libraries_of(found, target)
    return f"{FOLDER}/bin/{name}"


def _libraries_of(path: Path, target: Target) -> list[str]:
    binary = read_binary(path, target.arch)
    return list(map(os.path.basename, binary.libraries)) if binary else []


def _check(prefix: Path, target: Target, libraries: list[Path]) -> None:
    remedy = "Use one of uv's Pythons, or conda-forge's"
    if not (prefix / f"lib/python{target.python}/os.py").is_file():
        raise BundleError(f"{prefix} has no standard library for {target.python}. {remedy}")
    if not any(map(Path.is_file, libraries)):
        raise BundleError(f"{prefix} has no shared library at {libraries[0]}. {remedy}")
    binary = _executable(prefix, target)
    assert binary is not None
    for each in (it for it in binary.libraries if "libpython" in it or it.endswith("/Python")):
        ways = binary.search_path if "/" not in each or each.startswith("@rpath") else [each]
        if not any(way.startswith(("$ORIGIN", "${ORIGIN}", "@")) for way in ways):
            raise BundleError(
                f"the Python in {prefix} cannot be moved: its interpreter looks for {each} in a"
                f" fixed place. {remedy}"
            )
