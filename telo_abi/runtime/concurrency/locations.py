"""Where a thread or a coroutine is, in the author's code."""

import functools
import os
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

from telo_abi.runtime.errors import OUR_FILES

_LIBRARIES = (*OUR_FILES, os.path.dirname(os.__file__) + os.sep, "<")


def stack_of(thread: int | None) -> Iterator[FrameType]:
    """A thread's frames, innermost first."""
    return _outwards(sys._current_frames().get(thread or 0))


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        # Without a GIL, walking the stack of a running thread can crash the interpreter.
        frame = frame.f_back if getattr(sys, "_is_gil_enabled", lambda: True)() else None


def _awaited(waiting: Any) -> Iterator[FrameType]:
    """Outermost first."""
    while frame := getattr(waiting, "cr_frame", None) or getattr(waiting, "ag_frame", None):
        yield frame
        waiting = getattr(waiting, "cr_await", None) or getattr(waiting, "ag_await", None)


def line_of(thread: int | None, waiting: Any = None) -> str:
    """Where a thread or a coroutine is in the author's code, as ` at file:line`, or nothing."""
    frames = list(stack_of(thread)) if waiting is None else list(_awaited(waiting))[::-1]
    for frame in frames:
        name = frame.f_code.co_filename
        if not name.startswith(_LIBRARIES) and "-packages" + os.sep not in name:
            return f" at {name}:{frame.f_lineno}"
    installed = [each for each in frames if "-packages" + os.sep in each.f_code.co_filename]
    for frame in installed:
        if not frame.f_code.co_filename.startswith(OUR_FILES):
            return f" at {frame.f_code.co_filename}:{frame.f_lineno}"
    return ""


def is_being_debugged(thread: int | None) -> bool:
    """Whether it is stopped at a debugger's prompt."""
    return any(map(_is_a_debuggers, stack_of(thread)))


def is_any_thread_being_debugged() -> bool:
    """As of a quarter of a second ago at most, since it looks at every stack."""
    return "bdb" in sys.modules and _was_any_being_debugged(int(time.monotonic() * 4))


@functools.lru_cache(maxsize=1)
def _was_any_being_debugged(moment: int) -> bool:
    stacks = map(_outwards, sys._current_frames().values())
    return any(_is_a_debuggers(frame) for stack in stacks for frame in stack)


def _is_a_debuggers(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") in ("bdb", "pdb")
