"""Futures whose first outcome wins, and the threads for a kernel's work that waits."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from telo_abi.interpreter.signals import StartThread
from telo_abi.runtime.concurrency.workers import start_daemon


def settle(future: "Future[Any]", value: Any = None, error: BaseException | None = None) -> None:
    """Give it this outcome, unless it has one."""
    with suppress(InvalidStateError):
        future.set_result(value) if error is None else future.set_exception(error)


def follow(
    source: "Future[Any]", into: "Future[Any]", change: Callable[[Any], Any] = lambda value: value
) -> "Future[Any]":
    """Settle `into` as `source` settles, and return it."""

    def done(_: object) -> None:
        try:
            # Raising the source's error here would add this frame to its traceback.
            error = source.exception()
            settle(into, change(source.result()) if error is None else None, error)
        except BaseException as error:
            settle(into, error=error)

    source.add_done_callback(done)
    return into


def outcome_of(outcome: "Future[Any]", work: Callable[..., Any], *args: Any) -> None:
    """Settle it by doing the work. If that returns a Future, its outcome is the outcome."""
    try:
        result = work(*args)
    except BaseException as error:
        return settle(outcome, error=error)
    follow(result, outcome) if isinstance(result, Future) else settle(outcome, result)


class Threads:
    """Runs jobs that may wait for anything: a job never waits for another's thread."""

    def __init__(self, start_thread: StartThread = start_daemon) -> None:
        self._start_thread = start_thread
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle = threading.Semaphore(0)  # counts the threads that no job has been promised to

    def run(self, work: Callable[..., Any], *args: Any) -> "Future[Any]":
        """As `outcome_of`, on one of them."""
        outcome: Future[Any] = Future()
        self._jobs.put(functools.partial(outcome_of, outcome, work, *args))
        if not self._idle.acquire(blocking=False):
            self._start_thread("kernel-worker", self._serve)
        return outcome

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=0.5)()
                self._idle.release()
            except Empty:
                if self._idle.acquire(blocking=False):
                    return
