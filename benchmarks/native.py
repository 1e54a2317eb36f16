"""The ABI carrier, under the native driver."""

import json
import operator
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, Self

from cffi import FFI

from benchmarks.controllers import CHUNK
from benchmarks.rows import Measure, Row, compare
from benchmarks.session import Session, invocation, text

BUILD = Path("build/bench").absolute()
SOURCE = Path(__file__).with_name("controllers.py")


def bundle(name: str, *options: Any, python: Any = sys.executable) -> str:
    command = [python, "-P", "-m", "telo_abi.tools.cli", "bundle", *options, "-o", BUILD / name]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


class Driver(Session):
    def __init__(self, artifact: str, *, ignore_sigpipe: bool = True) -> None:
        # Python ignores SIGPIPE, and a child inherits that unless it is restored.
        self.process = subprocess.Popen(
            [BUILD / "driver", artifact],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            restore_signals=not ignore_sigpipe,
        )
        self.greet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.communicate(timeout=60)

    def command(self, *words: object) -> Any:
        assert self.process.stdin and self.process.stdout
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def exchange(self, type: str, payload: str) -> Any:
        return self.command("ask", type, payload)

    def tell(self, type: str, chunk: int = 0, **body: Any) -> None:
        self.command("tell", type, text({**body, "session": "s1"}), chunk)

    def timing(
        self, instance: str, count: int, *, peer: int = 0, window: int = 1, threads: int = 1
    ) -> Measure:
        payload = text(invocation(instance))
        return lambda: self.command("time", peer, count, window, threads, payload)

    def glue(self) -> list[int]:
        self.create("glue_addresses", "glue")
        return list(map(int, self.invoke("glue", [str(BUILD), os.getcwd()])))


def _build_glue() -> None:
    ffi = FFI()
    parameters = "(const char *, size_t, char *, void (*)(const char *, size_t))"
    ffi.cdef(f'extern "Python" {{ size_t glue{parameters}; size_t async_glue{parameters}; }}')
    ffi.set_source("_glue", "")
    ffi.compile(str(BUILD))


def calls() -> Iterator[Row]:
    _build_glue()
    artifact = bundle("editable", SOURCE, "--editable")
    with Driver(artifact) as driver:
        plain, waiting = driver.glue()
        glue = driver.timing("h1", 20_000, peer=plain)
        echo = driver.timing(driver.create("echo", "h1"), 20_000)
        yield compare("`def` echo", echo, "glue", glue, at_most=1.3)
        with Driver(artifact, ignore_sigpipe=False) as other:
            guarded = other.timing(other.create("echo", "h1"), 20_000)
            yield compare("`def` echo, SIGPIPE at its default", guarded, "glue", glue, at_most=1.5)
        typed = driver.timing(driver.create("typed", "h2"), 20_000)
        yield compare("`def` with dataclass inputs", typed, "glue", glue, at_most=1.5)

        driver.create("echo_async", "h3")
        ours, theirs = (driver.timing("h3", 1000, peer=each) for each in (0, waiting))
        yield compare("`async def`, one at a time", ours, "async glue", theirs, at_most=0.4)
        ours, theirs = (driver.timing("h3", 5000, peer=each, window=256) for each in (0, waiting))
        yield compare("`async def`, 256 in flight", ours, "async glue", theirs, throughput=4)

        driver.create("increment", "function")
        driver.create("Expanding", "h4", {"value": {"$teloCompiled": "/value"}})
        expand = driver.timing("h4", 5000)
        yield compare("`Value.Expand` reaching a callable", expand, "glue", glue, at_most=4)


def surroundings() -> Iterator[Row]:
    artifact = bundle("editable", SOURCE, "--editable")
    with Driver(artifact) as driver, Driver(artifact) as crowded:
        alone = driver.timing(driver.create("echo", "h1"), 20_000)
        for number in range(10_000):
            crowded.create("echo", f"h{number}")
        yield compare("10,000 live instances", crowded.timing("h1", 20_000), "one", alone)

        driver.create("time_logging", "log")
        logging = compare(
            "A suppressed log call",
            lambda: [driver.invoke("log", "ours")],
            "`logging`",
            lambda: [driver.invoke("log", "plain")],
            at_most=1.2,
        )
        yield logging._replace(met=logging.met and driver.command("seen")[0] == 0)
        yield _copies(driver)

        driver.invoke(driver.create("Spinner", "spinner"), True)
        # One call at a time, since a caller that never pauses keeps the GIL.
        spinning, idle = driver.timing("h1", 1), crowded.timing("h1", 1)
        work = "One call beside a CPU-bound thread"
        busy = compare(work, lambda: spinning()[:1], "idle", lambda: idle()[:1], rounds=100)
        driver.invoke("spinner", False)
        yield busy._replace(ratio="", relative=None)


def _copies(driver: Driver) -> Row:
    """Inwards, by what Python allocated. Outwards, by whether the kernel got the very bytes."""
    for name in ("watch_memory", "consume", "produce"):
        driver.create(name, name)
    driver.invoke("watch_memory", True)
    driver.tell("Channel.Open", channelId="c", purpose="stream", credit=len(CHUNK))
    driver.tell("Channel.Data", len(CHUNK), channelId="c", seq=0, byteLength=len(CHUNK))
    driver.tell("Channel.Close", channelId="c")
    assert driver.invoke("consume", "c") == len(CHUNK)
    peak, address = driver.invoke("watch_memory", False)
    driver.invoke("produce", 1)
    time.sleep(0.5)
    inwards, borrowed = round(peak / len(CHUNK)), driver.command("seen")[1] == address
    counted = f"{inwards} in, {'0' if borrowed else 'some'} out"
    return Row(
        "Copies of a 1 MiB chunk", counted, "", "", "≤ 1 each way", inwards <= 1 and borrowed
    )


def start_up() -> Iterator[Row]:
    """Both are whole processes, and the peer has no packages to slow it."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", BUILD / "empty"], check=True)
    ours = ["build/kernel", bundle("hello", "examples/hello.py"), "word_count", '{"text":"a"}']
    peer = [str(BUILD / "empty/bin/python"), "-c", "import asyncio"]

    def spawn(command: list[str]) -> Any:
        timed: list[Any] = [BUILD / "driver", "--time", *command]
        return json.loads(subprocess.run(timed, capture_output=True, check=True).stdout)

    name = "`import asyncio`"
    yield compare(
        "Start to first result", lambda: spawn(ours)[:1], name, lambda: spawn(peer)[:1], at_most=1.5
    )
    mine, theirs = (median(spawn(each)[1] / 1024 for _ in range(5)) for each in (ours, peer))
    sizes = f"{mine:.1f} MiB", f"{name}: {theirs:.1f} MiB", f"{mine - theirs:+.1f} MiB"
    yield Row("Memory by then", *sizes, "≤ +10 MiB", mine - theirs <= 10)


def free_threaded() -> Iterator[Row]:
    artifact = bundle("free", SOURCE, "--editable", python="build/3.14t/.venv/bin/python")
    with Driver(artifact) as driver, Driver(artifact) as other, ThreadPoolExecutor() as pool:
        one, another = (each.timing(each.create("echo", "h1"), 30_000) for each in (driver, other))
        two = driver.timing("h1", 30_000, threads=2)
        yield compare("Two kernel threads on 3.14t", two, "one", one, throughput=1.6, rounds=31)

        def apart() -> list[float]:
            return [max(each[0] for each in pool.map(operator.call, [one, another])) / 2]

        yield compare("The same two threads", two, "two processes", apart, rounds=31)
