"""`telo.Json`: data in which, as in JSON, a number is just a number."""

from typing import TYPE_CHECKING, Any

from telo_abi.values.scalars import Hintable

# Past this, a double no longer holds every whole number.
LARGEST_EXACT = 2**53


def with_ints(value: Any) -> Any:
    """Each whole double becomes an int. Lists and dicts are changed in place."""
    kind = type(value)
    if kind is float:
        return int(value) if value.is_integer() and abs(value) <= LARGEST_EXACT else value
    if kind is dict or kind is list:
        for key, each in value.items() if kind is dict else enumerate(value):
            inner = type(each)
            if inner is float:
                if each.is_integer() and -LARGEST_EXACT <= each <= LARGEST_EXACT:
                    value[key] = int(each)
            elif inner is dict or inner is list:
                with_ints(each)
    return value


def with_doubles(value: Any) -> Any:
    """Each int that a double holds exactly becomes one."""
    kind = type(value)
    if kind is dict:
        return {key: with_doubles(each) for key, each in value.items()}
    if kind is list:
        return list(map(with_doubles, value))
    return float(value) if kind is int and abs(value) <= LARGEST_EXACT else value


class JsonHint(Hintable):
    """A whole number arrives as an `int`. An interface sends an `int` as a plain number."""

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> Any:
        return with_ints(value)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> dict[str, Any]:
        function = {"type": "no-info", "function": with_ints}
        return {"type": "function-before", "function": function, "schema": {"type": "any"}}


if TYPE_CHECKING:
    Json = Any
else:
    Json = JsonHint
