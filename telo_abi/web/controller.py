"""The controller that `telo.asgi` makes."""

import asyncio
import inspect
import time
import typing
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from telo_abi import codes
from telo_abi.authoring.context import Context
from telo_abi.authoring.definitions import definition
from telo_abi.runtime.errors import INVALID, Error
from telo_abi.web.application import Application, wait
from telo_abi.web.interface import App
from telo_abi.web.lifespan import Lifespan
from telo_abi.web.mount import Request, Response, respond

# Leaves the lifespan's shutdown some of the 10 s that we have once a kernel has gone.
_LEAST_DRAIN_SECONDS = 4.0


@dataclass
class Settings:
    """The part of the configuration that is ours. The application gets all of it."""

    port: int | None = None
    host: str | None = None
    drain_seconds: float | None = None
    trusted_proxies: list[str] | None = None
    # The bridge reads this one, and enforces it.
    max_body_bytes: int | None = None

    def fault(self) -> str | None:
        """What is wrong with these, if anything."""
        if self.port is None and self.host is not None:
            return "`host` needs a `port` to listen on; 0 picks a free one"
        if self.port is not None and not 0 <= self.port <= 65535:
            return "`port` must be from 0 to 65535"
        if self.host == "":
            return "`host` is empty; write 0.0.0.0 to listen on every interface"
        if not (self.drain_seconds or 0) >= 0:
            return "`drainSeconds` must be 0 or more"
        if self.port is None and self.trusted_proxies is not None:
            return "`trustedProxies` needs a `port`; for a mount, set its server's `trustProxy`"
        if self.max_body_bytes is not None and (self.port is not None or self.max_body_bytes < 0):
            return "`maxBodyBytes` is for a mount, and must be 0 or more"
        return None


@dataclass
class Status:
    """Where a service listens."""

    host: str
    port: int


@definition(
    capability=("Telo.Service", "Telo.Mount", "Telo.Invocable"),
    required={"Telo.Service": ["port"]},
    status=Status,
)
class AsgiResource:
    """One application, served on a port of its own or through `invoke`, never both."""

    _application: Application
    # So it may have replicas, though its class has a `run`.
    _telo_may_drop_run = True

    def __init__(self, config: Settings, ctx: Context) -> None:
        if fault := config.fault():
            raise Error(
                codes.ERR_INPUT_INVALID, f"the configuration of {ctx.kind} {ctx.name!r}: {fault}"
            )
        self._settings = config
        self._ctx = ctx
        # A kernel that finds both entry points may take a service for an invocable.
        vars(self)["run" if config.port is None else "invoke"] = None
        if config.port is not None:
            # Loaded on the constructor's worker, so as not to stall the event loop.
            try:
                from telo_abi.web.server import Server
            except ModuleNotFoundError as error:
                if error.name != "uvicorn":
                    raise
                fix = "add `telo-abi[asgi]` to the project's dependencies"
                raise Error(INVALID, f"listening on a port needs uvicorn; {fix}") from None
            address = (config.host or "127.0.0.1", config.port)
            self._server = Server(address, self._wait_for, config.trusted_proxies or [])

    async def _prepare(self, app: App, config: Any) -> None:
        self._application = Application(app, self._ctx, config)
        # A mount is never run.
        if self._settings.port is None:
            await self._ctx.enter(Lifespan(self._application), "started the application")
            await self._ctx.defer(self._drain, "accepting requests")

    async def _wait_for(self, tasks: Collection[asyncio.Task[None]]) -> None:
        """By default, requests have as long as the application's stop gives any call."""
        if self._settings.drain_seconds is not None:
            return await wait(tasks, self._settings.drain_seconds)
        await wait(tasks, _LEAST_DRAIN_SECONDS)
        # Read only now, since a teardown may overtake the news of the stop, on its other socket.
        await wait(tasks, self._ctx._instance.scheduler.stop_deadline - time.monotonic())

    async def _drain(self) -> None:
        await self._wait_for(self._application.requests)
        await self._application.cancel()

    async def run(self) -> None:
        """Listen, until the resource is torn down."""
        ctx, application = self._ctx, self._application
        await ctx.enter(ctx.hold("serving HTTP"))
        await ctx.enter(Lifespan(application), "started the application")
        host, port = await ctx.enter(self._server.serving(application), "accepting requests")
        await ctx.set_status({"host": host, "port": port})

    async def invoke(self, inputs: Request) -> Response:
        """Serve one request that the kernel's own server received."""
        return await respond(self._application, inputs)


def controller_for(app: Callable[..., Any], hint: Any, factory: bool) -> type[Any]:
    """A class of its own for each application, so that `init` can carry the author's hint."""
    asked: list[str] = []
    if factory:
        parameters = inspect.signature(app).parameters
        asked = [name for name in ("config", "ctx") if name in parameters]
        if hint is None and "config" in asked:
            hint = parameters["config"].annotation
            hint = typing.get_type_hints(app)["config"] if isinstance(hint, str) else hint
    else:
        _check(app)

    async def init(self: AsgiResource, config: Any, ctx: Context) -> None:
        made = app
        if factory:
            injectables = {"config": config, "ctx": ctx}
            made = await asyncio.to_thread(app, **{name: injectables[name] for name in asked})
            _check(made)
        await self._prepare(made, config)

    if hint is not None and hint is not inspect.Parameter.empty:
        init.__annotations__ = {"config": hint}
    return type("Asgi", (AsgiResource,), {"init": init, "__module__": __name__})


def _check(app: Any) -> None:
    try:
        inspect.signature(app, follow_wrapped=False).bind("scope", "receive", "send")
    except TypeError:
        raise TypeError(
            f"{app!r} is not an ASGI application, which is called with (scope, receive, send);"
            " for a function that returns one, say factory=True"
        ) from None
    except ValueError:
        return  # A compiled callable need not have a signature.
