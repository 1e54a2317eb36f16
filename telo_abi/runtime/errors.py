"""What authors raise and catch, and how an exception becomes an error body (§10)."""

import os
import sys
from collections.abc import Callable
from typing import Any

from telo_abi import codes
from telo_abi.interpreter import stderr
from telo_abi.protocol.link import CarrierEnded
from telo_abi.protocol.link import Violation as Violation
from telo_abi.values.errors import FrameError

CANCELLED = codes.ERR_INVOKE_CANCELLED
SUSPENDED = codes.ERR_DURABLE_SUSPENDED
PANIC = codes.ERR_CONTROLLER_PANIC
INVALID = codes.ERR_CONTROLLER_INVALID
FUNCTION_FAILED = codes.ERR_FUNCTION_FAILED
SCOPE_CLOSED = codes.ERR_EFFECT_SCOPE_CLOSED
LIMIT = codes.ERR_CONTROLLER_LIMIT
TIMEOUT = codes.ERR_CONTROLLER_TIMEOUT
TRUNCATED = codes.ERR_STREAM_TRUNCATED

# How the file names of our own frames begin. Those of compiled modules are relative.
OUR_FILES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "telo_abi/")
_WAS_CANCELLED = "the call was cancelled"
_LARGEST_GROUP = 1000
_LONGEST_TEXT = 64 * 1024

Body = dict[str, Any]

# Each is shown the exception behind a failed call or stream. Only the development kernel adds one.
FAILURE_OBSERVERS: list[Callable[[BaseException], None]] = []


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


class DeadlinePassed(TimeoutError):
    """A block of `ctx.cancellation` ran out of time."""


def is_a(error: BaseException, *kinds: type[BaseException]) -> bool:
    """`isinstance`, without reading `__class__`, which an author's exception can make raise."""
    return issubclass(type(error), kinds)


def is_cancellation(error: BaseException) -> bool:
    """Whether it is the signal, as either a thread or a task sees it."""
    asyncio = sys.modules.get("asyncio.exceptions")
    return is_a(error, Cancelled, getattr(asyncio, "CancelledError", Cancelled))


def cancellation_text(reason: str | None) -> str:
    """The message of a cancellation. One in other words is an author's, and is kept back."""
    return f"{_WAS_CANCELLED}: {reason}" if reason else _WAS_CANCELLED


def unwrap(error: BaseException) -> BaseException:
    """The signal inside an exception group, or its only member."""
    if not is_a(error, BaseExceptionGroup):
        return error
    leaves = [each for each in _members(error) if not is_a(each, BaseExceptionGroup)]
    signals = [leaf for leaf in leaves if is_a(leaf, Suspended)]
    signals += filter(is_cancellation, leaves)
    return signals[0] if signals else leaves[0] if len(leaves) == 1 else error


def _members(error: BaseException) -> list[BaseException]:
    """The exception and all that it groups, each once, however deep."""
    found, unvisited = {}, [error]
    while unvisited:
        if id(each := unvisited.pop()) not in found:
            found[id(each)] = each
            unvisited += reversed(_grouped(each))
    return list(found.values())


def _grouped(error: BaseException) -> tuple[BaseException, ...]:
    # Past any override of a subclass's.
    members = vars(BaseExceptionGroup)["exceptions"]
    return members.__get__(error) if is_a(error, BaseExceptionGroup) else ()


def failure(error: BaseException) -> Body:
    """The `code`, `message` and `data` that describe an exception in full. Never raises."""
    error = unwrap(error)
    return coded_failure(error) or _panic(error, summary(error), traceback=author_traceback(error))


def public_failure(
    error: BaseException, work: str, log: Callable[[str, BaseException], None]
) -> Body:
    """`failure`, of an author's function. A kernel may pass it on to anyone, so an unplanned
    exception gives only its type, and the reference under which it is logged."""
    error = unwrap(error)
    for observer in FAILURE_OBSERVERS:
        try:
            observer(error)
        except Exception as fault:
            stderr.write(f"telo-abi: observing a failure failed: {summary(fault)}\n")
    body = coded_failure(error)
    if body and not _is_unplanned(error, body):
        return body
    reference = os.urandom(6).hex()
    log(f"{work} failed (reference {reference})", error)
    body = _panic(error, f"{type(error).__name__} (reference {reference})", reference=reference)
    if is_cancellation(error):
        return {"code": CANCELLED, "message": cancellation_text(body["message"])}
    return body


def _is_unplanned(error: BaseException, body: Body) -> bool:
    if is_cancellation(error):
        return not body["message"].startswith(_WAS_CANCELLED)
    # That code is the kernel's for the unplanned exception of a resource that was called.
    return bool(body["code"] == codes.ERR_EXECUTION_FAILED)


def coded_failure(error: BaseException) -> Body | None:
    """The body for an exception that has a code of its own, which can be read."""
    try:
        if (coded := _coded(error)) is None:
            return None
        code, message, data = coded
        body = {"code": printable(code), "message": printable(message)}
    except BaseException:
        return None
    return body if data is None else {**body, "data": data}


def _coded(error: BaseException) -> tuple[str, str, Any] | None:
    if isinstance(error, Error):
        return error.code, error.message, error.data
    if isinstance(error, Suspended):
        return SUSPENDED, getattr(error, "message", "suspended"), getattr(error, "data", None)
    if is_cancellation(error):
        return CANCELLED, text_of(error) or _WAS_CANCELLED, None
    if isinstance(error, CarrierEnded):
        return error.code, error.message, None
    if isinstance(error, FrameError):
        return error.code, str(error), {"path": error.path}
    if isinstance(error, DeadlinePassed):
        return TIMEOUT, str(error), None
    return None


def _panic(error: BaseException, message: str, **details: str) -> Body:
    data = {"type": printable(type(error).__name__), **details}
    return {"code": PANIC, "message": printable(message), "data": data}


def text_of(error: BaseException) -> str:
    """What `str` gives, or a note that it raised."""
    try:
        return printable(error)
    except BaseException:
        return "<its text could not be read>"


def summary(error: BaseException) -> str:
    """Its type and its text. Never raises."""
    text = text_of(error)
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def author_traceback(error: BaseException) -> str:
    """The traceback without this package's frames or the import machinery's. Never raises."""
    import traceback

    def authors(stack: traceback.StackSummary) -> traceback.StackSummary:
        hidden = (*OUR_FILES, "<frozen importlib")
        stack[:] = [frame for frame in stack if not frame.filename.startswith(hidden)]
        return stack

    lines = []
    try:
        own = authors(traceback.extract_tb(vars(BaseException)["__traceback__"].__get__(error)))
        lines = ["Traceback (most recent call last):\n", *own.format()]
        if _is_small(error):
            report = traceback.TracebackException.from_exception(error)
            parts = [report]
            for part in parts:
                authors(part.stack)
                parts += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
            return printable("".join(report.format()))
    except BaseException as fault:
        lines.append(f"  (the rest could not be read: {type(fault).__name__})\n")
    return printable("".join([*lines, summary(error), "\n"]))


def _is_small(error: BaseException) -> bool:
    """`traceback` visits a member once for each way to reach it, which can be exponential."""
    visits = [error]
    causes = {id(error)}
    for each in visits:
        visits += _grouped(each)
        for cause in (each.__cause__, each.__context__):
            if cause is not None and id(cause) not in causes:
                causes.add(id(cause))
                visits.append(cause)
        if len(visits) > _LARGEST_GROUP:
            return False
    return True


def printable(text: object) -> str:
    """Text that always encodes and always fits: an error must reach the kernel."""
    text = str.__str__(str(text))  # A subclass of `str` could override what follows.
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]} [...] {text[-_LONGEST_TEXT // 2 :]}"
    return text.encode("utf-8", "backslashreplace").decode()


def refusal_of(error: FrameError, what: str, prefix: str = "") -> Error:
    """A refused value as its author should see it, its pointer starting at the value."""
    path = error.path.removeprefix(prefix)
    place = f" at {path}" if path else ""
    return Error(error.code, f"{what}{place}: {error.reason}", {"path": path})
