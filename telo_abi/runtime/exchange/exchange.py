"""Our requests and notifications, their answers, and the end of a carrier instance (§3)."""

import itertools
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from telo_abi.interpreter.signals import StartThread
from telo_abi.protocol.link import (
    MAX_EXTENDED_LENGTH,
    MAX_FRAME_LENGTH,
    AnswerQueue,
    CarrierEnded,
    Chunk,
    Link,
)
from telo_abi.protocol.messages import Message
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.scopes import Scope
from telo_abi.runtime.concurrency.waiting import Waiter
from telo_abi.runtime.errors import LIMIT, Body, Error, Violation, printable
from telo_abi.values._codec import Shape, encode
from telo_abi.values.errors import FrameError

# The class byte, the meta's length and the envelope's own text.
_FRAMING = 5 + len('{"id":,"payload":,"session":,"type":""}')
# No envelope's other members come near this unless its session's name is enormous.
SURELY_FITS = _SURELY_FITS = MAX_FRAME_LENGTH // 2


def _limit(extended: bool) -> int:
    return MAX_EXTENDED_LENGTH if extended else MAX_FRAME_LENGTH


def fits(id: int, type: str, session: str | None, payload: bytes, extended: bool = False) -> bool:
    """Whether a frame could carry this. The ABI has the same limit, so that they are equal."""
    around = _FRAMING + len(str(id)) + len(type) + len(encode(session))
    return around + len(payload) <= _limit(extended)


def too_large(what: str, payload: bytes, extended: bool = False) -> Error:
    """The error for a payload of ours that does not fit."""
    advice = "" if extended else ", and long lists of numbers as floats: an int takes 30 bytes"
    return Error(
        LIMIT,
        f"{what} takes {len(payload):,} bytes, and with this kernel a message must fit a"
        f" {_limit(extended) >> 20} MiB frame; send large data as a telo.Stream{advice}",
    )


class LiveValues(Protocol):
    """The streams and references that arrive in one answer."""

    def decode(self, shape: Shape, payload: bytes) -> Body: ...

    def hand_to_caller(self, scope: Scope) -> None: ...

    def discard(self) -> None: ...


class Pending(Waiter):
    """A request of ours. Its value is the whole reply: `ok` or `error`."""

    def __init__(self, message: Message, session: str) -> None:
        self.done = False
        self.value: Any = None
        self.error: BaseException | None = None
        self._wake = None
        self.message = message
        self.session = session
        # Runs before the waiter wakes and before the next message is read. May raise `Violation`.
        self.on_reply: Callable[[Body], object] | None = None
        # Gives back what an `ok` holds when nobody is waiting for it any more (law 3).
        self.on_abandoned: Callable[[Body], object] | None = None
        # Whether, without the extension, a string in its answer may name a channel.
        self.expects_streams = False
        self.live_values: LiveValues | None = None
        # For a replica's request: takes the answer's payload, and gives the part that we read.
        self.read_as: Callable[[bytes], bytes] | None = None

    def give_back(self, reply: Body) -> None:
        if self.live_values is not None:
            self.live_values.discard()
        if self.on_abandoned is not None and "ok" in reply:
            self.on_abandoned(reply["ok"])


class Exchange:
    def __init__(
        self,
        link: Link,
        on_terminated: Callable[[], None],
        live_values_in: Callable[[str], LiveValues],
    ) -> None:
        self.link = link
        # Whether the kernel has sent Session.Extend.
        self.extended = False
        self._live_values_in = live_values_in
        self._request = link.request
        self.cause: CarrierEnded | None = None
        self.pending: dict[int, Pending] = {}
        self._ids = itertools.count(1, 2)
        # Called once, after the cause is recorded and our waiters have it.
        self._on_terminated = on_terminated
        self._queue = link if isinstance(link, AnswerQueue) else None
        self._has_sender = False

    def check_arrival(self, id: int, type: str, session: str | None, payload: bytes) -> None:
        """Refuse a payload of the kernel's that does not fit."""
        if not fits(id, type, session, payload, self.extended):
            raise Violation(f"it does not fit a {_limit(self.extended) >> 20} MiB frame")

    def terminated(self) -> CarrierEnded:
        """The cause, as a new exception: one raised on many threads would share a traceback."""
        assert self.cause is not None
        return CarrierEnded(self.cause.code, self.cause.message)

    def lost(self) -> Error:
        """The cause, as authors see it."""
        cause = self.terminated()
        return Error(cause.code, cause.message)

    def refuse(self, explanation: str) -> NoReturn:
        self.terminate(self.cause or self.link.refuse(printable(explanation)))
        raise self.terminated() from None

    def terminate(self, cause: CarrierEnded, /) -> None:
        with STATE:
            if self.cause is not None:
                return
            self.cause = CarrierEnded(cause.code, cause.message)
        for pending in self.pending.copy().values():
            pending.settle(None, self.lost())
        self.pending.clear()
        self._on_terminated()

    def send_request(self, pending: Pending, payload: bytes) -> None:
        """Send, and leave the answer in `pending`."""
        id = next(self._ids)
        message, session = pending.message, pending.session
        type = message.name
        if len(payload) > _SURELY_FITS and not fits(id, type, session, payload, self.extended):
            raise too_large("this request", payload, self.extended)
        self.pending[id] = pending
        # Read after recording, so that either `terminate` finds the waiter or we find the cause.
        if self.cause is None:
            try:
                answer = self._request(id, type, session, payload, message.synchronous)
                if answer is not None:
                    self.respond(id, type, session, answer)
            except CarrierEnded as cause:
                self.terminate(cause)
        if self.cause is not None:
            self.pending.pop(id, None)
            pending.settle(None, self.lost())

    def send_notification(
        self, type: str, session: str, payload: bytes, chunk: Chunk | None
    ) -> None:
        id = next(self._ids)
        if len(payload) > _SURELY_FITS and not fits(id, type, session, payload, self.extended):
            raise too_large("this notification", payload, self.extended)
        if self.cause is None:
            try:
                return self.link.notify(id, type, session, payload, chunk)
            except CarrierEnded as cause:
                self.terminate(cause)
        raise self.lost()

    def send_answer(self, id: int, type: str, session: str | None, payload: bytes) -> None:
        if self.cause is None:
            try:
                self.link.respond(id, type, session, payload)
            except CarrierEnded as cause:
                self.terminate(cause)

    def queue_answer(
        self, id: int, type: str, session: str, payload: bytes, start_thread: StartThread
    ) -> None:
        """`send_answer`, from the event loop when it has more to do and would keep the GIL."""
        queue = self._queue
        if queue is not None and self.cause is None:
            if queue.queue_answer(id, type, session, payload):
                return
            with STATE:
                start, self._has_sender = not self._has_sender, True
            if start:
                try:
                    start_thread("telo-answers", self._send_queued)
                except RuntimeError:
                    self._has_sender = False
        self.send_answer(id, type, session, payload)

    def _send_queued(self) -> None:
        assert self._queue is not None
        try:
            self._queue.send_queued()
        except CarrierEnded as cause:
            self.terminate(cause)
        self._has_sender = False

    def respond(self, id: int, type: str, session: str | None, payload: bytes) -> None:
        if self.cause is not None:
            raise self.terminated()
        # It stays recorded until it is known to be good, so that a refusal wakes its waiter.
        pending = self.pending.get(id)
        try:
            if pending is None:
                raise Violation("no request of ours with that id is outstanding")
            message = pending.message
            if type != message.name or session != pending.session:
                raise Violation(f"that id is our {message.name} in session {pending.session!r}")
            if len(payload) > _SURELY_FITS:
                self.check_arrival(id, type, session, payload)
            assert message.reply is not None
            if pending.read_as is not None:
                payload = pending.read_as(payload)
            if 0 in payload if self.extended else pending.expects_streams:
                pending.live_values = self._live_values_in(pending.session)
                reply = pending.live_values.decode(message.reply, payload)
            else:
                reply = message.reply.decode(payload)
            if pending.on_reply is not None:
                pending.on_reply(reply)
            if self.pending.pop(id, None) is None:
                raise Violation("that request was answered twice")
        except (Violation, FrameError) as fault:
            self.refuse(f"refused the response {id} to {type}: {fault}")
        if not pending.settle(reply):
            pending.give_back(reply)
