"""Loaders of the forms that hold no other form."""

import enum
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from telo_abi.values import forms
from telo_abi.values._codec import whole_numbers
from telo_abi.values.errors import FrameError
from telo_abi.values.hint_errors import NAMES, Load, Place, fail, mismatch, pointer_to, unquoted
from telo_abi.values.plain_json import LARGEST_EXACT
from telo_abi.values.scalars import UInt
from telo_abi.values.time_text import to_duration, to_timestamp
from telo_abi.values.times import Duration, Timestamp
from telo_abi.values.urls import Url


def keep(value: Any, place: Place = None) -> Any:
    return value


def whole(value: Any, place: Place = None) -> Any:
    """A whole number in JSON or YAML arrives as a double. Any other value is left as it is."""
    return whole_numbers(value) if type(value) is float else value


def unrounded(value: Any) -> Any:
    """Refuses a double that stands for several integers."""
    if type(value) is float and abs(value) >= LARGEST_EXACT and value.is_integer():
        raise ValueError(
            "a number of 2^53 or more has lost its last digits on the way here, so it is not taken"
            " as an integer; send it as text"
        )
    return value


def copied(value: Any) -> Any:
    """With lists and dicts of its own."""
    if type(value) is dict:
        return {key: copied(each) for key, each in value.items()}
    return list(map(copied, value)) if type(value) is list else value


def to_int(value: Any, place: Place = None) -> int:
    if type(value) is float:
        if type(integer := whole_numbers(value)) is int:
            return integer
        through(keep, unrounded)(value, place)
        fail("expected an integer, not a number with a fraction", place)
    if type(value) is int or type(value) is UInt:
        return int(value)
    mismatch("an integer", value, place)


def _to_float(value: Any, place: Place = None) -> float:
    if type(value) is float:
        return value
    if type(value) not in (int, UInt):
        mismatch("a number", value, place)
    if float(value) != value:
        fail("this int is too large to be a float exactly", place)
    return float(value)


def _to_url(value: Any) -> Url:
    if not isinstance(value, Url | str):
        raise ValueError("expected a URL")
    return value if isinstance(value, Url) else Url.parse(value)


def _exactly(kind: type) -> Load:
    def load(value: Any, place: Place = None) -> Any:
        return value if type(value) is kind else mismatch(NAMES[kind], value, place)

    return load


def through(first: Load, make: Callable[[Any], Any]) -> Load:
    """`make` knows nothing of places. It refuses as any Python function does."""

    def load(value: Any, place: Place = None) -> Any:
        value = first(value, place)
        try:
            return make(value)
        except FrameError as error:
            raise FrameError(error.code, error.reason, pointer_to(place) + error.path) from None
        except (TypeError, ValueError, ArithmeticError, LookupError) as error:
            reason = unquoted(str(error), value)
            fail(reason if reason.strip(".") else type(error).__name__, place)

    return load


SCALARS: dict[Any, Load] = {
    **{kind: _exactly(kind) for kind in (type(None), bool, str, bytes)},
    int: to_int,
    float: _to_float,
    UInt: through(to_int, UInt),
    Url: through(keep, _to_url),
    bytearray: through(_exactly(bytes), bytearray),
    Timestamp: through(keep, to_timestamp),
    Duration: through(keep, to_duration),
}


def is_option(option: Any, value: Any) -> bool:
    return bool(option == value) and isinstance(option, bool) == isinstance(value, bool)


def one_of(form: forms.Choice) -> Load:
    expected = "expected one of " + ", ".join(repr(option) for option, _ in form.options)
    texts = {option: result for option, result in form.options if type(option) is str}

    def load(value: Any, place: Place = None) -> Any:
        if type(value) is str and value in texts:
            return texts[value]
        for option, result in form.options:
            if is_option(option, value):
                return result
        # An enum may know more values than its members': combined flags, or its `_missing_`'s.
        if isinstance(form.hint, enum.EnumType) and type(value) in (str, int, float):
            with suppress(ValueError, TypeError, LookupError, AttributeError):
                return form.hint(whole(value))
        fail(expected, place)

    return load


def by_hook(form: forms.Hooked) -> Load:
    def load(value: Any, place: Place = None) -> Any:
        try:
            return form.kind._from_telo(value, pointer_to(place))
        except (TypeError, ValueError) as error:
            fail(str(error), place)

    return load
