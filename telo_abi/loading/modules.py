"""Importing authors' code, so that two sources with the same module names stay apart.

A top-level name that nothing else answers to is imported as it would be under `python`. One that
is taken gets another name in `sys.modules`, and that source's `import` statements are mapped.
"""

import builtins
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, all_suffixes
from types import ModuleType
from typing import Any

# Guards the claiming of names. No author's code runs under it.
_lock = threading.Lock()
_spaces: dict[tuple[str, ...], "Space"] = {}
# For each top-level name in `sys.modules` that a mapped source owns: the source, and its file.
_owners: dict[str, tuple["Space", ModuleSpec]] = {}


class Space:
    """The modules under some folders."""

    def __init__(self, roots: tuple[str, ...]) -> None:
        self.number = len(_spaces) + 1
        self.renamed: dict[str, str] = {}
        found = {
            name: spec
            for name in _top_level_names(roots)
            if (spec := PathFinder.find_spec(name, list(roots))) is not None
        }
        for name, spec in found.items():
            if spec.origin is None:
                # A bare folder's own list would be worked out again from `sys.path`.
                folders = (os.path.join(root, name) for root in roots)
                spec.submodule_search_locations = list(filter(os.path.isdir, folders))
            if _is_taken(name, spec):
                self.renamed[name] = f"{name}__{self.number}"
        if self.renamed:
            for name, spec in found.items():
                if spec.origin or name in self.renamed or _is_free(name):
                    self._own(self.renamed.get(name, name), spec)
        # Last, so that an author's `json.py` never shadows the host's or another source's.
        sys.path.extend(root for root in roots if root not in sys.path)

    def _own(self, name: str, spec: ModuleSpec) -> None:
        _owners[name] = (self, spec)
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)

    def _mapped(self, name: str) -> str:
        top, dot, rest = name.partition(".")
        return self.renamed.get(top, top) + dot + rest

    def import_module(self, name: str) -> ModuleType:
        return importlib.import_module(self._mapped(name))

    def import_file(self, path: str) -> ModuleType:
        stem = os.path.basename(path).removesuffix(".py")
        if "." not in stem and not os.path.isdir(path.removesuffix(".py")):
            return self.import_module(stem)
        # No `import` statement would reach this file.
        name = f"{stem.replace('.', '_')}__file{self.number}"
        with _lock:
            self._own(name, ModuleSpec(name, None, origin=path))
        return importlib.import_module(name)

    def import_statement(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> ModuleType:
        name = name if level else self._mapped(name)
        return builtins.__import__(name, globals, locals, fromlist, level)


def space_of(*roots: str) -> Space:
    key = tuple(map(os.path.realpath, roots))
    with _lock:
        if key not in _spaces:
            importlib.invalidate_caches()
            _spaces[key] = Space(key)
        return _spaces[key]


def _top_level_names(roots: tuple[str, ...]) -> set[str]:
    suffixes = tuple(all_suffixes())
    return {
        entry.name.partition(".")[0]
        for root in roots
        for entry in list(os.scandir(root))
        if entry.name.endswith(suffixes) or (entry.name.isidentifier() and entry.is_dir())
    } - {"", "__pycache__"}


def _is_taken(name: str, ours: ModuleSpec) -> bool:
    try:
        other = importlib.util.find_spec(name)
    except ValueError:
        return ours.origin is not None  # A module with no spec, such as `__main__`.
    if other is None:
        return False
    if ours.origin is None and other.origin is not None:
        return False  # A bare folder never hides a real module, under `python` either.
    return _places(other) != _places(ours)


def _is_free(name: str) -> bool:
    return name not in sys.modules and importlib.util.find_spec(name) is None


def _places(spec: ModuleSpec) -> set[str]:
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return set(map(os.path.realpath, places))


class _MappingLoader(SourceFileLoader):
    space: Space

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self.space.import_statement}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top, _, inner = name.partition(".")
        if top not in _owners:
            return None
        space, found = _owners[top]
        spec: ModuleSpec | None
        if inner:
            spec = PathFinder.find_spec(name, path)
        elif found.origin is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = found.submodule_search_locations
        else:
            spec = importlib.util.spec_from_file_location(name, found.origin)
        if spec is not None and spec.origin and type(spec.loader) is SourceFileLoader:
            spec.loader = loader = _MappingLoader(name, spec.origin)
            loader.space = space
        return spec
