"""A span and a deadline for each request, around any ASGI application."""

from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import telo_abi as telo


@dataclass
class Supervised:
    app: ASGIApp
    ctx: telo.Context
    timeout: float

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        span = self.ctx.span(
            scope["method"],
            {"url.path": scope["path"]},
            traceparent=headers.get("traceparent"),
            tracestate=headers.get("tracestate"),
        )

        async def send_and_note(message: Message) -> None:
            if message["type"] == "http.response.start":
                span.attributes["http.response.status_code"] = message["status"]
            await send(message)

        try:
            async with span, self.ctx.cancellation(timeout=self.timeout):
                await self.app(scope, receive, send_and_note)
        except TimeoutError:
            # A response that has begun can only be cut off.
            if "http.response.status_code" in span.attributes:
                raise
            await PlainTextResponse("the deadline passed", status_code=504)(scope, receive, send)
