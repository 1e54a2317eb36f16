"""Waiting, in a task or in a thread, from one definition.

An operation is a coroutine that awaits only `Waiter`s. In a task they suspend it; under
`run_blocking` they block the thread, so the coroutine runs to its end in one step.
"""

import functools
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from telo_abi.runtime.concurrency import workers
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.errors import Cancelled

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

# Our event loops, by their threads' ids, each with its way of being called from another thread.
LOOP_THREADS: dict[int, Callable[..., None]] = {}

_INTERRUPTED = Cancelled()
# A third of the cost of `with`, which every answer of the kernel's would pay.
_lock_state, _unlock_state = STATE.acquire, STATE.release


class _Mode(threading.local):
    blocking = False


mode: _Mode = _Mode()


def running_loop() -> "asyncio.AbstractEventLoop | None":
    """The loop on which a wait here would suspend. Never imports asyncio."""
    find = getattr(sys.modules.get("asyncio.events"), "_get_running_loop", None)
    return None if find is None or mode.blocking else find()


def cancellation(token: Token) -> BaseException:
    """What to raise here for a tripped token."""
    if running_loop() is None:
        token.told.add(threading.get_ident())
        return Cancelled(token.explanation)
    import asyncio

    token.told.add(asyncio.current_task())
    return asyncio.CancelledError(token.explanation)


def forbid_on_loop(what: str, instead: str) -> None:
    """Law 6: the loop's thread cannot wait for work that may need the loop."""
    if threading.get_ident() in LOOP_THREADS:
        raise RuntimeError(
            f"{what} would block the event loop, and could wait for ever; write {instead}"
        )


def run_blocking(operation: Coroutine[Any, Any, T], what: str, instead: str) -> T:
    outer, mode.blocking = mode.blocking, True
    try:
        forbid_on_loop(what, instead)
        operation.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        mode.blocking = outer
        operation.close()
    raise RuntimeError(f"{what} met something that needs an event loop; write {instead}")


class Waiter:
    """One outcome, settled from any thread and awaited by one task or thread."""

    def __init__(self) -> None:
        self.done: bool = False
        self.value: Any = None
        self.error: BaseException | None = None
        self._wake: Callable[[], object] | None = None

    def settle(self, value: Any = None, error: BaseException | None = None) -> bool:
        """False if it was settled already, which includes being abandoned by its waiter."""
        _lock_state()
        try:
            if self.done:
                return False
            self.value, self.error, self.done = value, error, True
            wake = self._wake
        finally:
            _unlock_state()
        if wake is not None:
            wake()
        return True

    def abandon(self) -> bool:
        """Stop waiting. True if a value had arrived, which is then the caller's to give back."""
        return not self.settle(None, _INTERRUPTED) and self.error is None

    def then(self, callback: Callable[[], object]) -> None:
        """Call back once it is settled, in place of waiting."""
        if not self._arm(callback):
            callback()

    def interrupt(self, reason: str | None) -> None:
        self.settle(None, _INTERRUPTED)

    def _arm(self, wake: Callable[[], object]) -> bool:
        with STATE:
            self._wake = wake
            return not self.done

    async def wait(self, token: Token | None = None) -> Any:
        """The value. A token that trips ends the wait (law 3)."""
        if not self.done:
            if token is not None:
                token.subscribe(self.interrupt)
            try:
                loop = running_loop()
                if loop is None:
                    self.block(serve_pinned=True)
                else:
                    await self._suspend(loop)
            finally:
                if token is not None:
                    token.unsubscribe(self.interrupt)
        if self.error is _INTERRUPTED and token is not None:
            raise cancellation(token)
        if self.error is not None:
            raise self.error
        return self.value

    async def _suspend(self, loop: "asyncio.AbstractEventLoop") -> None:
        future = loop.create_future()
        post = LOOP_THREADS.get(threading.get_ident()) or functools.partial(_post, loop)
        if self._arm(functools.partial(post, _resolve, future)):
            await future

    def block(self, timeout: float = -1, *, serve_pinned: bool = False) -> bool:
        """Whether it was settled in time. A worker gives its place up meanwhile."""
        worker = workers.here.worker
        if (loan := workers.here.loan) is not None:
            loan.waiting()
        if worker is None:
            self._sleep(timeout)
            return self.done
        worker.pool.park(worker)
        try:
            if not (serve_pinned and worker.pins):
                self._sleep(timeout)
            elif self._arm(worker.wake):
                # What we wait for may itself be waiting for a job that only this thread can run.
                while not self.done:
                    worker.run(worker.inbox.get())
        finally:
            worker.pool.resume(worker)
        return self.done

    def _sleep(self, timeout: float) -> None:
        wakening = threading.Lock()
        wakening.acquire()
        if self._arm(wakening.release):
            wakening.acquire(timeout=timeout)


class Changes:
    """Who is waiting for some state to change. The lock of that state guards this too."""

    def __init__(self) -> None:
        self._waiters: list[Waiter] = []

    def next(self) -> Waiter:
        self._waiters = [waiter for waiter in self._waiters if not waiter.done]
        self._waiters.append(waiter := Waiter())
        return waiter

    def take(self) -> list[Waiter]:
        """For a caller that must settle them outside its lock."""
        waiters, self._waiters = self._waiters, []
        return waiters

    def announce(self) -> None:
        for waiter in self.take():
            waiter.settle()


def _resolve(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)


def _post(loop: "asyncio.AbstractEventLoop", callback: Callable[..., None], *args: Any) -> None:
    """Wake a loop that the author runs, which may have closed since."""
    try:
        loop.call_soon_threadsafe(callback, *args)
    except RuntimeError:
        return
