"""A live instance, and the requests that it makes of the kernel."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from telo_abi.concurrency import workers
from telo_abi.concurrency.scopes import RootScope, live_scope
from telo_abi.concurrency.tokens import Token
from telo_abi.concurrency.waiting import cancellation
from telo_abi.effects.inverses import Effects
from telo_abi.errors import (
    CANCELLED,
    SCOPE_CLOSED,
    SUSPENDED,
    Body,
    Error,
    Suspended,
    refusal_of,
)
from telo_abi.exchange.exchange import Pending
from telo_abi.logs.routing import ResourceLog
from telo_abi.protocol.messages import MESSAGES, Message
from telo_abi.streams.channels import Inbound, Outbound
from telo_abi.streams.stream import Outgoing, lower_plain
from telo_abi.values.errors import FrameError

if TYPE_CHECKING:
    from telo_abi.dispatch.sessions import Session
    from telo_abi.loading.descriptions import Entry
    from telo_abi.logs.sinks import SinkQueue

Undo = Callable[[Body], tuple[str, Body]]

_DISPATCHES = {"Dispatch.Invoke", "Dispatch.InvokeResolved", "Dispatch.Run"}

# Guards the making of standard channels.
_lock = threading.Lock()


class Gate:
    """Keeps a handle from being named in a message after the kernel was told it is released."""

    def __init__(self) -> None:
        self.closed = False
        # A sender appends and then reads `closed`; `close` sets it and then reads this.
        self.senders: list[None] = []

    def close(self) -> None:
        self.closed = True
        deadline = time.monotonic() + 1
        while self.senders and time.monotonic() < deadline:
            time.sleep(0.001)


class Instance:
    def __init__(self, session: "Session", creation: Body) -> None:
        self.session = session
        self.dispatcher = session.dispatcher
        self.creation = creation
        self.handle: Body = creation["instance"]
        self.id: str = self.handle["id"]
        self.label = "{kind} {name!r}".format_map(self.handle["ref"])
        self.gate = Gate()
        self.root = RootScope(self)
        self.effects = Effects(self)
        self.log = ResourceLog(self)
        # What Controller.Create builds.
        self.object: Any = None
        self.entries: dict[str, Entry] = {}
        self.sink: SinkQueue | None = None
        self.teardown_priority = 0
        # The standard channels, by purpose, each made on first use (§3.6).
        self._stdin: Inbound | None = None
        self._outputs: dict[str, Outbound] = {}

    def gone(self) -> Error:
        return Error(SCOPE_CLOSED, f"{self.label} has been torn down")

    def standard_input(self) -> Inbound:
        with _lock:
            self._stdin = self._stdin or Inbound(self.session)
            return self._stdin

    def standard_output(self, purpose: str) -> Outbound:
        with _lock:
            if self.gate.closed:
                raise self.gone()
            if purpose not in self._outputs:
                opening = {"purpose": purpose, "instance": self.id}
                self._outputs[purpose] = Outbound(
                    self.session, self.session.channels.mint(), opening
                )
            return self._outputs[purpose]

    def close_standard_channels(self) -> None:
        with _lock:
            stdin, outputs = self._stdin, list(self._outputs.values())
        if stdin is not None:
            stdin.leave(self.gone().message)
        for channel in outputs:
            channel.finish()

    def _encode(self, message: Message, body: Body, lower: Callable[[Any], Any]) -> bytes:
        body["instance"] = self.id
        try:
            return message.request.encode(body, lower)
        except FrameError as error:
            raise refusal_of(error, "cannot send the value") from None

    def send(self, pending: Pending, body: Body) -> None:
        """Send a request without waiting for its answer."""
        if pending.message.name not in _DISPATCHES:
            return self._send(pending, self._encode(pending.message, body, lower_plain))
        outgoing = Outgoing(self.session)
        payload = self._encode(pending.message, body, outgoing.lower)
        outgoing.open()
        try:
            self._send(pending, payload)
        except Error as error:
            outgoing.fail(error)
            raise
        outgoing.start(self, live_scope(self))

    def _send(self, pending: Pending, payload: bytes) -> None:
        gate = self.gate
        gate.senders.append(None)
        try:
            if gate.closed and self.dispatcher.cause is None:
                raise self.gone()
            self.dispatcher.send_request(pending, payload)
        finally:
            gate.senders.pop()

    def tell(self, type: str, body: Body) -> None:
        message = MESSAGES[type]
        payload = self._encode(message, body, lower_plain)
        gate = self.gate
        gate.senders.append(None)
        try:
            if gate.closed:
                raise self.gone()
            self.dispatcher.send_notice(type, self.session.id, payload, None)
        finally:
            gate.senders.pop()

    def ask(self, type: str, body: Body) -> Body:
        """A request that nothing interrupts: §2's synchronous ones."""
        pending = Pending(MESSAGES[type], self.session.id)
        self._check_room()
        self.send(pending, body)
        if not pending.done:
            pending.block()
        if pending.error is not None:
            raise pending.error
        return self._unpack(pending.value)

    async def ask_async(
        self, type: str, body: Body, *, shield: bool = False, undo: Undo | None = None
    ) -> Body:
        """A request that a cancellation interrupts, unless it is a `shield`ed clean-up.

        `undo` names the request that releases what the answer holds, should it be abandoned.
        """
        pending, token = self.prepare(type, shield=shield, undo=undo)
        self.send(pending, body)
        return await self.collect(pending, token)

    def prepare(
        self,
        type: str,
        *,
        shield: bool = False,
        on_reply: Callable[[Body], None] | None = None,
        undo: Undo | None = None,
    ) -> tuple[Pending, Token | None]:
        token = None
        if not shield:
            token = self._admit(type)
            self._check_room()
        pending = Pending(MESSAGES[type], self.session.id)
        pending.on_reply = on_reply
        if undo is not None:
            pending.on_abandoned = lambda ok: self.ask_later(*undo(ok))
        return pending, token

    async def collect(self, pending: Pending, token: Token | None) -> Body:
        try:
            reply = await pending.wait(token)
        except BaseException:
            if pending.abandon():
                pending.give_back(pending.value)
            raise
        return self._unpack(reply)

    def ask_later(self, type: str, body: Body) -> None:
        """A request whose answer nobody needs, sent off this thread, which may be a reader's."""

        def send() -> None:
            try:
                self.send(Pending(MESSAGES[type], self.session.id), body)
            except Error:
                return  # The instance has ended, and the kernel released its handles with it.

        self.dispatcher.workers.submit(self.dispatcher.workers.control, send)

    def _check_room(self) -> None:
        if workers.here.worker is not None:
            self.dispatcher.workers.check_room()

    def _admit(self, type: str) -> Token | None:
        """The token that interrupts this wait, after raising any signal that is latched."""
        if self.dispatcher.cause is not None:
            raise self.dispatcher.lost()
        if self.gate.closed:
            raise self.gone()
        scope = live_scope(self)
        token = scope.token
        if type in _DISPATCHES and scope.suspension is not None:
            raise scope.suspension
        if not token.cancelled:
            return token
        # Code that has been told is cleaning up. It may still report, but starts no new work.
        if type in _DISPATCHES or not token.told:
            raise cancellation(token)
        return None

    def _unpack(self, reply: Body) -> Body:
        if "ok" in reply:
            body: Body = reply["ok"]
            return body
        error = reply["error"]
        if error["code"] == CANCELLED:
            scope = live_scope(self)
            # Told before it trips, so that the task is not interrupted a second time.
            if not isinstance(scope, RootScope):
                cancellation(scope.token)
            raise cancellation(scope.latch_cancellation(error["message"]))
        if error["code"] == SUSPENDED:
            signal = Suspended(error["message"], error.get("data"))
            live_scope(self).latch_suspension(signal)
            raise signal
        raise Error(error["code"], error["message"], error.get("data"))
