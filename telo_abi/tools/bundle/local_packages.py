"""The author's own folders, the project and its local dependencies, as their backends build them.

In the author's environment these are editable, so their packages have every file that is beside
the code. A wheel adds the metadata, the scripts and whatever is generated or compiled.
"""

import os
import shutil
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from telo_abi.tools.bundle import dist_info
from telo_abi.tools.bundle.contents import Selection, copy_files
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.installer import Installer, announce
from telo_abi.tools.bundle.originals import Originals
from telo_abi.tools.bundle.project import Project

_COMPILED = {".c", ".cc", ".cpp", ".pyx", ".rs", ".f90", ".cu"}


class _BuildFailed(BundleError):
    pass


def _build(folder: Path, installer: Installer, version: str | None = None) -> Path:
    """Returns the `.dist-info`, in a folder that holds what the wheel does."""
    announce(f"Building {folder}")
    work = installer.new_folder()
    # setuptools would leave its folders in the author's, and ship what it left there before.
    place = str(work).replace("%", "%%")
    settings = f"[build]\nbuild_base = {place}/build\n[egg_info]\negg_base = {place}\n"
    (work / "setup.cfg").write_text(settings, encoding="utf-8")
    variables = {"DIST_EXTRA_CONFIG": str(work / "setup.cfg")}
    variables |= {"SETUPTOOLS_SCM_PRETEND_VERSION": version} if version else {}
    words = ["build", "--wheel", "--python", installer.python or sys.executable, *installer.links]
    done = installer.attempt(*words, "-o", work / "wheel", folder=folder, variables=variables)
    if done.returncode:
        raise _BuildFailed(f"building {folder} failed:\n{done.stderr.strip()}")
    (wheel,) = work.glob("wheel/*.whl")
    what = f"{folder} has compiled code, which is built for this machine; installing it"
    installer.install(what, work / "files", "--no-deps", "--no-cache", wheel)
    return next(work.glob("files/*.dist-info"))


def _build_copy(
    folder: Path,
    files: Collection[Path],
    installer: Installer,
    version: str | None = None,
    folders: Collection[Path] = (),
) -> Path:
    """From those files and empty `folders` alone, so with no repository to give the `version`."""
    top, copy = Path(os.path.commonpath([folder, *files, *folders])), installer.new_folder()
    copy_files((each.relative_to(top) for each in files), top, copy)
    for each in (folder, *folders):
        (copy / each.relative_to(top)).mkdir(parents=True, exist_ok=True)
    return _build(copy / folder.relative_to(top), installer, version)


def _build_selection(selection: Selection, installer: Installer) -> Path:
    """A wheel's files, less those that the backend merely copied from what must stay out."""
    started = time.time_ns()
    try:
        info = _build(selection.folder, installer)
    except _BuildFailed as failure:
        # setuptools takes the folder that holds the bundle for a second package, and gives up.
        try:
            files = {selection.folder / each for each in selection.files}
            return _build_copy(selection.folder, files, installer)
        except _BuildFailed:
            raise failure from None
    built = _contents(info)
    source_folders, shipped = _source_folders(built, selection), set(selection.files)
    likely = {name: source_folders.get(name.parts[0], Path()) / name for name in built}
    unselected = {name: it for name, it in likely.items() if it not in shipped}
    unwanted = {name for name, it in unselected.items() if selection.is_excluded(it)}
    originals = Originals(selection, started)
    copied = originals.that_must_not_ship(info, {it: likely[it] for it in likely.keys() - unwanted})
    if copied:
        # An earlier build may have left them there. Only the backend knows if it makes them.
        with suppress(_BuildFailed):
            files, version = originals.that_may_ship(), PathDistribution(info).version
            folders = {each.parent for each in copied.values()}
            clean = _build_copy(selection.folder, files, installer, version, folders)
            for name in copied.keys() & _contents(clean):
                (clean.parent / name).replace(info.parent / name)
                del copied[name]
    dropped = unwanted | copied.keys()
    for name in dropped:
        (info.parent / name).unlink()
    dist_info.write_record(info)
    generated = {it for name, it in unselected.items() if name not in dropped}
    selection.ignored = [each for each in selection.ignored if each not in generated]
    selection.withheld = sorted(set(map(selection.relative, copied.values())))
    return info


def _contents(info: Path) -> list[Path]:
    return [it for it in map(Path, dist_info.files_of(info)) if it.parts[0] != info.name]


def _source_folders(built: list[Path], selection: Selection) -> dict[str, Path]:
    """For each top-level name of a wheel, the folder of the source that holds it."""
    wanted, source_folders = {each.parts for each in built}, dict[str, Path]()
    for file in sorted(selection.files, key=lambda each: len(each.parts)):
        for depth in range(len(file.parts)):
            if file.parts[depth:] in wanted:
                source_folders.setdefault(file.parts[depth], Path(*file.parts[:depth]))
                break
    return source_folders


def _place(info: Path, selection: Selection, into: Path, whole: bool) -> list[Path]:
    """Copy a wheel's files. If `whole`, each package also gets those that the wheel lacks."""
    built = _contents(info)
    source_folders = _source_folders(built, selection)
    placed = dict(zip(built, copy_files(built, info.parent, into), strict=True))
    for top, root in source_folders.items() if whole else ():
        beside = [it.relative_to(root) for it in selection.files if it.is_relative_to(root / top)]
        missing = [each for each in beside if each not in placed]
        placed |= zip(missing, copy_files(missing, selection.folder / root, into), strict=True)
    return list(placed.values())


def add_dependency(
    folder: Path, editable: bool, lib: Path, skipped: Collection[Path], installer: Installer
) -> Selection:
    """Copy a dependency that is a folder. Returns which of that folder's files were considered."""
    project = Project(folder) if (folder / "pyproject.toml").is_file() else None
    selection = Selection(folder, project, skipped)
    info = _build_selection(selection, installer)
    placed = _place(info, selection, lib, whole=editable)
    dist_info.write_record(shutil.copytree(info, lib / info.name), placed)
    # The rest of its folder would not have shipped in any case.
    tops = {each.relative_to(lib).parts[0] for each in placed}
    selection.ignored = [each for each in selection.ignored if tops & set(each.parts)]
    return selection


def add_project(
    project: Project, selection: Selection, bundle: Path, installer: Installer, notes: list[str]
) -> list[Requirement]:
    """Copy the project into `source`, with its metadata. Returns what it says that it needs."""
    source = bundle / "source"
    copy_files(selection.files, project.folder, source)
    if project.is_script:
        return project.dependencies
    is_dynamic = bool({"version", "dependencies"} & set(project.table.get("dynamic", ())))
    is_package = project.tool("poetry").get("package-mode", project.has_backend or is_dynamic)
    if project.tool("uv").get("package", is_package):
        try:
            return _add_built(_build_selection(selection, installer), selection, bundle)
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
    source_folders = _source_folders(built, selection)
    # Where the runtime looks for the project's modules.
    root = source / "src" if Path("src") in source_folders.values() else source
    scripts = [each for each in built if each.parts[0] == "bin" and "bin" not in source_folders]
    placed = copy_files(scripts, info.parent, bundle / "lib")
    for each in scripts:
        (info.parent / each).unlink()
    dist_info.write_record(info)
    placed += _place(info, selection, root, whole=True)
    dist_info.write_record(shutil.copytree(info, root / info.name), placed)
    return dist_info.needs_of(info)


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
    info = dist_info.declare(source, name, str(version))
    groups = {**table.get("entry-points", {}), "console_scripts": table.get("scripts", {})}
    lines = []
    for group, entries in groups.items():
        lines += [f"[{group}]\n", *(f"{key} = {value}\n" for key, value in entries.items())]
    (info / "entry_points.txt").write_text("".join(lines), encoding="utf-8")
    dist_info.write_record(info, [source / each for each in selection.files])
