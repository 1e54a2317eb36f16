"""The author's own folders, the project and its local dependencies, as their backends build them.

In the author's environment these are editable, so their packages have every file that is beside
the code. A wheel adds the metadata, the scripts and whatever is generated or compiled.
"""

import shutil
import sys
from collections.abc import Collection
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from telo_abi.tools.bundle import records
from telo_abi.tools.bundle.contents import Selection, copy_files
from telo_abi.tools.bundle.installer import Installer, announce
from telo_abi.tools.bundle.layout import BundleError
from telo_abi.tools.bundle.project import Project

_COMPILED = {".c", ".cc", ".cpp", ".pyx", ".rs", ".f90", ".cu"}


class _BuildFailed(BundleError):
    pass


def _build(folder: Path, installer: Installer) -> Path:
    """Returns the `.dist-info`, in a folder that holds what the wheel does."""
    announce(f"Building {folder}")
    work = installer.new_folder()
    # setuptools would leave its folders in the author's, and ship what it left there before.
    place = str(work).replace("%", "%%")
    settings = f"[build]\nbuild_base = {place}/build\n[egg_info]\negg_base = {place}\n"
    (work / "setup.cfg").write_text(settings, encoding="utf-8")
    variables = {"DIST_EXTRA_CONFIG": str(work / "setup.cfg")}
    words = ["build", "--wheel", "--python", installer.python or sys.executable, *installer.links]
    done = installer.attempt(*words, "-o", work / "wheel", folder=folder, variables=variables)
    if done.returncode:
        raise _BuildFailed(f"building {folder} failed:\n{done.stderr.strip()}")
    (wheel,) = work.glob("wheel/*.whl")
    what = f"{folder} has compiled code, which is built for this machine; installing it"
    installer.install(what, work / "files", "--no-deps", "--no-cache", wheel)
    return next(work.glob("files/*.dist-info"))


def _build_project(selection: Selection, installer: Installer) -> Path:
    try:
        return _build(selection.folder, installer)
    except _BuildFailed as failure:
        # setuptools takes the folder that holds the bundle for a second package, and gives up.
        copy = installer.new_folder()
        copy_files(selection.files, selection.folder, copy)
        try:
            return _build(copy, installer)
        except _BuildFailed:
            raise failure from None


def _contents(info: Path) -> list[Path]:
    return [it for it in map(Path, records.files_of(info)) if it.parts[0] != info.name]


def _homes(built: list[Path], selection: Selection) -> dict[str, Path]:
    """For each top-level name of a wheel, the folder of the source that holds it."""
    wanted, homes = {each.parts for each in built}, dict[str, Path]()
    for file in sorted(selection.files, key=lambda each: len(each.parts)):
        for depth in range(len(file.parts)):
            if file.parts[depth:] in wanted:
                homes.setdefault(file.parts[depth], Path(*file.parts[:depth]))
                break
    return homes


def _place(info: Path, selection: Selection, into: Path, whole: bool) -> dict[Path, Path]:
    """Copy a wheel's files, but those that the selection keeps out. Returns where each went.

    If `whole`, each package also gets its files that the wheel lacks.
    """
    built = _contents(info)
    homes, shipped = _homes(built, selection), set(selection.files)
    placed = {}
    for name in built:
        original = homes.get(name.parts[0], Path()) / name
        if original in shipped or not selection.withholds(original):
            (placed[name],) = copy_files([name], info.parent, into)
    for top, home in homes.items() if whole else ():
        beside = [it.relative_to(home) for it in selection.files if it.is_relative_to(home / top)]
        missing = [each for each in beside if each not in placed]
        placed |= zip(missing, copy_files(missing, selection.folder / home, into), strict=True)
    return placed


def add_dependency(
    folder: Path, editable: bool, lib: Path, apart: Collection[Path], installer: Installer
) -> Selection:
    """Copy a dependency that is a folder. Returns which of that folder's files were considered."""
    info = _build(folder, installer)
    project = Project(folder) if (folder / "pyproject.toml").is_file() else None
    selection = Selection(folder, project, apart)
    placed = _place(info, selection, lib, whole=editable)
    records.write_record(shutil.copytree(info, lib / info.name), placed.values())
    shipped = {each.parts for each in placed}
    selection.ignored_but_shipped = [
        each
        for each in selection.ignored_but_shipped
        if any(each.parts[depth:] in shipped for depth in range(len(each.parts)))
    ]
    return selection


def add_project(
    project: Project, selection: Selection, bundle: Path, installer: Installer, notes: list[str]
) -> list[Requirement]:
    """Copy the project into `source`, with its metadata. Returns what it says that it needs."""
    source = bundle / "source"
    copy_files(selection.files, project.folder, source)
    if project.is_script:
        return project.dependencies
    is_built = "build-system" in project.document or (project.folder / "setup.py").is_file()
    is_dynamic = bool({"version", "dependencies"} & set(project.table.get("dynamic", ())))
    if project.tool("uv").get("package", is_built or is_dynamic):
        try:
            return _add_built(_build_project(selection, installer), selection, bundle)
        except _BuildFailed as failure:
            if is_dynamic or any(each.suffix in _COMPILED for each in selection.files):
                raise
            cause = "\n".join(f"  {line}" for line in str(failure).splitlines()[-25:])
            notes.append(
                "The project's build failed, so it ships as its files are, with only its name,"
                f" version and entry points as metadata. The build ended:\n{cause}"
            )
    _declare(project, selection, source)
    return project.dependencies


def _add_built(info: Path, selection: Selection, bundle: Path) -> list[Requirement]:
    source = bundle / "source"
    built = _contents(info)
    homes = _homes(built, selection)
    # Where the runtime looks for the project's modules.
    root = source / "src" if Path("src") in homes.values() else source
    scripts = [each for each in built if each.parts[0] == "bin" and "bin" not in homes]
    placed = copy_files(scripts, info.parent, bundle / "lib")
    for each in scripts:
        (info.parent / each).unlink()
    records.write_record(info)
    placed += _place(info, selection, root, whole=True).values()
    records.write_record(shutil.copytree(info, root / info.name), placed)
    return records.needs_of(info)


def _declare(project: Project, selection: Selection, source: Path) -> None:
    """The metadata of a project that has no build backend."""
    table = project.table
    if "name" not in table:
        return
    try:
        name, version = Requirement(table["name"]).name, Version(table.get("version", "0"))
    except (InvalidVersion, ValueError, TypeError) as error:
        why = f"`name` or `version` cannot be read: {error}"
        raise BundleError(f"{project.origin}: {why}") from None
    info = records.declare(source, name, str(version))
    groups = {**table.get("entry-points", {}), "console_scripts": table.get("scripts", {})}
    lines = []
    for group, entries in groups.items():
        lines += [f"[{group}]\n", *(f"{key} = {value}\n" for key, value in entries.items())]
    (info / "entry_points.txt").write_text("".join(lines), encoding="utf-8")
    records.write_record(info, [source / each for each in selection.files])
