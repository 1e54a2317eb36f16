"""Controllers that do as their inputs say, and log each step. A gate holds them until it opens."""

import asyncio
import functools
import logging
import threading
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from dataclasses import dataclass

import telo_abi as telo

_gates = {}
_gates_lock = threading.Lock()
BLOCK = bytes(1 << 20)


def gate(name):
    with _gates_lock:
        if name not in _gates:
            _gates[name] = Future()
            _gates[name].set_running_or_notify_cancel()
            if "*" in _gates:
                _gates[name].set_result(None)
        return _gates[name]


@telo.function
def backstage(ctx, open=(), reset=False):
    for name in ["*", *_gates.copy()] if "*" in open else open:
        if not gate(name).done():
            gate(name).set_result(None)
    if reset:
        _gates.clear()
    return ctx._instance.carrier.probe()


def wait_at(name, ctx=None):
    """With a `ctx`, a cancellation ends the wait."""
    woken = threading.Event()
    gate(name).add_done_callback(lambda _: woken.set())
    if ctx is not None:
        ctx.token.on_cancel(woken.set)
    woken.wait(90)
    if ctx is not None:
        ctx.token.raise_if_cancelled()


async def await_at(name, deaf=False):
    opened = asyncio.wrap_future(gate(name))
    while deaf and not opened.done():
        with suppress(asyncio.CancelledError):
            await asyncio.shield(opened)
    await opened


def setting(name, default=None):
    return lambda config: config.get(name, default)


limited = telo.controller(
    concurrency=setting("concurrency"), queue=setting("queue"), timeout=setting("timeout")
)
batched = telo.batched(max_size=setting("size", 4), max_wait=setting("wait", 60))


@dataclass
class Order:
    id: str = ""
    gate: str | None = None
    # It takes no notice of a cancellation.
    deaf: bool = False
    # It waits inside a span.
    traced: bool = False
    # Its answer is a stream, which waits at the gate or, with none, never ends.
    stream: bool = False
    # The kinds and names of the resources that the call passes through.
    via: tuple[tuple[str, str], ...] = ()


class _Noting:
    def __init__(self, config, ctx):
        self.config, self.ctx, self.note = config, ctx, ctx.log.info

    def span(self, order):
        return self.ctx.span(order.id) if order.traced else nullcontext()


@limited
class Threads(_Noting):
    def init(self):
        for name in ("older", "newer"):
            self.ctx.sync.defer(functools.partial(self.note, f"undo {name}"), name)
        if self.config.get("deferred") and not hasattr(self, "tried"):
            self.tried = True
            raise telo.Error("ERR_LOCAL_REF_PENDING", "not yet")

    def invoke(self, order: Order):
        if order.stream:
            return telo.Stream(self.pieces(order))
        self.note(f"start {order.id}")
        try:
            if order.gate:
                with self.span(order):
                    wait_at(order.gate, None if order.deaf else self.ctx)
            if order.via:
                return self.ctx.sync.invoke(*order.via[0], {"id": order.id, "via": order.via[1:]})
            return order.id
        finally:
            self.note(f"end {order.id}")

    def pieces(self, order):
        self.note(f"start {order.id}")
        try:
            while not order.gate:
                yield BLOCK
            yield b"first"
            wait_at(order.gate, None if order.deaf else self.ctx)
            yield b"last"
        finally:
            self.note(f"end {order.id}")

    def provide(self):
        self.note("start provide")
        return "provided"


@limited
class Tasks(_Noting):
    async def init(self):
        for name in ("older", "newer"):
            await self.ctx.defer(functools.partial(self.note, f"undo {name}"), name)
        if self.config.get("deferred") and not hasattr(self, "tried"):
            self.tried = True
            raise telo.Error("ERR_LOCAL_REF_PENDING", "not yet")

    async def invoke(self, order: Order):
        if order.stream:
            return telo.Stream(self.pieces(order))
        self.note(f"start {order.id}")
        try:
            if order.gate:
                async with self.span(order):
                    await await_at(order.gate, order.deaf)
            if order.via:
                return await self.ctx.invoke(*order.via[0], {"id": order.id, "via": order.via[1:]})
            return order.id
        finally:
            self.note(f"end {order.id}")

    async def pieces(self, order):
        self.note(f"start {order.id}")
        try:
            while not order.gate:
                yield BLOCK
            yield b"first"
            await await_at(order.gate, order.deaf)
            yield b"last"
        finally:
            self.note(f"end {order.id}")

    async def provide(self):
        self.note("start provide")
        return "provided"


_SHAPES = {
    "short": lambda results: results[1:],
    "long": lambda results: results * 2,
    "none": lambda results: None,
    "set": set,
    "mapping": dict.fromkeys,
    "raise": lambda results: 1 / 0,
}


def _results(orders):
    special = {"coded": telo.Error("ERR_OWN", "mine"), "plain": KeyError("k"), "unsendable": {1}}
    results = [
        telo.Stream(it.id) if it.stream else special.get(it.id, it.id) for it in orders
    ]  # fmt: skip
    return _SHAPES.get(orders[0].id, list)(results)


@limited
class ThreadBatches(Threads):
    @batched
    def invoke(self, orders: list[Order]):
        ids = " ".join(order.id for order in orders)
        self.note(f"start {ids}")
        try:
            if (first := orders[0]).gate:
                wait_at(first.gate, None if first.deaf else self.ctx)
            if first.via:
                self.ctx.sync.invoke(*first.via[0], {"id": first.id, "via": first.via[1:]})
            return _results(orders)
        finally:
            self.note(f"end {ids}")


@limited
class TaskBatches(Tasks):
    @batched
    async def invoke(self, orders: list[Order]):
        ids = " ".join(order.id for order in orders)
        self.note(f"start {ids}")
        try:
            if (first := orders[0]).gate:
                await await_at(first.gate, first.deaf)
            if first.via:
                await self.ctx.invoke(*first.via[0], {"id": first.id, "via": first.via[1:]})
            return _results(orders)
        finally:
            self.note(f"end {ids}")


@telo.controller
class FailingRun(Threads):
    def run(self):
        self.ctx.sync.defer(functools.partial(self.note, "undo run"), "run")
        raise telo.Error("ERR_RUN", "it failed")


@telo.controller
class FailingChain(Tasks):
    def run(self):
        return telo.Chain().step("run", self.first).step("fails", self.second)

    async def first(self):
        yield
        self.note("undo run")

    async def second(self):
        raise telo.Error("ERR_RUN", "it failed")


@telo.controller
class Disposer(Threads):
    def provide(self):
        self.ctx.sync.defer(functools.partial(self.note, "undo early"), "early").sync.dispose()


@telo.controller
class Service(Tasks):
    async def run(self):
        await self.ctx.defer(functools.partial(self.note, "undo run"), "run")
        await self.invoke(Order("run", "never"))


@telo.controller
class Detacher(Threads):
    def invoke(self, inputs):
        for _ in range(inputs.get("count", 1)):
            self.ctx.sync.detach(self.upload if inputs.get("upload") else self.work)

    def work(self):
        wait_at("detached")

    def upload(self):
        self.ctx.sync.invoke(
            "Test.Stub", "store", telo.Stream(self.pieces(Order("up", "detached")))
        )


@telo.controller
class Releaser(Detacher):
    """What it has detached ends only once an inverse tells it to."""

    def __init__(self, config, ctx):
        super().__init__(config, ctx)
        ctx.sync.defer(lambda: gate("detached").set_result(None), "the signal to stop")


@telo.controller
class Journal:
    """Three inverses, which write to a file. The middle one may be slow."""

    def __init__(self, config, ctx):
        self.path, self.seconds, self.ctx = config["path"], config.get("seconds", 0), ctx

    def init(self):
        for name in ("oldest", "middle", "newest"):
            self.ctx.sync.defer(functools.partial(self.undo, name), name)

    def undo(self, name):
        if name == "middle" and self.seconds:
            threading.Event().wait(self.seconds)
        self.write_down(name)

    def write_down(self, line):
        with open(self.path, "a") as file:
            file.write(f"{self.ctx.name} {line}\n")

    def invoke(self, inputs):
        self.write_down("start")
        self.ctx.log.info("start")
        self.ctx.token.wait(60)
        self.write_down("end")


@telo.controller
class AsyncJournal(Journal):
    async def init(self):
        for name in ("oldest", "middle", "newest"):
            await self.ctx.defer(functools.partial(self.undo, name), name)

    async def undo(self, name):
        await asyncio.sleep(self.seconds if name == "middle" else 0)
        self.write_down(name)

    async def invoke(self, inputs):
        self.write_down("start")
        self.ctx.log.info("start")
        try:
            await asyncio.sleep(60)
        finally:
            self.write_down("end")


@telo.controller
class Hung:
    def init(self):
        yield
        logging.getLogger(__name__).info("hanging")
        gate("inverse").result(90)


@telo.controller
class Healthy:
    def init(self):
        thread = threading.get_ident()
        yield
        assert threading.get_ident() == thread


@telo.controller
class RotatingSink:
    def __init__(self, ctx):
        self.ctx, self.file = ctx, None

    def write(self, record):
        if self.file is not None:
            self.file.sync.dispose()
        self.file = self.ctx.sync.defer(lambda: None, record["message"])


@telo.controller
async def runs(inputs, ctx):
    await ctx.run(*inputs)


@telo.controller
class Job:
    def run(self, ctx):
        thread = threading.get_ident()
        ctx.sync.defer(lambda: ctx.log.info("same thread: %s", threading.get_ident() == thread))
