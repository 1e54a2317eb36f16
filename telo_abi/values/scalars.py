"""Unsigned integers and secrets."""

import operator
from typing import Any, Generic, Self, SupportsIndex, TypeVar

T = TypeVar("T")

REDACTED = "[redacted]"


class Hintable:
    """A class of ours that a pydantic model may name without `arbitrary_types_allowed`."""

    __slots__ = ()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> dict[str, Any]:
        return {"type": "is-instance", "cls": cls, "metadata": {"telo_hint": source}}


class UInt(int, Hintable):
    """A CEL uint. Arithmetic on one gives a plain `int`."""

    __slots__ = ()

    def __new__(cls, value: SupportsIndex = 0) -> Self:
        if not 0 <= operator.index(value) < 2**64:
            raise ValueError("a uint is from 0 to 2^64-1")
        return super().__new__(cls, value)

    def __repr__(self) -> str:
        return f"UInt({self})"

    def __str__(self) -> str:
        return int.__repr__(self)


class Secret(Hintable, Generic[T]):
    """A sensitive value, which prints as `[redacted]` until it is revealed."""

    __slots__ = ("_value",)

    def __init__(self, value: T) -> None:
        self._value = value

    def reveal(self) -> T:
        """The value itself."""
        return self._value

    def __repr__(self) -> str:
        return REDACTED

    def __format__(self, spec: str) -> str:
        return REDACTED

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and bool(self._value == other._value)

    def __hash__(self) -> int:
        return hash(self._value)
