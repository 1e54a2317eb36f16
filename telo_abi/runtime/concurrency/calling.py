"""Calling an author's function that no cancellation interrupts, and waiting for its end."""

import inspect
from collections.abc import Callable
from typing import Any

from telo_abi.runtime.concurrency.scopes import Owner
from telo_abi.runtime.concurrency.waiting import Waiter, forbid_on_loop
from telo_abi.runtime.concurrency.work import Work, call_it


class Uninterrupted(Work):
    """An inverse's or a sink's: it runs to its end while everything else is being cancelled."""

    def __init__(self, owner: Owner, what: str, done: Callable[[BaseException | None], object]):
        super().__init__(owner, None, None)
        self.make_root()
        self._what = what
        self._done = done
        self.enlist(True)

    def describe(self) -> str:
        """Its name in a diagnostic."""
        return self._what

    def succeed(self, result: Any) -> None:
        """Call back with no error."""
        self.retire()
        self._done(None)

    def fail(self, error: BaseException) -> None:
        """Call back with the error."""
        self.retire()
        self._done(error)


def call_and_wait(owner: Owner, what: str, function: Callable[[], Any]) -> None:
    """On this thread, and then on the loop if it returns something to await."""
    waiter = Waiter()
    work = Uninterrupted(owner, f"{what} {owner.label}", lambda error: waiter.settle(error=error))
    work.run(call_it, function)
    if not waiter.done:
        forbid_on_loop("waiting for an `async def` here", "a plain `def`")
        owner.scheduler.loop.wait_for(waiter)
        if not work.dead:  # The loop has closed, so nothing else will end it.
            if work.task is None and inspect.iscoroutine(work.awaiting):
                work.awaiting.close()  # Python would warn that we forgot it.
            work.retire()
    if waiter.error is not None:
        raise waiter.error
