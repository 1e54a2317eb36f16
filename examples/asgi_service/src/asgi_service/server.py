"""The service: uvicorn, on the event loop that all controllers share."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import uvicorn
from starlette.types import ASGIApp

import telo_abi as telo
from asgi_service.app import create_app
from asgi_service.middleware import Supervised


@dataclass
class ServerConfig:
    port: int
    handler: telo.Ref
    host: str = "127.0.0.1"
    timeout_seconds: float = 30
    drain_seconds: int = 4


@dataclass
class Quote:
    price: float | None = None


@telo.controller
@dataclass
class Server:
    config: ServerConfig
    ctx: telo.Context

    async def run(self) -> None:
        config, ctx = self.config, self.ctx
        await ctx.enter(ctx.hold("serving HTTP"))
        listener = await ctx.enter(listen(config.host, config.port), "bound the port")
        app = Supervised(create_app(self.quote), ctx, config.timeout_seconds)
        await ctx.enter(serving(app, listener, config.drain_seconds), "started uvicorn")
        await ctx.set_status({"port": listener.getsockname()[1]})

    async def quote(self, item: str) -> float | None:
        quote: Quote = await self.config.handler.invoke({"item": item}, returns=Quote)
        return quote.price


def listen(host: str, port: int) -> socket.socket:
    # Left to bind for itself, uvicorn would answer a busy port with a bare `sys.exit`.
    try:
        return socket.create_server((host, port))
    except OSError as error:
        raise telo.Error("ERR_CANNOT_LISTEN", f"{host}:{port}: {error.strerror}") from error


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket, drain: int) -> AsyncIterator[None]:
    """`Server.serve` in its parts, since it takes over signals and never says when it is up."""
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=drain)
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    ticking = asyncio.create_task(server.main_loop())
    try:
        yield
    finally:
        ticking.cancel()
        await server.shutdown([listener])
        # uvicorn cancels the requests that outlast the drain, but does not wait for them to end.
        await asyncio.gather(ticking, *server.server_state.tasks, return_exceptions=True)
