"""Giving `importlib` and `pkgutil` the right module, once two sources have one of the same name.

Which source is asking is known from context: the one that is being imported, the one whose
`importlib` was called, or else the one whose resource is running.
"""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any, Protocol

LOOKUP_MODULES = ("importlib", "pkgutil")


class Source(Protocol):
    roots: tuple[str, ...]
    # The name in `sys.modules` of each top-level module whose own name was taken.
    renamed: dict[str, str]
    # Those of them that another source took. The rest are the standard library's or the host's.
    shared_with_a_source: set[str]


# The source, and whether its own code made the call, with no library in between.
_asking: ContextVar[tuple[Source, bool] | None] = ContextVar("telo_abi.source", default=None)
# The runtime, which knows what resource is running, adds a function here.
RUNNING_SOURCE: list[Callable[[], Source | None]] = []


@contextlib.contextmanager
def asked_by(source: Source, directly: bool = False) -> Iterator[None]:
    token = _asking.set((source, directly))
    try:
        yield
    finally:
        _asking.reset(token)


def asking_source() -> tuple[Source | None, bool]:
    return _asking.get() or (next((each() for each in RUNNING_SOURCE), None), False)


def mapped(source: Source, name: str) -> str:
    top, dot, rest = name.partition(".")
    return source.renamed.get(top, top) + dot + rest


class LookupModule:
    """`importlib` or `pkgutil` as one source imports it, so that any of its threads may ask."""

    def __init__(self, module: ModuleType, source: Source) -> None:
        self.__module, self.__source = module, source

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__module, name)
        if isinstance(found, ModuleType):
            return LookupModule(found, self.__source)
        if not isinstance(found, FunctionType):
            return found

        @functools.wraps(found)
        def call(*args: Any, **kwargs: Any) -> Any:
            with asked_by(self.__source, directly=True):
                return found(*args, **kwargs)

        return call


@functools.cache
def install() -> None:
    """It has no effect on a call that no source made."""
    import pkgutil

    # `import_module` goes through this, wherever it has already been imported from.
    _map_arguments(sys.modules["importlib._bootstrap"], "_gcd_import", "name", "package")
    _map_arguments(importlib.util, "find_spec", "name", "package")
    _map_arguments(pkgutil, "get_data", "package")


def _map_arguments(module: ModuleType, attribute: str, *parameters: str) -> None:
    original: Callable[..., Any] = getattr(module, attribute)

    @functools.wraps(original)
    def mapping(*args: Any, **kwargs: Any) -> Any:
        source, directly = asking_source()
        if source is None:
            return original(*args, **kwargs)
        # A library may want the standard library's module itself, but never another source's.
        names = source.renamed if directly else source.shared_with_a_source

        def as_meant(name: Any) -> Any:
            is_mapped = isinstance(name, str) and name.partition(".")[0] in names
            return mapped(source, name) if is_mapped else name

        named = {k: as_meant(v) if k in parameters else v for k, v in kwargs.items()}
        first, rest = list(map(as_meant, args[: len(parameters)])), args[len(parameters) :]
        if args and attribute == "_gcd_import" and rest and rest[0]:
            first[0] = args[0]  # A relative name, whose dots `import_module` has removed.
        with asked_by(source):
            return original(*first, *rest, **named)

    setattr(module, attribute, mapping)
