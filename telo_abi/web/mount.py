"""A request that arrives as an invocation, with its body and its response's as streams."""

import asyncio
from dataclasses import dataclass, field
from threading import get_ident
from typing import Any, Self
from urllib.parse import unquote

from telo_abi import codes
from telo_abi.runtime.concurrency.scopes import CURRENT
from telo_abi.runtime.concurrency.scopes import Scope as CallScope
from telo_abi.runtime.concurrency.work import Work
from telo_abi.runtime.errors import TRUNCATED, Cancelled, Error
from telo_abi.runtime.streams.stream import Stream
from telo_abi.web.application import Application
from telo_abi.web.interface import Message, Scope

# Each character of a header or a URL stands for one byte.
_LATIN = "latin-1"


@dataclass
class Request:
    """`url` is the request's target as it was sent, with the prefix and the query."""

    method: str | None = None
    url: str | None = None
    root_path: str = ""
    headers: list[tuple[str, str]] = field(default_factory=list)
    body: Stream | None = None
    scheme: str = "http"
    http_version: str = "1.1"
    client: tuple[str, int] | None = None
    server: tuple[str, int] | None = None


@dataclass
class Response:
    """Sent as soon as the application has begun it."""

    status: int
    headers: list[tuple[str, str]]
    body: Stream


async def respond(application: Application, request: Request) -> Response:
    """The application runs on after this returns, in the call's context while that lasts."""
    scope = _scope_of(request)
    call = CURRENT.get()
    assert call is not None
    exchange = _Exchange(request.body, call, application.loop)
    call.on_end(exchange.close_from_any_thread)
    application.start(scope, exchange.receive, exchange.send, on_end=exchange.finish)
    # Most applications answer within their first step.
    if isinstance(call, Work) and call.task is asyncio.current_task(application.loop):
        await call.skip_turn()
    if (response := await exchange.response()) is None:
        application.ctx.log.error("%s %r got no response", scope["method"], scope["path"])
        return Response(500, [("content-type", "text/plain")], Stream(b"Internal Server Error"))
    return response


def _scope_of(request: Request) -> Scope:
    if request.method is None or request.url is None:
        raise Error(
            codes.ERR_INPUT_INVALID,
            "an application with no `port` is a mount, invoked with a request's `method` and `url`;"
            " to run it as a service, configure a `port`",
        )
    path, _, query = request.url.partition("?")
    try:
        headers = [
            (it.encode(_LATIN).lower(), value.encode(_LATIN)) for it, value in request.headers
        ]
        raw_path, query_string = path.encode(_LATIN), query.encode(_LATIN)
    except UnicodeEncodeError:
        why = "a request's `url` and `headers` are Latin-1; percent-encode anything else"
        raise Error(codes.ERR_INPUT_INVALID, why) from None
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": request.http_version,
        "method": request.method.upper(),
        "scheme": request.scheme,
        "path": unquote(raw_path) if "%" in path or not path.isascii() else path,
        "raw_path": raw_path,
        "query_string": query_string,
        "root_path": request.root_path.rstrip("/"),
        "headers": headers,
        "client": request.client,
        "server": request.server,
    }


class _Exchange:
    """The application's `receive` and `send`, and the source of the response's stream."""

    def __init__(
        self, body: Stream | None, call: CallScope, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._body = body
        self._call: CallScope | None = call
        self._reading: asyncio.Task[None] | None = None
        self._received: Message | None = None
        self._request_ended = False
        self._head: tuple[int, list[tuple[str, str]]] | None = None
        self._pieces: list[bytes] = []
        self._is_streaming = False
        self._response_ended = False
        self._finished = False
        self._closed = False
        self._loop, self._thread = loop, get_ident()
        self._waiting: list[asyncio.Future[None]] = []

    def _change(self) -> "asyncio.Future[None]":
        self._waiting.append(future := self._loop.create_future())
        return future

    def _notify(self) -> None:
        while self._waiting:
            if not (future := self._waiting.pop()).done():
                future.set_result(None)

    def close_from_any_thread(self) -> None:
        """The call has ended, and so has the stream that it returned."""
        if get_ident() == self._thread:
            self.close()
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.close)

    def close(self) -> None:
        """The response is over, whole or not."""
        self._closed, self._call = True, None
        self._pieces.clear()
        if self._reading is not None:
            self._reading.cancel()
        self._notify()

    def finish(self) -> None:
        """The application has returned."""
        self._finished = True
        self._notify()

    async def receive(self) -> Message:
        """Frameworks cancel this freely, so the stream is read by a task that they cannot."""
        while self._received is None:
            if self._closed:
                return {"type": "http.disconnect"}
            if self._reading is None and not self._request_ended:
                if self._body is None or isinstance(whole := self._body._whole(), bytes):
                    self._request_ended, data = True, whole if self._body else b""
                    return {"type": "http.request", "body": data, "more_body": False}
                self._reading = asyncio.create_task(self._read(self._body))
            await self._change()
        message, self._received = self._received, None
        return message

    async def _read(self, body: Stream) -> None:
        try:
            piece = await anext(body, None)
        except (Error, Cancelled, asyncio.CancelledError):
            self._reading = None
            return self.close()
        self._reading, self._request_ended = None, piece is None
        data = piece.encode() if isinstance(piece, str) else piece or b""
        self._received = {"type": "http.request", "body": data, "more_body": piece is not None}
        self._notify()

    async def send(self, message: Message) -> None:
        """Returns when the piece has been taken, which is what slows an application down."""
        expected = "http.response.body" if self._head else "http.response.start"
        if self._response_ended:
            raise RuntimeError(f"{message['type']!r} was sent after the response's end")
        if self._closed:
            # An application may loop on `send` alone, and must not starve the others.
            await asyncio.sleep(0)
            return
        if message["type"] != expected:
            raise RuntimeError(f"expected the ASGI message {expected!r}, not {message['type']!r}")
        if self._head is None:
            pairs = message.get("headers", ())
            headers = [(str(name, _LATIN), str(value, _LATIN)) for name, value in pairs]
            self._head = (int(message["status"]), headers)
            return self._notify()
        if piece := message.get("body"):
            self._pieces.append(bytes(piece))
        self._response_ended = not message.get("more_body")
        self._notify()
        # What the application does after its response must not be cancelled with the call.
        if self._response_ended and not self._is_streaming and self._leave_call():
            return
        while not self._closed and (self._pieces or self._response_ended):
            await self._change()

    def _leave_call(self) -> bool:
        """Go on as if the call were over, which is much cheaper than waiting until it is."""
        if (call := self._call) is None or CURRENT.get() is not call:
            return False
        CURRENT.set(over := CallScope(call.owner, call.context, None))
        over.end()
        return True

    async def response(self) -> Response | None:
        """Waits for its start. None if the application ended without one."""
        while self._head is None and not self._finished:
            if self._closed:
                raise Error(TRUNCATED, "the client left before its request was answered")
            await self._change()
        if self._head is None:
            return None
        if self._response_ended and not self._closed:
            # In one piece, a short body crosses inside the answer.
            return Response(*self._head, Stream(b"".join(self._pieces)))
        self._is_streaming = True
        return Response(*self._head, Stream(self, text=False))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        while not self._pieces:
            if self._response_ended and not self._closed:
                raise StopAsyncIteration
            if self._finished or self._closed:
                raise Error(TRUNCATED, "the response was not completed")
            await self._change()
        self._notify()
        return self._pieces.pop(0)

    async def aclose(self) -> None:
        """The response's stream has ended, or its reader has left."""
        self.close()
