"""A `logging` record, as the members of a Log.Write. Describing one never raises."""

import logging
from typing import Any

from telo_abi.errors import OUR_FILES, Body, Error, author_traceback, printable, summary, text_of
from telo_abi.values import Map, Secret, Url
from telo_abi.values._codec import encode
from telo_abi.values.lowering import lower

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_DEEPEST = 10
# For all of one record's attributes.
_MOST_VALUES = 20_000

# What `attributes_of` says of where a record was made, under OpenTelemetry's names.
ORIGIN = ("otel.scope.name", "code.file.path", "code.line.number", "code.function.name")


def message_of(record: logging.LogRecord) -> str:
    try:
        return printable(record.getMessage())
    except Exception as error:
        place = f"{record.pathname}:{record.lineno}"
        text = record.msg if isinstance(record.msg, str) else _repr(record.msg)
        return printable(f"{text} (cannot be formatted, at {place}: {summary(error)})")


def error_of(record: logging.LogRecord) -> Body | None:
    error = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
    return None if error is None else {**_error(error, 1), "stack": author_traceback(error)}


def _error(error: BaseException, depth: int) -> Body:
    code, message = getattr(error, "code", None), getattr(error, "message", None)
    if isinstance(error, Error) and isinstance(code, str) and isinstance(message, str):
        body: Body = {"type": printable(code), "message": printable(message)}
    else:
        body = {"type": printable(type(error).__name__), "message": text_of(error)}
    if error.__cause__ is not None and depth < _DEEPEST:
        body["cause"] = _error(error.__cause__, depth + 1)
    return body


def attributes_of(record: logging.LogRecord) -> Body:
    """Its `extra`, and where an author's record was made."""
    walk = _Walk()
    origin = (record.name, record.pathname, record.lineno, record.funcName)
    ours = str(record.pathname).startswith(OUR_FILES)
    members = {} if ours else {name: it for name, it in zip(ORIGIN, origin, strict=True) if it}
    members |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
    return {name: walk.attribute(value) for name, value in members.items()}


class _Walk:
    """A record is never lost to one attribute: what cannot cross is sent as its `repr`."""

    def __init__(self) -> None:
        self._left = _MOST_VALUES
        self._around: list[int] = []

    def attribute(self, value: Any) -> Any:
        self._left -= 1
        if isinstance(value, Secret | Url):
            return str(value)
        if not isinstance(value, dict | Map | list | tuple) and _crosses(value):
            return value
        if id(value) in self._around:
            return "[cycle]"
        if len(self._around) >= _DEEPEST:
            return "[too deep]"
        if self._left < 0:
            return "[too large]"
        self._around.append(id(value))
        try:
            return self._inside(value)
        except Exception:
            return _repr(value)
        finally:
            self._around.pop()

    def _inside(self, value: Any) -> Any:
        if isinstance(value, dict | Map):
            members: Body = {}
            for key, each in value.items():
                if self._left < 0:
                    return {**members, "...": "[too large]"}
                members[printable(key)] = self.attribute(each)
            return members
        if not isinstance(value, list | tuple):
            return self.attribute(lower(value))
        items: list[Any] = []
        for each in value:
            if self._left < 0:
                return [*items, "[too large]"]
            items.append(self.attribute(each))
        return items


def _crosses(value: Any) -> bool:
    try:
        encode(value)
    except Exception:
        return False
    return True


def _repr(value: Any) -> str:
    try:
        return printable(repr(value))
    except Exception:
        return f"<{type(value).__name__}>"
