"""What the benchmarks call: ordinary controllers, and a few that set up a measurement."""

import importlib
import logging
import threading
import time
from dataclasses import dataclass
from typing import Any

import telo_abi as telo

CHUNK = b"x" * (1 << 20)
log = logging.getLogger(__name__)


@telo.controller
def echo(inputs: Any) -> Any:
    return inputs


@dataclass
class Request:
    path: str


@telo.controller
def typed(inputs: Request) -> dict[str, str]:
    return {"path": inputs.path}


@telo.controller
async def echo_async(inputs: Any) -> Any:
    return inputs


@dataclass
class Formula:
    value: telo.Expr


@telo.controller
class Expanding:
    def __init__(self, config: Formula) -> None:
        self.value = config.value

    def invoke(self, inputs: Any) -> Any:
        return self.value.expand(x=1.0)


@telo.function
def increment(x: float) -> float:
    return x + 1


@telo.controller
def produce(inputs: int) -> telo.Stream:
    return telo.Stream(CHUNK for _ in range(inputs))


@telo.controller
def consume(inputs: telo.Stream) -> float:
    return float(sum(map(len, inputs)))


@telo.controller
def glue_addresses(inputs: list[str]) -> list[float]:
    import sys

    sys.path += inputs
    glue = importlib.import_module("benchmarks.glue")

    return [float(address) for address in glue.ADDRESSES]


@telo.controller
def time_logging(inputs: str) -> float:
    """Nanoseconds a call, to a controller's logger or to one that knows nothing of us."""
    logger = log if inputs == "ours" else _plain_logger()
    began = time.perf_counter_ns()
    for _ in range(100_000):
        logger.debug("suppressed")
    return (time.perf_counter_ns() - began) / 100_000


def _plain_logger() -> logging.Logger:
    return logging.Manager(logging.RootLogger(logging.INFO)).getLogger("plain")


@telo.controller
def watch_memory(inputs: bool) -> list[float]:
    """Starts or stops tracing. Answers with the peak, and the address of CHUNK's bytes."""
    import ctypes
    import tracemalloc

    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.start() if inputs else tracemalloc.stop()
    return [float(peak), float(ctypes.cast(ctypes.c_char_p(CHUNK), ctypes.c_void_p).value or 0)]


@telo.controller
class Spinner:
    spinning = False

    def invoke(self, inputs: bool) -> None:
        self.spinning = inputs
        threading.Thread(target=self.spin).start()

    def spin(self) -> None:
        while self.spinning:
            pass


@telo.controller
class Keeper:
    def init(self, ctx: telo.Context) -> None:
        self.block = bytearray(1000)
        ctx.sync.defer(self.block.clear)


@telo.controller
def observe(inputs: Any, ctx: telo.Context) -> bool:
    ctx.token.on_cancel(lambda: None)
    return ctx.token.cancelled


@telo.controller
def live(inputs: None, ctx: telo.Context) -> dict[str, float]:
    """What the dispatcher holds, but for its threads and a bounded memory of signals."""
    counts = ctx._instance.carrier.probe()
    del counts["threads"]
    counts["signals"] //= 2048
    return {name: float(count) for name, count in counts.items() if count}
