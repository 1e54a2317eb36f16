"""Controllers that log `+` as a call or a stream starts, `-` as it ends, and each inverse."""

import asyncio
import contextlib
import functools
import itertools
import time

import telo_abi as telo
from telo_abi.runtime.concurrency import activity
from telo_abi.runtime.streams import channels

# So that hundreds of stops, of streams that stall, fit in seconds.
activity.GRACE_SECONDS = 0.02
channels.FIRST_CREDIT = 100

limited = telo.controller(
    concurrency=lambda config: config.get("concurrency"),
    queue=lambda config: config.get("queue"),
    timeout=lambda config: config.get("timeout"),
)
batched = telo.batched(max_size=3, max_wait=0.002)


@telo.controller
def probe(inputs, ctx):
    carrier = ctx._instance.carrier
    calls = {call.id: call for call in carrier.calls.every_call()}
    return {
        "counts": carrier.probe(),
        "ids": [id for id, call in calls.items() if call.owner is not carrier.owner],
        "closed": [each.id for each in carrier.every_instance() if each.activity.closed],
    }


@limited
class Threads:
    def __init__(self, ctx):
        self.ctx = ctx

    def init(self):
        for number in range(3):
            self.ctx.sync.defer(functools.partial(self.ctx.log.info, f"undo {number}"))

    @contextlib.contextmanager
    def noting(self, name):
        self.ctx.log.info(f"+ {name}")
        try:
            yield
        finally:
            self.ctx.log.info(f"- {name}")

    def result(self, name, order):
        if order == "fail":
            return telo.Error("ERR_ASKED", "as asked")
        if order in ("stream", "endless"):
            return telo.Stream(self.pieces(name, range(3 if order == "stream" else 10**9)))
        return None

    def pieces(self, name, numbers):
        with self.noting(f"{name}.stream"):
            for _ in numbers:
                yield bytes(50)

    def serve(self, name, order):
        with self.noting(name):
            time.sleep(0.03 if order == "slow" else 0)
            return self.result(name, order)

    def invoke(self, inputs):
        return raised(self.serve(*inputs))


@limited
class Tasks(Threads):
    async def init(self):
        for number in range(3):
            await self.ctx.defer(functools.partial(self.ctx.log.info, f"undo {number}"))

    async def pieces(self, name, numbers):
        with self.noting(f"{name}.stream"):
            for _ in numbers:
                yield bytes(50)

    async def serve(self, name, order):
        with self.noting(name):
            await asyncio.sleep(0.05 if order == "slow" else 0)
            return self.result(name, order)

    async def invoke(self, inputs):
        return raised(await self.serve(*inputs))


@limited
class ThreadBatches(Threads):
    @batched
    def invoke(self, inputs):
        return list(itertools.starmap(self.serve, inputs))


@limited
class TaskBatches(Tasks):
    @batched
    async def invoke(self, inputs):
        return [await self.serve(*each) for each in inputs]


def raised(result):
    if isinstance(result, Exception):
        raise result
    return result
