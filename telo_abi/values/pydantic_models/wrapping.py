"""What an author's wrap serializer gets from its handler: Python's names, and times as text.

Such a serializer drops or changes keys by the names that it knows. So in a schema that has one,
each of our names is only marked, and is spelt in camelCase once the whole result is there.
"""

import os
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from pydantic_core import to_jsonable_python

from telo_abi.values.placeholders import Sealed
from telo_abi.values.records import camel

# No key of the data can begin with it.
_MARK = os.urandom(8).hex()


class Shown(str):
    """Text that is sent as something else, if the serializer leaves it alone."""

    sent: Any


def _shown_as(text: str, sent: Any) -> Shown:
    shown = Shown(text)
    shown.sent = sent
    return shown


def marked(name: str) -> str:
    """A field's key, until `as_sent`."""
    return name if camel(name) == name else _MARK + name


def is_authors(function: Any) -> bool:
    """pydantic wraps some of its own types, and looks at no key."""
    module = getattr(getattr(function, "func", function), "__module__", None)
    return str(module).partition(".")[0] != "pydantic"


def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {change(key): _changed(each, change) for key, each in value.items()}
    if type(value) is list or type(value) is tuple:
        return [_changed(each, change) for each in value]
    return change(value)


def _show(value: Any) -> Any:
    if type(value) is str and value.startswith(_MARK):
        name = value.removeprefix(_MARK)
        return _shown_as(name, camel(name))
    if isinstance(value, datetime | timedelta):
        return _shown_as(to_jsonable_python(value), value)
    return value


def _send(value: Any) -> Any:
    value = _show(value) if type(value) is str else value
    return value.sent if type(value) is Shown else value


def showing(handler: Callable[..., Any], opened: Callable[[Sealed], Any]) -> Callable[..., Any]:
    """The handler to give the author's function."""

    def show(value: Any) -> Any:
        if type(value) is Sealed and (inside := opened(value)) is not value:
            return _changed(inside, show)
        return _show(value)

    return lambda *arguments, **keywords: _changed(handler(*arguments, **keywords), show)


def as_sent(result: Any) -> Any:
    """With Telo's names and times."""
    return _changed(result, _send)
