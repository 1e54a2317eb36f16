"""The kernel's end of one carrier instance: ids, validation and the first cause (§3)."""

import itertools
import threading
import time
from collections.abc import Callable, Container
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from telo_abi.protocol.link import MAX_ID, Chunk, Link, Severed
from telo_abi.protocol.messages import KERNEL, MESSAGES, Message
from telo_abi.runtime.errors import Body, Error, Violation, failure, refusal_of
from telo_abi.runtime.exchange.exchange import SURELY_FITS, fits, too_large
from telo_abi.runtime.streams.stream import lower_plain
from telo_abi.testing.futures import settle
from telo_abi.values.errors import FrameError
from telo_abi.values.lowering import Lower

SESSION = "s1"

# Takes a message, its session, its body and its chunk. For a request it returns the `ok` body or
# a Future of it, or raises `Error`. It raises `Violation` to refuse, and never waits.
Serve = Callable[[Message, str, Body, Chunk | None], "Body | Future[Body] | None"]


class Crossing(NamedTuple):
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
    """An `End`. `tap` sees every message that crosses."""

    link: Link

    def __init__(self, serve: Serve) -> None:
        self.cause: Severed | None = None
        self.sessions: set[str] = set()
        self.tap: Callable[[Crossing], object] | None = None
        self.on_severed: Callable[[Error], object] = lambda cause: None
        # Given each error that the controller answers with, to add where it was raised.
        self.explain: Callable[[Error], Error] = lambda error: error
        self._serve = serve
        self._ids = itertools.count(0, 2)
        self._pending: dict[int, tuple[Message, str | None, Future[Body]]] = {}
        self._serving: set[int] = set()
        self._lock = threading.Lock()  # `cause` is set once, by whoever severs first

    def cause_as_error(self) -> Error:
        """Why the carrier instance ended, as a test would catch it."""
        assert self.cause is not None
        return Error(self.cause.code, self.cause.message)

    def _note(self, *message: Any, chunk: Chunk | None = None) -> None:
        if self.tap is not None:
            self.tap(Crossing._make((time.perf_counter(), *message, len(chunk or b""))))

    def _encode(self, id: int, type: str, session: str | None, body: Body, lower: Lower) -> bytes:
        try:
            payload = MESSAGES[type].request.encode(body, lower)
        except FrameError as error:
            raise refusal_of(error, f"the test cannot send {type}") from None
        if len(payload) > SURELY_FITS and not fits(id, type, session, payload):
            raise too_large(type, payload)
        return payload

    def ask(
        self, type: str, session: str | None, body: Body, lower: Lower = lower_plain
    ) -> "Future[Body]":
        """The `ok` body, or an `Error`."""
        id = next(self._ids)
        payload = self._encode(id, type, session, body, lower)
        answer: Future[Body] = Future()
        self._pending[id] = (MESSAGES[type], session, answer)
        if self.cause is None:
            self._note(True, id, type, session, payload)
            try:
                if (inline := self.link.request(id, type, session, payload, False)) is not None:
                    self.respond(id, type, session, inline)
            except Severed as cause:
                self.sever(cause)
        if self.cause is not None:
            settle(answer, error=self.cause_as_error())
        return answer

    def tell(self, type: str, session: str, body: Body, chunk: Chunk | None = None) -> None:
        """Once the carrier is terminal it is dropped: whoever waits has been given the cause."""
        id = next(self._ids)
        payload = self._encode(id, type, session, body, lower_plain)
        if self.cause is None:
            self._note(True, id, type, session, payload, chunk=chunk)
            try:
                self.link.notify(id, type, session, payload, chunk)
            except Severed as cause:
                self.sever(cause)

    def abandon(self, types: Container[str], error: Error) -> None:
        """Stop waiting for requests of those types. Their answers are still accepted."""
        for message, _, answer in self._pending.copy().values():
            if message.name in types:
                settle(answer, error=error)

    def sever(self, cause: Severed, /) -> None:
        """Record the first cause, and fail every request with it."""
        with self._lock:
            if self.cause is not None:
                return
            self.cause = Severed(cause.code, cause.message)
        for _, _, answer in self._pending.copy().values():
            settle(answer, error=self.cause_as_error())
        self.on_severed(self.cause_as_error())

    def _refusal(self, account: str) -> Severed:
        self.sever(self.cause or self.link.refuse(f"the kernel refused {account}"))
        first = self.cause_as_error()
        return Severed(first.code, first.message)

    def _receive(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None
    ) -> "Body | Future[Body] | None":
        self._note(False, id, type, session, payload, chunk=chunk)
        message = MESSAGES.get(type)
        try:
            if self.cause is not None:
                raise Violation("the carrier instance is terminal")
            if message is None or message.direction == KERNEL:
                raise Violation("no controller sends that type")
            if not id & 1 or id > MAX_ID or id in self._serving:
                raise Violation("its id is even, too large or outstanding")
            if session is None or session not in self.sessions:
                raise Violation(f"no session {session!r} is open")
            body = message.request.decode(payload)
            if body.get("session", session) != session:
                raise Violation("its body names another session")
            return self._serve(message, session, body, chunk)
        except (Violation, FrameError) as fault:
            raise self._refusal(f"{type}: {fault}") from None

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        """Serve a controller's notification."""
        if type in MESSAGES and MESSAGES[type].reply is not None:
            raise self._refusal(f"{type}: it is a request")
        self._receive(id, type, session, payload, chunk)

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, lent: object, /
    ) -> bytes | None:
        """Serve a controller's request, at once if that needs no wait."""
        if type in MESSAGES and MESSAGES[type].reply is None:
            raise self._refusal(f"{type}: it is a notification")
        try:
            outcome = self._receive(id, type, session, payload, None)
        except Error as error:
            return self._reply(id, type, session, error)
        if not isinstance(outcome, Future):
            return self._reply(id, type, session, outcome)
        self._serving.add(id)

        def answer(done: "Future[Body]") -> None:
            self._serving.discard(id)
            if self.cause is None:
                reply = self._reply(id, type, session, done.exception() or done.result())
                with suppress(Severed):
                    self.link.respond(id, type, session, reply)

        outcome.add_done_callback(answer)
        return None

    def _reply(self, id: int, type: str, session: str | None, outcome: Any) -> bytes:
        shape = MESSAGES[type].reply
        assert shape is not None
        failed = isinstance(outcome, BaseException)
        try:
            reply = {"error": failure(outcome)} if failed else {"ok": outcome or {}}
            payload = shape.encode(reply, lower_plain)
        except FrameError as error:
            refusal = refusal_of(error, f"the test's answer to {type} cannot be sent")
            payload = shape.encode({"error": failure(refusal)})
        self._note(True, id, type, session, payload)
        return payload

    def respond(self, id: int, type: str, session: str | None, payload: bytes, /) -> None:
        """Take a controller's answer."""
        self._note(False, id, type, session, payload)
        try:
            asked = self._pending.get(id)
            if self.cause is not None or asked is None:
                raise Violation("no request with that id is outstanding")
            message, asked_in, answer = asked
            if (message.name, asked_in) != (type, session):
                raise Violation(f"that id is a {message.name} in session {asked_in!r}")
            assert message.reply is not None
            reply = message.reply.decode(payload)
        except (Violation, FrameError) as fault:
            raise self._refusal(f"the response to {type}: {fault}") from None
        self._pending.pop(id, None)
        error = self.explain(Error(**reply["error"])) if "error" in reply else None
        settle(answer, reply.get("ok"), error)
