"""What is running for one resource, and how that ends: stop admitting, end the work, then undo."""

import sys
from collections.abc import Callable
from typing import Protocol

from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.workers import Job

# How long running work may go on once its resource is stopping, before it is cancelled.
GRACE_SECONDS = 1.0
# How long it is waited for in all.
BOUND_SECONDS = 5.0

# Without a GIL, threads queue for a shared dictionary's lock, so each table of calls is split.
SHARDS = 31 if "t" in sys.abiflags else 1

Condition = Callable[[], bool]
# Runs a job after some seconds, off the caller's thread, and returns what withdraws it.
Later = Callable[[float, Job], Job]


class Running(Protocol):
    started: bool

    def cancel(self, reason: str) -> None: ...

    def abandon(self) -> None:
        """Tell whoever is waiting for it that it was cancelled, though it may be running still."""

    def locate(self) -> str:
        """What it is, and the line that it has reached."""


class Activity:
    """Work enlists and then reads `closed`; `stop` sets that and then reads the tables.

    So either the work sees that it may not start, or the stop waits for it.
    """

    def __init__(self, label: str, later: Later, warn: Callable[[str], None]) -> None:
        # Calls and streams, which end before the inverses run. A call is in its thread's shard.
        # What it starts is in the last, which is read last, so one of the two is always seen.
        self.shards: list[dict[Running, bool]] = [{} for _ in range(SHARDS)]
        # Those of them that were answered early. Whoever takes one out of its shard answers it.
        self.abandoned: dict[Running, bool] = {}
        # What a stop leaves alone: detached work, inverses, and the requests that unwind.
        self.exempt: dict[Running, bool] = {}
        self.closed: bool = False
        self.watched: bool = False
        self.reason: str = f"{label} is stopping"
        self._later = later
        self._warn = warn
        self._ended = False
        # Counts the stops that have ended, so that an earlier stop's timer is ignored.
        self._stops = 0
        self._watchers: list[tuple[Condition, Job]] = []

    def everything(self) -> list[Running]:
        return list({**self.unfinished(), **self.exempt.copy()})

    def _unanswered(self) -> dict[Running, bool]:
        return {work: True for shard in self.shards for work in shard.copy()}

    def unfinished(self) -> dict[Running, bool]:
        """All that a stop waits for."""
        return {**self._unanswered(), **self.abandoned.copy()}

    def is_alone(self) -> bool:
        """Whether the caller's is the only call or stream."""
        return sum(map(len, self.shards)) == 1

    def is_idle(self) -> bool:
        return not (self._is_busy() or self.exempt)

    def claim_early(self, work: Running) -> bool:
        """True if the caller is now the one to answer it. It counts as running until it ends."""
        with STATE:
            if work in self.abandoned:
                return False
            self.abandoned[work] = True
            claimed = any(shard.pop(work, False) for shard in self.shards)
            if not claimed:
                self.abandoned.pop(work, False)
        if not claimed:
            self.changed()
        return claimed

    def when(self, condition: Condition, then: Job) -> None:
        """Call back once, on the thread that makes it true. The callback must not wait."""
        with STATE:
            self._watchers.append((condition, then))
            self.watched = True
        self.changed()

    def changed(self) -> None:
        while (then := self._next_satisfied()) is not None:
            then()

    def _next_satisfied(self) -> Job | None:
        with STATE:
            for index, (condition, then) in enumerate(self._watchers):
                if condition():
                    del self._watchers[index]
                    self.watched = bool(self._watchers)
                    return then
            return None

    def stop(self, then: Job) -> None:
        """Admit no more, and call back once the work has ended or the bound has passed."""
        with STATE:
            first, self.closed = not self.closed, True
        if first:
            self._end_work()
        self.when(lambda: self._ended, then)

    def reopen(self) -> None:
        """Admit work again, unless a stop is still waiting for the last to end."""
        with STATE:
            if self._ended:
                self.closed = self._ended = False

    def _end_work(self) -> None:
        stop = self._stops

        def unless_over(step: Job) -> Job:
            return lambda: self._stops == stop and step()

        steps: list[tuple[float, Job]] = []
        if self._is_busy():
            steps = [(0, self.turn_away), (GRACE_SECONDS, self._cancel), (BOUND_SECONDS, self._end)]
        withdrawals = [self._later(seconds, unless_over(step)) for seconds, step in steps]

        def over() -> None:
            for withdraw in withdrawals:
                withdraw()
            unless_over(self._mark_ended)()

        self.when(lambda: self._stops != stop or not (steps and self._is_busy()), over)

    def _is_busy(self) -> bool:
        return any(self.shards) or bool(self.abandoned)

    def _mark_ended(self) -> None:
        with STATE:
            self._stops += not self._ended
            self._ended = True

    def turn_away(self) -> None:
        """Answer what has not started."""
        for work in self._unanswered():
            if not work.started:
                work.cancel(self.reason)
                work.abandon()

    def _cancel(self) -> None:
        for work in self._unanswered():
            work.cancel(self.reason)

    def _end(self) -> None:
        try:
            for work in self.unfinished():
                if work.started:
                    self._warn(
                        f"{work.locate()} did not end within {BOUND_SECONDS:g} s of the stop;"
                        " the inverses run without waiting for it"
                    )
                work.cancel(self.reason)
                work.abandon()
        finally:
            self._mark_ended()
            self.changed()
