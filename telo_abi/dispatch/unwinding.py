"""Releasing an instance, a session, or everything once the carrier is severed (law 8)."""

import functools
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from telo_abi.concurrency.watchdog import line_of
from telo_abi.dispatch.instances import Instance
from telo_abi.dispatch.sessions import Session
from telo_abi.errors import TRUNCATED, Body

if TYPE_CHECKING:
    from telo_abi.dispatch.dispatcher import Dispatcher

# The bound when nobody has called `close` with one.
_SECONDS = 10.0
# How long cancelled work gets to finish before the inverses start under it.
_GRACE_SECONDS = 2.0


def release(instance: Instance) -> Body:
    """Controller.Destroy. Blocks."""
    try:
        if instance.sink is not None:
            instance.sink.close()
    finally:
        instance.root.token.cancel("the resource was destroyed")
        instance.effects.revert_leftovers()
        instance.gate.close()
        instance.close_standard_channels()
        instance.log.update(live=False)
        # The author's object points back at the instance; this frees it without a collection.
        instance.object, instance.entries = None, {}
    return {}


def end_session(session: Session) -> Body:
    """Session.Close. Blocks."""
    left = [*session.stillborn.copy().values(), *session.instances.copy().values()]
    left.reverse()  # Newest first within a tier, since the sort is stable.
    for instance in sorted(left, key=lambda each: each.teardown_priority):
        try:
            release(instance)
        except Exception as error:
            instance.log.report(f"{instance.label} failed to close", error)
    session.gate.close()
    _close_channels(session, TRUNCATED, f"session {session.id!r} has closed")
    session.instances.clear()
    session.stillborn.clear()
    session.dispatcher.sessions.pop(session.id, None)
    return {}


def _close_channels(session: Session, code: str, message: str) -> None:
    session.channels.end_all(code, message)
    for run in filter(None, [session.run, *session.runs.copy().values()]):
        run.lose(code, message)


class Unwinding:
    """Runs on a thread of its own, which waits for the author's code but never runs it."""

    def __init__(self, dispatcher: "Dispatcher") -> None:
        self.deadline = 0.0  # set by `close`, or else when the unwinding begins
        self.finished = threading.Event()
        self._dispatcher = dispatcher
        self._sinks: dict[Instance, int | None] = {}

    def _wait(
        self, done: Callable[[float], bool], share: float = 0.5, at_most: float = float("inf")
    ) -> None:
        """Wait for a share of the time that is left, so that one hang does not use it all."""
        began = time.monotonic()
        pause = 0.0005
        # `close` may move the deadline while we wait.
        while not done(pause):
            if time.monotonic() - began >= min(at_most, (self.deadline - began) * share):
                return
            pause = min(pause * 2, 0.01)

    def _poll(self, done: Callable[[], bool], **bounds: float) -> None:
        def check(pause: float) -> bool:
            if not done():
                time.sleep(pause)
            return done()

        self._wait(check, **bounds)

    def _await(self, start: Callable[[Callable[..., None]], Any], **bounds: float) -> None:
        done = threading.Event()
        start(lambda *_: done.set())
        self._wait(done.wait, **bounds)

    def run(self) -> None:
        self.deadline = self.deadline or time.monotonic() + _SECONDS
        try:
            self._unwind()
        finally:
            dispatcher = self._dispatcher
            dispatcher.stop_threads()
            self._poll(lambda: not dispatcher.threads and not dispatcher.calls, share=1)
            self.finished.set()

    def _instances(self) -> list[Instance]:
        return [
            instance
            for session in self._dispatcher.sessions.copy().values()
            for instance in (session.stillborn | session.instances).values()
        ]

    def _unwind(self) -> None:
        dispatcher = self._dispatcher
        cause, loop = dispatcher.severed(), dispatcher.started_loop
        for session in dispatcher.sessions.copy().values():
            _close_channels(session, cause.code, cause.message)
        if loop is not None:
            # Tasks that were waiting on the kernel learn the cause before they are cancelled.
            self._await(loop.turn, share=0.1, at_most=0.1)
        for instance in self._instances():
            instance.root.token.cancel(cause.message)
        self._poll(
            lambda: not dispatcher.calls and not dispatcher.background,
            share=1 / 3,
            at_most=_GRACE_SECONDS,
        )
        instances = self._instances()
        for priority in sorted({instance.teardown_priority for instance in instances}):
            self._unwind_tier([each for each in instances if each.teardown_priority == priority])
        if (loop := dispatcher.started_loop) is not None:
            self._await(loop.cancel_all)
        for instance in instances:
            instance.gate.closed = True
            instance.log.update(live=False)
        dispatcher.sessions.clear()

    def _unwind_tier(self, instances: list[Instance]) -> None:
        workers = self._dispatcher.workers
        for instance in instances:
            if instance.sink is not None:
                self._sinks[instance] = None
                workers.submit(workers.control, functools.partial(self._close_sink, instance))
        self._poll(lambda: not self._sinks)
        inverses = [inverse for instance in instances for inverse in instance.effects.close()]
        for inverse in sorted(inverses, key=lambda each: -each.order):
            self._await(inverse.request)
            if inverse.error is not None and not inverse.reverted:
                inverse.instance.log.report(f"{inverse.describe()} failed", inverse.error)

    def _close_sink(self, instance: Instance) -> None:
        self._sinks[instance] = threading.get_ident()
        try:
            assert instance.sink is not None
            instance.sink.close()
        except BaseException as error:
            instance.log.report(f"{instance.label} failed to close", error)
        del self._sinks[instance]

    def stragglers(self) -> list[str]:
        """What has not stopped, each named with its line."""
        dispatcher = self._dispatcher
        found = [
            work.describe() + line_of(work.thread, work.task and work.task.get_coro())
            for work in [*dispatcher.calls.copy().values(), *dispatcher.background.copy()]
            if work.thread or hasattr(work, "instance")  # Any other is only being turned away.
        ]
        found += [
            inverse.describe() + line_of(inverse.thread, inverse.awaiting)
            for inverse in dispatcher.watchdog.inverses.copy()
        ]
        found += [
            f"the sink {instance.label}{line_of(thread)}"
            for instance, thread in self._sinks.copy().items()
        ]
        loop = dispatcher.started_loop
        known = {work.task for work in dispatcher.calls.copy().values()}
        for task in loop.outlasting - known if loop is not None else ():
            if not task.done():
                found.append(f"the task {task.get_name()!r}{line_of(None, task.get_coro())}")
        threads = [
            f"the thread {name}{line_of(thread)}"
            for name, thread in dispatcher.threads.copy().values()
        ]
        if not found and not self.finished.is_set():
            return threads or ["the unwinding itself"]
        return found or threads
