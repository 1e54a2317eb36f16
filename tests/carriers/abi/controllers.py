import asyncio
import contextlib
import sys
import threading
import time
from decimal import Decimal

import telo_abi as telo


@telo.controller
def echo(inputs):
    return inputs


@telo.controller
def thread():
    return threading.current_thread().name


_crowd = asyncio.Barrier(20)


@telo.controller
async def crowd():
    """Twenty calls end in one turn of the loop, which leaves their answers to a sending thread."""
    await _crowd.wait()
    time.sleep(0.002)
    return "telo-answers" in [each.name for each in threading.enumerate()]


def _misbehave(how):
    if how == "raise":
        raise ValueError("no such colour")
    if how == "exit":
        sys.exit(3)
    if how == "import":
        import not_installed_anywhere  # noqa: F401
    return {"prices": [Decimal(1)]} if how == "return" else "fine"


@telo.controller
def faulty(inputs):
    return _misbehave(inputs)


@telo.controller
async def faulty_task(inputs):
    return _misbehave(inputs)


@telo.controller
def read_env(ctx):
    return ctx.env("HOME")


@telo.controller
async def emit(ctx):
    await ctx.emit("ready")
    return "emitted"


@telo.controller
def log(ctx):
    ctx.log.warning("careful")


@telo.controller
async def sleep():
    await asyncio.sleep(60)


@telo.controller
def ask_later(ctx):
    """Asks from a thread of its own, which is still waiting when this call has been answered."""

    def ask():
        with contextlib.suppress(telo.Error):
            ctx.env("HOME")

    threading.Thread(target=ask, daemon=True).start()
