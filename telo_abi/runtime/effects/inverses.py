"""Inverses: registered as they are produced, and run at most once (§5.4)."""

import itertools
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any

from telo_abi.runtime.concurrency.affinity import Affinity
from telo_abi.runtime.concurrency.calling import Uninterrupted
from telo_abi.runtime.concurrency.locations import is_being_debugged
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.scopes import Owner, live_scope
from telo_abi.runtime.concurrency.waiting import running_loop
from telo_abi.runtime.concurrency.work import Work, call_it
from telo_abi.runtime.concurrency.workers import Job, Lane
from telo_abi.runtime.errors import Violation, is_cancellation
from telo_abi.runtime.exchange.client import Client

if TYPE_CHECKING:
    import asyncio

HUNG_SECONDS = 5.0
# How long an inverse waits for the thread or task that entered it, before it takes another.
AFFINITY_SECONDS = 2.0

Listener = Callable[[BaseException | None], object]

# Orders inverses across instances, for when we have to unwind without the kernel.
_sequence = itertools.count()
# The tasks that have finished an inverse. Until that step ends, its variables are still in use.
_finishers: "weakref.WeakSet[asyncio.Task[Any]]" = weakref.WeakSet()


def _thread_or_task() -> "int | asyncio.Task[Any]":
    if running_loop() is None:
        return threading.get_ident()
    import asyncio

    return asyncio.current_task() or threading.get_ident()


def _is_mid_step(task: "asyncio.Task[Any]") -> bool:
    import asyncio

    current = asyncio.current_task(task.get_loop())
    return current is task or current in _finishers


class Inverse:
    """What undoes one effect. Whoever asks for it, and however often, it runs once."""

    def __init__(
        self, owner: Owner, number: int, reason: str, undo: Callable[[], Any], is_async: bool
    ) -> None:
        self.id: str = f"inv{number}"
        self.order: int = next(_sequence)
        self.reason = reason
        self.effect: str | None = None
        self.affinity: Affinity | None = None
        # Where it was entered, and under which context variables, as `ContextVar.reset` needs.
        self.entered_by: int | asyncio.Task[Any] = _thread_or_task()
        self.variables: Context | None = None
        # A generator that it resumes, so that a hung one can be named by its line.
        self.awaiting: Any = None
        # Whether the kernel has asked for it, and whether it may without unwinding the resource.
        self.reverted = False
        self.expected = False
        self.started: bool = False
        self.finished: bool = False
        self.error: BaseException | None = None
        self._owner = owner
        self._undo = undo
        self._is_async = is_async
        self._requested = False
        self._listeners: list[Listener] = []
        self._withdrawals: list[Job] = []

    def describe(self) -> str:
        """Its name in a diagnostic."""
        return f"the inverse of {self.reason!r} in {self._owner.label}"

    def when_finished(self, done: Listener) -> None:
        """Call back with its error, or None, once it has run. That may be now."""
        with STATE:
            if not self.finished:
                self._listeners.append(done)
                return
        done(self.error)

    def request(self, done: Listener) -> None:
        """Run it where it belongs, without waiting, and report its outcome."""
        self.when_finished(done)
        with STATE:
            first, self._requested = not self._requested and not self.started, True
        if first and self.affinity is None:
            self._run_between_steps()
        elif first and self.affinity is not None:
            self._after(AFFINITY_SECONDS, self._stop_waiting_for_its_place)
            self.affinity.request(self)

    def _after(self, seconds: float, job: Job) -> None:
        try:
            self._withdrawals.append(self._owner.scheduler.later(seconds, job))
        except RuntimeError:
            return  # With no thread for the timer, the inverse still has to run.

    def _stop_waiting_for_its_place(self) -> None:
        if not self.started:
            self._owner.report(
                f"{self.describe()} runs elsewhere than it was entered, since that thread or task"
                f" has been busy for {AFFINITY_SECONDS:g} s"
            )
            self._run_anywhere()

    def _run_between_steps(self) -> None:
        """A call or an inverse is answered in a task's last step, with its variables in use."""
        task = self.entered_by
        if isinstance(task, int) or not _is_mid_step(task):
            return self._run_anywhere()
        self._after(AFFINITY_SECONDS, self._stop_waiting_for_its_place)
        with suppress(RuntimeError):  # If its loop has just closed, the timer is left.
            task.get_loop().call_soon_threadsafe(self._run_anywhere, context=Context())

    def _run_anywhere(self) -> None:
        if self._is_async:
            if (work := self._begin()) is not None:
                work.variables = self._variables_left_by_its_task()
                work.spawn(call_it, self._undo)
            return
        try:
            # A lane of its own: detached work, which may be waiting for it, could fill any other.
            self._owner.scheduler.workers.submit(Lane(1), self.run_in_thread)
        except RuntimeError as error:  # No thread to be had.
            if (work := self._begin()) is not None:
                work.fail(error)

    def _variables_left_by_its_task(self) -> Context | None:
        task = self.entered_by
        return None if isinstance(task, int) or not task.done() else self.variables

    @property
    def can_run_here(self) -> bool:
        """Whether this is where it was entered, and no cancellation could cut it short here."""
        return not self._is_async and self.entered_by == _thread_or_task()

    def _begin(self, done: Listener | None = None) -> Work | None:
        with STATE:
            if self.started:
                return None
            self.started = True
        work = Uninterrupted(self._owner, self.describe(), done or self._finish)
        work.awaiting = self.awaiting
        self._after(HUNG_SECONDS, lambda: self._warn_of_hang(work))
        return work

    def _warn_of_hang(self, work: Work) -> None:
        if not self.finished and not is_being_debugged(work.thread):
            self._owner.report(
                f"{self.describe()} has been running for over {HUNG_SECONDS:g} s{work.line()}"
            )

    def _finish(self, error: BaseException | None) -> None:
        if not isinstance(finisher := _thread_or_task(), int):
            _finishers.add(finisher)
        if self.affinity is not None:
            self.affinity.forget(self)
        with STATE:
            self.error, self.finished = error, True
            listeners, self._listeners = self._listeners, []
        while self._withdrawals:
            self._withdrawals.pop()()
        for listener in listeners:
            listener(error)

    def run_in_thread(self) -> None:
        """Run it on this thread, unless it has started elsewhere."""
        thread = threading.get_ident()
        outcomes: list[BaseException | None] = []

        def done(error: BaseException | None) -> None:
            # Here it is told only once it has left its variables, which the next inverse may need.
            if threading.get_ident() == thread:
                outcomes.append(error)
            else:
                self._finish(error)

        if (work := self._begin(done)) is None:
            return
        by_a_thread = isinstance(self.entered_by, int)
        work.variables = self.variables if by_a_thread else self._variables_left_by_its_task()
        try:
            work.run(call_it, self._undo)
        except RuntimeError:
            if work.started:
                raise
            # Those variables are in use: what entered it is still running, most often right here.
            work.run_with_these_variables(call_it, self._undo)
        finally:
            if outcomes:
                self._finish(outcomes[0])

    async def run_here(self) -> None:
        """Now, on the caller's behalf."""
        if running_loop() is None:
            self.run_in_thread()
        elif (work := self._begin()) is not None:
            await work.run_in_this_task(call_it, self._undo)

    def report_early_failure(self) -> None:
        """Log its error, since it had to run before the kernel asked."""
        if self.error is not None:
            self._owner.report(f"{self.reason} has stopped", self.error)


class Effects:
    """One instance's unreverted inverses."""

    def __init__(self, client: Client) -> None:
        self.inverses: dict[str, Inverse] = {}
        self.closed: bool = False
        self._client = client
        self._owner = client.sender.owner
        self._numbers = itertools.count(1)

    def check_open(self) -> None:
        """Called before allocating."""
        self._client.sender.check_carrier()
        if self.closed:
            raise self._client.sender.gone()

    async def register(
        self, reason: str, undo: Callable[[], Any], is_async: bool, awaiting: Any = None
    ) -> Inverse:
        """Give the kernel an inverse. If it will not take it, the inverse runs at once."""
        inverse = Inverse(self._owner, next(self._numbers), reason, undo, is_async)
        inverse.awaiting = awaiting
        self._note_where(inverse)
        self.inverses[inverse.id] = inverse
        try:
            self.check_open()
            inverse.effect = await self._client.register_effect(reason, inverse.id)
        except BaseException as error:
            # After a cancellation the request is on its way, and the kernel will revert it.
            if not is_cancellation(error):
                await inverse.run_here()
                self.inverses.pop(inverse.id, None)
            raise
        return inverse

    def _note_where(self, inverse: Inverse) -> None:
        for scope in live_scope(self._owner).lineage():
            here = isinstance(scope, Work) and inverse.entered_by == (scope.task or scope.thread)
            if isinstance(scope, Work) and here and inverse.variables is None:
                inverse.variables = scope.variables
            if scope.affinity is not None and scope.affinity.is_here:
                inverse.affinity = scope.affinity
                scope.affinity.keep_for(inverse)
                return

    async def dispose(self, inverse: Inverse) -> None:
        """Undo one effect, while the resource goes on."""
        if inverse.id not in self.inverses or inverse.effect is None:
            return
        inverse.expected = True
        # A running entry point could not serve the kernel's Effect.Revert while it waits here,
        # so the inverse runs first and the kernel is given its outcome.
        affinity = inverse.affinity
        if inverse.can_run_here if affinity is None else affinity.is_here or affinity.busy:
            await inverse.run_here()
        await self._client.dispose_effect(inverse.effect)

    def open_frame(self) -> Callable[[], None]:
        """For a `run`. If that fails, the callback expects the kernel to revert only its frame."""
        first = next(_sequence)

        def expect_reverts() -> None:
            for inverse in self.inverses.copy().values():
                inverse.expected |= inverse.order > first

        return expect_reverts

    def named(self, id: str) -> Inverse:
        """The inverse that an Effect.Revert names, which no second one may."""
        inverse = self.inverses.get(id)
        if inverse is None or inverse.reverted:
            raise Violation(f"{self._owner.label} has no inverse {id!r}")
        inverse.reverted = True
        return inverse

    def close(self) -> list[Inverse]:
        """Refuse new effects, and return what is left, newest first."""
        self.closed = True
        return sorted(self.inverses.copy().values(), key=lambda each: -each.order)
