"""Names the resource and the line when the event loop is blocked."""

import time

from telo_abi.runtime.concurrency.locations import is_being_debugged, line_of, stack_of
from telo_abi.runtime.concurrency.scheduler import Scheduler
from telo_abi.runtime.concurrency.scopes import CURRENT

BLOCKED_SECONDS = 0.1
BLOCKED_TICKS = 4
_TICK = BLOCKED_SECONDS / BLOCKED_TICKS
_QUIET_TICKS = 8


class Watchdog:
    """It ticks on the timer's thread, and only while the loop has lately been busy."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._asleep = True
        self._quiet = 0
        self._step: object = None
        self._ticks_of_step = 0.0
        self._clocks = (0.0, 0.0)

    def wake(self) -> None:
        """Called by the loop as it begins each turn."""
        if self._asleep:
            self._asleep, self._quiet = False, 0
            try:
                self._scheduler.timers.call_later(_TICK, self._tick)
            except RuntimeError:
                self._asleep = True  # Diagnostics never fail the work that they watch.

    def _ticks_since_last(self) -> float:
        """A late tick counts for more if something computed meanwhile, holding the GIL, and not if
        the whole process was paused."""
        (wall, used), self._clocks = self._clocks, (time.monotonic(), time.process_time())
        return max(1, min(self._clocks[0] - wall, self._clocks[1] - used) / _TICK)

    def _tick(self) -> None:
        loop = self._scheduler.started_loop
        self._quiet = self._quiet + 1 if loop is None or loop.idle else 0
        if self._quiet >= _QUIET_TICKS:
            self._asleep = True
            # Read after falling asleep, so that either the loop wakes us or we see it busy.
            if loop is not None and not loop.idle:
                self.wake()
            return
        self._scheduler.timers.call_later(_TICK, self._tick)
        step = loop and loop.step_under_way()
        # A busy loop is not a blocked one: it is the same step that has to be running.
        before, ticks = self._ticks_of_step, self._ticks_since_last()
        self._step, self._ticks_of_step = step, before + ticks if step == self._step else 0
        if loop and step and before < BLOCKED_TICKS <= self._ticks_of_step:
            variables = loop.running_context(stack_of(loop.thread))
            scope = None if variables is None else variables.get(CURRENT)
            line = not is_being_debugged(loop.thread) and line_of(loop.thread)
            if scope is not None and line:
                message = (
                    f"{scope.owner.label} has blocked the event loop for over"
                    f" {BLOCKED_SECONDS * 1000:g} ms{line}; make that handler a plain `def`,"
                    " or use asyncio.to_thread"
                )
                self._scheduler.soon(lambda: scope.owner.report(message))
