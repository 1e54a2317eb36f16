"""Holds, spans, zones and cancellation sources: opened once, and closed on every path out."""

import time
from collections.abc import Mapping
from datetime import datetime
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from telo_abi.concurrency.operations import Blocking, blocking, operation
from telo_abi.concurrency.scopes import CURRENT, Scope, derive, live_scope
from telo_abi.concurrency.waiting import run_blocking, running_loop
from telo_abi.dispatch.instances import Instance
from telo_abi.errors import Body, Error, Suspended, is_cancellation, unwrap
from telo_abi.values import Timestamp

if TYPE_CHECKING:
    from telo_abi.concurrency.loop import Interrupter

T = TypeVar("T")


def with_context(instance: Instance, member: str, body: Body) -> Body:
    """The body, with the current invocation's context if there is one."""
    context = live_scope(instance).context
    return body if context is None else {**body, member: context}


class Region(Generic[T]):
    """`async with` in a task, and `with` in a thread."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._state = "new"
        self._scope: Scope | None = None
        self._outer: Scope | None = None

    async def _open(self) -> T:
        raise NotImplementedError

    async def _close(self, error: BaseException | None) -> bool:
        """True absorbs the error."""
        raise NotImplementedError

    def _enter_scope(self, context: Body) -> Scope:
        self._outer = CURRENT.get()
        self._scope = derive(self._instance, context)
        CURRENT.set(self._scope)
        return self._scope

    async def _release(self, type: str, body: Body) -> None:
        instance = self._instance
        try:
            await instance.ask_async(type, body, shield=True)
        except Error:
            # With the instance or the carrier gone, the kernel has released it already.
            if not instance.gate.closed and instance.dispatcher.cause is None:
                raise

    async def __aenter__(self) -> T:
        if self._state != "new":
            raise RuntimeError(f"this {type(self).__name__} has been entered already")
        self._state = "open"
        return await self._open()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool | None:
        if self._state != "open":
            return None
        self._state = "closed"
        if self._scope is not None:
            if CURRENT.get() is self._scope:
                CURRENT.set(self._outer)
            self._scope.end()
        return await self._close(error and unwrap(error))

    def __enter__(self) -> T:
        return run_blocking(self.__aenter__(), "`with`", "`async with`")

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool | None:
        return run_blocking(self.__aexit__(kind, error, traceback), "`with`", "`async with`")


class Hold(Region[None]):
    """Keeps the application running (§5.5)."""

    def __init__(self, instance: Instance, reason: str | None) -> None:
        super().__init__(instance)
        self._reason = reason

    def __repr__(self) -> str:
        return "a hold" if self._reason is None else self._reason

    async def _open(self) -> None:
        body = {} if self._reason is None else {"reason": self._reason}
        self._held = await self._instance.ask_async(
            "Hold.Acquire", body, undo=lambda held: ("Hold.Release", held)
        )

    async def _close(self, error: BaseException | None) -> bool:
        await self._release("Hold.Release", self._held)
        return False


class Span(Region["Span"]):
    """A trace span at an inbound boundary (§6.5). Add to `attributes` while it is open."""

    def __init__(self, instance: Instance, opening: Body) -> None:
        super().__init__(instance)
        self.attributes: dict[str, Any] = {}
        self.trace_id: str | None = None
        self._opening = opening

    async def _open(self) -> "Span":
        instance = self._instance
        answer = await instance.ask_async(
            "Span.Open",
            with_context(instance, "base", {**self._opening, "ref": instance.handle["ref"]}),
            undo=lambda span: ("Span.Settle", {"span": span["span"], "outcome": "cancelled"}),
        )
        self._id, self.trace_id = answer["span"], answer["context"].get("traceId")
        self._enter_scope(answer["context"])
        return self

    async def _close(self, error: BaseException | None) -> bool:
        assert self._scope is not None
        body = {"span": self._id, "outcome": _outcome(self._scope.suspension or error)}
        try:
            learnt = {"attributes": self.attributes} if self.attributes else {}
            await self._release("Span.Settle", {**body, **learnt})
        except Error:
            # Settling is idempotent, and the span must close whatever its attributes are.
            await self._release("Span.Settle", body)
            raise
        return False


def _outcome(error: BaseException | None) -> str:
    if error is None:
        return "ok"
    if isinstance(error, Suspended):
        return "parked"
    if is_cancellation(error):
        return "cancelled"
    return "rejected" if isinstance(error, Error) else "failed"


class Zone:
    """An open execution zone (§6.4). Equal when the kind, the provider and the key are."""

    def __init__(self, entry: Body, attributes: Mapping[str, str] | None = None) -> None:
        self.kind: str = entry["kind"]
        self.provider: str = entry["provider"]["ref"]["name"]
        self.key: str | None = entry["key"]["ref"]["name"] if "key" in entry else None
        # What the zone declares about its contents. Only `ctx.zones()` fills this in.
        self.attributes: Mapping[str, str] = attributes or {}
        self._identity = (self.kind, entry["provider"]["id"], entry.get("key", {}).get("id"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Zone) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Zone({self.kind} {self.provider!r})"


class ZoneRegion(Region[Zone]):
    def __init__(self, instance: Instance, slot: str) -> None:
        super().__init__(instance)
        self._slot = slot

    def _closing(self, entry: Body, outcome: str) -> tuple[str, Body]:
        return "Zone.Close", {"slot": self._slot, "entry": entry, "outcome": outcome}

    async def _open(self) -> Zone:
        answer = await self._instance.ask_async(
            "Zone.Open",
            with_context(self._instance, "base", {"slot": self._slot}),
            undo=lambda zone: self._closing(zone["entry"], "failed"),
        )
        self._entry = answer["entry"]
        self._enter_scope(answer["context"])
        return Zone(self._entry)

    async def _close(self, error: BaseException | None) -> bool:
        assert self._scope is not None
        failed = error is not None or self._scope.suspension is not None
        await self._release(*self._closing(self._entry, "failed" if failed else "ok"))
        return False


class CancellationSource(Region["CancellationSource"]):
    """Work that can be cancelled by itself (§6.3).

    After `cancel` the block ends quietly. After its deadline it raises `TimeoutError`.
    """

    def __init__(
        self, instance: Instance, timeout: float | None, deadline: Timestamp | datetime | None
    ) -> None:
        super().__init__(instance)
        if isinstance(deadline, datetime) and deadline.tzinfo is None:
            raise ValueError("a deadline needs a time zone; try datetime.now(UTC)")
        self._timeout = timeout
        self._deadline = deadline.to_datetime() if isinstance(deadline, Timestamp) else deadline
        self._id: str | None = None
        self._armed = False
        self._interrupter: Interrupter | None = None

    @property
    def cancelled(self) -> bool:
        return self._scope is not None and self._scope.token.cancelled

    @property
    def sync(self) -> "_BlockingSource":
        return _BlockingSource(self)

    @operation
    async def cancel(self, reason: str | None = None) -> None:
        if self._scope is None:
            raise RuntimeError("enter the cancellation source before cancelling it")
        if self._state != "open":
            return
        if not self.cancelled:
            self._armed = False
        body = {"source": self._id} if reason is None else {"source": self._id, "reason": reason}
        try:
            await self._release("Cancellation.Cancel", body)
        finally:
            self._scope.token.cancel(reason)

    async def _open(self) -> "CancellationSource":
        instance = self._instance
        instants = [] if self._deadline is None else [self._deadline.timestamp()]
        instants += [] if self._timeout is None else [time.time() + self._timeout]
        due = round(min(instants) * 1000) if instants else None
        answer = await instance.ask_async(
            "Cancellation.Create",
            {},
            undo=lambda made: ("Cancellation.Dispose", {"source": made["source"]}),
        )
        self._id = answer["source"]
        around = live_scope(instance)
        # Inside a call, its zones and its trace go on; only the source is new.
        context = around.context or answer["context"]
        scope = self._enter_scope({**context, "cancellation": answer["context"]["cancellation"]})
        self._around_token, token = around.token, scope.token
        try:
            if due is not None:
                self._armed = True
                arming = {"source": self._id, "atEpochMs": due, "reason": "the deadline passed"}
                await instance.ask_async("Cancellation.Cancel", arming, shield=True)
        except BaseException as error:
            await self.__aexit__(type(error), error, None)
            raise
        if running_loop() is not None:
            from telo_abi.concurrency.loop import Interrupter

            self._interrupter = Interrupter(token)
        return self

    async def _close(self, error: BaseException | None) -> bool:
        from_outside = self._around_token.cancelled
        if self._interrupter is not None:
            from_outside |= self._interrupter.withdraw()
        interrupted = error is not None and is_cancellation(error)
        if interrupted and (from_outside or not self.cancelled):
            # What was dispatched in the block knows only this source.
            try:
                await self._release("Cancellation.Cancel", {"source": self._id})
            finally:
                await self._release("Cancellation.Dispose", {"source": self._id})
        else:
            await self._release("Cancellation.Dispose", {"source": self._id})
        if not interrupted or from_outside or not self.cancelled:
            return False
        if self._armed:
            raise TimeoutError("the deadline passed") from error
        return True


class _BlockingSource(Blocking):
    cancel = blocking(CancellationSource.cancel)
