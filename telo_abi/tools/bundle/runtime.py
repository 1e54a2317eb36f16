"""Our own part of a bundle: the runtime, cffi's backend and the loader, compiled for the target."""

import shutil
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from telo_abi.carriers.artifacts import NATIVE, PACKAGE
from telo_abi.protocol.version import VERSION
from telo_abi.tools.bundle import dist_info
from telo_abi.tools.bundle.binaries import read_binary
from telo_abi.tools.bundle.contents import copy_files
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.installer import Installer, announce
from telo_abi.tools.bundle.locks import OURS, read_packages
from telo_abi.tools.bundle.system_libraries import unusual_libraries

_NOT_AT_RUN_TIME = ("_native", "bridge", "testing", "tools")
_NOT_RUN = (".pyc", ".pyi", ".pxd", ".c", ".md")
# This project has not published there, so a package of its name would be someone else's.
_PUBLIC = ("pypi.org", "files.pythonhosted.org")


def add_runtime(into: Path, installer: Installer) -> Path:
    """Returns the folder that holds the target's loaders."""
    target = installer.target
    unpacked = _our_wheel(installer) if target.wheels_only else None
    if unpacked is None:
        # A checkout may hold an extension for each Python that has built it.
        built_for_us = [it for it in _files_in(PACKAGE) if it.suffix != ".so" or _loads_here(it)]
        copies = copy_files(built_for_us, PACKAGE, into / PACKAGE.name)
        copies.append(_copy_extension("_telo_abi", into))
    else:
        package = unpacked / PACKAGE.name
        copies = copy_files(_files_in(package), package, into / PACKAGE.name)
        beside = [Path(it) for it in dist_info.files_of(dist_info.distributions(unpacked)[OURS])]
        compiled = [it for it in beside if ".so" in it.suffixes and it.parts[0] != PACKAGE.name]
        copies += copy_files(compiled, unpacked, into)
    dist_info.write_record(dist_info.declare(into, OURS, VERSION), copies)
    _add_cffi(into, installer)
    return NATIVE if unpacked is None else unpacked / PACKAGE.name / NATIVE.name


def _files_in(package: Path) -> list[Path]:
    names = (each.relative_to(package) for each in sorted(package.rglob("*")) if each.is_file())
    return [
        name
        for name in names
        if name.parts[0] not in _NOT_AT_RUN_TIME and name.suffix not in _NOT_RUN
    ]


def _loads_here(extension: Path) -> bool:
    return "".join(extension.suffixes) in EXTENSION_SUFFIXES


def _origin_of(module: str) -> Path:
    spec = find_spec(module)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin)


def _copy_extension(module: str, into: Path) -> Path:
    return Path(shutil.copy(_origin_of(module), into))


def _our_wheel(installer: Installer) -> Path | None:
    """The folder that it is unpacked in, or None if this installation runs on the target."""
    target, unpacked = installer.target, installer.new_folder()
    announce(f"Fetching the runtime for {target}")
    wanted = ["--no-deps", "--only-binary=:all:", "--no-sources", f"--refresh-package={OURS}"]
    listing = installer.listing([f"{OURS}=={VERSION}"])
    output = installer.new_folder() / "pylock.toml"
    words = ["pip", "compile", *installer.options, *wanted, str(listing), "-o", str(output)]
    is_local = installer.attempt(*words, "--no-index").returncode == 0
    if not is_local and target.is_like_this_machine:
        return None
    not_found = BundleError(
        f"found no wheel of {OURS} {VERSION} for {target}. Build one there with `pip wheel`, or"
        " take it from a release, and pass its folder with --find-links, or put it on an index of"
        " your own. A package of that name on PyPI is not this project, and is never used"
    )
    if not is_local and installer.attempt(*words).returncode:
        raise not_found
    packages = read_packages(output, None, installer)
    wheels = packages[0].get("wheels", ())
    if any(urlsplit(each.get("url", "")).hostname in _PUBLIC for each in wheels):
        raise not_found
    installer.install_pinned("fetching the runtime", unpacked, packages, "--no-cache")
    # An index may pass on PyPI's packages, and the bridge that we write must suit the runtime.
    for name in (each for each in _files_in(PACKAGE) if each.suffix == ".py"):
        theirs = unpacked / PACKAGE.name / name
        if not theirs.is_file() or theirs.read_bytes() != (PACKAGE / name).read_bytes():
            raise BundleError(
                f"the wheel of {OURS} for {target} was not built from the same source as this"
                f" installation: its {PACKAGE.name}/{name} differs. Pass the folder of one that"
                " was, with --find-links"
            )
    return unpacked


def _add_cffi(into: Path, installer: Installer) -> None:
    if theirs := dist_info.distributions(into).get("cffi"):
        if theirs.name.startswith(("cffi-0.", "cffi-1.")):
            raise BundleError(
                f"the dependencies hold {theirs.stem}; telo-abi needs cffi 2 or later"
            )
        return
    target, cffi = installer.target, metadata.distribution("cffi")
    backend = read_binary(_origin_of("_cffi_backend"), target.arch)
    # conda's build, and a distribution's, link a libffi that only this machine has.
    if target.wheels_only or backend is None or unusual_libraries(backend):
        wanted = ["--no-deps", "--no-sources", "--only-binary=:all:", f"cffi=={cffi.version}"]
        fetched = installer.new_folder()
        installer.install("fetching a cffi that runs on other machines", fetched, *wanted)
        shutil.copytree(fetched, into, ignore=shutil.ignore_patterns("bin"), dirs_exist_ok=True)
        return
    folder = Path(str(cffi.locate_file("")))
    names = [Path(it) for it in cffi.files or () if it.parts[0] == "cffi" and it.suffix != ".pyc"]
    copies = [*copy_files(names, folder, into), _copy_extension("_cffi_backend", into)]
    licences = [it for it in cffi.files or () if it.name.startswith("LICENSE")]
    info = dist_info.declare(into, "cffi", cffi.version)
    for each in licences:
        shutil.copyfile(folder / each, info / each.name)
    dist_info.write_record(info, copies)
