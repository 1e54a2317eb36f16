"""How one instance's messages are sent, waited for and interrupted (laws 3 and 6)."""

from collections.abc import Callable
from typing import Any, Protocol

from telo_abi.protocol.link import INCOMPATIBLE
from telo_abi.protocol.messages import EXTENDED, MESSAGES, Message
from telo_abi.runtime.concurrency.scopes import Owner, live_scope
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.concurrency.waiting import cancellation
from telo_abi.runtime.concurrency.workers import check_room_to_wait, here
from telo_abi.runtime.errors import (
    CANCELLED,
    SCOPE_CLOSED,
    SUSPENDED,
    Body,
    Error,
    Suspended,
    refusal_of,
)
from telo_abi.runtime.exchange.exchange import Exchange, Pending
from telo_abi.runtime.exchange.handle_guard import HandleGuard
from telo_abi.values.errors import FrameError

Lower = Callable[[Any], Any]
OnReply = Callable[[Body], object]

_DISPATCHES = {"Dispatch.Invoke", "Dispatch.InvokeResolved", "Dispatch.Run", "Dispatch.Method"}


class Attachments(Protocol):
    """The streams of one payload."""

    def lower(self, value: Any) -> Any: ...

    def send_with(self, send_payload: Callable[[], None]) -> None: ...


class Sender:
    def __init__(self, exchange: Exchange, session: str, id: str, owner: Owner, lower: Lower):
        self.guard: HandleGuard = HandleGuard()
        self.owner = owner
        self._exchange = exchange
        self._session = session
        self._id = id
        self._lower = lower

    def gone(self) -> Error:
        return Error(SCOPE_CLOSED, f"{self.owner.label} has been torn down")

    @property
    def is_cut_off(self) -> bool:
        """Whether the instance or the carrier has ended, releasing its handles with it."""
        return self.guard.closed or self._exchange.cause is not None

    @property
    def extended(self) -> bool:
        """Whether the kernel has the extension."""
        return self._exchange.extended

    def _message(self, type: str) -> Message:
        message = (EXTENDED if self._exchange.extended else MESSAGES).get(type)
        if message is None:
            raise Error(INCOMPATIBLE, f"{type} needs a kernel that has telo-abi's extension")
        return message

    def check_carrier(self) -> None:
        if self._exchange.cause is not None:
            raise self._exchange.lost()

    def _encode(self, message: Message, body: Body, lower: Lower) -> bytes:
        body["instance"] = self._id
        try:
            return message.request.encode(body, lower, self._exchange.extended)
        except FrameError as error:
            raise refusal_of(error, "cannot send the value") from None

    def _send(self, pending: Pending, payload: bytes) -> None:
        try:
            if not self.guard.enter() and self._exchange.cause is None:
                raise self.gone()
            self._exchange.send_request(pending, payload)
        finally:
            self.guard.leave()

    def tell(self, type: str, body: Body) -> None:
        """A notification."""
        payload = self._encode(self._message(type), body, self._lower)
        try:
            if not self.guard.enter():
                raise self.gone()
            self._exchange.send_notification(type, self._session, payload, None)
        finally:
            self.guard.leave()

    def post(self, type: str, body: Body) -> Pending:
        """A request, without waiting for its answer."""
        message = self._message(type)
        pending = Pending(message, self._session)
        self._send(pending, self._encode(message, body, self._lower))
        return pending

    def post_soon(self, type: str, body: Body) -> None:
        """A release that nobody waits for, sent off this thread, which may be a reader's."""

        def send() -> None:
            try:
                self.post(type, body)
            except Error:
                return  # The instance has ended, and the kernel released its handles with it.

        self.owner.scheduler.soon(send)

    def ask(self, type: str, body: Body) -> Body:
        """A request that nothing interrupts: §2's synchronous ones."""
        if here.worker is not None:
            check_room_to_wait()
        pending = self.post(type, body)
        if not pending.done:
            pending.block()
        if pending.error is not None:
            raise pending.error
        return self._unpack(pending)

    async def ask_async(
        self,
        type: str,
        body: Body,
        *,
        shield: bool = False,
        attachments: Attachments | None = None,
        on_reply: OnReply | None = None,
        on_unsent: Callable[[], object] | None = None,
        on_abandoned: OnReply | None = None,
    ) -> Body:
        """A request that a cancellation interrupts, unless it is a `shield`ed clean-up.

        `on_abandoned` releases what the answer holds, should nobody be waiting for it any more.
        """
        pending = Pending(self._message(type), self._session)
        pending.on_reply, pending.on_abandoned = on_reply, on_abandoned
        pending.expects_streams = attachments is not None
        try:
            token = None if shield else self._interrupted_by(type)
            lower = self._lower if attachments is None else attachments.lower
            payload = self._encode(pending.message, body, lower)
            if attachments is None:
                self._send(pending, payload)
            else:
                attachments.send_with(lambda: self._send(pending, payload))
        except BaseException:
            if on_unsent is not None and not pending.done:
                on_unsent()
            raise
        try:
            await pending.wait(token)
        except BaseException:
            if pending.abandon():
                pending.give_back(pending.value)
            raise
        return self._unpack(pending)

    async def ask_locally(self, type: str, start: Callable[[Pending], Callable[[], None]]) -> Body:
        """A request that we serve ourselves. `start` returns what cancels it."""
        token = self._interrupted_by(type)
        cancel = start(pending := Pending(EXTENDED[type], self._session))
        try:
            await pending.wait(token)
        except BaseException:
            cancel()
            raise
        return self._unpack(pending)

    def _interrupted_by(self, type: str) -> Token | None:
        """The token that interrupts this wait, after raising any signal that is latched."""
        self.check_carrier()
        if self.guard.closed:
            raise self.gone()
        scope = live_scope(self.owner)
        token = scope.token
        if type in _DISPATCHES and scope.suspension is not None:
            raise scope.suspension
        # Code that has been told is cleaning up. It may still report, but starts no new work.
        if token.cancelled and (type in _DISPATCHES or not token.told):
            raise cancellation(token)
        check_room_to_wait()
        return None if token.cancelled and token.told else token

    def _unpack(self, pending: Pending) -> Body:
        reply = pending.value
        if pending.live_values is not None:
            pending.live_values.hand_to_caller(live_scope(self.owner))
        if "ok" in reply:
            body: Body = reply["ok"]
            return body
        error = reply["error"]
        if error["code"] == CANCELLED:
            scope = live_scope(self.owner)
            # Told before it trips, so that the task is not interrupted a second time.
            if not scope.is_root:
                cancellation(scope.token)
            raise cancellation(scope.latch_cancellation(error["message"]))
        if error["code"] == SUSPENDED:
            signal = Suspended(error["message"], error.get("data"))
            live_scope(self.owner).latch_suspension(signal)
            raise signal
        raise Error(error["code"], error["message"], error.get("data"))
