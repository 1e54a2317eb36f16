"""The kernel's end of one carrier instance: ids, correlation, validation and the first cause (§3).

It has two levels. `send_request`, `send_notification`, `send_answer` and `receive` move payloads
unread, and `ask`, `tell` and `serve` deal in bodies. It starts no thread, and never waits.
"""

import functools
import itertools
import threading
import time
from collections.abc import Callable, Container
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from telo_abi.kernel.futures import settle
from telo_abi.protocol.attachments import refuse_live_value
from telo_abi.protocol.link import MAX_ID, VIOLATION, CarrierEnded, Chunk, Link
from telo_abi.protocol.messages import EXTENDED, KERNEL, MESSAGES, Message
from telo_abi.runtime.errors import Body, Error, Violation, failure, refusal_of
from telo_abi.runtime.exchange.exchange import SURELY_FITS, fits, too_large
from telo_abi.runtime.streams.stream import lower_plain
from telo_abi.values._codec import Shape
from telo_abi.values.errors import FrameError
from telo_abi.values.lowering import Lower

# Takes a message, its session, its body and its chunk. For a request it returns the `ok` body or
# a Future of it, or raises `Error`. It raises `Violation` to refuse, and never waits.
Serve = Callable[[Message, str, Body, Chunk | None], "Body | Future[Body] | None"]
# Takes an answer's payload, or the cause if none will come. It may raise `Violation` or
# `FrameError` to refuse the payload, and is then called again with the cause.
OnAnswer = Callable[[bytes | Error], object]


class MessageRecord(NamedTuple):
    """One message, as it crossed."""

    at: float
    from_kernel: bool
    id: int
    type: str
    session: str | None
    payload: bytes
    chunk_length: int

    @property
    def is_response(self) -> bool:
        """Whether it answers a request of the other end's."""
        return self.from_kernel == bool(self.id & 1)


class Endpoint:
    """An `End`, and also a `Link` for a dispatcher in this process. `tap` sees every message."""

    link: Link

    def __init__(self, serve: Serve, first_id: int = 0) -> None:
        self.cause: CarrierEnded | None = None
        self.sessions: set[str] = set()
        # Whoever removes a request from here answers it, so each is answered once.
        self.pending: dict[int, tuple[str, str | None, OnAnswer]] = {}
        self.ids: itertools.count[int] = itertools.count(first_id, 2)
        self.tap: Callable[[MessageRecord], object] | None = None
        self.on_terminated: Callable[[Error], object] = lambda cause: None
        # Given each error that the controller answers with, to add where it was raised.
        self.explain: Callable[[Error], Error] = lambda error: error
        # Whether Session.Extend has been answered.
        self.extended = False
        # Gives what takes the place of a stream or a reference that is attached in a session.
        self.claim: Callable[[str, Body, bytes | None], Any] = lambda _, *it: refuse_live_value(*it)
        self._serve = serve
        self._serving: set[int] = set()
        self._lock = threading.Lock()  # `cause` is set once, by whoever terminates first

    def cause_as_error(self) -> Error:
        """Why the carrier instance ended."""
        assert self.cause is not None
        return Error(self.cause.code, self.cause.message)

    def _note(self, *message: Any, chunk: Chunk | None = None) -> None:
        if self.tap is not None:
            self.tap(MessageRecord._make((time.perf_counter(), *message, len(chunk or b""))))

    def _decode(self, shape: Shape, session: str | None, payload: bytes) -> Any:
        claim = functools.partial(self.claim, session or "") if self.extended else None
        return shape.decode(payload, claim)

    def _encode(self, type: str, session: str | None, body: Body, lower: Lower) -> bytes:
        try:
            payload = EXTENDED[type].request.encode(body, lower, self.extended)
        except FrameError as error:
            raise refusal_of(error, f"the kernel cannot send {type}") from None
        if len(payload) > SURELY_FITS and not fits(MAX_ID, type, session, payload, self.extended):
            raise too_large(type, payload, self.extended)
        return payload

    def ask(
        self, type: str, session: str | None, body: Body, lower: Lower = lower_plain
    ) -> "Future[Body]":
        """The `ok` body, or an `Error`. A body that cannot be sent raises at once."""
        return self.ask_with(type, session, self._encode(type, session, body, lower))

    def ask_with(self, type: str, session: str | None, payload: bytes) -> "Future[Body]":
        """`ask`, for a request that has been encoded."""
        answer: Future[Body] = Future()
        shape = EXTENDED[type].reply
        assert shape is not None

        def take(outcome: bytes | Error) -> None:
            if isinstance(outcome, Error):
                return settle(answer, error=outcome)
            reply = self._decode(shape, session, outcome)
            error = self.explain(Error(**reply["error"])) if "error" in reply else None
            settle(answer, reply.get("ok"), error)

        self.send_request(type, session, payload, take)
        return answer

    def tell(self, type: str, session: str, body: Body, chunk: Chunk | None = None) -> None:
        """Send a notification."""
        self.send_notification(type, session, self._encode(type, session, body, lower_plain), chunk)

    def send_request(
        self,
        type: str,
        session: str | None,
        payload: bytes,
        on_answer: OnAnswer,
        id: int | None = None,
    ) -> int:
        """Returns its id, which a caller may take from `ids` beforehand.

        `on_answer` runs on the thread that brings the answer, perhaps before this returns.
        """
        id = next(self.ids) if id is None else id
        self.pending[id] = (type, session, on_answer)
        # Read after recording, so that either `terminate` finds the request or we find the cause.
        if self.cause is None:
            self._note(True, id, type, session, payload)
            try:
                if (inline := self.link.request(id, type, session, payload, False)) is not None:
                    self.respond(id, type, session, inline)
            except CarrierEnded as cause:
                self.terminate(cause)
        if self.cause is not None and self.pending.pop(id, None) is not None:
            on_answer(self.cause_as_error())
        return id

    def send_notification(
        self, type: str, session: str, payload: bytes, chunk: Chunk | None = None
    ) -> None:
        """Once the carrier is terminal it is dropped: whoever waits has been given the cause."""
        id = next(self.ids)
        if self.cause is None:
            self._note(True, id, type, session, payload, chunk=chunk)
            try:
                self.link.notify(id, type, session, payload, chunk)
            except CarrierEnded as cause:
                self.terminate(cause)

    def send_answer(self, id: int, type: str, session: str, payload: bytes) -> None:
        """Answer a request for which `receive` returned None."""
        self._serving.discard(id)
        if self.cause is None:
            self._note(True, id, type, session, payload)
            with suppress(CarrierEnded):
                self.link.respond(id, type, session, payload)

    def abandon(self, types: Container[str], error: Error) -> None:
        """Fail each `ask` of those types. Their answers are still accepted."""
        for type, _, on_answer in self.pending.copy().values():
            if type in types:
                on_answer(error)

    def terminate(self, cause: CarrierEnded, /) -> None:
        """Record the first cause, and fail every request with it."""
        with self._lock:
            if self.cause is not None:
                return
            self.cause = CarrierEnded(cause.code, cause.message)
        for id in self.pending.copy():
            if asked := self.pending.pop(id, None):
                asked[2](self.cause_as_error())
        self.on_terminated(self.cause_as_error())

    def refuse(self, explanation: str, /) -> CarrierEnded:
        """As `Link.refuse`, for a dispatcher in this process."""
        self.terminate(CarrierEnded(VIOLATION, explanation))
        return self._terminated()

    def _terminated(self) -> CarrierEnded:
        assert self.cause is not None
        return CarrierEnded(self.cause.code, self.cause.message)

    def _refusal(self, explanation: str) -> CarrierEnded:
        self.terminate(self.cause or self.link.refuse(f"the kernel refused {explanation}"))
        return self._terminated()

    def _admit(self, id: int, type: str, session: str | None, is_request: bool) -> Message:
        message = (EXTENDED if self.extended else MESSAGES).get(type)
        if self.cause is not None:
            raise Violation("the carrier instance is terminal")
        if message is None or message.direction == KERNEL:
            raise Violation("no controller sends that type")
        if (message.reply is not None) != is_request:
            raise Violation(f"it is a {'notification' if is_request else 'request'}")
        if not id & 1 or id > MAX_ID or id in self._serving:
            raise Violation("its id is even, too large or outstanding")
        if session not in self.sessions:
            raise Violation(f"no session {session!r} is open")
        return message

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        """Take a controller's notification."""
        self._note(False, id, type, session, payload, chunk=chunk)
        try:
            self.receive(id, self._admit(id, type, session, False), session or "", payload, chunk)
        except (Violation, FrameError) as fault:
            raise self._refusal(f"{type}: {fault}") from None

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, lent: object, /
    ) -> bytes | None:
        """Take a controller's request, and answer at once if that needs no wait."""
        self._note(False, id, type, session, payload)
        try:
            message = self._admit(id, type, session, True)
            self._serving.add(id)
            answer = self.receive(id, message, session or "", payload, None)
        except (Violation, FrameError) as fault:
            raise self._refusal(f"{type}: {fault}") from None
        except Error as error:
            answer = answer_of(message, error)
        if answer is not None:
            self._serving.discard(id)
            self._note(True, id, type, session, answer)
        return answer

    def receive(
        self, id: int, message: Message, session: str, payload: bytes, chunk: Chunk | None
    ) -> bytes | None:
        """Serve a message whose envelope is valid. Override it to pass payloads on unread."""
        body = self._decode(message.request, session, payload)
        if body.get("session", session) != session:
            raise Violation("its body names another session")
        outcome = self._serve(message, session, body, chunk)
        if not isinstance(outcome, Future):
            return None if message.reply is None else answer_of(message, outcome, self.extended)

        def answer(done: "Future[Body]") -> None:
            payload = answer_of(message, done.exception() or done.result(), self.extended)
            self.send_answer(id, message.name, session, payload)

        outcome.add_done_callback(answer)
        return None

    def respond(self, id: int, type: str, session: str | None, payload: bytes, /) -> None:
        """Take a controller's answer."""
        self._note(False, id, type, session, payload)
        asked = self.pending.pop(id, None)
        try:
            if asked is None:
                raise Violation("no request with that id is outstanding")
            if asked[0] != type or asked[1] != session:
                raise Violation(f"that id is a {asked[0]} in session {asked[1]!r}")
            asked[2](payload)
        except (Violation, FrameError) as fault:
            try:
                raise self._refusal(f"the response to {type}: {fault}") from None
            finally:
                if asked is not None and self.cause is not None:
                    asked[2](self.cause_as_error())


def answer_of(
    message: Message, outcome: Body | BaseException | None, extended: bool = False
) -> bytes:
    """The payload that answers a request with an `ok` body, or with a failure."""
    assert message.reply is not None
    try:
        if isinstance(outcome, BaseException):
            return message.reply.encode({"error": failure(outcome)}, lower_plain)
        return message.reply.encode({"ok": outcome or {}}, lower_plain, extended)
    except FrameError as error:
        refusal = refusal_of(error, f"the kernel's answer to {message.name} cannot be sent")
        return message.reply.encode({"error": failure(refusal)})
