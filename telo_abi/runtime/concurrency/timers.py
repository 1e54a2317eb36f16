"""Callbacks at a later time, on one thread that starts when it is first needed."""

import heapq
import itertools
import threading
import time

from telo_abi.interpreter.signals import StartThread
from telo_abi.runtime.concurrency.workers import Job, run_job


class Timer:
    """One callback that is yet to be due."""

    def __init__(self, callback: Job) -> None:
        self.callback: Job | None = callback

    def cancel(self) -> None:
        """A callback that has begun is not stopped."""
        self.callback = None


class Timers:
    """The pending callbacks of one carrier instance, and their thread."""

    def __init__(self, start_thread: StartThread) -> None:
        self._start_thread = start_thread
        # Invariant: the thread never sleeps past the first entry of `_heap`.
        self._changed = threading.Condition()
        self._heap: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()
        self._sweep_at = 64
        self._started = self._stopped = False

    def call_later(self, seconds: float, callback: Job) -> Timer:
        """The callback must be brief, and runs none of an author's code."""
        timer = Timer(callback)
        with self._changed:
            if self._stopped:
                return timer
            if not self._started:
                self._start_thread("telo-timer", self._serve)
                self._started = True
            if len(self._heap) >= self._sweep_at:
                self._heap = sorted(each for each in self._heap if each[2].callback is not None)
                self._sweep_at = 64 + 2 * len(self._heap)
            heapq.heappush(self._heap, (time.monotonic() + seconds, next(self._order), timer))
            if self._heap[0][2] is timer:
                self._changed.notify()
        return timer

    def _serve(self) -> None:
        while (timer := self._next_due()) is not None:
            if (callback := timer.callback) is not None:
                run_job(callback)
            del timer, callback

    def _next_due(self) -> Timer | None:
        with self._changed:
            while not self._stopped:
                left = self._heap[0][0] - time.monotonic() if self._heap else threading.TIMEOUT_MAX
                if left <= 0:
                    return heapq.heappop(self._heap)[2]
                self._changed.wait(min(left, 86_400))
            return None

    def stop(self) -> None:
        """Drop what is pending, and let the thread end."""
        with self._changed:
            self._stopped = True
            self._heap.clear()
            self._changed.notify()
