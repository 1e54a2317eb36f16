"""Cancellation, as a thread sees it."""

import threading
from collections.abc import Callable

from telo_abi.runtime.concurrency.scopes import Scope
from telo_abi.runtime.concurrency.waiting import cancellation, forbid_on_loop
from telo_abi.runtime.concurrency.work import Work, call_it


class CancellationToken:
    """One call's token. It can be handed to any thread, and reading it costs no message."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._token = scope.token

    @property
    def cancelled(self) -> bool:
        """Whether the call has been cancelled."""
        if self._token.cancelled:
            self._token.told.add(threading.get_ident())
        return self._token.cancelled

    @property
    def reason(self) -> str | None:
        """Why it was cancelled, if it was and someone said why."""
        return self._token.reason

    def raise_if_cancelled(self) -> None:
        """Raise `Cancelled` in a thread, or `asyncio.CancelledError` in a task, if it has been."""
        if self._token.cancelled:
            raise cancellation(self._token)

    def wait(self, timeout: float | None = None) -> bool:
        """Sleep until it is cancelled, or for `timeout` seconds. True if it is cancelled."""
        forbid_on_loop("`token.wait()`", "`await asyncio.sleep(...)`, which cancellation wakes")
        tripped = threading.Event()

        def wake(reason: str | None) -> None:
            tripped.set()

        self._token.subscribe(wake)
        tripped.wait(timeout)
        self._token.unsubscribe(wake)
        return self.cancelled

    def on_cancel(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call back, on another thread, if the call is cancelled. Returns what withdraws it."""
        scope = self._scope

        def tripped(reason: str | None) -> None:
            work = _Callback(scope.owner, scope.context, scope)
            work.enlist(True)
            work.submit(scope.owner.urgent, call_it, callback)

        self._token.subscribe(tripped)
        return lambda: self._token.unsubscribe(tripped)


class _Callback(Work):
    def describe(self) -> str:
        return "a cancellation callback"
