"""Holds, spans, zones and cancellation sources: opened once, and closed on every path out."""

import contextlib
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from telo_abi.runtime.concurrency.operations import Blocking, blocking, operation
from telo_abi.runtime.concurrency.scopes import CURRENT, Scope, live_scope
from telo_abi.runtime.concurrency.waiting import run_blocking, running_loop
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.errors import (
    Body,
    Cancelled,
    DeadlinePassed,
    Error,
    Suspended,
    is_a,
    is_cancellation,
    unwrap,
)
from telo_abi.runtime.exchange.client import SpanOutcome
from telo_abi.runtime.exchange.records import ZoneEntry
from telo_abi.values import Timestamp

if TYPE_CHECKING:
    from telo_abi.runtime.concurrency.loop import Interrupter

T = TypeVar("T")


class _RegionScope(Scope):
    """A plain class, since a long chain of compiled ones would be freed by recursing in C."""

    __slots__ = ()


class Region(Generic[T]):
    """`async with` in a task, and `with` in a thread."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._client = instance.client
        self._state = "new"
        self._scope: Scope | None = None
        self._outer: Scope | None = None
        self._listed = False
        self._leave_observed: Callable[[], object] = lambda: None

    async def _open(self) -> T:
        raise NotImplementedError

    async def _close(self, error: BaseException | None) -> bool:
        """True absorbs the error."""
        await self._release(error)
        return False

    async def _release(self, error: BaseException | None) -> None:
        """Give the kernel's handle back."""
        raise NotImplementedError

    def _enter_scope(self, context: Body, inbound: Body | None = None) -> Scope:
        instance = self._instance
        self._outer = CURRENT.get()
        self._scope = _RegionScope(instance, context, live_scope(instance))
        CURRENT.set(self._scope)
        if instance.observer is not None:
            self._leave_observed = instance.observer.enter(context, inbound)
        return self._scope

    def _release_unfinished(self) -> None:
        """Its resource is being destroyed, and the code inside the block has not ended."""
        if self._instance.regions.pop(self._release_unfinished, None) is not None:
            with contextlib.suppress(Error):
                run_blocking(self._release(Cancelled()), "a destroy", "a thread")

    async def __aenter__(self) -> T:
        if self._state != "new":
            raise RuntimeError(f"this {type(self).__name__} has been entered already")
        self._state = "open"
        opened_in = live_scope(self._instance)
        value = await self._open()
        self._instance.regions[self._release_unfinished] = opened_in
        self._listed = True
        return value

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
                self._leave_observed()
            self._scope.end()
        if self._listed and self._instance.regions.pop(self._release_unfinished, None) is None:
            return None
        return await self._close(None if error is None else unwrap(error))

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
        self._id = await self._client.acquire_hold(self._reason)

    async def _release(self, error: BaseException | None) -> None:
        await self._client.release_hold(self._id)


class Span(Region["Span"]):
    """A trace span at an inbound boundary (§6.5). Add to `attributes` while it is open."""

    def __init__(
        self,
        instance: Instance,
        label: str | None,
        attributes: Mapping[str, Any] | None,
        traceparent: str | None,
        tracestate: str | None,
    ) -> None:
        super().__init__(instance)
        self.attributes: dict[str, Any] = {}
        self.trace_id: str | None = None
        self._opening = (label, attributes, traceparent, tracestate)

    async def _open(self) -> "Span":
        ref = self._instance.handle["ref"]
        self._id, context = await self._client.open_span(ref, *self._opening)
        self.trace_id = context.get("traceId")
        *_, parent, state = self._opening
        self._enter_scope(context, {"traceparent": parent, "tracestate": state} if parent else None)
        return self

    async def _release(self, error: BaseException | None) -> None:
        assert self._scope is not None
        outcome = _outcome(self._scope.suspension or error)
        try:
            await self._client.settle_span(self._id, outcome, self.attributes)
        except Error:
            # Settling is idempotent, and the span must close whatever its attributes are.
            await self._client.settle_span(self._id, outcome)
            raise


def _outcome(error: BaseException | None) -> SpanOutcome:
    if error is None:
        return "ok"
    if is_a(error, Suspended):
        return "parked"
    if is_cancellation(error):
        return "cancelled"
    return "rejected" if is_a(error, Error) else "failed"


class Zone:
    """An open execution zone (§6.4). Equal when the kind, the provider and the key are."""

    def __init__(self, entry: ZoneEntry, attributes: Mapping[str, str] | None = None) -> None:
        self.kind: str = entry["kind"]
        self.provider: str = entry["provider"]["ref"]["name"]
        self.key: str | None = entry["key"]["ref"]["name"] if "key" in entry else None
        # What the zone declares about its contents. Only `ctx.zones()` fills this in.
        self.attributes: Mapping[str, str] = attributes or {}
        self._identity = (
            self.kind,
            entry["provider"]["id"],
            entry["key"]["id"] if "key" in entry else None,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Zone) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Zone({self.kind} {self.provider!r})"


class ZoneRegion(Region[Zone]):
    """Opens the zone that a slot declares (§6.4)."""

    def __init__(self, instance: Instance, slot: str) -> None:
        super().__init__(instance)
        self._slot = slot

    async def _open(self) -> Zone:
        self._entry, context = await self._client.open_zone(self._slot)
        self._enter_scope(context)
        return Zone(self._entry)

    async def _release(self, error: BaseException | None) -> None:
        assert self._scope is not None
        failed = error is not None or self._scope.suspension is not None
        await self._client.close_zone(self._slot, self._entry, failed=failed)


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
        self._id = ""
        self._armed = False
        self._interrupter: Interrupter | None = None

    @property
    def cancelled(self) -> bool:
        """Whether the block was cancelled, by `cancel`, by its deadline or with its call."""
        return self._scope is not None and self._scope.token.cancelled

    @property
    def sync(self) -> "_BlockingSource":
        """`cancel`, for a thread."""
        return _BlockingSource(self)

    @operation
    async def cancel(self, reason: str | None = None) -> None:
        """Cancel the block and what it has dispatched. After the block it does nothing."""
        if self._scope is None:
            raise RuntimeError("enter the cancellation source before cancelling it")
        if self._state != "open":
            return
        if not self.cancelled:
            self._armed = False
        try:
            await self._client.cancel_source(self._id, reason)
        finally:
            self._scope.token.cancel(reason)

    async def _open(self) -> "CancellationSource":
        instance = self._instance
        instants = [] if self._deadline is None else [self._deadline.timestamp()]
        instants += [] if self._timeout is None else [time.time() + self._timeout]
        due = round(min(instants) * 1000) if instants else None
        self._id, own = await self._client.create_source()
        around = live_scope(instance)
        # Inside a call, its zones and its trace go on; only the source is new.
        context = around.context or own
        scope = self._enter_scope({**context, "cancellation": own["cancellation"]})
        self._around_token, token = around.token, scope.token
        try:
            if due is not None:
                self._armed = True
                await self._client.cancel_source(self._id, "the deadline passed", due)
        except BaseException as error:
            await self.__aexit__(type(error), error, None)
            raise
        if running_loop() is not None:
            from telo_abi.runtime.concurrency.loop import Interrupter

            self._interrupter = Interrupter(token)
        return self

    async def _close(self, error: BaseException | None) -> bool:
        from_outside = self._around_token.cancelled
        if self._interrupter is not None:
            from_outside |= self._interrupter.withdraw()
        interrupted = error is not None and is_cancellation(error)
        await self._release(error if interrupted and (from_outside or not self.cancelled) else None)
        if not interrupted or from_outside or not self.cancelled:
            return False
        if self._armed:
            raise DeadlinePassed("the deadline passed") from error
        return True

    async def _release(self, error: BaseException | None) -> None:
        try:
            if error is not None:
                # What was dispatched in the block knows only this source.
                await self._client.cancel_source(self._id)
        finally:
            await self._client.dispose_source(self._id)


class _BlockingSource(Blocking):
    cancel = blocking(CancellationSource.cancel)
