"""Names the resource and the line when the event loop is blocked or an inverse hangs."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

from telo_abi.concurrency.scopes import CURRENT
from telo_abi.errors import PACKAGE

if TYPE_CHECKING:
    from telo_abi.concurrency.loop import EventLoop
    from telo_abi.dispatch.dispatcher import Dispatcher
    from telo_abi.effects.inverses import Inverse

BLOCKED_SECONDS = 0.1
HUNG_SECONDS = 5.0
_TICK = BLOCKED_SECONDS / 4
_QUIET_TICKS = 8
_LIBRARIES = (PACKAGE, os.path.dirname(os.__file__) + os.sep, "<")


def _stack(thread: int | None) -> Iterator[FrameType]:
    frame = sys._current_frames().get(thread or 0)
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
    frames = list(_stack(thread)) if waiting is None else list(_awaited(waiting))[::-1]
    for frame in frames:
        name = frame.f_code.co_filename
        if not name.startswith(_LIBRARIES) and "-packages" + os.sep not in name:
            return f" at {name}:{frame.f_lineno}"
    installed = [each for each in frames if "-packages" + os.sep in each.f_code.co_filename]
    for frame in installed:
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return f" at {frame.f_code.co_filename}:{frame.f_lineno}"
    return ""


class Watchdog:
    """Its thread starts when first needed, and sleeps while there is nothing to watch."""

    def __init__(self, dispatcher: "Dispatcher") -> None:
        self.inverses: dict[Inverse, bool] = {}  # whether each has been reported
        self.loop: EventLoop | None = None
        self._dispatcher = dispatcher
        self._asleep = True
        self._alarm = threading.Event()
        self._stopped = threading.Event()
        self._unstarted = threading.Lock()
        self._step: object = None
        self._since: float | None = None

    def watch(self, inverse: "Inverse") -> None:
        self.inverses[inverse] = False
        self.wake()

    def unwatch(self, inverse: "Inverse") -> None:
        self.inverses.pop(inverse, None)

    def wake(self) -> None:
        if self._asleep:
            self._asleep = False
            self._alarm.set()
            if self._unstarted.acquire(blocking=False):
                try:
                    self._dispatcher.start_thread("telo-watchdog", self._serve)
                except RuntimeError:
                    self._unstarted.release()  # Diagnostics never fail the work they watch.

    def stop(self) -> None:
        self._unstarted.acquire(blocking=False)
        self._stopped.set()
        self._alarm.set()

    def _busy(self) -> bool:
        return bool(self.inverses) or (self.loop is not None and not self.loop.idle)

    def _serve(self) -> None:
        quiet = 0
        while not self._stopped.wait(_TICK):
            self._check_inverses()
            self._check_loop()
            quiet = 0 if self._busy() else quiet + 1
            if quiet >= _QUIET_TICKS:
                self._alarm.clear()
                self._asleep = True
                if not self._busy() and not self._stopped.is_set():
                    self._alarm.wait()
                quiet = 0

    def _check_inverses(self) -> None:
        for inverse, reported in self.inverses.copy().items():
            if not reported and time.monotonic() - (inverse.started or 0) > HUNG_SECONDS:
                self.inverses[inverse] = True
                inverse.instance.log.report(
                    f"{inverse.describe()} has been running for over {HUNG_SECONDS:g} s"
                    + line_of(inverse.thread, inverse.awaiting)
                )
            if inverse.finished:
                self.unwatch(inverse)

    def _check_loop(self) -> None:
        loop = self.loop
        step = loop and loop.step_under_way()
        # A busy loop is not a blocked one: it is the same step that has to be running.
        if step != self._step:
            self._step, self._since = step, time.monotonic()
        elif loop and step and self._since and time.monotonic() - self._since > BLOCKED_SECONDS:
            self._since = None
            context = loop.running_context(_stack(loop.thread))
            instance = getattr(context and context.get(CURRENT), "instance", None)
            if instance is not None and (line := line_of(loop.thread)):
                instance.log.report(
                    f"{instance.label} has blocked the event loop for over"
                    f" {BLOCKED_SECONDS * 1000:g} ms{line}; make that handler a plain `def`,"
                    " or use asyncio.to_thread"
                )
