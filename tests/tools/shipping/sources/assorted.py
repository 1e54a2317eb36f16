"""One controller for each thing that the command line and generation 3 have to carry."""

import asyncio
import logging
import os
import sys
import threading
from dataclasses import dataclass

import telo_abi as telo

log = logging.getLogger(__name__)


def say(text):
    print(text, file=sys.stderr, flush=True)


@telo.controller
class Echo:
    def __init__(self, config):
        self.config = config

    def invoke(self, inputs):
        print("a stray print", file=sys.stdout if "print" in inputs else sys.stderr)
        log.info("echoing", extra={"keys": len(inputs)})
        log.debug("below the threshold")
        return {"config": self.config, "inputs": inputs}

    def snapshot(self):
        return self.config


@telo.controller
def type_names(inputs):
    return [type(each).__name__ for each in inputs]


@telo.controller
def special(inputs):
    return {
        "bytes": b"\xfb\xff",
        "duration": telo.Duration(90),
        "nan": [float("nan")],
        "stream": telo.Stream(["a", "ñ"]),
        "member": {"text": telo.Stream(["a", "ñ"])},
        "wide": 2**63 - 1,
    }[inputs["which"]]


@telo.controller
def failing(inputs):
    if "crash" in inputs:
        os._exit(7)
    if "code" in inputs:
        raise telo.Error(inputs["code"], "as asked", {"detail": 1})
    return 1 / 0


@telo.controller
class Layers:
    def __init__(self, config, ctx):
        self.fail, self.ctx = config.get("fail"), ctx

    def init(self):
        return telo.Chain().step("first", self.first).step("second", self.second)

    def first(self):
        yield "first's result"
        say("undid first")

    def second(self, given):
        if self.fail == "step":
            raise telo.Error("ERR_STEP", given)
        yield
        say("undid second")
        if self.fail == "inverse":
            raise RuntimeError("the inverse broke")

    async def invoke(self, inputs):
        early = await self.ctx.defer(lambda: say("disposed early"))
        await self.ctx.defer(lambda: say("undid third"))
        await early.dispose()
        return await self.ctx.perform(telo.Chain().step("fourth", self.fourth))

    def fourth(self):
        yield 4
        say("undid fourth")


@telo.controller
class Slow:
    def init(self):
        yield
        say("unwound")

    async def invoke(self, inputs):
        try:
            say("waiting")
            await asyncio.sleep(100)
        finally:
            say("cancelled")


@telo.controller
def stubborn(inputs):
    say("waiting")
    threading.Event().wait(100)


@telo.controller
class Service:
    def run(self, ctx):
        with ctx.hold("serving"):
            say("waiting")
            yield
        say("unwound")


@telo.controller
class Shout:
    async def run(self, ctx):
        await ctx.stdout.write((await ctx.stdin.read()).upper())
        with open(await ctx.module_file("assorted.py")) as file:
            await ctx.stderr.write(file.read(6) + ctx.env("SUFFIX"))


@telo.controller
class Provider:
    def provide(self):
        return {"provided": True}


@telo.function
def add(a: int, b: int):
    return a + b


@telo.controller
async def emitting(inputs, ctx):
    await ctx.emit("ready")


@dataclass
class Access:
    access: telo.Need


@telo.controller
class Careless:
    def __init__(self, config: Access):
        self.access = config.access

    def invoke(self, inputs, ctx):
        token = self.access["token"].reveal()
        ctx.env("HIDDEN")
        log.info("%s has %s", self.access["user"], token)
        log.info("end; A->>B: <b>x</b> %% #1;\n\x1b[2J")
        raise telo.Error("ERR_LEAK", f"refused {token!r}", {token: telo.Url.parse(inputs["url"])})
