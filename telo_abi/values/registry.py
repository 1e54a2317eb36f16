"""The types that cross through a `load` and a `dump`: the author's, and those that we know."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from telo_abi.values.registrations import Registration

T = TypeVar("T")

_authors: dict[type, Registration] = {}
# Whoever remembers an answer from here adds the function that makes it forget.
on_change: list[Callable[[], None]] = []

_STANDARD = ("datetime", "decimal", "ipaddress", "pathlib", "uuid")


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
    _authors[cls] = Registration(cls, load, dump, schema)
    for forget in on_change:
        forget()


def registration_for(kind: type) -> Registration | None:
    """That of the class, or else of its nearest base."""
    for base in kind.__mro__:
        found = _authors.get(base) or _known(str(base.__module__).partition(".")[0]).get(base)
        if found is not None:
            return found
    return None


@functools.cache
def _known(package: str) -> dict[type, Registration]:
    """A class of this package is in hand, so importing the package again costs nothing."""
    if package in _STANDARD:
        from telo_abi.values.libraries import standard

        found = standard.registrations(package)
    elif package == "numpy":
        from telo_abi.values.libraries import arrays

        found = arrays.registrations()
    elif package == "pandas":
        from telo_abi.values.libraries import pandas_frames

        found = pandas_frames.registrations()
    elif package == "polars":
        from telo_abi.values.libraries import polars_frames

        found = polars_frames.registrations()
    elif package == "pyarrow":
        from telo_abi.values.libraries import arrow_tables

        found = arrow_tables.registrations()
    elif package == "sqlalchemy":
        from telo_abi.values.libraries import sql_rows

        found = sql_rows.registrations()
    elif package == "msgspec":
        from telo_abi.values.libraries import raw_json

        found = raw_json.registrations()
    else:
        found = []
    return {each.kind: each for each in found}
