"""Which thread reads a connection.

The thread that read a call may run it, which saves waking another. Reading then belongs to nobody,
and a standby thread takes it over unless the handler returns quickly (law 2).
"""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from time import perf_counter

# The standby thread polls this often, and takes over reading if it sees the same handler twice.
_POLL_SECONDS = 0.001
# After this many polls with no call between them, it sleeps until the next call.
_IDLE_POLLS = 10
# A slower handler gains little from running on the reader, and would hold up later frames.
_QUICK_SECONDS = 0.00015
# After a slow one, lending pauses. The pause doubles each time, and decays with quick handlers.
# The first two slow calls are ignored, since a quick handler also looks slow when it is preempted.
_SHORTEST_PAUSE_SECONDS = 0.001
_LONGEST_PAUSE_SECONDS = 0.05
_PAUSE_DECAY = 0.97


class ReaderHandoff:
    """A `LentThread`, for whichever thread has the turn.

    `read` reads until the carrier is terminated or the turn is lost. `has_input` says whether
    anything is waiting to be read.
    """

    def __init__(self, read: Callable[[], None], has_input: Callable[[], bool]) -> None:
        # The thread that has the turn. None while a handler runs and nobody has taken over.
        self.holder: int | None = None
        self._read = read
        self._has_input = has_input
        # Its holder alone touches the stream, the frames in hand and the four numbers below.
        self._turn = threading.Lock()
        self._loans = 0
        self._began = 0.0  # when the last loan did
        self._pause = 0.0
        self._paused_until = 0.0
        # Held for as long as there is a standby, so that there is at most one.
        self._standing_by = threading.Lock()
        self._resting = False
        # True asks the standby to take over now, and False only to start looking.
        self._calls_to_standby: SimpleQueue[bool] = SimpleQueue()
        self._stopped = False

    def take_first(self) -> None:
        """Give this thread the turn, before anything has been read."""
        self._turn.acquire()
        self.holder = threading.get_ident()

    def begin(self) -> bool:
        """Let go of the turn to run a handler, unless handlers have been slow of late."""
        if (now := perf_counter()) < self._paused_until:
            return False
        if not self._standing_by.locked() and not self._start_standby():
            return False
        self._loans += 1
        self._began = now
        self.holder = None
        self._turn.release()
        if self._resting:
            self._resting = False
            self._calls_to_standby.put(False)
        return True

    def waiting(self) -> None:
        """What a handler is about to wait for may have to be read first."""
        if self.holder is None:
            self._calls_to_standby.put(True)

    def take_back(self, thread: int) -> bool:
        """The handler has returned. False if another thread is reading by now."""
        if not self._turn.acquire(False):
            return False
        self.holder = thread
        if perf_counter() - self._began < _QUICK_SECONDS:
            self._pause *= _PAUSE_DECAY
        elif self._has_input():
            self._pause_loans()
        return True

    def stop(self) -> None:
        """Let the standby end."""
        self._stopped = True
        self._calls_to_standby.put(False)

    def _pause_loans(self) -> None:
        self._pause = min(2 * self._pause + _QUICK_SECONDS, _LONGEST_PAUSE_SECONDS)
        if self._pause > _SHORTEST_PAUSE_SECONDS:
            self._paused_until = perf_counter() + self._pause

    def _start_standby(self) -> bool:
        self._standing_by.acquire()
        try:
            threading.Thread(target=self._stand_by, name="telo-reader", daemon=True).start()
        except RuntimeError:
            self._standing_by.release()
            return False
        return True

    def _stand_by(self) -> None:
        if self._await_turn():
            self.holder = threading.get_ident()
            self._pause_loans()
            self._standing_by.release()
            self._read()

    def _await_turn(self) -> bool:
        seen, idle = self._loans, 0
        while not self._stopped:
            try:
                urgent = self._calls_to_standby.get(timeout=_POLL_SECONDS)
                if not urgent:
                    continue
            except Empty:
                urgent = False
            idle = idle + 1 if seen == self._loans else 0
            seen = self._loans
            # Said before trying for the turn, so that a loan either is seen or wakes us.
            self._resting = resting = idle >= _IDLE_POLLS
            if (urgent or idle) and self._turn.acquire(False):
                self._resting = False
                return True
            if resting:
                self._calls_to_standby.put(self._calls_to_standby.get())
        return False
