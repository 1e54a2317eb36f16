"""Streams of values, and the limits on streams, as an application meets them."""

import csv
import io
import itertools
import os
import threading
import time
from dataclasses import dataclass
from typing import Any

import telo_abi as telo
from telo_abi.runtime.concurrency import scopes
from telo_abi.runtime.streams import channels

# Short enough for a test, which sets this for the kernel alone.
if os.environ.get("SHORT_LIMITS"):
    channels.UNREAD_SECONDS, channels.STALLED_SECONDS = 0.3, 1.0
    scopes.MAX_WAITING_BYTES = 4 << 20

_released = threading.Event()


@dataclass
class Row:
    row_id: int
    name: str


@dataclass
class Bytes:
    input: telo.Stream


@dataclass
class Rows:
    input: telo.Stream[Row]


@dataclass
class Decoded:
    output: telo.Stream[Row]


@telo.controller
def decoder(inputs: Bytes) -> Decoded:
    lines = csv.reader(io.TextIOWrapper(inputs.input.open(), "utf-8", newline=""))
    return Decoded(telo.Stream(Row(int(id), name) for id, name in lines))


@telo.controller
async def encoder(inputs: Rows):
    lines = (f"{row.row_id}={row.name}\n".encode() async for row in inputs.input)
    return {"output": telo.Stream(lines)}


@telo.controller(concurrency=1)
def endless(inputs):
    return {"name": "endless", "output": telo.Stream(itertools.repeat(bytes(1 << 16)))}


@telo.controller
def length(inputs: Bytes):
    return {"length": float(len(inputs.input.sync.read()))}


@telo.controller(concurrency=1)
def busy(inputs):
    return {"released": _released.wait(60)}


@telo.controller
def control(inputs: dict[str, Any], ctx):
    if inputs["sent"].get("release"):
        _released.set()
    time.sleep(0.05)
    return {"threads": float(threading.active_count()), **ctx._instance.carrier.probe()}
