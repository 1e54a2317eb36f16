"""An application's startup and shutdown, as a context manager."""

import asyncio
from typing import Any

from telo_abi import codes
from telo_abi.runtime.errors import Error, public_failure, summary, unwrap
from telo_abi.web.application import Application
from telo_abi.web.interface import Message


class Lifespan:
    """Both happen in one task, which is what a lifespan that opens a task group needs."""

    def __init__(self, application: Application) -> None:
        self._application = application
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        self._awaited = "startup"
        self._error: BaseException | None = None

    async def __aenter__(self) -> None:
        self._task = asyncio.create_task(self._run())
        answer = await self._ask("startup")
        # ASGI takes an exception with no `failed` message to mean that there is no lifespan.
        if answer is None and self._error is not None and self._events.empty():
            message = "the application is taken to have no lifespan, since it raised %s"
            self._application.ctx.log.warning(message, summary(self._error), exc_info=self._error)
        if answer is None:
            self._error = None

    async def __aexit__(self, *exception: object) -> None:
        if await self._ask("shutdown") is None and self._error is not None:
            raise self._failure("")
        await self._end()

    async def _ask(self, event: str) -> Message | None:
        """The application's answer, or None if it ended without one."""
        self._awaited = event
        self._answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._events.put_nowait({"type": f"lifespan.{event}"})
        either: list[asyncio.Future[Any]] = [self._answer, self._task]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            await self._end()
            raise
        answer = self._answer.result() if self._answer.done() else None
        if answer is not None and answer["type"].endswith(".failed"):
            await self._end()
            raise self._failure(answer.get("message", ""))
        return answer

    async def _end(self) -> None:
        if self._task.cancel():
            await asyncio.wait([self._task])

    def _failure(self, message: str) -> Error:
        ctx, what = self._application.ctx, f"the application's {self._awaited}"
        # A framework's own message is a whole traceback, which belongs in the log alone.
        error = self._error or RuntimeError(message.strip())
        if isinstance(error, Error):
            ctx.log.error(f"{what} failed", exc_info=error)
            return error
        body = public_failure(error, what, ctx._instance.report)
        why = f"{what} failed: {body['message']}"
        return Error(codes.ERR_LIFESPAN_FAILED, why, body.get("data"))

    async def _run(self) -> None:
        application = self._application
        scope = {
            "type": "lifespan",
            "asgi": {"version": "3.0", "spec_version": "2.0"},
            "state": application.state,
            **application.additions,
        }
        try:
            await application.app(scope, self._events.get, self._send)
        except (Exception, BaseExceptionGroup, SystemExit) as error:
            self._error = unwrap(error)

    async def _send(self, message: Message) -> None:
        if not message["type"].startswith("lifespan."):
            raise RuntimeError(f"{message['type']!r} is not a lifespan's message")
        # A lifespan whose background task fails says so unasked, and raises: see `__aexit__`.
        if not self._answer.done():
            self._answer.set_result(message)
        elif message["type"].endswith(".failed"):
            text = message.get("message", "")
            self._application.ctx.log.error("the application's lifespan failed: %s", text)
