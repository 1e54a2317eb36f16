"""Gives the error that a test catches the traceback of the controller that raised it.

The protocol carries none. So the controller's end tells us of each exception as it answers, and an
error is matched to one by its message. A panic's own message is in the log, under a reference.
"""

import json
import re
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from types import TracebackType

from telo_abi.runtime.errors import (
    OUR_FILES,
    Body,
    Error,
    Suspended,
    author_traceback,
    is_cancellation,
    printable,
    summary,
    unwrap,
)
from telo_abi.values.errors import FrameError

# An exception waits here only while its answer is on the way.
_MOST_WAITING = 64
_REFERENCE = re.compile(r" \(reference ([0-9a-f]{12})\)")


class ControllerTraceback(Exception):
    """Stands for an exception of which only the text has reached this process."""


def _message_of(raised: BaseException) -> str | None:
    """As its answer will have it. None for a signal, or if the author's code did not raise it."""
    with suppress(Exception):
        leaf = unwrap(raised)
        if (
            _authors_frames(raised)
            and not is_cancellation(leaf)
            and not isinstance(leaf, Suspended)
        ):
            if isinstance(leaf, Error | FrameError):
                return printable(leaf.message if isinstance(leaf, Error) else leaf)
            return printable(summary(leaf))
    return None


def _authors_frames(raised: BaseException) -> TracebackType | None:
    entries, entry = [], raised.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith((*OUR_FILES, "<frozen importlib")):
            entries.append(entry)
        entry = entry.tb_next
    for each in reversed(entries):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return entry


def write_traceback(journal: Path, raised: BaseException) -> None:
    """In the controller's process, add a line for `Tracebacks` to read."""
    if (message := _message_of(raised)) is not None:
        with suppress(Exception), journal.open("ab", buffering=0) as file:
            file.write(json.dumps([message, author_traceback(raised)]).encode() + b"\n")


class Tracebacks:
    """A controller in this process reports to `record`, and one in another to the `journal`."""

    def __init__(self, journal: Path | None = None) -> None:
        self._journal = journal
        self._read_up_to = 0
        self._waiting: deque[tuple[str, BaseException | str]] = deque(maxlen=_MOST_WAITING)
        self._lock = threading.Lock()  # guards those two, so an exception explains one error
        self._panics: deque[tuple[str, Body]] = deque(maxlen=1024)

    def note_log(self, record: Body) -> None:
        """Keep a panic's log record, which comes before its answer."""
        if (found := _REFERENCE.search(record["message"])) and "error" in record:
            self._panics.append((found[1], record["error"]))

    def _reveal(self, error: Error) -> None:
        """Give a panic the message and the traceback that its controller kept back."""
        found = _REFERENCE.search(error.message)
        logged = dict(self._panics.copy()).get(found[1]) if found else None
        if found and logged:
            text = f": {logged['message']}" if logged["message"] else ""
            hidden, error.message = error.message, error.message.replace(found[0], text)
            if isinstance(error.data, dict):
                error.data["traceback"] = logged["stack"]
                if error.data.get("message") == hidden:
                    error.data["message"] = error.message
            error.args = (error.code, error.message, error.data)

    def record(self, raised: BaseException) -> None:
        """Keep an exception until its answer comes."""
        if (message := _message_of(raised)) is not None:
            with self._lock:
                self._waiting.append((message, raised))

    def _read_journal(self, journal: Path) -> None:
        with suppress(FileNotFoundError), journal.open("rb") as file:
            file.seek(self._read_up_to)
            for line in file.read().split(b"\n")[:-1]:
                self._read_up_to += len(line) + 1
                with suppress(ValueError):
                    self._waiting.append(tuple(json.loads(line)))

    def _take(self, error: Error) -> BaseException | str | None:
        with self._lock:
            if self._journal is not None:
                self._read_journal(self._journal)
            # A function's failure has words of its own around the message.
            found = [each for each in self._waiting if each[0] == error.message]
            found = found or [
                each for each in self._waiting if each[0] and each[0] in error.message
            ]
            if not found:
                return None
            self._waiting.remove(found[-1])
            return found[-1][1]

    def explain(self, error: Error) -> Error:
        """The same error. Raising it shows the controller's frames, or else their text."""
        self._reveal(error)
        raised = self._take(error)
        sent = error.data.get("traceback") if isinstance(error.data, dict) else None
        if isinstance(raised, BaseException):
            # With the controller's own frames innermost, a post-mortem debugger opens there.
            error.__traceback__ = _authors_frames(raised)
            cause = raised.__cause__ or (
                None if raised.__suppress_context__ else raised.__context__
            )
            if isinstance(raised, BaseExceptionGroup):
                cause = ControllerTraceback("\n" + author_traceback(raised))
            elif isinstance(raised, Error) and isinstance(sent, str):
                cause = ControllerTraceback(f"in the resource that it called:\n{sent}")
            error.__cause__ = cause
        elif texts := [each for each in dict.fromkeys([sent, raised]) if isinstance(each, str)]:
            error.__cause__ = ControllerTraceback("\n" + "\n".join(texts).rstrip())
        return error
