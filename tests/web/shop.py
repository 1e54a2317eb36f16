"""A FastAPI application, and what the tests make of it."""

import asyncio
import hashlib
import sys
import threading
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from fastapi import BackgroundTasks, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

import telo_abi as telo

USER = ContextVar("user", default=None)
HERE = threading.local()


@dataclass
class Settings:
    backend: telo.Ref | None = None
    fail_at: str | None = None


def create_app(config: Settings, ctx):
    @asynccontextmanager
    async def lifespan(app):
        if config.fail_at == "startup":
            raise ConnectionError("the database is down")
        if config.fail_at == "exit":
            sys.exit(3)
        yield {"pool": "open"}
        ctx.log.info("shut down")
        if config.fail_at == "shutdown":
            raise ConnectionError("the database is down")

    app = FastAPI(lifespan=lifespan)

    @app.get("/where/{name}")
    def where(name: str, q: str, request: Request, response: Response):
        response.set_cookie("a", "1")
        response.set_cookie("b", "2")
        return [name, q, request.url_for("user").path, request.state.pool, request.client.host]

    @app.get("/user")
    async def user():
        return USER.get(), USER.set("ada") and None

    @app.get("/thread")
    def thread():
        HERE.requests = getattr(HERE, "requests", 0) + 1
        return HERE.requests

    @app.get("/ask")
    async def ask(request: Request):
        return await request.scope["telo.config"].backend.invoke()

    @app.get("/ask-in-thread")
    def ask_in_thread(request: Request):
        backend = request.scope["telo.config"].backend
        return [request.scope["telo.ctx"].trace_id, backend.sync.invoke()]

    @app.post("/upload")
    async def upload(request: Request):
        digest = hashlib.sha256()
        try:
            async for piece in request.stream():
                digest.update(piece)
                ctx.log.info("read a piece")
        except ClientDisconnect:
            ctx.log.info("the upload was cut off")
        return digest.hexdigest()

    @app.get("/events")
    def events(fail: bool = False):
        async def produce():
            try:
                yield "data: first\n\n"
                if fail:
                    raise KeyError("vocabulary")
                await asyncio.Event().wait()
            finally:
                ctx.log.info("the events stopped")

        return StreamingResponse(produce(), media_type="text/event-stream")

    @app.get("/poll")
    async def poll(request: Request):
        ctx.log.info("polling")
        while not await request.is_disconnected():
            await asyncio.sleep(0.01)
        ctx.log.info("the client left")

    @app.post("/later", status_code=202)
    def later(tasks: BackgroundTasks):
        async def work():
            ctx.log.info("the background task got %s", await config.backend.invoke())

        tasks.add_task(work)

    @app.get("/broken")
    async def broken(exit: bool = False):
        raise SystemExit(1) if exit else KeyError("a secret")

    return app


Shop = telo.asgi(create_app, factory=True)
