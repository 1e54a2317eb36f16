"""Each replica imports this, so it imports little. What happens in one is written to a journal."""

import asyncio
import ctypes
import logging
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import telo_abi as telo


@dataclass
class Config:
    folder: str
    replicas: Any = 1
    concurrency: int | None = 1
    queue: int | None = None
    timeout: float | None = None
    max_calls: int | None = None
    max_memory: float | None = None
    ray: Any = None
    other: telo.Ref | None = None
    greeting: telo.Expr | None = None


CONFIGURED = {
    name: lambda config, name=name: getattr(config, name)
    for name in ("replicas", "concurrency", "queue", "timeout", "max_calls", "max_memory")
} | {"placement": lambda config: config.ray and telo.Ray(**config.ray)}


class Journalled:
    """A file named `fail`, or `fail` and its number, makes a replica's `init` fail."""

    def __init__(self, config: Config, ctx):
        self.config, self.ctx, self.folder = config, ctx, Path(config.folder)
        self.note("constructed")

    def note(self, what):
        with open(self.folder / "journal", "a") as journal:
            journal.write(f"{os.getpid()} {self.ctx.replica} {what}\n")

    def await_file(self, name):
        deadline = time.monotonic() + 60
        while not (self.folder / name).exists() and time.monotonic() < deadline:
            time.sleep(0.005)

    def init(self):
        if (self.folder / "slow start").exists():
            self.note("starting")
            self.await_file("go on")
        if (self.folder / "fail").exists() or (self.folder / f"fail {self.ctx.replica}").exists():
            raise telo.Error("ERR_NO_MODEL", "the model is missing")
        self.note("up")
        yield
        if (self.folder / f"hung clean-up {os.getpid()}").exists():
            self.await_file("never")
        self.note("undone")

    def who(self):
        return {"pid": os.getpid(), "replica": self.ctx.replica}


@telo.controller(**CONFIGURED)
class Worker(Journalled):
    """Its inputs are the name of one of its methods, and that method's arguments."""

    def invoke(self, inputs):
        return getattr(self, inputs[0])(*inputs[1:])

    def snapshot(self):
        return self.who()

    def wait(self, name):
        self.note(f"waits for {name}")
        self.await_file(name)
        return self.who()

    def crash(self, after=None):
        self.note("crashes")
        if after:
            self.await_file(after)
        ctypes.string_at(0)

    def hold_the_gil(self):
        self.note("holds the GIL")
        ctypes.PyDLL(None).sleep(100)

    def ignore_cancellation(self):
        self.await_file("never")

    def await_cancellation(self):
        self.note("awaits cancellation")
        while not self.ctx.token.cancelled:
            time.sleep(0.005)
        self.note(f"cancelled: {self.ctx.token.reason}")
        self.ctx.token.raise_if_cancelled()

    def leak(self, mebibytes):
        self.leaked = b"x" * (mebibytes << 20)
        return self.who()

    def echo(self, value):
        return value

    def shout(self, source):
        return telo.Stream(piece.upper() for piece in source)

    def drip(self, then):
        def pieces():
            yield b"first"
            self.await_file(then)
            yield b"second"

        return {**self.who(), "body": telo.Stream(pieces())}

    def endless(self):
        def pieces():
            try:
                while True:
                    yield b"x" * 65536
            finally:
                self.note("stream closed")

        return telo.Stream(pieces())

    def lose_patience(self):
        sys.modules["telo_abi.runtime.streams.channels"].UNREAD_SECONDS = 0.05

    def use_the_context(self):
        logging.getLogger("shop").debug("quiet")
        logging.getLogger("shop").warning("from a replica")
        with self.ctx.span("working"):
            self.ctx.sync.emit("Worked", self.config.greeting.expand(name="Ada"))
            answer = self.config.other.sync.invoke({"body": telo.Stream(iter([b"a", b"b"]))})
        self.ctx.sync.defer(lambda: self.note("deferred"))
        return answer["body"].sync.read()

    def crash_holding(self):
        self.ctx.sync.enter(self.ctx.hold("busy"))
        with self.ctx.span("doomed"), self.ctx.cancellation():
            self.ctx.sync.detach(lambda: time.sleep(60))
            self.crash()

    def spawn(self):
        return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid

    def read_stdin(self):
        return b"".join(self.ctx.stdin)

    def numbered(self, number, seconds, streams):
        def pieces():
            for _ in range(3):
                time.sleep(seconds)
                yield b"%d;" % number

        self.note(f"call {number}")
        time.sleep(seconds)
        return telo.Stream(pieces()) if streams else number

    def environment(self, name):
        return os.environ.get(name)

    def node(self):
        return sys.modules["ray"].get_runtime_context().get_node_id()


@telo.controller(**CONFIGURED)
class Batched(Journalled):
    @telo.batched(max_size=4, max_wait=0.2)
    def invoke(self, inputs: list[Any]):
        self.note(f"batch of {len(inputs)}")
        if "crash" in inputs:
            self.await_file("go on")
            ctypes.string_at(0)
        if "wait" in inputs:
            self.await_file("go on")
        return [telo.Stream(count()) if it == "stream" else len(inputs) for it in inputs]


class Scorer(telo.Interface, kind="Test.Scorer"):
    async def score(self, vector: list[float]) -> float: ...
    async def wait(self, name: str) -> None: ...


@telo.controller(implements=Scorer, replicas=1)
class Scores(Journalled):
    @telo.batched(max_size=4, max_wait=0.01)
    def score(self, vectors):
        return [sum(vector) for vector in vectors]

    def wait(self, name):
        self.note(f"waits for {name}")
        self.await_file(name)


@telo.controller(replicas=2)
class Provider:
    def provide(self, ctx):
        return os.getpid()


@dataclass
class Row:
    number: int
    vector: list[float]


class Table(telo.Interface, kind="Test.Table"):
    async def total(self, rows: telo.Stream[Row]) -> float: ...
    def scan(self, count: int) -> AsyncIterator[Row]: ...


@telo.controller(implements=Table, replicas=1)
class Rows:
    async def total(self, rows):
        return sum([sum(row.vector) async for row in rows])

    async def scan(self, count):
        for number in range(count):
            await asyncio.sleep(0)
            yield Row(number, [0.5] * 64)


@dataclass
class Wired:
    table: Table


@telo.controller(replicas=1)
async def add_up(inputs, config: Wired):
    return sum([row.number async for row in config.table.scan(inputs)])


@dataclass
class Neighbour:
    other: telo.Ref


@telo.controller
def peek(inputs, config: Neighbour):
    return [config.other.is_local, config.other.local]


@telo.controller
def probe(inputs, ctx):
    return {**ctx._instance.carrier.probe(), "pid": os.getpid()}


async def application(scope, receive, send):
    if scope["type"] == "http":
        body = (await receive())["body"]
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"%d %b" % (os.getpid(), body)})


Mount = telo.asgi(application, replicas=1)
