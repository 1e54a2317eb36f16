"""One resource's application, and the requests that it has in flight."""

import asyncio
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from telo_abi.authoring.context import Context
from telo_abi.authoring.regions import Span
from telo_abi.runtime.errors import Error, cancellation_text, is_cancellation, unwrap
from telo_abi.web.interface import App, Message, Receive, Scope, Send

# How long a cancelled request has for its `finally` blocks.
_CLEAN_UP_SECONDS = 0.5
# How the names of the exceptions begin by which Starlette and uvicorn say that a client has left.
_CLIENT_LEFT = ("ClientDisconnect", "WebSocketDisconnect")

_Ended = Callable[["asyncio.Task[None]"], None]


class Application:
    """Runs each request as a task of its own, which lasts until its background work has ended."""

    def __init__(self, app: App, ctx: Context, config: Any) -> None:
        self.app = app
        self.ctx = ctx
        # What the lifespan leaves for the requests.
        self.state: dict[str, Any] = {}
        self.additions: dict[str, Any] = {"telo.ctx": ctx, "telo.config": config}
        # Kept, since before Python 3.12 each look at the running loop is a system call.
        self.loop: asyncio.AbstractEventLoop = asyncio.get_running_loop()
        self.requests: dict[asyncio.Task[None], Scope] = {}

    def start(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        span: Span | None = None,
        on_end: Callable[[], None] = lambda: None,
    ) -> asyncio.Task[None]:
        """Begin a request. Its failure is logged, and is a 500 unless the response has begun."""
        scope.update(self.additions, state=self.state.copy())

        def ended(task: asyncio.Task[None]) -> None:
            del self.requests[task]
            on_end()

        task = self.loop.create_task(self._serve(scope, receive, send, span, ended))
        self.requests[task] = scope
        task.add_done_callback(ended)
        return task

    async def _serve(
        self, scope: Scope, receive: Receive, send: Send, span: Span | None, ended: _Ended
    ) -> None:
        has_begun = False

        async def send_and_note(message: Message) -> None:
            nonlocal has_begun
            await send(message)
            has_begun = True
            if span is not None and "status" in message:
                span.attributes["http.response.status_code"] = int(message["status"])

        try:
            if span is None:
                await self.app(_traced(scope), receive, send_and_note)
            else:
                async with span:
                    await self.app(_traced(scope), receive, send_and_note)
        except BaseException as error:
            if isinstance(error, GeneratorExit):
                raise
            cause = unwrap(error)
            stopped = is_cancellation(cause) or type(cause).__name__.startswith(_CLIENT_LEFT)
            if not stopped:
                self.ctx.log.error("%s failed", _describe(scope), exc_info=error)
            with suppress(OSError, RuntimeError, Error):
                if not has_begun:
                    await _refuse(scope, send, HTTPStatus(503 if stopped else 500))
                elif scope["type"] == "websocket":
                    await send({"type": "websocket.close", "code": 1011})
        else:
            # Now, which spares the loop a callback. An eager task has been given none yet.
            if (task := asyncio.current_task(self.loop)) and task.remove_done_callback(ended):
                ended(task)

    async def cancel(self) -> None:
        """End the requests that are left, naming them."""
        if not self.requests:
            return
        self.ctx.log.warning("cancelling what outlasted the drain: %s", self._names())
        for task in self.requests:
            task.cancel(cancellation_text("the application is stopping"))
        await wait(self.requests, _CLEAN_UP_SECONDS)
        if self.requests:
            self.ctx.log.warning("still running after being cancelled: %s", self._names())

    def _names(self) -> str:
        names = list(map(_describe, self.requests.values()))
        return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if names[10:] else "")


async def wait(tasks: Collection[asyncio.Task[None]], seconds: float) -> None:
    """Give the tasks that long to end."""
    if tasks:
        await asyncio.wait(list(tasks), timeout=seconds)


def _traced(scope: Scope) -> Scope:
    if telemetry := sys.modules.get("telo_abi.runtime.telemetry"):
        scope["headers"] = telemetry.enter_request(scope["headers"])
    return scope


async def _refuse(scope: Scope, send: Send, status: HTTPStatus) -> None:
    text, kind = status.phrase.encode(), "websocket.http" if scope["type"] != "http" else "http"
    headers = [(b"content-type", b"text/plain"), (b"content-length", b"%d" % len(text))]
    await send({"type": f"{kind}.response.start", "status": status.value, "headers": headers})
    await send({"type": f"{kind}.response.body", "body": text})


def _describe(scope: Scope) -> str:
    return f"{scope.get('method', 'WEBSOCKET')} {scope['path']!r}"
