"""A `logging` record, as the members of a Log.Write. Describing one never raises."""

import contextlib
import logging
from typing import Any

from telo_abi.runtime.concurrency.scopes import CURRENT
from telo_abi.runtime.errors import (
    OUR_FILES,
    Body,
    Error,
    author_traceback,
    printable,
    summary,
    text_of,
)
from telo_abi.values import Map, Secret, Url
from telo_abi.values._codec import encode
from telo_abi.values.lowering import lower

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_DEEPEST = 10
# For all of one record's attributes.
_MOST_VALUES = 20_000
# A long text counts as one value for each so many bytes, which keeps a record within a frame.
_BYTES_PER_VALUE = 512

# What `attributes_of` says of where a record was made, under OpenTelemetry's names.
ORIGIN = ("otel.scope.name", "code.file.path", "code.line.number", "code.function.name")
# A Log.Write does not say which call it is from, so no kernel can add this itself.
TRACE_ID = "trace_id"
# What every record has, which would drown a short message on a terminal.
ROUTINE = (*ORIGIN, TRACE_ID)


def message_of(record: logging.LogRecord) -> str:
    """Its formatted message or, if that raises, its template and why."""
    try:
        return printable(record.getMessage())
    except Exception as error:
        place = f"{record.pathname}:{record.lineno}"
        text = record.msg if isinstance(record.msg, str) else _repr(record.msg)
        return printable(f"{text} (cannot be formatted, at {place}: {summary(error)})")


def error_of(record: logging.LogRecord) -> Body | None:
    """Its `exc_info`, with the causes and the traceback."""
    error = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
    return None if error is None else {**_error(error, 1), "stack": author_traceback(error)}


def _error(error: BaseException, depth: int) -> Body:
    body: Body = {"type": printable(type(error).__name__), "message": text_of(error)}
    with contextlib.suppress(Exception):
        if error.__cause__ is not None and depth < _DEEPEST:
            body["cause"] = _error(error.__cause__, depth + 1)
        if isinstance(error, Error):
            body |= {"type": printable(error.code), "message": printable(error.message)}
    return body


def attributes_of(record: logging.LogRecord) -> Body:
    """Its `extra`, its call's trace, and where an author's record was made."""
    walk = _Walk()
    origin = (record.name, record.pathname, record.lineno, record.funcName)
    ours = str(record.pathname).startswith(OUR_FILES)
    members = {} if ours else {name: it for name, it in zip(ORIGIN, origin, strict=True) if it}
    scope = CURRENT.get()
    if scope is not None and scope.context is not None and "traceId" in scope.context:
        members[TRACE_ID] = scope.context["traceId"]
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
        if not isinstance(value, dict | Map | list | tuple) and (size := _encoded_size(value)):
            self._left -= size // _BYTES_PER_VALUE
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
            self._left -= len(text := _repr(value)) // _BYTES_PER_VALUE
            return text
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


def _encoded_size(value: Any) -> int:
    """Zero if it cannot cross."""
    try:
        return len(encode(value))
    except Exception:
        return 0


def _repr(value: Any) -> str:
    try:
        return printable(repr(value))
    except Exception:
        return f"<{type(value).__name__}>"
