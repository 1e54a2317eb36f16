"""Listening on a port: uvicorn, on the event loop that all controllers share."""

import asyncio
import contextvars
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager

import uvicorn

from telo_abi import codes
from telo_abi.runtime.errors import Error
from telo_abi.web.application import Application
from telo_abi.web.interface import Receive, Scope, Send

# Waits for the tasks for as long as a drain may last.
_WaitFor = Callable[[Collection[asyncio.Task[None]]], Awaitable[None]]


class _Config(uvicorn.Config):
    def configure_logging(self) -> None:
        """Even with no `log_config` it would name a level, and logging is the host's to set up."""


class Server:
    """`uvicorn.Server.serve` in its parts, since it takes over signals and exits the process."""

    def __init__(self, address: tuple[str, int], wait_for: _WaitFor, proxies: list[str]) -> None:
        self._address = address
        self._wait_for = wait_for
        self._config = _Config(
            self._serve,
            interface="asgi3",
            lifespan="off",
            log_config=None,
            proxy_headers=bool(proxies),
            forwarded_allow_ips=proxies,
        )
        self._config.load()

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        # uvicorn logs the query that is in its own scope, and a query may hold a token.
        whole, scope["query_string"] = dict(scope), b""
        # A fresh copy, or a request would inherit the variables of the last on its connection.
        await self._context.copy().run(self._start, whole, receive, send)

    def _start(self, scope: Scope, receive: Receive, send: Send) -> asyncio.Task[None]:
        inbound = {
            name.decode(): value.decode("latin-1")
            for name, value in scope["headers"]
            if name in (b"traceparent", b"tracestate")
        }
        label, attributes = scope.get("method", "WEBSOCKET"), {"url.path": scope["path"]}
        span = self._application.ctx.span(label, attributes, **inbound)
        return self._application.start(scope, receive, send, span)

    def _listen(self) -> socket.socket:
        host, port = self._address
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server(self._address, family=family)
        except (OSError, TypeError) as error:
            errno = getattr(error, "errno", None) or 0
            why = os.strerror(errno) if errno > 0 else error
            raise Error(codes.ERR_CANNOT_LISTEN, f"cannot listen on {host}:{port}: {why}") from None
        # Connections inherit it. asyncio sets it only on sockets that it made itself.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    @asynccontextmanager
    async def serving(self, application: Application) -> AsyncIterator[tuple[str, int]]:
        """Yields the address. On the way out it stops listening, and drains."""
        self._application, self._context = application, contextvars.copy_context()
        server = uvicorn.Server(self._config)
        server.lifespan = self._config.lifespan_class(self._config)
        with self._listen() as listener:
            await server.startup([listener])
            # It keeps the Date header current.
            ticking = asyncio.create_task(server.main_loop())
            try:
                yield listener.getsockname()[:2]
            finally:
                ticking.cancel()
                await self._drain(server)

    async def _drain(self, server: uvicorn.Server) -> None:
        closing = asyncio.create_task(server.shutdown())
        await self._wait_for([closing])
        await self._application.cancel()
        closing.cancel()
        # A client that has stopped reading would keep its connection for ever.
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await asyncio.wait([closing])
