"""Where a controller's project is, and the names by which it lists the controller.

None of the author's code is run to find out, since it may be meant for another process.
"""

import functools
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from telo_abi.carriers.artifacts import artifact_in
from telo_abi.interpreter.bundles.settings import read_settings
from telo_abi.runtime.loading.sources import SourceError, module_of
from telo_abi.runtime.loading.static_analysis import MANIFEST, controllers_of, entry_points_of


class Listing(NamedTuple):
    """What is known of one controller, to match it with a definition."""

    manifest: Path | None
    names: list[str]
    # Whether its project lists no other, so that a kernel picks it for a kind of any name.
    is_only: bool = False
    # Whether it is an entry point of a project, whose telo.yaml must then define it.
    is_entry_point: bool = False


def spelling(name: str) -> str:
    """What `ToUpper`, a kind, has in common with `to_upper`, the function for it."""
    return name.replace("_", "").replace("-", "").lower()


def _nearest(start: Path, name: str) -> Path | None:
    """The search ends with the project's or the repository's own folder."""
    for folder in (start, *start.parents):
        if (folder / name).is_file():
            return folder / name
        if (folder / "pyproject.toml").exists() or (folder / ".git").exists():
            break
    return None


def code_of(source: Path) -> Path:
    """The file or project that a bundle serves. Any other source is itself."""
    return source / read_settings(str(source)).source if artifact_in(source) else source


def folder_of(source: Path) -> Path:
    """The folder that holds a file, or the folder itself."""
    return source if source.is_dir() else source.parent


def find_manifest(source: Path) -> Path | None:
    """The telo.yaml beside or above a source. A bundle's is above it, or else its source's."""
    found = (_nearest(folder_of(each), MANIFEST) for each in (source, code_of(source)))
    return next(filter(None, found), None)


def listing_in(source: Path, name: str) -> Listing:
    """Of the controller that a source lists by that name. "default" is its only one."""
    code = code_of(source)
    is_project = code.is_dir()
    listed = []
    with suppress(SourceError, OSError):  # Loading it reports the fault.
        listed = controllers_of(code)
    if name in ("", "default"):
        names = listed if len(listed) == 1 else []
    else:
        names = [name] if name in listed or not is_project else []
    return Listing(find_manifest(source), names, is_project and len(listed) == 1, is_project)


def _imported(entry_point: str) -> Any:
    module, _, attributes = str(entry_point).replace(" ", "").partition(":")
    start = sys.modules.get(module)
    return functools.reduce(lambda it, name: getattr(it, name, None), attributes.split("."), start)


def listing_of(controller: Any) -> Listing:
    """Of a class or function. One that its project does not list has no names."""
    module = sys.modules.get(module_of(controller))
    file = Path(getattr(module, "__file__", None) or "none").absolute()
    # A project that is installed, and not in place, is found from where its tests are run.
    for start in (file.parent, Path.cwd()):
        pyproject = _nearest(start, "pyproject.toml")
        listed = entry_points_of(pyproject)
        names = [name for name, target in listed.items() if _imported(target) is controller]
        if pyproject is not None and names:
            return Listing(_nearest(pyproject.parent, MANIFEST), names, len(listed) == 1, True)
    if entry_points_of(_nearest(file.parent, "pyproject.toml")):
        return Listing(None, [])
    members = getattr(module, "__dict__", {}).copy()
    names = [name for name, value in members.items() if value is controller]
    return Listing(_nearest(file.parent, MANIFEST), names)
