"""Installing a project's dependencies into the environment that `telo-py` runs in."""

import os
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from telo_abi.tools.bundle import dist_info, locks
from telo_abi.tools.bundle.installer import Installer
from telo_abi.tools.bundle.project import Project
from telo_abi.tools.bundle.targets import this_machine

_LOCKS = ("pylock.toml", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")


def files_that_state(source: Path) -> list[Path]:
    """Those that may say what it depends on, whether or not they exist."""
    if source.is_file():
        return [Path(f"{source}.lock")]
    return [source / name for name in ("pyproject.toml", "requirements.txt", *_LOCKS)]


def is_virtual() -> bool:
    """Whether this Python's packages are the user's to change."""
    return sys.prefix != sys.base_prefix or os.path.isdir(os.path.join(sys.prefix, "conda-meta"))


def installed() -> set[str]:
    return {f"{each.name}=={each.version}" for each in metadata.distributions()}


def _for_our_extras(project: Project, installer: Installer) -> list[str]:
    """telo-abi itself is here already, and is on no index."""
    ours = (each for each in project.dependencies if canonicalize_name(each.name) == locks.OURS)
    extras = {extra for each in ours for extra in each.extras}
    stated = list(map(Requirement, metadata.requires(locks.OURS) or ()))
    always, now = (
        [*dist_info.applying(stated, installer.target.markers, it)] for it in (set(), extras)
    )
    return [f"{each.name}{each.specifier}" for each in now if each not in always]


def _unlocked(project: Project, installer: Installer) -> list[Path]:
    """Whatever version is installed stays if it will do, so this needs no network then."""
    listed = project.folder / "requirements.txt"
    files = [listed] if not project.is_script and listed.is_file() else []
    if project.dependencies or "dependencies" in project.table.get("dynamic", ()):
        # uv reads no project that lacks a version.
        is_readable = project.is_script or project.table.keys() & {"version", "dynamic"}
        is_read = is_readable or project.tool("uv")
        files += [project.origin if is_read else installer.listing(map(str, project.dependencies))]
    return files


def install_dependencies(source: Path) -> None:
    """At the versions that a bundle would have, if there is a lock. Nothing is removed."""
    project = Project(source)
    with tempfile.TemporaryDirectory(prefix="telo-py-") as scratch:
        installer = Installer(this_machine(), project.folder, Path(scratch).resolve(), ())

        def install(*words: str | Path) -> None:
            what = f"installing the dependencies into {sys.prefix}"
            installer.run(what, "pip", "install", "--quiet", *installer.options, *words)

        root = locks.workspace_of(project, installer)[0]
        found = [Path(f"{source}.lock"), root / "uv.lock", *(source / name for name in _LOCKS)]
        files = [installer.listing(added)] if (added := _for_our_extras(project, installer)) else []
        if not any(map(Path.is_file, found[:1] if project.is_script else found)):
            files += _unlocked(project, installer)
        elif packages := locks.resolve(project, None, root, installer).packages:
            lock = installer.new_folder() / "pylock.toml"
            table = {"lock-version": "1.0", "created-by": "telo-py", "packages": packages}
            lock.write_text(tomlkit.dumps(table), encoding="utf-8")
            install("--preview-features=pylock", "-r", lock)
        if files:
            listed = (word for each in files for word in ("-r", each))
            install("--excludes", installer.listing([locks.OURS]), *listed)
