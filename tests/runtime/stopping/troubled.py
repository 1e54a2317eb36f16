"""Controllers whose trouble must stay their own."""

import asyncio
import contextlib
import contextvars
import dataclasses
import decimal
import logging
import sqlite3
import time
import types
from unittest.mock import patch

import telo_abi as telo
from telo_abi.runtime.concurrency import watchdog
from telo_abi.runtime.streams import channels
from tests.patient_watchdog import REAL_BLOCKED_TICKS
from tests.runtime.stopping.busy import wait_at

tenant = contextvars.ContextVar("tenant", default=None)


def _leave_a_mark():
    found = [tenant.get(), decimal.getcontext().prec]
    tenant.set("someone")
    decimal.getcontext().prec = 3
    return found


@telo.controller
class ThreadMarks:
    def __init__(self, ctx):
        self.ctx = ctx
        _leave_a_mark()

    def init(self):
        _leave_a_mark()

    def invoke(self, inputs):
        if inputs == "stream":
            return telo.Stream((str(_leave_a_mark()) for _ in "x"), text=True)
        if inputs == "detach":
            return self.ctx.sync.detach(lambda: self.ctx.log.info("found %s", _leave_a_mark()))
        return _leave_a_mark()

    def provide(self):
        return _leave_a_mark()

    def call(self):
        return _leave_a_mark()


@telo.controller(concurrency=1)
class TaskMarks(ThreadMarks):
    async def invoke(self, inputs):
        await asyncio.sleep(0)
        return await asyncio.to_thread(super().invoke, inputs) if inputs else _leave_a_mark()

    async def provide(self):
        return _leave_a_mark()


@telo.controller
@telo.batched(max_size=1)
def batch_marks(inputs):
    return [_leave_a_mark()]


@contextlib.contextmanager
def _as_tenant():
    token = tenant.set("entered")
    yield
    tenant.reset(token)


@contextlib.asynccontextmanager
async def _as_tenant_async():
    with _as_tenant():
        yield


@telo.controller
class ThreadResets:
    def init(self, ctx):
        ctx.sync.enter(_as_tenant())

    def invoke(self, inputs, ctx):
        effect = ctx.sync.effect(_as_tenant())
        if inputs == "keep":
            ctx.sync.enter(_as_tenant())
        if inputs == "dispose":
            effect.sync.dispose()
        return tenant.get()


@telo.controller
class TaskResets:
    async def init(self, ctx):
        await ctx.enter(_as_tenant())
        await ctx.enter(_as_tenant_async())

    async def invoke(self, inputs, ctx):
        effect = await ctx.effect(_as_tenant())
        await (effect.dispose() if inputs == "dispose" else ctx.enter(_as_tenant_async()))
        if inputs == "gate":
            await ctx.invoke("Test.Stub", "gate")
        return tenant.get()


class NoInit(telo.Error):
    def __init__(self):
        pass


class NoText(Exception):
    def __str__(self):
        raise SystemExit("no text")


class NoCode(Exception):
    @property
    def code(self):
        raise RuntimeError("no code")


class Sealed(Exception):
    def __getattribute__(self, name):
        raise RuntimeError(f"no {name}")


class Empty(Exception):
    def __len__(self):
        return 0


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    reason: str


def _nested(depth, width):
    error = KeyError("leaf")
    for _ in range(depth):
        error = ExceptionGroup("group", [error] * width + [ValueError()])
    return error


def _caused(length):
    first = error = KeyError(0)
    for number in range(length):
        error.__cause__ = error = KeyError(number)
    error.__cause__ = first
    return first


def _cycle():
    (data := []).append(data)
    return data


AWKWARD = {
    "no init": NoInit,
    "no text": NoText,
    "no code": NoCode,
    "sealed": Sealed,
    "empty": Empty,
    "frozen": lambda: Frozen("cold"),
    "deep group": lambda: _nested(3000, 1),
    "doubling group": lambda: _nested(60, 2),
    "cycle of causes": lambda: _caused(3000),
    "surrogate": lambda: ValueError("\ud800"),
    "enormous": lambda: ValueError("x" * (17 << 20)),
    "exit": lambda: SystemExit(3),
    "interrupt": KeyboardInterrupt,
    "generator exit": GeneratorExit,
    "code of None": lambda: telo.Error(None, None),
    "empty code": lambda: telo.Error("", ""),
    "cyclic data": lambda: telo.Error("ERR_OWN", "mine", _cycle()),
}


def _raise(name):
    if name:
        raise AWKWARD[name]()
    return "fine"


@telo.controller
def raises_in_a_thread(inputs):
    return _raise(inputs)


@telo.controller
async def raises_in_a_task(inputs):
    await asyncio.sleep(0)
    return _raise(inputs)


@telo.controller(concurrency=1)
@telo.batched(max_size=1)
def raises_in_a_batch(inputs):
    return [_raise(inputs[0])]


@telo.controller
def raises_in_a_span(inputs, ctx):
    with ctx.span(str(inputs)):
        return _raise(inputs)


@telo.controller
def raises_in_a_stream(inputs):
    def produce_pieces():
        yield _raise(inputs).encode()

    return telo.Stream(produce_pieces())


@telo.controller
def raises_in_an_async_stream(inputs):
    async def produce_pieces():
        yield _raise(inputs).encode()

    return telo.Stream(produce_pieces())


@telo.controller
class RaisesAside:
    def invoke(self, inputs, ctx):
        with contextlib.suppress(telo.Error):
            ctx.sync.defer(lambda: _raise(inputs)).sync.dispose()
        ctx.sync.detach(_raise, inputs)
        try:
            _raise(inputs)
        except BaseException:
            ctx.log.exception("caught")
        return "fine"


@dataclasses.dataclass
class Node:
    links: list


def _family(node):
    parent = node([])
    links = parent["links"] if isinstance(parent, dict) else parent.links
    links += [node([parent]) for _ in range(100)]
    return parent


def _clique():
    nodes = [[] for _ in range(40)]
    for node in nodes:
        node += nodes
    return nodes


def _doubling():
    value = []
    for _ in range(60):
        value = [value, value]
    return value


EXTRAS = {
    "dicts": lambda: _family(lambda links: {"links": links}),
    "dataclasses": lambda: _family(Node),
    "objects": lambda: _family(lambda links: types.SimpleNamespace(links=links)),
    "clique": _clique,
    "doubling": _doubling,
    "one text many times": lambda: ["x" * 100_000] * 5_000,
}


@telo.controller
def log_extra(inputs, ctx):
    ctx.log.warning(inputs, extra={"awkward": EXTRAS[inputs](), "order": 7})


@dataclasses.dataclass
class Labelled:
    label: str


@telo.controller
def ignores_streams(inputs):
    return None


@telo.controller
async def hints_another_member(inputs: Labelled):
    return None


@telo.controller
def refuses_its_inputs(inputs: int):
    return None


@telo.controller
@telo.batched(max_wait=0)
def batch_ignores_streams(inputs):
    return [None] * len(inputs)


@telo.controller
def ignores_a_result(inputs, ctx):
    ctx.sync.invoke("Test.Stub", "source")


@telo.controller
class Cursors:
    """Its streams stall at their first row, on credit or at a gate."""

    def init(self):
        # At the usual 2 MiB each, this many would have the kernel hold gigabytes.
        usual, channels.FIRST_CREDIT = channels.FIRST_CREDIT, 2
        yield
        channels.FIRST_CREDIT = usual

    def invoke(self, inputs):
        return [telo.Stream(self.rows(inputs.get("gate"))) for _ in range(inputs["count"])]

    def rows(self, gate):
        if gate:
            wait_at(gate)
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            for (row,) in database.execute("values ('abc'), ('def')"):
                yield row.encode()


@telo.controller
class Iterables:
    """A source whose iterator is another object."""

    def __init__(self, ctx):
        self.ctx = ctx

    def init(self):
        yield
        self.ctx.log.info("undo")

    def invoke(self, inputs):
        note = self.ctx.log.info

        class Rows:
            def __iter__(self):
                try:
                    while True:
                        yield bytes(1 << 20)
                finally:
                    note("end")

        class AsyncRows:
            async def __aiter__(self):
                try:
                    while True:
                        yield bytes(1 << 20)
                finally:
                    await asyncio.sleep(0.05)
                    note("end")

        self.stream = telo.Stream(AsyncRows() if inputs == "async" else Rows())
        return self.stream


@telo.controller
async def offloads(inputs, ctx):
    ctx.log.info("offloading")
    await asyncio.to_thread(wait_at, inputs)
    return inputs


@telo.controller
async def blocks_the_loop(inputs):
    with patch.object(watchdog, "BLOCKED_TICKS", REAL_BLOCKED_TICKS):
        if inputs == "politely":
            for _ in range(50):
                await asyncio.sleep(0.005)
        elif inputs == "holding the GIL":
            for _ in range(3):
                sum(range(15_000_000))
                time.sleep(0.005)
        else:
            time.sleep(inputs)  # the blocking line
    logging.getLogger(__name__).info("done")


@telo.controller(concurrency=1)
def traced_dispatcher(inputs, ctx):
    """Returns how many ancestors are still remembered, once its spans have closed."""
    for _ in range(20):
        with ctx.span(), ctx.span():
            ctx.sync.invoke(*inputs["via"][0], {"via": inputs["via"][1:]})
    return len(ctx._instance.shared.dispatching)
