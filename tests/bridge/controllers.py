"""Controllers that the bridge's tests run, under the stand-in and under a real kernel."""

import asyncio
import dataclasses
import datetime
import hashlib
import logging
import os
import signal
import sys
import time
from collections.abc import AsyncIterator
from typing import Any

import telo_abi as telo

log = logging.getLogger(__name__)
STATE = {"notes": [], "attempts": 0}
MEBIBYTE = bytes(range(256)) * 4096


def note(text):
    STATE["notes"].append(text)
    print(text, flush=True)


@telo.controller
def Echo(inputs):
    return inputs


@telo.controller
class Probe:
    """Each input names a method, and gives its arguments."""

    def __init__(self, config, ctx):
        self.config, self.ctx = config, ctx

    async def invoke(self, inputs):
        arguments = dict(inputs.get("sent", inputs))
        return {"value": await getattr(self, "_" + arguments.pop("op"))(**arguments)}

    def ref(self, slot="target"):
        return self.ctx.resolve(self.config[slot])

    async def _state(self):
        return {**STATE, "pid": os.getpid(), "python": sys.executable}

    async def _describe(self, value):
        return {key: repr(each) for key, each in value.items()}

    async def _config(self):
        return await self._describe(self.config)

    async def _values(self):
        return {
            "int": 2**63 - 1,
            "uint": telo.UInt(2**64 - 1),
            "bytes": b"\xfb\xff",
            "at": datetime.datetime(1969, 12, 31, 23, 59, 59, 123456, datetime.UTC),
            "for": datetime.timedelta(seconds=-1.5),
            "map": {1: "one"},
        }

    async def _url(self, given=None):
        return [telo.Url.parse("https://example.com/a"), type(given).__name__]

    async def _own_source(self):
        async with self.ctx.cancellation():
            return await self.ref().invoke({})

    async def _clashing_keys(self):
        return {1: "int", "1": "text"}

    async def _refuse(self):
        raise telo.Error("ERR_NOBODY", "nobody to greet", {"asked": 2})

    async def _panic(self):
        raise RuntimeError(f"cannot use {__file__}")

    async def _die(self):
        os.kill(os.getpid(), signal.SIGKILL)

    async def _wait(self):
        try:
            await self.ctx.emit("waiting")
            note("waiting")
            await asyncio.sleep(60)
        finally:
            note(f"cancelled: {self.ctx.token.reason}")

    async def _dispatch(self, inputs):
        try:
            return await self.ref().invoke(inputs)
        except telo.Error as error:
            return [error.code, error.message, error.data]

    async def _forward(self, inputs):
        return await self.ref().invoke(inputs)

    async def _by_name(self, kind, name):
        return await self.ctx.invoke(kind, name, {"n": 1})

    async def _run(self, slot="target"):
        await self.ref(slot).run()

    async def _reference(self):
        ref = self.ref()
        local = type(ref.local).__name__ if ref.is_local else None
        return [ref.name, sorted(ref.entry_points), local]

    async def _ensure(self):
        made = await self.ctx.ensure({"kind": "Js.Inline", "answer": 42}, name="inline")
        declared = self.ctx.declaration(self.ctx.name)
        return [await made.invoke(), declared["metadata"]["name"], self.ctx.declaration("nobody")]

    async def _expand(self, pointer, scope):
        return self.ctx.expand(pointer, **scope)

    async def _expand_values(self):
        return self.ctx.expand("/typed", inputs=await self._values())

    async def _price(self):
        return self.ctx.expand("/price", inputs={"count": 20, "name": "Ada"})

    async def _give_up(self):
        try:
            async with self.ctx.cancellation(timeout=0.05):
                await self.ref().invoke({"op": "wait"})
        except TimeoutError:
            return "timed out"

    async def _span(self):
        parent = f"00-{'b' * 32}-{'c' * 16}-01"
        async with self.ctx.span("work", {"n": 1}, traceparent=parent) as span:
            span.attributes["rows"] = 2
            return span.trace_id

    async def _zone(self):
        async with self.ctx.zone("target"), self.ctx.cancellation():
            inside = [each.attributes for each in self.ctx.zones()]
            return [inside, await self.ref().invoke({"op": "zones"})]

    async def _zones(self):
        return [each.kind for each in self.ctx.zones()]

    async def _require_zone(self):
        return [self.ctx.find_zone("target"), self.ctx.require_zone("target")]

    async def _schemas(self):
        schema = {"type": "object", "required": ["x"], "minProperties": 0}
        validator = await self.ctx.compile_schema(schema)
        self.ctx.validate({"x": 1}, schema)
        issues = [list(each) for each in validator.check({}).issues]
        return [bool(validator.check({"x": 1})), issues]

    async def _validate(self):
        self.ctx.validate({}, {"type": "object", "required": ["x"]})

    async def _resolve_schema(self, name):
        return self.ctx.resolve_schema(name)

    async def _decode(self):
        return self.ctx.decode("aGk=", {"x-telo-type": "Telo.Bytes"})

    async def _need(self):
        need = self.ctx.need("/storage")
        need.verify(version="3.1.0")
        return need["path"]

    async def _file(self, which):
        return (await getattr(self.ctx, f"{which}_file")("a.txt")).uri

    async def _env(self, name):
        return [self.ctx.env(name), os.environ.get(name)]

    async def _log(self):
        log.debug("quiet")
        log.warning("loud", extra={"n": 1})

    async def _emit(self):
        await self.ctx.emit("ping", {"n": 1})

    async def _detach(self):
        async def later():
            await asyncio.sleep(0.05)
            note("detached")
            raise telo.Error("ERR_LATE", "it failed late")

        await self.ctx.detach(later)

    async def _dispose(self):
        effect = await self.ctx.defer(lambda: note("disposed"))
        await effect.dispose()
        return await self.ctx.perform(telo.Chain().step("one", lambda: 1).step("two", float))

    async def _say(self, text):
        await self.ctx.stdout.write(text)

    async def _shout(self):
        await self.ctx.stdout.write((await self.ctx.stdin.read()).upper())

    async def _child(self, source, cancel=False, variables=None):
        child = await self.ctx.run_manifest(source, env={"WHO": "me"}, variables=variables)
        if cancel:
            await child.cancel()
        return [await child.stdout.read(), await child.stderr.read(), await child.wait()]

    async def _check(self, source):
        return [each.code for each in (await self.ctx.check_manifest(source)).diagnostics]

    async def _send_endless(self):
        await self.ref().invoke({"body": mebibytes({"mebibytes": 1000})})

    async def _relay(self):
        text = telo.Stream(["é", "!"], text=True)
        answer = await self.ref().invoke({"body": text}, returns=dict[str, telo.Stream])
        return await answer["body"].read()


def mebibytes(inputs):
    def chunks():
        try:
            yield
            for made in range(int(inputs["mebibytes"])):
                STATE["made"] = made + 1
                yield MEBIBYTE
            if inputs.get("fail"):
                raise telo.Error("ERR_CUT", "cut short")
        finally:
            STATE["notes"].append("producer ended")

    # A reader may leave before the first pull, and only a started generator runs its `finally`.
    next(source := chunks())
    return telo.Stream(source)


@telo.controller
def Produce(inputs):
    return {"output": mebibytes(inputs)}


@dataclasses.dataclass
class Upload:
    body: telo.Stream
    limit: int = 2**40


@telo.controller
def Consume(inputs: Upload):
    digest, size = hashlib.sha256(), 0
    for chunk in inputs.body:
        digest.update(chunk)
        if (size := size + len(chunk)) >= inputs.limit:
            break
    return {"size": size, "sha256": digest.hexdigest()}


@dataclasses.dataclass
class Items:
    input: telo.Stream[Any]


@telo.controller
def Relay(inputs: Items):
    return {"output": telo.Stream(item for item in inputs.input)}


@telo.controller
def Count(inputs):
    def items():
        yield from inputs.get("first", ())
        for made in range(int(inputs["count"])):
            STATE["made"] = made
            yield {"n": made}
        if inputs.get("fail"):
            raise telo.Error("ERR_CUT", "cut short", {"left": 1})

    return {"output": telo.Stream(items(), text=inputs.get("text", False))}


@dataclasses.dataclass
class Either:
    body: telo.Stream | str
    text: str = ""


@telo.controller(concurrency=1)
async def Read(inputs: Either):
    if isinstance(inputs.body, str):
        return {"text": inputs.body}
    STATE["notes"].append("upload arrived")
    return {"text": (await inputs.body.read()).decode()}


@dataclasses.dataclass
class Referral:
    target: telo.Ref


@telo.controller
async def Refer(inputs: Referral):
    return {"result": await inputs.target.invoke({}), "target": inputs.target}


class Ledger(telo.Interface, kind="Books.Ledger"):
    async def look_up(self, key: str = "all", limit: int = 10, extra: Any = None) -> Any: ...

    def scan(self, count: int) -> AsyncIterator[int]: ...

    @telo.method(required=False, signal_at=(0, "signal"), context_at=2)
    async def wait(self, options: dict[str, Any]) -> Any: ...

    @telo.method(required=False)
    async def audit(self) -> Any: ...


@telo.controller(implements=Ledger)
class Book:
    def look_up(self, key, limit, extra):
        return [key, limit, extra]

    def scan(self, count):
        STATE["notes"].append("scanning")
        yield from range(count)

    async def wait(self, options, ctx):
        try:
            await ctx.emit("waiting", options)
            await asyncio.sleep(60)
        finally:
            STATE["notes"].append(f"cancelled: {ctx.token.reason}")


@dataclasses.dataclass
class Books:
    ledger: Ledger


@telo.controller(implements=Ledger)
class Clerk:
    """Passes each call on to another ledger."""

    def __init__(self, config: Books):
        self.ledger = config.ledger

    async def look_up(self, key, limit, extra):
        return await self.ledger.look_up(key, limit, extra)

    def scan(self, count):
        return self.ledger.scan(count)

    async def wait(self, options):
        return await self.ledger.wait(options)


@telo.controller
class Service:
    def __init__(self, config, ctx):
        self.config, self.ctx = config, ctx

    def init(self):
        yield
        note(f"{self.ctx.name}: undo init")

    def run(self):
        self.ctx.sync.defer(self.undo_run)
        if self.config.get("fail"):
            raise telo.Error("ERR_PORT", "the port is taken")
        self.ctx.sync.enter(self.ctx.hold("serving"))
        self.ctx.sync.set_status({"port": 8080})
        note(f"{self.ctx.name}: serving in {os.getpid()}")

    def undo_run(self):
        time.sleep(0.02)
        note(f"{self.ctx.name}: undo run")
        if self.config.get("stuck"):
            raise telo.Error("ERR_STUCK", "it will not close")


@telo.controller
class Flaky:
    def __init__(self, ctx):
        self.ctx = ctx
        self.attempt = STATE["attempts"] = STATE["attempts"] + 1

    def init(self):
        self.ctx.sync.defer(lambda: note(f"undo attempt {self.attempt}"))
        if self.attempt == 1:
            raise telo.Error("ERR_NOT_YET", "not yet")

    def provide(self):
        return {"attempt": self.attempt}

    def snapshot(self):
        return {"attempt": self.attempt}


@telo.controller
class Sink:
    def write(self, record):
        STATE["notes"].append([record["message"], record["severity"], str(record["timestamp"])])

    def flush(self):
        STATE["notes"].append("flushed")

    def close(self):
        note("sink closed")


@telo.function
def Double(n: int) -> int:
    log.warning("doubling")
    return n * 2


@telo.function
def Length(text: str) -> int:
    return len(text)


async def application(scope, receive, send):
    if scope["type"] != "http":
        return
    path = scope["path"].removeprefix(scope["root_path"])
    headers = [(b"set-cookie", b"a=1"), (b"set-cookie", b"b=2"), (b"x-name", b"caf\xe9")]
    headers += [(b"x-root", scope["root_path"].encode()), (b"x-query", scope["query_string"])]
    headers += [(b"content-length", b"3")] if path == "/too-long" else []
    if path != "/silent":
        await send({"type": "http.response.start", "status": 201, "headers": headers})
        await send({"type": "http.response.body", "body": b"", "more_body": True})
    if path in ("/events", "/silent", "/cut"):
        STATE["notes"].append(f"{path} began")
        if path != "/silent":
            await send({"type": "http.response.body", "body": b"first\n", "more_body": True})
        if path == "/cut":
            raise RuntimeError("midway")
        while (await receive())["type"] != "http.disconnect":
            pass
        STATE["notes"].append(f"{path} disconnected")
        return
    if path == "/too-long":
        return await send({"type": "http.response.body", "body": b"abcdef"})
    more = path != "/unread"
    while more:
        message = await receive()
        more = message.get("more_body")
        await send({"type": "http.response.body", "body": message["body"], "more_body": True})
    await send({"type": "http.response.body"})


Web = telo.asgi(application)
