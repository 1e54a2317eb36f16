"""Unwinding everything without the kernel, once the carrier is terminated (law 8)."""

import functools
import threading
import time
from collections.abc import Callable

from telo_abi.runtime.concurrency.calling import Uninterrupted
from telo_abi.runtime.concurrency.locations import line_of
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.waiting import Waiter
from telo_abi.runtime.concurrency.work import call_it
from telo_abi.runtime.dispatch.calls import Call
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.state import CarrierState
from telo_abi.runtime.effects.inverses import Inverse

# The bound when nobody has called `close` with one.
_SECONDS = 10.0
# How long cancelled work gets to end before the inverses start under it.
_WORK_SECONDS = 2.0


class Shutdown:
    """Runs on a thread of its own, which waits for the author's code but never runs it."""

    def __init__(self, state: CarrierState) -> None:
        self.finished: threading.Event = threading.Event()
        self._state = state
        self._deadline = 0.0
        # What the thread is blocked on, so that a new deadline can wake it.
        self._wakening = Waiter()
        # What we stopped waiting for, though it may have ended since.
        self._overruns: dict[object, str] = {}
        self._inverses: list[Inverse] = []

    def set_deadline(self, deadline: float) -> None:
        """When to stop waiting, by `time.monotonic`. It may be set while unwinding."""
        self._deadline = deadline
        self._wakening.settle()

    def _wait(self, done: Waiter, share: float, at_most: float = float("inf")) -> bool:
        """Wait for a share of the time that is left, so that one hang does not use it all."""
        began = time.monotonic()
        while True:
            wakening = self._wakening = Waiter()
            done.then(wakening.settle)
            left = began + min(at_most, (self._deadline - began) * share) - time.monotonic()
            if done.done or left <= 0:
                return done.done
            wakening.block(left)

    def run(self) -> None:
        """Cancel the work, close the sinks, run the inverses and end the threads."""
        with STATE:
            self._deadline = self._deadline or time.monotonic() + _SECONDS
        state = self._state
        try:
            self._unwind()
        finally:
            state.release_logs()
            state.scheduler.stop()
            self._wait(state.scheduler.all_threads_ended, 1)
            self._wait(self._all_idle(), 1)
            state.scheduler.exiting.add_current()
            self.finished.set()

    def _all_idle(self) -> Waiter:
        idle = Waiter()
        left = {*self._state.scheduler.activities.copy(), None}

        def one_is_idle(activity: object) -> None:
            left.discard(activity)
            if not left:
                idle.settle()

        for activity in filter(None, left.copy()):
            activity.when(activity.is_idle, functools.partial(one_is_idle, activity))
        one_is_idle(None)
        return idle

    def _unwind(self) -> None:
        state = self._state
        cause, loop = state.exchange.terminated(), state.scheduler.started_loop
        for session in state.sessions.copy().values():
            session.end_channels(cause.code, cause.message)
        if loop is not None:
            # Tasks that were waiting on the kernel learn the cause before they are cancelled.
            loop.turn((turned := Waiter()).settle)
            self._wait(turned, 0.1, 0.1)
        for instance in state.every_instance():
            instance.root.token.cancel(cause.message)
            instance.activity.turn_away()
        if not self._wait(self._all_idle(), 1 / 3, _WORK_SECONDS):
            self._record_work_still_running()
        instances = state.every_instance()
        for priority in sorted({instance.teardown_priority for instance in instances}):
            self._unwind_tier([each for each in instances if each.teardown_priority == priority])
        # An inverse that overran still has the older ones of its resource to start.
        self._wait(self._all_undone(), 0.9)
        if (loop := state.scheduler.started_loop) is not None:
            loop.cancel_all((cancelled := Waiter()).settle)
            self._wait(cancelled, 0.5)
        for instance in instances:
            instance.client.sender.guard.closed = True
            instance.log.update(live=False)
            instance.retire()
        state.sessions.clear()

    def _record_work_still_running(self) -> None:
        for instance in self._state.every_instance():
            for work in instance.activity.unfinished():
                if work.started and instance.effects.inverses:
                    self._overruns[work] = f"{work.locate()}, which the inverses did not wait for"

    def _unwind_tier(self, instances: list[Instance]) -> None:
        closings = [self._close_sink(each) for each in instances if each.sink is not None]
        for closed in closings:
            self._wait(closed, 0.5)
        inverses = [(it, instance) for instance in instances for it in instance.effects.close()]
        inverses.sort(key=lambda pair: -pair[0].order)
        self._inverses += [inverse for inverse, _ in inverses]
        # For each resource whose inverse has overrun: the last of its inverses so far.
        behind: dict[Instance, Inverse] = {}
        for instance in instances:
            instance.chains.drop_all()
        for inverse, instance in inverses:
            start = functools.partial(self._start, inverse, instance)
            if instance in behind:
                # Within a resource the order holds, however long that takes.
                behind[instance].when_finished(functools.partial(_ignoring_outcome, start))
                behind[instance] = inverse
            elif not self._wait(start(), 0.25 if behind else 0.8):
                behind[instance] = inverse
                if any(other not in behind and not it.started for it, other in inverses):
                    note = f"{inverse.describe()}, which older resources did not wait for"
                    self._overruns[inverse] = note

    def _start(self, inverse: Inverse, instance: Instance) -> Waiter:
        undone = Waiter()

        def done(error: BaseException | None) -> None:
            if error is not None and not inverse.reverted:
                instance.report(f"{inverse.describe()} failed", error)
            undone.settle()

        inverse.request(done)
        return undone

    def _all_undone(self) -> Waiter:
        undone = Waiter()
        left = [each for each in self._inverses if not each.finished]

        def check(error: BaseException | None = None) -> None:
            if all(each.finished for each in left):
                undone.settle()

        for inverse in left:
            inverse.when_finished(check)
        check()
        return undone

    def _close_sink(self, instance: Instance) -> Waiter:
        closed = Waiter()

        def done(error: BaseException | None) -> None:
            if error is not None:
                instance.report(f"{instance.label} failed to close", error)
            closed.settle()

        assert instance.sink is not None
        work = Uninterrupted(instance, f"the sink {instance.label}", done)
        work.submit(instance.urgent, call_it, instance.sink.close)
        return closed

    def stragglers(self) -> list[str]:
        """What has not stopped, or did not in its turn, each named with its line."""
        scheduler = self._state.scheduler
        work = [each for activity in scheduler.activities.copy() for each in activity.everything()]
        # A call that has not started is only being turned away.
        found = [it.locate() for it in work if it.started or not isinstance(it, Call)]
        found += [note for late, note in self._overruns.copy().items() if late not in work]
        found += [f"{it.describe()}, which never ran" for it in self._inverses if not it.started]
        loop = scheduler.started_loop
        known = {getattr(each, "task", None) for each in work}
        for task in loop.outlasting - known if loop is not None else ():
            if not task.done():
                found.append(f"the task {task.get_name()!r}{line_of(None, task.get_coro())}")
        threads = [
            f"the thread {name}{line_of(thread)}"
            for name, thread in scheduler.threads.copy().values()
        ]
        if not found and not self.finished.is_set():
            return threads or ["the unwinding itself"]
        return list(dict.fromkeys(found)) or threads


def _ignoring_outcome(then: Callable[[], object], error: BaseException | None) -> None:
    then()
