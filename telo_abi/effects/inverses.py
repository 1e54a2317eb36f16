"""Inverses: registered as they are produced, and run at most once (§5.4)."""

import inspect
import itertools
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from telo_abi.concurrency.scopes import CURRENT, Scope, UninterruptedScope, live_scope
from telo_abi.concurrency.waiting import Waiter, running_loop
from telo_abi.errors import Violation, is_cancellation

if TYPE_CHECKING:
    from telo_abi.concurrency.affinity import Home
    from telo_abi.concurrency.workers import Worker
    from telo_abi.dispatch.instances import Instance
    from telo_abi.effects.chains import Progress

# Orders inverses across instances, for when we have to unwind without the kernel.
_sequence = itertools.count()
# Guards each inverse's `started`, `finished` and listeners.
_lock = threading.Lock()


class Inverse:
    home: "Home | None" = None
    worker: "Worker | None" = None
    effect: str | None = None
    started: float | None = None
    reverted = False  # whether the kernel has asked for it
    finished = False
    error: BaseException | None = None
    # Where it is running, so that a hung one can be named by its line.
    thread: int | None = None
    awaiting: Any = None

    def __init__(
        self, instance: "Instance", id: str, reason: str, undo: Callable[[], Any], is_async: bool
    ) -> None:
        self.instance = instance
        self.id = id
        self.reason = reason
        self.order = next(_sequence)
        self._undo = undo
        self._is_async = is_async
        self._listeners: list[Callable[[BaseException | None], object]] = []

    def describe(self) -> str:
        return f"the inverse of {self.reason!r} in {self.instance.label}"

    def request(self, done: Callable[[BaseException | None], object]) -> None:
        """Run it where it belongs, without waiting, and report its outcome."""
        self._listen(done)
        dispatcher = self.instance.dispatcher
        if self.started is not None:
            return
        if self.home is not None:
            self.home.request(self)
        elif self._is_async:
            dispatcher.loop.spawn(Scope(self.instance), self.run_here)
        else:
            dispatcher.workers.submit(dispatcher.workers.lifecycle, self.run_in_thread)

    def _listen(self, done: Callable[[BaseException | None], object]) -> None:
        with _lock:
            if not self.finished:
                self._listeners.append(done)
                return
        done(self.error)

    def _begin(self) -> Scope | None:
        with _lock:
            if self.started is not None:
                return None
            self.started = time.monotonic()
        self.instance.dispatcher.watchdog.watch(self)
        return UninterruptedScope(self.instance)

    def _finish(self, error: BaseException | None) -> None:
        self.instance.dispatcher.watchdog.unwatch(self)
        with _lock:
            self.error, self.finished = error, True
            listeners, self._listeners = self._listeners, []
        for listener in listeners:
            listener(error)

    def run_in_thread(self) -> None:
        if (scope := self._begin()) is None:
            return
        self.thread = threading.get_ident()
        outer = CURRENT.set(scope)
        error = None
        try:
            self.instance.dispatcher.complete(scope, self._undo())
        except BaseException as raised:
            error = raised
        CURRENT.reset(outer)
        self._finish(error)

    async def run_here(self) -> None:
        if running_loop() is None:
            return self.run_in_thread()
        if (scope := self._begin()) is None:
            return
        outer = CURRENT.set(scope)
        error = None
        try:
            outcome = self._undo()
            if inspect.isawaitable(outcome):
                self.awaiting = self.awaiting or outcome
                await outcome
        except BaseException as raised:
            error = raised
        CURRENT.reset(outer)
        self._finish(error)

    async def run_early(self) -> None:
        """Run it now on the caller's behalf, and release its home."""
        await self.run_here()
        if self.home is not None:
            self.home.dismiss(self)


class Effects:
    """One instance's chains and unreverted inverses."""

    def __init__(self, instance: "Instance") -> None:
        self.instance = instance
        self.inverses: dict[str, Inverse] = {}
        self.chains: dict[str, Progress] = {}
        self.closed = False
        self.chain_numbers = itertools.count(1)
        self._numbers = itertools.count(1)

    def check_open(self) -> None:
        """Called before allocating."""
        if self.instance.dispatcher.cause is not None:
            raise self.instance.dispatcher.lost()
        if self.closed:
            raise self.instance.gone()

    async def register(
        self, reason: str, undo: Callable[[], Any], is_async: bool, awaiting: Any = None
    ) -> Inverse:
        """Give the kernel an inverse. If it will not take it, the inverse runs at once."""
        instance = self.instance
        inverse = Inverse(instance, f"inv{next(self._numbers)}", reason, undo, is_async)
        inverse.awaiting = awaiting
        for scope in live_scope(instance).lineage():
            if scope.home is not None and scope.home.here:
                scope.home.adopt(inverse)
                break
        self.inverses[inverse.id] = inverse
        try:
            self.check_open()
            body = {"reason": reason, "inverse": inverse.id}
            answer = await instance.ask_async("Effect.Register", body, shield=True)
            inverse.effect = answer["effect"]
        except BaseException as error:
            # After a cancellation the request is on its way, and the kernel will revert it.
            if not is_cancellation(error):
                await inverse.run_early()
                self.inverses.pop(inverse.id, None)
            raise
        return inverse

    async def dispose(self, inverse: Inverse) -> None:
        if inverse.id not in self.inverses:
            return
        # A home that is running its entry point could not serve the kernel's Effect.Revert
        # while it waits here, so the inverse runs first and the kernel is given its outcome.
        if inverse.home is not None and (inverse.home.here or inverse.home.busy):
            await inverse.run_early()
        await self.instance.ask_async("Effect.Dispose", {"effect": inverse.effect}, shield=True)

    def named(self, id: str) -> Inverse:
        """The inverse that an Effect.Revert names, which no second one may."""
        inverse = self.inverses.get(id)
        if inverse is None or inverse.reverted:
            raise Violation(f"{self.instance.label} has no inverse {id!r}")
        inverse.reverted = True
        return inverse

    def close(self) -> list[Inverse]:
        """Refuse new effects, drop unfinished chains, and return what is left, newest first."""
        self.closed = True
        for progress in self.chains.copy().values():
            progress.drop()
        return sorted(self.inverses.copy().values(), key=lambda each: -each.order)

    def revert_leftovers(self) -> None:
        """What the kernel did not unwind before releasing the instance. Blocks."""
        for inverse in self.close():
            waiter = Waiter()
            inverse.request(waiter.settle)
            waiter.block(serve_inverses=True)
            self.inverses.pop(inverse.id, None)
            if waiter.value is not None:
                self.instance.log.report(f"{inverse.describe()} failed", waiter.value)
