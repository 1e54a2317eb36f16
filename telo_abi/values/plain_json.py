"""`telo.Json`: data in which, as in JSON, a number is just a number."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from telo_abi.values._codec import decode, encode, whole_numbers
from telo_abi.values.scalars import Hintable

# Past this, a double no longer holds every whole number.
LARGEST_EXACT = 2**53


def as_received(value: Any, lower: Callable[[Any], Any]) -> Any:
    """The plain data that the other end would get, with each map's keys in their order."""
    return decode(encode(value, lower, True), lambda entry, data: None)


def with_doubles(value: Any) -> Any:
    """Each int becomes a double, if no other would become the same one."""
    if isinstance(value, dict):
        return {key: with_doubles(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(with_doubles, value))
    return float(value) if type(value) is int and abs(value) < LARGEST_EXACT else value


class JsonHint(Hintable):
    """A whole number arrives as an `int`. An interface sends an `int` as a plain number."""

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> Any:
        return whole_numbers(value)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> dict[str, Any]:
        function = {"type": "no-info", "function": whole_numbers}
        return {"type": "function-before", "function": function, "schema": {"type": "any"}}


if TYPE_CHECKING:
    Json = Any
else:
    Json = JsonHint
