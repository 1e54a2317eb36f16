"""What a kernel's author would write by hand: CFFI and orjson, with no validation."""

import asyncio
import threading
from concurrent.futures import Future
from typing import Any

import orjson
from _glue import ffi, lib  # type: ignore[import-not-found]

loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


def echo(inputs: Any) -> Any:
    return inputs


async def echo_async(inputs: Any) -> Any:
    return inputs


def glue(payload: Any, length: int, out: Any, done: Any) -> int:
    result = echo(orjson.loads(ffi.unpack(payload, length))["inputs"])
    answer = orjson.dumps({"ok": {"result": result}}, option=orjson.OPT_SORT_KEYS)
    ffi.memmove(out, answer, len(answer))
    return len(answer)


def async_glue(payload: Any, length: int, out: Any, done: Any) -> int:
    def finish(future: Future[Any]) -> None:
        answer = orjson.dumps({"ok": {"result": future.result()}}, option=orjson.OPT_SORT_KEYS)
        done(answer, len(answer))

    work = echo_async(orjson.loads(ffi.unpack(payload, length))["inputs"])
    asyncio.run_coroutine_threadsafe(work, loop).add_done_callback(finish)
    return 0


ffi.def_extern()(glue)
ffi.def_extern()(async_glue)
ADDRESSES = [int(ffi.cast("uintptr_t", each)) for each in (lib.glue, lib.async_glue)]
