"""Waiting for threads that Python has finished with to end for the C library too.

As a thread ends, native libraries free what they kept for it. A host that exits meanwhile runs
their own clean-up beside that, and OpenSSL, for one, then corrupts the heap.
"""

import os
import threading
import time
from collections import deque


def _exists(thread: threading.Thread) -> bool:
    """Before 3.13 `join` returns ahead of the thread's real end, which only Linux shows."""
    return os.path.exists(f"/proc/self/task/{thread.native_id}")


def python_threads() -> set[threading.Thread]:
    """Not those that native code started, which outlive their visits to Python."""
    return {it for it in threading.enumerate() if not isinstance(it, threading._DummyThread)}


class ExitingThreads:
    """Our threads that have run their last job, and may not have ended."""

    def __init__(self) -> None:
        # Guards the queue. Nothing is taken under it.
        self._lock = threading.Lock()
        self._threads: deque[threading.Thread] = deque()

    def add_current(self) -> None:
        with self._lock:
            while self._threads and not (self._threads[0].is_alive() or _exists(self._threads[0])):
                self._threads.popleft()
            self._threads.append(threading.current_thread())

    def wait(self, deadline: float, earlier: set[threading.Thread]) -> None:
        """Until these have ended, with any of the `earlier` ones that Python no longer lists."""
        with self._lock:
            ours = list(self._threads)
        for thread in ours:
            thread.join(max(0.0, deadline - time.monotonic()))
        for thread in earlier.difference(python_threads()).union(ours):
            while _exists(thread) and time.monotonic() < deadline:
                time.sleep(0.0005)
