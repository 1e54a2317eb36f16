"""A bundle that holds all it needs: relocatable, and the same bytes each time."""

import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from telo_abi.carriers.artifacts import write_loader
from telo_abi.interpreter.bundles.settings import NAME, PYTHON, Settings
from telo_abi.runtime.loading.static_analysis import controllers_of, exports_of
from telo_abi.tools.bundle import (
    carried_python,
    dist_info,
    local_packages,
    locks,
    programs,
    requirements,
)
from telo_abi.tools.bundle.atomic_output import replacing
from telo_abi.tools.bundle.bridge import write_bridge
from telo_abi.tools.bundle.bytecode import compile_bundle
from telo_abi.tools.bundle.contents import Selection
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.imports import check_imports
from telo_abi.tools.bundle.installer import Installer, announce
from telo_abi.tools.bundle.project import Project
from telo_abi.tools.bundle.publishing import archive_dropped_files
from telo_abi.tools.bundle.runtime import add_runtime
from telo_abi.tools.bundle.symbols import export_entries
from telo_abi.tools.bundle.system_libraries import Needs, audit
from telo_abi.tools.bundle.targets import Target, this_machine


@dataclass(frozen=True)
class Options:
    """What the author asked for. `pythons` is None for no interpreter, and empty for uv's."""

    source: Path
    abi: str = "telo-6"
    requirements_file: Path | None = None
    links: Sequence[str] = ()
    pythons: Sequence[Path] | None = None
    # The glibc that the author says the target has.
    glibc: str | None = None


@dataclass
class Bundle:
    """A finished bundle, and what the report says of it."""

    folder: Path
    target: Target
    controllers: list[str]
    needs: Needs = field(default_factory=Needs)
    selections: list[Selection] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def artifact(self) -> Path:
        """The library that a native kernel opens."""
        return self.folder / self.target.artifact


def write_standalone(source: Path, target: Path, abi: str, requirements_file: Path | None) -> Path:
    """A bundle for this machine. Returns its library."""
    return make_bundle(Options(source, abi, requirements_file), this_machine(), target).artifact


def make_bundle(options: Options, target: Target, output: Path) -> Bundle:
    made = Bundle(output, target, controllers_of(options.source))
    if options.source.is_relative_to(output):
        raise BundleError(f"{output} holds the source; choose another folder")
    project = Project(options.source)
    target.check_python(project.table.get("requires-python", ""), project.origin)
    # The scratch folder may hold an index's password, so it is private and far from the bundle.
    with replacing(output) as bundle, tempfile.TemporaryDirectory(prefix="telo-py-") as scratch:
        installer = Installer(target, project.folder, Path(scratch).resolve(), options.links)
        source = f"source/{options.source.name}" if project.is_script else "source"
        settings = standalone_settings(options.abi, source)._replace(python=target.python)
        if options.pythons is not None:
            prefix = carried_python.choose(list(options.pythons), installer)
            settings = settings._replace(interpreter=carried_python.carry(prefix, bundle, target))
        elif target.wheels_only:
            settings = settings._replace(interpreter=f"/usr/local/bin/python{target.python}")
        _add_packages(project, options, bundle, installer, made)
        loaders = add_runtime(bundle / "lib", installer)
        write_loader(bundle, settings, loaders, target.artifact)
        export_entries(bundle / target.artifact, made.controllers)
        write_bridge(bundle, exports_of(options.source))
        made.notes += check_imports(project, made.controllers, made.selections[0], bundle, target)
        made.needs = audit(bundle, target, project.setting("system-libraries"))
        if options.glibc and target.os == "linux":
            made.needs.check_glibc(options.glibc)
        programs.relocate_scripts(bundle, settings)
        for info in [*bundle.glob("lib/*.dist-info"), *_own_metadata(bundle)]:
            dist_info.write_record(info)
        _compile(bundle, installer, made)
        archive_dropped_files(bundle)
        programs.list_programs(bundle, target.arch)
        for path in (bundle, *bundle.rglob("*")):
            path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)
    return made


def standalone_settings(abi: str, source: str) -> Settings:
    # The first place to look at load. Unlike a virtual environment, it outlives the build.
    base = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    return Settings(abi, PYTHON, base, False, "lib", source, ("lib",))


def _own_metadata(bundle: Path) -> list[Path]:
    return [*bundle.glob("source/*.dist-info"), *bundle.glob("source/src/*.dist-info")]


def _add_packages(
    project: Project, options: Options, bundle: Path, installer: Installer, made: Bundle
) -> None:
    lib = bundle / "lib"
    lib.mkdir()
    # It is marked as a bundle from the start, so that its files are never taken for the author's.
    (bundle / NAME).touch()
    root, *members = locks.workspace_of(project, installer)
    lock = locks.resolve(project, options.requirements_file, root, installer)
    local = [each["directory"] for each in lock.packages if "directory" in each]
    places = [Path(each["path"], each.get("subdirectory", "")) for each in local]
    # A folder inside the project that is a project of its own ships as a dependency, or not at all.
    skipped = {made.folder, *members, *places}
    selection = Selection(project.folder, project, skipped)
    made.selections.append(selection)
    requirements.install_locked(project, lock, lib, installer)
    for place, each in zip(places, local, strict=True):
        editable = each.get("editable", False)
        made.selections.append(
            local_packages.add_dependency(place, editable, lib, skipped, installer)
        )
    stated = local_packages.add_project(project, selection, bundle, installer, made.notes)
    requirements.reconcile(project, stated, lock, lib, installer)


def _compile(bundle: Path, installer: Installer, made: Bundle) -> None:
    if installer.python is None:
        version = made.target.python
        made.notes.append(
            f"This machine has no CPython {version} to compile the modules, so the bundle will"
            f" start more slowly. `uv python install {version}` installs one."
        )
    else:
        announce("Compiling the modules")
        compile_bundle(installer.python, bundle)
