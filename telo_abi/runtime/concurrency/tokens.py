"""Cancellation: tokens, and the local mirror of the kernel's sources (§6.3)."""

from collections.abc import Callable, Iterable

from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.errors import Body, cancellation_text

# A signal may overtake its invocation, and no message releases one, so only so many are kept.
REMEMBERED = 1024


class Token:
    """Trips once. Its callbacks are ours, and never wait."""

    __slots__ = ("_callbacks", "_followed", "cancelled", "reason", "told")

    def __init__(self, follows: "Token | None" = None) -> None:
        self.cancelled: bool = False
        self.reason: str | None = None
        # The tasks and threads in which the cancellation has been raised.
        self.told: set[object] = set()
        self._callbacks: dict[Callable[[str | None], object], None] = {}
        self._followed = follows
        if follows is not None:
            follows.subscribe(self._follow)

    def _follow(self, reason: str | None) -> None:
        # One cancellation, so one record of who has been told. An instance's end is not shared:
        # it would grow with every call.
        assert self._followed is not None
        if self._followed._followed is not None:
            self.told = self._followed.told
        self.cancel(reason)

    def cancel(self, reason: str | None = None) -> None:
        """Trip it. The first reason stands."""
        with STATE:
            if self.cancelled:
                return
            self.reason = reason
            self.cancelled = True
            callbacks, self._callbacks = self._callbacks, {}
        for callback in callbacks:
            callback(reason)

    def subscribe(self, callback: Callable[[str | None], object]) -> None:
        """Call back when it trips, or now if it has."""
        with STATE:
            if not self.cancelled:
                self._callbacks[callback] = None
                return
        callback(self.reason)

    def unsubscribe(self, callback: Callable[[str | None], object]) -> None:
        """Withdraw a callback, if it is still there."""
        with STATE:
            self._callbacks.pop(callback, None)

    def release(self) -> None:
        """Stop following, so that the followed token does not keep this one alive."""
        if self._followed is not None:
            self._followed.unsubscribe(self._follow)

    @property
    def explanation(self) -> str:
        """The message of the signal."""
        return cancellation_text(self.reason)


class Cancellations:
    """One session's sources: the tokens that observe each, and the signals seen lately."""

    def __init__(self, in_flight: Callable[[], Iterable[str]]) -> None:
        self.signalled: dict[str, str | None] = {}
        self.observers: dict[str, set[Token]] = {}
        self._in_flight = in_flight

    def observe(self, cancellation: Body, token: Token) -> None:
        """Have the token trip with a context's source, which may be now."""
        source = cancellation["source"]
        with STATE:
            self.observers.setdefault(source, set()).add(token)
            tripped = source in self.signalled or cancellation.get("cancelled")
            reason = self.signalled.get(source) or cancellation.get("reason")
        if tripped:
            token.cancel(reason)

    def forget(self, source: str, token: Token) -> None:
        """Undo `observe`."""
        with STATE:
            observers = self.observers.get(source)
            if observers is not None:
                observers.discard(token)
                if not observers:
                    del self.observers[source]

    def signal(self, source: str, reason: str | None) -> None:
        """Trip the tokens that observe a source, and those that come to."""
        with STATE:
            self.signalled.setdefault(source, reason)
            observers = list(self.observers.get(source, ()))
            if len(self.signalled) % REMEMBERED == 0:
                # A call makes its token only when it first needs one, so its signal must stay.
                wanted = set(self._in_flight())
                for old in list(self.signalled)[:-REMEMBERED]:
                    if old not in wanted:
                        del self.signalled[old]
        for token in observers:
            token.cancel(reason)
