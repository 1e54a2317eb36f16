"""Refusing a value that does not meet its hint, with its pointer and never with its text.

A loader takes a value and its place: a chain of parents that costs a tuple a level, and is spelt
out only for an error or for a class that asks for its pointer.
"""

import re
import types
from collections.abc import Callable
from typing import Any, NoReturn

from telo_abi.values.errors import INPUT_INVALID, FrameError, pointer_of
from telo_abi.values.maps import Map
from telo_abi.values.placeholders import Refused
from telo_abi.values.scalars import UInt
from telo_abi.values.times import Duration, Timestamp
from telo_abi.values.urls import Url

Place = tuple[Any, object] | None
Load = Callable[[Any, Place], Any]

_LONG = 4

NAMES: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "an int",
    float: "a number",
    bytes: "bytes",
    list: "a list",
    dict: "a map",
    Map: "a map",
    types.NoneType: "null",
    UInt: "a uint",
    Timestamp: "a timestamp",
    Duration: "a duration",
    Url: "a URL",
}


def pointer_to(place: Place) -> str:
    steps = []
    while place is not None:
        place, step = place
        steps.append(step)
    return pointer_of(reversed(steps))


def fail(reason: str, place: Place = None) -> NoReturn:
    raise FrameError(INPUT_INVALID, reason, pointer_to(place)) from None


def mismatch(expected: str, value: Any, place: Place = None) -> NoReturn:
    """Names the kind of value that came, never the value, which may be a secret."""
    if isinstance(value, Refused):
        fail(value.why, place)
    found = NAMES.get(type(value), type(value).__name__)
    if isinstance(value, dict) and "$teloCompiled" in value:
        found = "an expression; hint this field as telo.Expr"
    fail(f"expected {expected}, not {found}", place)


def unquoted(message: str, value: Any) -> str:
    """Someone else's message, without the value's texts and numbers.

    A short one goes only from between quotes, or if it is the whole value's text, since the message
    may well have its own use for "a" or 0.
    """
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict | list):
            waiting += each.values() if isinstance(each, dict) else each
        elif isinstance(each, str | bytes) and each:
            message = message.replace(repr(each), "...").replace(f'"{each!s}"', "...")
            if isinstance(each, str) and each.strip() and (each is value or len(each) >= _LONG):
                message = _without(each, message)
        elif type(each) in (int, float, UInt):
            for text in (str(each), str(each).removesuffix(".0")):
                message = _without(text, message) if len(text) >= _LONG else message
    return message


def _without(text: str, message: str) -> str:
    if text not in message:
        return message
    return re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", "...", message)
