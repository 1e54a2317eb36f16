"""Where a sealed bundle was made from, so that a project in development never runs stale code.

The note is kept beside the bundle, in a `.telo` folder, which Telo never publishes. It names the
very file that was written, so a copy of the bundle, even of its whole project, is a shipped one.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from telo_abi.interpreter.bundles.environment import warn
from telo_abi.interpreter.bundles.settings import NAME, Settings

NOTE = "origin.json"


def notes_of(bundle: str) -> str:
    """The folder that holds the note, and a copy of the project's metadata."""
    parent, name = os.path.split(bundle)
    return os.path.join(parent, ".telo", f"{name}.origin")


def identity_of(bundle: str) -> list[int]:
    """It lasts when the bundle's folder is renamed, and not when it is copied."""
    status = os.stat(os.path.join(bundle, NAME))
    return [status.st_ino, status.st_mtime_ns]


def _edited(folder: str, names: list[str], since: int, copies: str | None = None) -> Iterator[str]:
    """A file that was touched may still be the same as its copy, if the bundle has one."""
    import filecmp

    for name in names:
        path = os.path.join(folder, name)
        try:
            is_same = os.stat(path).st_ctime_ns < since or (
                copies is not None and filecmp.cmp(path, os.path.join(copies, name), shallow=False)
            )
        except OSError:
            is_same = False
        if not is_same:
            yield path


def _added(folder: str, names: list[str], since: int) -> Iterator[str]:
    """What is new beside those files. The top is left out, since logs and databases go there."""
    parents = set(map(os.path.dirname, names))
    known = parents.union(names)
    for parent in sorted(parents - {""}):
        with contextlib.suppress(OSError):
            if os.stat(os.path.join(folder, parent)).st_ctime_ns < since:
                continue
            for each in os.scandir(os.path.join(folder, parent)):
                if os.path.join(parent, each.name) in known or _is_made_by_a_tool(each):
                    continue
                if each.stat().st_ctime_ns >= since:
                    yield each.path


def _is_made_by_a_tool(entry: os.DirEntry[str]) -> bool:
    is_named_so = entry.name.startswith((".", "__pycache__")) or ".egg-info" in entry.name
    return is_named_so or os.path.exists(os.path.join(entry.path, NAME))


def with_current_source(bundle: str, settings: Settings) -> Settings:
    """If the project has been edited since, its own folder takes the place of the bundle's copy."""
    notes = notes_of(bundle)
    if settings.editable or not os.path.isfile(os.path.join(notes, NOTE)):
        return settings
    import json

    try:
        with open(os.path.join(notes, NOTE), "rb") as file:
            note: dict[str, Any] = json.load(file)
    except (OSError, ValueError) as error:
        warn(f"{bundle} was not compared with its source, since {notes} is unusable: {error}")
        return settings
    source = os.path.normpath(os.path.join(bundle, note["source"]))
    if not os.path.exists(source):
        return settings
    is_original = note["identity"] == identity_of(bundle)
    folder = source if os.path.isdir(source) else os.path.dirname(source)
    # Every file of a copy looks touched, and reading them all would slow each start.
    files = [each for each in note["files"] if is_original or each.endswith(".py")]
    changed = list(_edited(folder, files, note["since"], os.path.join(bundle, "source")))
    changed += _added(folder, files, note["since"]) if is_original else ()
    # A source that has only been removed, as an image's build may do, cannot be run instead.
    edited = next(filter(os.path.exists, changed), None)
    if edited and is_original and note["replaceable"]:
        warn(
            f"{edited} has changed, so the project's current source runs in place of the copy in"
            f" {bundle}. Run `telo-py manifest` if a field or its default has changed, and"
            " `telo-py bundle` before you ship it or to add a dependency"
        )
        settings, changed = settings._replace(source=source, sites=(*settings.sites, notes)), []
    for place, names in note["dependencies"].items() if is_original else ():
        changed += _edited(os.path.normpath(os.path.join(bundle, place)), names, note["since"])
    if stale := next((each for each in changed if is_original or os.path.exists(each)), None):
        warn(f"{stale} has changed, but {bundle} runs its old copy; run `telo-py bundle` again")
    return settings
