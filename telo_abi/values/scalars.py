"""Unsigned integers and secrets."""

import operator
from typing import Any, Generic, Self, SupportsIndex, TypeVar

T = TypeVar("T")

REDACTED = "[redacted]"


class UInt(int):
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


class Secret(Generic[T]):
    """A sensitive value, which prints as `[redacted]` until it is revealed."""

    __slots__ = ("_value",)

    def __init__(self, value: T) -> None:
        self._value = value

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> "Secret[Any]":
        return value if isinstance(value, Secret) else Secret(value)

    def reveal(self) -> T:
        return self._value

    def __repr__(self) -> str:
        return REDACTED

    def __format__(self, spec: str) -> str:
        return REDACTED

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and bool(self._value == other._value)

    def __hash__(self) -> int:
        return hash(self._value)
