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
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, cast

from telo_abi.interpreter import importlib_patches
from telo_abi.interpreter.source_folders import hide, modules_in, overlap, places_of, shares_of

# Guards the claiming of names. No author's code runs under it.
_lock = threading.Lock()
_sources: dict[tuple[str, ...], "SourceModules"] = {}
# For each top-level name in `sys.modules` that a mapped source owns: the source, and its file.
_owners: dict[str, tuple["SourceModules", ModuleSpec]] = {}
# The same for every source, mapped or not.
_source_of: dict[str, "SourceModules"] = {}


class SourceModules:
    """The modules under some folders."""

    def __init__(self, roots: tuple[str, ...], first_is_the_code: bool) -> None:
        self.number: int = len(_sources) + 1
        self.roots = roots
        self.renamed: dict[str, str] = {}
        found = modules_in(roots)
        if first_is_the_code:
            # A script beside `src` is not installed with the project, so it hides no dependency.
            for name in found.keys() - modules_in(roots[:1]).keys() - _source_of.keys():
                if _is_taken(name, found[name]):
                    del found[name]
        for name, spec in found.items():
            if _is_taken(name, spec):
                self.renamed[name] = f"{name}__{self.number}"
        ours = {
            self.renamed.get(name, name): spec
            for name, spec in found.items()
            if spec.origin or name in self.renamed or _is_no_module(name)
        }
        self.shared_with_a_source: set[str] = self.renamed.keys() & _source_of.keys()
        _source_of.update(dict.fromkeys(ours, self))
        if self.renamed:
            importlib_patches.install()
            for name, spec in ours.items():
                self._own(name, spec)
            for root in roots:
                hide(self.renamed, root)
        # Last, so that an author's `json.py` never shadows the host's or another source's.
        sys.path.extend(root for root in roots if root not in sys.path)

    def _own(self, name: str, spec: ModuleSpec) -> None:
        _owners[name] = (self, spec)
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)

    def import_module(self, name: str) -> ModuleType:
        with importlib_patches.asked_by(self):
            return importlib.import_module(importlib_patches.mapped(self, name))

    def import_file(self, path: str) -> ModuleType:
        stem = os.path.basename(path).removesuffix(".py")
        if "." not in stem and not os.path.isdir(path.removesuffix(".py")):
            return self.import_module(stem)
        # No `import` statement would reach this file.
        name = f"{stem.replace('.', '_')}__file{self.number}"
        with _lock:
            self._own(name, ModuleSpec(name, None, origin=path))
        return self.import_module(name)

    def import_statement(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> Any:
        name = name if level else importlib_patches.mapped(self, name)
        module = builtins.__import__(name, globals, locals, fromlist, level)
        is_lookup = not level and name.partition(".")[0] in importlib_patches.LOOKUP_MODULES
        return importlib_patches.LookupModule(module, self) if is_lookup else module


def modules_of(*roots: str, first_is_the_code: bool = False) -> SourceModules:
    key = tuple(map(os.path.realpath, roots))
    with _lock:
        if key not in _sources:
            importlib.invalidate_caches()
            _sources[key] = SourceModules(key, first_is_the_code)
        return _sources[key]


def _is_taken(name: str, ours: ModuleSpec) -> bool:
    try:
        other = importlib.util.find_spec(name)
    except ValueError:
        return ours.origin is not None  # A module with no spec, such as `__main__`.
    if other is None:
        return False
    roots = _source_of[name].roots if name in _source_of else ()
    if ours.origin is None and not any(place.startswith(roots) for place in places_of(other)):
        # As under `python`, a bare folder hides no real module, and joins a dependency's namespace.
        return other.origin is None and overlap(ours, other)
    return places_of(other) != places_of(ours)


def _is_no_module(name: str) -> bool:
    """Whether nothing has that name, or only a namespace package."""
    if name in sys.modules:
        spec = getattr(sys.modules[name], "__spec__", None)
        return spec is not None and spec.origin is None
    return (spec := importlib.util.find_spec(name)) is None or spec.origin is None


class _MappingLoader(SourceFileLoader):
    source: SourceModules

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {
            **vars(builtins),
            "__import__": self.source.import_statement,
        }
        with importlib_patches.asked_by(self.source):
            super().exec_module(module)


class _AliasLoader:
    """A dependency's share of a renamed namespace package is the one that everybody else has."""

    def __init__(self, real_name: str) -> None:
        self._real_name = real_name

    def create_module(self, spec: ModuleSpec) -> None:
        """The default one, which is thrown away."""

    def exec_module(self, module: ModuleType) -> None:
        builtins.__import__(self._real_name)
        sys.modules[module.__name__] = sys.modules[self._real_name]


def _alias_of(name: str, real_name: str) -> ModuleSpec | None:
    parent = real_name.rpartition(".")[0]
    builtins.__import__(parent)
    spec = PathFinder.find_spec(real_name, getattr(sys.modules[parent], "__path__", []))
    return None if spec is None else ModuleSpec(name, cast(Any, _AliasLoader(real_name)))


def _is_inside(spec: ModuleSpec | None, package: ModuleSpec) -> bool:
    if spec is None:
        return False
    folders = tuple(each + os.sep for each in shares_of(package))
    places = [spec.origin] if spec.origin else shares_of(spec)
    return any(place.startswith(folders) for place in places)


class _Finder:
    @staticmethod
    def find_distributions(context: Any = None) -> Iterable[Any]:
        """A source's own metadata comes before another's of the same name."""
        source, _ = importlib_patches.asking_source()
        if source is None or not source.renamed or context is None or context.path is not sys.path:
            return ()
        return PathFinder.find_distributions(type(context)(name=context.name, path=source.roots))

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top, _, inner = name.partition(".")
        if top not in _owners:
            return None
        source, found = _owners[top]
        spec: ModuleSpec | None
        if inner:
            spec = PathFinder.find_spec(name, path)
            if found.origin is None and not _is_inside(spec, found):
                return None if top == found.name else _alias_of(name, f"{found.name}.{inner}")
        elif found.origin is None and top == found.name:
            return None
        elif found.origin is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = found.submodule_search_locations
        else:
            spec = importlib.util.spec_from_file_location(name, found.origin)
        if spec is not None and spec.origin and type(spec.loader) is SourceFileLoader:
            spec.loader = loader = _MappingLoader(name, spec.origin)
            loader.source = source
        return spec
