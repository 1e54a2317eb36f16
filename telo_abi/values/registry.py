"""The types that cross through a `load` and a `dump`: the author's, and those that we know."""

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from telo_abi.values.placeholders import Refused
from telo_abi.values.registrations import STANDARD, Registration

T = TypeVar("T")

_authors: dict[type, Registration] = {}
# Whoever remembers an answer from here adds the function that makes it forget.
on_change: list[Callable[[], None]] = []

# The module of `libraries` that knows each package's types.
_MODULES = {
    **dict.fromkeys(STANDARD, "standard"),
    "msgspec": "raw_json",
    "numpy": "arrays",
    "pandas": "pandas_frames",
    "polars": "polars_frames",
    "pyarrow": "arrow_tables",
    "sqlalchemy": "sql_rows",
}


def register_type(
    cls: type[T],
    *,
    load: Callable[[Any], T],
    dump: Callable[[T], Any],
    schema: Mapping[str, Any] | None = None,
) -> None:
    """Let a class cross, in every controller of this process. Call it when your module loads.

    `load` makes one from a Telo value where a hint names the class, and refuses by raising
    ValueError or TypeError. `dump` gives anything that can be sent, wherever one is found.
    `schema` is the JSON Schema of that value, for the manifest.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register_type takes a class, not {cls!r}")
    if cls in (object, type(None), bool, int, float, str, bytes, list, tuple, dict):
        raise TypeError(f"{cls.__name__} is how Telo's own values arrive; register a subclass")
    if not (callable(load) and callable(dump)):
        raise TypeError("`load` and `dump` are functions of one value")
    _authors[cls] = Registration(cls, load, dump, schema, is_authors=True)
    for forget in on_change:
        forget()


def registration_for(kind: type) -> Registration | None:
    """That of the class, or else of its nearest base."""
    for base in kind.__mro__:
        found = _authors.get(base) or _known(str(base.__module__).partition(".")[0]).get(base)
        if found is not None:
            return found
    return None


def opened(value: Any) -> Any:
    """A frame, a database row or a registered type, as the lists and dicts that it crosses as."""
    registration = registration_for(type(value))
    if registration is None or registration.needs_hint:
        return value
    try:
        return registration.dump(value)
    except ValueError as error:
        if registration.is_authors:
            raise
        return Refused(str(error))


@functools.cache
def _known(package: str) -> dict[type, Registration]:
    """A class of this package is in hand, so importing the package again costs nothing."""
    if package not in _MODULES:
        return {}
    module = importlib.import_module(f"telo_abi.values.libraries.{_MODULES[package]}")
    found = module.registrations(package) if package in STANDARD else module.registrations()
    return {each.kind: each for each in found}
