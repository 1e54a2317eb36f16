"""Every thread of one carrier instance: the workers, the event loop and the timer."""

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from telo_abi.interpreter.signals import StartThread
from telo_abi.runtime.concurrency.activity import Activity
from telo_abi.runtime.concurrency.exits import ExitingThreads
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.timers import Timers
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.concurrency.waiting import Waiter
from telo_abi.runtime.concurrency.workers import Job, Lane, Workers
from telo_abi.runtime.errors import Cancelled, cancellation_text

if TYPE_CHECKING:
    from telo_abi.runtime.concurrency.loop import EventLoop


class Scheduler:
    """Starts each thread when it is first needed, and knows which have not ended."""

    def __init__(self, start_thread: StartThread) -> None:
        # Each thread's name and, once it runs, its id.
        self.threads: dict[object, tuple[str, int | None]] = {}
        self.exiting: ExitingThreads = ExitingThreads()
        self.activities: set[Activity] = set()
        self.workers: Workers = Workers(self.start_thread)
        self.timers: Timers = Timers(self.start_thread)
        # Imports and constructors.
        self.loading: Lane = Lane(1024)
        # `init` and the steps of chains. Each keeps its thread for its inverses, up to this many.
        self.starting: Lane = Lane(1024, max_pinned=1024)
        # Brief jobs of ours, such as answering a call that never started.
        self.housekeeping: Lane = Lane(4)
        # Set once the carrier is terminated. No handler starts afterwards.
        self.halted = False
        # When calls will be cancelled, by the monotonic clock, once the application is stopping.
        self.stop_deadline: float = 0.0
        self.started_loop: EventLoop | None = None
        self.on_loop_busy: Callable[[], None] = lambda: None
        # Gives the token that trips when the current resource is destroyed.
        self.destruction_token: Callable[[], Token | None] = lambda: None
        self.all_threads_ended: Waiter = Waiter()
        self._start_thread = start_thread
        # Invariant: there is at most one loop, and `stop` sees it.
        self._loop_lock = threading.Lock()
        self._stopped = False

    def start_thread(self, name: str, target: Callable[[], None]) -> None:
        """Start one that is accounted for. Raises `RuntimeError` if there is none to be had."""

        def run() -> None:
            self.threads[key] = (name, threading.get_ident())
            try:
                target()
            finally:
                self.exiting.add_current()
                self._forget(key)

        self.threads[key := object()] = (name, None)
        try:
            self._start_thread(name, run)
        except BaseException:
            self._forget(key)
            raise

    def _forget(self, key: object) -> None:
        with STATE:
            self.threads.pop(key, None)
            ended = self._stopped and not self.threads
        if ended:
            self.all_threads_ended.settle()

    @functools.cached_property
    def loop(self) -> "EventLoop":
        """The event loop, which starts now if this is its first use."""
        if self.started_loop is None:
            from telo_abi.runtime.concurrency.loop import EventLoop

            with self._loop_lock:
                if self._stopped:
                    raise Cancelled(cancellation_text("the controller has shut down"))
                if self.started_loop is None:
                    self.started_loop = EventLoop(
                        self.start_thread, self.on_loop_busy, self.destruction_token
                    )
        return self.started_loop

    def soon(self, job: Job) -> None:
        """Run a brief job of ours off this thread, which may be a reader's or the timer's."""
        self.workers.submit(self.housekeeping, job)

    def later(self, seconds: float, job: Job) -> Job:
        """`soon`, after a time. Returns what withdraws it."""
        if seconds <= 0:
            self.soon(job)
            return lambda: None
        return self.timers.call_later(seconds, lambda: self.soon(job)).cancel

    def stop(self) -> None:
        """Tell every thread to end, without waiting."""
        with self._loop_lock:
            self._stopped = True
        self.timers.stop()
        self.workers.stop()
        if self.started_loop is not None:
            self.started_loop.stop()
        self._forget(None)
