"""Controllers that use every message through the public API alone, and a kernel that drives them.

Each step waits for the last, so the exchange is always the same.
"""

import asyncio
import functools
import threading
import time
from dataclasses import dataclass

import pytest

import telo_abi as telo
from tests import polling

NUMBER = {"type": "number"}
SCHEMA = {
    "properties": {
        "body": {"x-telo-provides-zone": {"key": "/peer", "atomic": "it is a transaction"}},
        "inside": {"x-telo-requires-zone": "Test.EveryMessage"},
    }
}


@dataclass
class Config:
    peer: telo.Ref
    sum: telo.Expr
    database: telo.Need


class EveryMessage:
    """`invoke` has an `async def` twin, which does the same in a task."""

    teardown_priority = 3

    def __init__(self, config: Config, ctx):
        self.config, self.ctx = config, ctx

    def init(self):
        self.config.database.verify(version="16.2.0")
        return telo.Chain().step("opened", self.open)

    def open(self):
        yield

    def run(self):
        self.ctx.sync.set_status({"ready": True})

    def snapshot(self):
        return {"open": True}

    def provide(self):
        return "provided"

    def call(self, x: int):
        return x + 1

    def plain(self):
        ctx = self.ctx
        ctx.validate(1.5, NUMBER)
        ctx.log.warning("working", extra={"stop": 1})
        return {
            "declared": ctx.declaration("peer")["kind"],
            "schema": ctx.resolve_schema("Number"),
            "decoded": ctx.decode(2.0, NUMBER),
            "sum": self.config.sum.expand(a=1, b=2),
            "env": ctx.env("COLOUR"),
            "password": str(self.config.database["password"]),
            "resolved": ctx.resolve({"kind": "Test.Stub", "name": "peer"}).name,
        }

    def in_zone(self, zone):
        ctx = self.ctx
        assert ctx.require_zone("inside") == ctx.find_zone("inside") == zone
        assert ctx.zones_on(self.config.peer) == [zone]
        return dict(ctx.zones()[0].attributes)

    def invoke(self, inputs):
        ctx, sync = self.ctx, self.ctx.sync
        if "wait" in inputs:
            sync.emit("waiting")
            ctx.token.wait(30)
            ctx.token.raise_if_cancelled()
        if "detach" in inputs:
            return sync.detach(time.sleep, 0.1) and None
        seen = self.plain()
        sync.defer(lambda: None, "deferred").sync.dispose()
        sync.perform(telo.Chain().step("performed", self.open))
        with ctx.hold("busy"), ctx.span("work"), ctx.zone("body") as zone:
            seen["zone"] = self.in_zone(zone)
        with ctx.cancellation(timeout=None) as source:
            source.sync.cancel("enough")
        seen["by name"] = sync.invoke("Test.Stub", "peer", 1)
        seen["by reference"] = self.config.peer.sync.invoke(2)
        sync.run("Test.Stub", "peer")
        seen["ensured"] = sync.ensure({"kind": "Test.Stub", "name": "peer"}).name
        seen["valid"] = bool(sync.compile_schema(NUMBER).check("text"))
        files = sync.module_file("a"), sync.controller_file("a"), sync.native_file("a")
        seen["files"] = [file.path.name for file in files]
        seen["analysis"] = sync.check_manifest("child.yaml").diagnostics[0].code
        child = sync.run_manifest("child.yaml", variables={"n": 1})
        child.sync.started()
        child.sync.cancel("done")
        seen["exit"] = child.sync.wait()
        return seen


class AsyncEveryMessage(EveryMessage):
    async def invoke(self, inputs):
        ctx = self.ctx
        if "wait" in inputs:
            await ctx.emit("waiting")
            await asyncio.sleep(30)
        if "detach" in inputs:
            return await ctx.detach(asyncio.sleep, 0.1) and None
        seen = self.plain()
        await (await ctx.defer(lambda: None, "deferred")).dispose()
        await ctx.perform(telo.Chain().step("performed", self.open))
        async with ctx.hold("busy"), ctx.span("work"), ctx.zone("body") as zone:
            seen["zone"] = self.in_zone(zone)
        async with ctx.cancellation() as source:
            await source.cancel("enough")
        seen["by name"] = await ctx.invoke("Test.Stub", "peer", 1)
        seen["by reference"] = await self.config.peer.invoke(2)
        await ctx.run("Test.Stub", "peer")
        seen["ensured"] = (await ctx.ensure({"kind": "Test.Stub", "name": "peer"})).name
        seen["valid"] = bool((await ctx.compile_schema(NUMBER)).check("text"))
        files = ctx.module_file, ctx.controller_file, ctx.native_file
        seen["files"] = [(await file("a")).path.name for file in files]
        seen["analysis"] = (await ctx.check_manifest("child.yaml")).diagnostics[0].code
        child = await ctx.run_manifest("child.yaml", variables={"n": 1})
        await child.started()
        await child.cancel("done")
        seen["exit"] = await child.wait()
        return seen


@telo.controller
def reader(inputs: telo.Stream):
    with inputs:
        return next(inputs)


@telo.controller
def writer(inputs):
    async def pieces():
        yield b"\x00\xff"
        await asyncio.sleep(30)

    return telo.Stream(pieces())


class Leaky:
    def write(self, record):
        raise OSError("the disk is full")


until = functools.partial(polling.until, seconds=60)


def _child(run):
    run.started()
    assert run.cancelled.wait(20)
    return 3 + run.variables["n"]


def send_every_message(kernel, controller):
    """Checks every outcome, and returns each message as it crossed."""
    passages, lock = [], threading.Lock()

    def record(passage):
        with lock:
            passages.append(passage)

    kernel._state.endpoint.tap = record
    kernel.env, kernel.files = {"COLOUR": "teal"}, {"a": __file__}
    kernel.types["Number"] = NUMBER
    problem = {"code": "UNUSED", "message": "it is unused", "severity": "hint"}
    kernel.manifest("child.yaml", _child, diagnostics=[problem])
    config = {
        "peer": kernel.stub(lambda inputs: [inputs], name="peer"),
        "sum": kernel.expr(lambda a, b: a + b),
        "database": kernel.need({"password": "x"}, sensitive=["password"], version=">=16"),
    }
    with kernel.create(
        controller, config, kind="Test.EveryMessage", schema=SCHEMA
    ).start() as resource:
        assert resource.invoke() == {
            "declared": "Test.Stub",
            "schema": NUMBER,
            "decoded": 2.0,
            "sum": 3,
            "env": "teal",
            "password": "[redacted]",
            "resolved": "peer",
            "zone": {"atomic": "it is a transaction"},
            "by name": [1],
            "by reference": [2],
            "ensured": "peer",
            "valid": False,
            "files": ["every_message.py"] * 3,
            "analysis": "UNUSED",
            "exit": 4,
        }
        assert (resource.status, resource.snapshot()) == ({"ready": True}, {"open": True})
        assert (resource.provide(), resource.call(x=1)) == ("provided", 2)
        waiting = resource.begin({"wait": True})
        until(lambda: kernel.events)
        waiting.cancel("stop")
        with pytest.raises(telo.Error, match="ERR_INVOKE_CANCELLED"):
            waiting.result()
        resource.invoke({"detach": True})
    assert kernel.reverted == ["deferred", "performed", "opened"]
    assert [log["message"] for log in kernel.logs] == ["working"]

    # Each reader leaves before its writer ends, so that no credit races a close.
    def pieces():
        yield b"\xfe"
        assert read.wait(20)

    kernel.credit, kernel.threshold, read = 1, 24, threading.Event()
    assert kernel.start(reader).invoke(telo.Stream(pieces())) == b"\xfe"
    read.set()
    with kernel.start(writer).invoke() as stream:
        assert next(stream) == b"\x00\xff"
    with kernel.start(Leaky, level="warn") as sink:
        sink.write({"message": "lost"})
        sink.flush()
        sink.flush(sync=True)
        assert kernel.drops == {"sink_error": 1}
    kernel.assert_clean()
    kernel.close()
    return passages
