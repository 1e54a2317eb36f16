"""The controllers of app.yaml. The tests edit a copy."""

import asyncio
import ctypes
import logging
import os
import time

import telo_abi as telo

WORD = "old"
log = logging.getLogger(__name__)


async def do(op, seconds=600, fifo=None):
    print(f"began {op}", flush=True)
    if op == "sleep":
        await asyncio.sleep(seconds)
    elif fifo:
        # Stuck until the test opens the other end.
        library = ctypes.PyDLL if op == "hold" else ctypes.CDLL
        os.close(library(None).open(os.fsencode(fifo), os.O_RDONLY))
    elif op == "block":
        time.sleep(seconds)
    elif op == "hold":
        ctypes.PyDLL(None).sleep(int(seconds))
    elif op == "crash":
        ctypes.string_at(0)
    elif op == "break":
        answer = 41
        breakpoint()
        return answer
    elif op == "panic":
        raise ValueError("hunter" + "2")
    return os.getpid() if op == "pid" else WORD


@telo.controller
class Work:
    def init(self):
        yield
        print(f"undone {WORD}", flush=True)

    async def invoke(self, inputs, ctx):
        if inputs["sent"]["op"] == "trace":
            log.warning("tracing")
            return {"value": [ctx.trace_id, await ctx.invoke("Py.Timed", "timed", inputs)]}
        return {"value": await do(**inputs["sent"])}


@telo.controller(timeout=0.3)
async def Timed(inputs, ctx):
    sent = inputs["sent"]
    return ctx.trace_id if sent["op"] == "trace" else {"value": await do(**sent)}


@telo.controller
class Service:
    async def run(self, ctx):
        await ctx.enter(ctx.hold("serving"))
        print(f"serving {WORD}", flush=True)


async def application(scope, receive, send):
    if scope["type"] != "http":
        return
    op, _, argument = scope["path"].removeprefix(scope["root_path"] + "/").partition("/")
    headers, body = [], b""
    if op in ("whole", "pieces"):
        headers = [(b"content-length", b"2"), (b"content-disposition", bytes.fromhex(argument))]
        body = b"ok"
    elif op == "size":
        print("began size", flush=True)
        size, message = 0, {"more_body": True}
        while message.get("more_body"):
            size += len((message := await receive()).get("body", b""))
        print(f"{message['type']} after {size}", flush=True)
        body = b"%d" % size
    elif op == "trace":
        body = scope["telo.ctx"].trace_id.encode()
    else:
        body = str(await do(op, float(argument or 600))).encode()
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    if op == "pieces":
        await asyncio.sleep(0.02)
    await send({"type": "http.response.body", "body": body})


Web = telo.asgi(application)
Narrow = telo.controller(concurrency=1, queue=0)(telo.asgi(application))
Site = telo.asgi(application)
