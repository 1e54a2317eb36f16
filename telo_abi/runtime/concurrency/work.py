"""The one way to run an author's function: in a scope, with context variables of its own."""

import functools
import inspect
from collections.abc import Callable
from contextvars import Context, copy_context
from threading import get_ident
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from telo_abi.runtime.concurrency import workers
from telo_abi.runtime.concurrency.activity import Running
from telo_abi.runtime.concurrency.coroutines import awaiting, next_turn
from telo_abi.runtime.concurrency.locations import line_of
from telo_abi.runtime.concurrency.scopes import CURRENT, Owner, Scope
from telo_abi.runtime.errors import Body

if TYPE_CHECKING:
    import asyncio

    from telo_abi.runtime.concurrency.loop import Interrupter

Function = Callable[[Any], Any]

# A function returns this to give its thread up. Whoever arranged that runs the work again.
PAUSED = object()
_set_current = CURRENT.set


class Work(Scope):
    """It ends in `succeed` or `fail`. What they return, unless None, is still to be `report`ed."""

    def __init__(self, owner: Owner, context: Body | None, parent: Scope | None) -> None:
        self._set_up_work(owner, context, parent)

    def _set_up_work(self, owner: Owner, context: Body | None, parent: Scope | None) -> None:
        self._set_up_scope(owner, context, parent)
        self.started: bool = False
        self.variables: Context | None = None
        # Where it is running, so that it can be named by its line.
        self.thread: int = 0
        self.task: asyncio.Task[None] | None = None
        self.awaiting: Any = None
        self._table: dict[Running, bool] | None = None
        self._interruptible = False
        self._interrupter: Interrupter | None = None

    def describe(self) -> str:
        return f"work of {self.owner.label}"

    def line(self) -> str:
        return line_of(self.thread, self.awaiting)

    def locate(self) -> str:
        return self.describe() + self.line()

    def enlist(self, exempt: bool) -> None:
        """Count as running for its resource. A stop waits for it, unless it is `exempt`."""
        activity = self.owner.activity
        table = activity.exempt if exempt else activity.shards[-1]
        self._table = table
        table[self] = True

    def enlist_as_call(self) -> None:
        """`enlist`, in a table that other threads are unlikely to be using."""
        shards = self.owner.activity.shards
        table = shards[0] if len(shards) == 1 else shards[hash(get_ident()) % len(shards)]
        self._table = table
        table[self] = True

    def retire(self) -> bool:
        """End the scope and count no longer. False if it was answered early."""
        self.end()
        if self.affinity is not None:
            self.affinity.busy = False
        activity = self.owner.activity
        unanswered = self._table is None or self._table.pop(self, False)
        if not unanswered:
            activity.abandoned.pop(self, False)
        if activity.watched:
            activity.changed()
        return unanswered

    # What a kind of work overrides.

    def begin(self) -> None:
        """Called once, before the function. It may raise, to turn the work away."""
        self.started = True
        if self.owner.observer is not None:
            self.owner.observer.enter(self.context)

    def succeed(self, result: Any) -> bytes | None:
        """If it raises, the work is failed."""
        self.retire()
        return None

    def fail(self, error: BaseException) -> bytes | None:
        self.owner.report(f"{self.describe()} failed", error)
        self.retire()
        return None

    def report(self, outcome: bytes | None) -> None:
        return

    def abandon(self) -> None:
        return

    def awaited(self) -> None:
        """Called when a coroutine has returned. It may raise."""

    # On a thread.

    def run(self, function: Function, argument: Any) -> bytes | None:
        """Run it on this thread. A coroutine that it returns goes on as a task."""
        variables = self.variables
        if variables is not None:
            return variables.run(self.run_with_these_variables, function, argument)
        variables = self.variables = Context()
        return variables.run(self._run_with_new_variables, function, argument)

    def _run_with_new_variables(self, function: Function, argument: Any) -> bytes | None:
        _set_current(self)
        try:
            return self._run_as_current(function, argument)
        finally:
            # They hold this work, and a cycle would wait for the collector. Once a coroutine has
            # been handed to the loop, they are that thread's to replace.
            if self.awaiting is None:
                self.variables = None

    def run_with_these_variables(self, function: Function, argument: Any) -> bytes | None:
        outer = CURRENT.set(self)
        try:
            return self._run_as_current(function, argument)
        finally:
            CURRENT.reset(outer)

    def _run_as_current(self, function: Function, argument: Any) -> bytes | None:
        self.thread = get_ident()
        if self.affinity is not None:
            self.affinity.worker = workers.here.worker
        try:
            if not self.started:
                self.begin()
            result = function(argument)
            if type(result) is CoroutineType:
                # A decorator's plain wrapper around an `async def`.
                self.awaiting = result
                self.owner.scheduler.loop.post(self._start_task, as_it_is, result, copy_context())
            elif result is not PAUSED:
                return self.succeed(result)
            return None
        except BaseException as error:
            return self.fail(error)

    def run_and_report(self, function: Function, argument: Any) -> None:
        self.report(self.run(function, argument))

    def submit(self, lane: workers.Lane, function: Function, argument: Any) -> bool:
        """Run it on a worker. True if it has to queue."""
        job = functools.partial(self.run_and_report, function, argument)
        try:
            return self.owner.scheduler.workers.submit(lane, job, self)
        except RuntimeError as error:  # No thread to be had.
            self.report(self.fail(error))
            return False

    # In a task.

    def spawn(self, function: Function, argument: Any) -> None:
        """Run it in a task of its own."""
        variables = Context() if self.variables is None else self.variables
        try:
            self.owner.scheduler.loop.post(self._start_task, function, argument, variables)
        except BaseException as error:  # No loop to be had.
            self.report(self.fail(error))

    def _start_task(self, function: Function, argument: Any, variables: Context) -> None:
        loop = self.owner.scheduler.loop
        self.variables = variables
        self.task = loop.start_task(
            awaiting(self.run_in_this_task, function, argument), context=variables
        )
        if self.affinity is not None:
            self.affinity.task = self.task

    async def run_in_this_task(self, function: Function, argument: Any) -> None:
        outer = CURRENT.set(self)
        try:
            if not self.started:
                self.begin()
            if not self.is_root:
                # Only a task that outlasts its first step can be interrupted, and many do not.
                self._interruptible = True
                self.owner.scheduler.loop.after_this_turn(self._start_interrupting)
            try:
                result = function(argument)
                if type(result) is CoroutineType or inspect.isawaitable(result):
                    if self.awaiting is None:
                        self.awaiting = result
                    result = await result
            finally:
                self.stop_interrupting()
            self.awaited()
            outcome = self.succeed(result)
        except BaseException as error:
            if type(error) is GeneratorExit and get_ident() != self.owner.scheduler.loop.thread:
                raise  # The loop has closed, and the collector found this task.
            outcome = self.fail(error)
        self.report(outcome)
        if self.affinity is None:
            CURRENT.reset(outer)
        else:
            CURRENT.set(self.owner.root)
            await self.affinity.linger()

    async def skip_turn(self) -> None:
        """From its own task, let those that are ready take a step.

        A cancellation waits that long, so work that then ends never pays to be interruptible.
        """
        is_put_off = self._interruptible and self._interrupter is None
        if is_put_off:
            self._interruptible = False
        await next_turn()
        if is_put_off:
            self._interruptible = True
            self.owner.scheduler.loop.after_this_turn(self._start_interrupting)

    def _start_interrupting(self) -> None:
        if self._interruptible and self._interrupter is None:
            self._interrupter = self.owner.scheduler.loop.interrupt_on(self.token, self.task)

    def stop_interrupting(self) -> None:
        """From here on, a cancellation no longer cancels the task."""
        self._interruptible = False
        if self._interrupter is not None:
            self._interrupter.withdraw()
            self._interrupter = None


def as_it_is(value: Any) -> Any:
    """The `Function` for a result that is there already."""
    return value


def call_it(function: Callable[[], Any]) -> Any:
    """The `Function` for one that takes nothing. Any awaitable that it returns is awaited."""
    result = function()
    if type(result) is not CoroutineType and inspect.isawaitable(result):
        return awaiting(as_it_is, result)
    return result
