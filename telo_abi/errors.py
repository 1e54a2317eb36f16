"""What authors raise and catch, and how an exception becomes an error body (§10)."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from telo_abi.protocol.link import Severed
from telo_abi.values.errors import FrameError

CANCELLED = "ERR_INVOKE_CANCELLED"
SUSPENDED = "ERR_DURABLE_SUSPENDED"
PANIC = "ERR_CONTROLLER_PANIC"
INVALID = "ERR_CONTROLLER_INVALID"
FUNCTION_FAILED = "ERR_FUNCTION_FAILED"
SCOPE_CLOSED = "ERR_EFFECT_SCOPE_CLOSED"
LIMIT = "ERR_CONTROLLER_LIMIT"
TRUNCATED = "ERR_STREAM_TRUNCATED"

PACKAGE = os.path.dirname(__file__) + os.sep
_LONGEST_TEXT = 64 * 1024

Body = dict[str, Any]


class Error(Exception):
    """A failure with a code. Raise one to fail a call; the kernel's failures arrive as one."""

    def __init__(self, code: str, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code = code
        self.message = message
        self.data = data

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Suspended(BaseException):
    """A durable run has parked. Clean up if you must, and let it through."""

    def __init__(self, message: str = "the run was suspended", data: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.data = data


class Cancelled(BaseException):
    """The call was cancelled, as a thread sees it. A task sees `asyncio.CancelledError`."""


class Violation(Exception):
    """The kernel sent what the protocol does not permit. The text is our account of it."""


def is_cancellation(error: BaseException) -> bool:
    asyncio = sys.modules.get("asyncio.exceptions")
    return isinstance(error, (Cancelled, getattr(asyncio, "CancelledError", Cancelled)))


def unwrap(error: BaseException) -> BaseException:
    """The signal inside an exception group, or its only member."""
    leaves = list(_leaves(error))
    signals: list[BaseException] = [leaf for leaf in leaves if isinstance(leaf, Suspended)]
    signals += filter(is_cancellation, leaves)
    return signals[0] if signals else leaves[0] if len(leaves) == 1 else error


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error


def failure(error: BaseException) -> Body:
    """The `code`, `message` and `data` that report an exception to the kernel."""
    error = unwrap(error)
    data = None
    if isinstance(error, Error):
        code, message, data = error.code, error.message, error.data
    elif isinstance(error, Suspended):
        code, message, data = SUSPENDED, error.message, error.data
    elif is_cancellation(error):
        code, message = CANCELLED, str(error) or "the call was cancelled"
    elif isinstance(error, Severed):
        code, message = error.code, error.message
    elif isinstance(error, FrameError):
        code, message, data = error.code, str(error), {"path": error.path}
    else:
        code, message = PANIC, summary(error)
        data = {"type": type(error).__name__, "traceback": author_traceback(error)}
    body = {"code": printable(code), "message": printable(message)}
    return body if data is None else {**body, "data": data}


def summary(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = "<its text could not be read>"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def author_traceback(error: BaseException) -> str:
    """The traceback without this package's frames or the import machinery's."""
    import traceback

    report = traceback.TracebackException.from_exception(error)
    parts = [report]
    for part in parts:
        hidden = (PACKAGE, "<frozen importlib")
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(hidden)]
        parts += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return printable("".join(report.format()))


def printable(text: object) -> str:
    """Text that always encodes and always fits: an error must reach the kernel."""
    text = str(text)
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]} [...] {text[-_LONGEST_TEXT // 2 :]}"
    return text.encode("utf-8", "backslashreplace").decode()


def refusal_of(error: FrameError, what: str, prefix: str = "") -> Error:
    """A refused value as its author should see it, its pointer starting at the value."""
    path = error.path.removeprefix(prefix)
    place = f" at {path}" if path else ""
    return Error(error.code, f"{what}{place}: {error.reason}", {"path": path})
