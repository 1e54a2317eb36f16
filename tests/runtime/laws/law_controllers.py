"""Controllers that put the laws to the test. They speak to a test through files and events."""

import asyncio
import contextvars
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import telo_abi as telo


def note(path, line):
    with open(path, "a") as file:
        file.write(f"{line}\n")


def await_file(path):
    deadline = time.monotonic() + 60
    while not os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.02)


@telo.controller
def echo(inputs):
    return inputs


@telo.controller
class Counter:
    count = 0

    def invoke(self, inputs):
        if inputs == "fail":
            raise telo.Error("ERR_ASKED", "as asked", {"count": self.count})
        self.count += 1
        return [self.count, inputs]

    async def snapshot(self):
        return {"count": self.count}


@telo.controller
def probe(inputs, ctx):
    dispatcher = ctx._instance.carrier
    return [dispatcher.probe() for _ in range(3)]


@telo.controller
async def block_the_loop(inputs, ctx):
    ctx.log.info("blocked")
    await_file(inputs)


@telo.controller
def occupy(inputs, ctx):
    ctx.log.info("occupied")
    await_file(inputs)


@telo.controller
class Watcher:
    """It is at work before the rest is blocked."""

    def __init__(self, ctx):
        self.ctx = ctx

    def invoke(self, inputs):
        if inputs == "stream":
            return telo.Stream(bytes(1 << 20) for _ in range(8))
        if inputs == "dispatch":
            return self.ctx.sync.invoke("Test.Stub", "slow")
        self.ctx.log.info("watching")
        self.ctx.token.wait(60)
        self.ctx.token.raise_if_cancelled()


@dataclass
class Deeper:
    deeper: telo.Expr


@telo.controller
class Descent:
    def __init__(self, config: Deeper):
        self.deeper = config.deeper

    def call(self, depth: int):
        return 1 + self.deeper.expand(depth=depth - 1) if depth else 0

    async def invoke(self, inputs):
        return self.deeper.expand(depth=inputs)


@telo.controller
class Journal:
    def __init__(self, config):
        self.path, self.held = config["path"], []

    def write(self, record):
        self.held.append(record["message"])

    def flush(self):
        while self.held:
            note(self.path, self.held.pop(0))


@telo.controller
def park_a_thread(inputs, ctx):
    ctx.log.info("parking")
    if inputs == "kernel":
        ctx.sync.invoke("Test.Stub", "slow")
    elif inputs == "channel":
        next(ctx.stdin)
    else:
        child = ctx.sync.run_manifest("deaf")
        try:
            child.stdin.sync.write(bytes(4 << 20))
        finally:
            child.stdin.close()


@telo.controller
async def park_a_task(inputs, ctx):
    ctx.log.info("parking")
    if inputs == "kernel":
        await ctx.invoke("Test.Stub", "slow")
    elif inputs == "channel":
        await anext(ctx.stdin)
    else:
        child = await ctx.run_manifest("deaf")
        try:
            await child.stdin.write(bytes(4 << 20))
        finally:
            child.stdin.close()


@telo.controller
async def hold(inputs, ctx):
    async with ctx.hold("held"):
        pass


@telo.controller
def chatter(inputs, ctx):
    for number in range(200):
        ctx.log.info("%d", number)
        ctx.stdout.sync.write(b".")


@telo.controller
async def block_in_a_task(inputs, ctx):
    ctx.sync.invoke("Test.Stub", "slow")


@telo.controller
def bad_value(inputs, ctx):
    if inputs == "result":
        return {"rows": [1, {2}]}
    return ctx.sync.emit("event", {"when": object()})


@telo.controller
class Layers:
    def __init__(self, config, ctx):
        self.path, self.ctx = config["path"], ctx

    def init(self):
        for name in ("oldest", "newest"):
            self.ctx.sync.defer(lambda name=name: note(self.path, f"undid {name}"), name)

    def invoke(self, inputs):
        try:
            self.ctx.sync.invoke("Test.Stub", "slow")
        except (telo.Error, telo.Cancelled) as error:
            note(self.path, getattr(error, "code", "cancelled"))


@telo.controller
class Outliver:
    def __init__(self, ctx):
        self.ctx, self.go = ctx, threading.Event()

    async def invoke(self, inputs):
        if inputs == "start":
            self.copy = contextvars.copy_context()
            self.task = asyncio.create_task(self.later())
            return self.ctx.invocation_id
        if inputs == "stream":
            return telo.Stream((str(self.ctx.invocation_id) for _ in "x"), text=True)
        self.go.set()
        return await self.task

    async def later(self):
        await asyncio.to_thread(self.go.wait, 30)
        return [self.ctx.invocation_id, self.ctx.token.cancelled]


def lines_of(path):
    return Path(path).read_text().splitlines()


@telo.controller
def sized(inputs: int):
    return "x" * inputs


@telo.controller
def doubling(inputs: int):
    value = []
    for _ in range(inputs):
        value = [value, value]
    return value


@telo.controller
def write_much(inputs: int):
    return telo.Stream(bytes(inputs))


@telo.controller
def wait_to_be_cancelled(inputs, ctx):
    ctx.token.wait(60)


@telo.controller
class StuckSink:
    def write(self, record, ctx):
        if record == "stick":
            ctx.sync.emit("stuck")
