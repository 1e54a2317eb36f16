"""What the folders of a source hold, apart from whatever else is on `sys.path`."""

import os
import sys
from collections.abc import Container, Iterable
from importlib import machinery
from importlib.machinery import FileFinder, ModuleSpec
from types import ModuleType

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


class _NamespacePath(list[str]):
    """It is not worked out again from `sys.path`. `importlib.resources` looks for this name."""

    def __repr__(self) -> str:
        return f"_NamespacePath({list(self)!r})"


def modules_in(folders: Iterable[str]) -> dict[str, ModuleSpec]:
    """What each name would import. A namespace package's spec has no origin."""
    found: dict[str, ModuleSpec] = {}
    for folder in (it for it in folders if os.path.isdir(it) and os.access(it, os.R_OK)):
        finder = FileFinder(folder, *_LOADERS)
        for name in _names_in(folder):
            spec, earlier = finder.find_spec(name), found.get(name)
            if spec is None or (earlier is not None and earlier.origin):
                continue
            if spec.origin is None:
                shares = [*shares_of(earlier), *shares_of(spec)]
                spec.submodule_search_locations = _NamespacePath(shares)
            found[name] = spec
    return found


def _names_in(folder: str) -> set[str]:
    suffixes = tuple(machinery.all_suffixes())
    return {
        entry.name.partition(".")[0]
        for entry in list(os.scandir(folder))
        if entry.name.endswith(suffixes) or (entry.name.isidentifier() and entry.is_dir())
    } - {"", "__pycache__"}


def shares_of(package: ModuleSpec | None) -> list[str]:
    """The folders of a package."""
    return [] if package is None else list(package.submodule_search_locations or ())


def places_of(spec: ModuleSpec) -> set[str]:
    """Its file or, for a namespace package, its folders."""
    return set(map(os.path.realpath, [spec.origin] if spec.origin else shares_of(spec)))


def overlap(ours: ModuleSpec, other: ModuleSpec) -> bool:
    """Whether two namespace packages have different modules of one name, at any depth."""
    mine = modules_in(places_of(ours))
    theirs = modules_in(places_of(other) - places_of(ours))
    return any(
        mine[name].origin or theirs[name].origin or overlap(mine[name], theirs[name])
        for name in mine.keys() & theirs.keys()
    )


class _HidingFinder(FileFinder):
    hidden: Container[str]

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        return None if fullname in self.hidden else super().find_spec(fullname, target)


def hide(names: Container[str], folder: str) -> None:
    """Keep these out of what `sys.path` finds there, since the names are somebody else's."""
    finder = sys.path_importer_cache[folder] = _HidingFinder(folder, *_LOADERS)
    finder.hidden = names
