"""Objects that stand for a value between a library's dump and the codec."""

from collections import deque
from collections.abc import Iterable
from typing import Any

# What may be sent as a list.
COLLECTIONS = (list, tuple, set, frozenset, deque)


class Attached:
    """A stream, a body or a reference. The codec lists `entry`, adding `at` and `data`'s length."""

    __slots__ = ("data", "entry")

    def __init__(self, entry: dict[str, Any], data: bytes | bytearray | None = None) -> None:
        self.entry: dict[str, Any] = entry
        self.data: bytes | bytearray | None = data


class Numbers:
    """A C-contiguous buffer of bools, or of 32- or 64-bit numbers, that crosses as nested lists."""

    __slots__ = ("buffer",)

    def __init__(self, buffer: Any) -> None:
        self.buffer: Any = buffer


class Renamed:
    """One list of dicts, in batches that the codec asks for in turn. It replaces keys by `names`.

    No two of a dict's keys may end up alike.
    """

    __slots__ = ("batches", "names")

    def __init__(self, names: dict[str, str], batches: Iterable[list[Any]]) -> None:
        self.names: dict[str, str] = names
        self.batches: Iterable[list[Any]] = batches


class Sealed:
    """Hides a value from a library that would take it apart. Lowering opens it."""

    __slots__ = ("sealed",)

    def __init__(self, value: Any) -> None:
        self.sealed: Any = value


class Replaced(Sealed):
    """Is sent as another value. To its parent's methods it still looks like the original."""

    __slots__ = ("_original",)

    def __init__(self, value: Any, original: Any) -> None:
        self.sealed = value
        self._original = original

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._original, name)


class Refused:
    """Takes the place of what cannot be sent, so that the codec adds the pointer to `why`."""

    __slots__ = ("why",)

    def __init__(self, why: str) -> None:
        self.why: str = why


def in_order(items: Iterable[Any]) -> list[Any]:
    """A set's items, in an order that does not change from run to run."""
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=repr)
