"""Ten times the size.

Time and memory for each item at ten times the usual size, against the usual size.
"""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.native import SOURCE, Driver, bundle
from benchmarks.rows import Row, compare
from telo_abi.values._codec import decode, encode

# Nanoseconds or, if traced, peak bytes, for that many items.
Work = Callable[[int, bool], float]


def _round_trip(make: Callable[[int], Any]) -> Work:
    def work(size: int, traced: bool) -> float:
        value = make(size)
        if traced:
            tracemalloc.start()
        began = time.perf_counter_ns()
        decode(encode(value))
        elapsed, peak = time.perf_counter_ns() - began, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak if traced else elapsed

    return work


def _live(artifact: str, add: Callable[[Driver, str], object]) -> Work:
    def work(size: int, traced: bool) -> float:
        with Driver(artifact) as driver:
            driver.invoke(driver.create("watch_memory", "watch"), traced)
            began = time.perf_counter_ns()
            for number in range(size):
                add(driver, f"n{number}")
            elapsed = time.perf_counter_ns() - began
            return driver.invoke("watch", False)[0] if traced else elapsed

    return work


def _open(driver: Driver, id: str) -> None:
    driver.tell("Channel.Open", channelId=id, purpose="stream", credit=1)


def _row(name: str, size: int, work: Work) -> Row:
    def each(count: int, traced: bool = False) -> list[float]:
        return [work(count, traced) / count]

    title = f"Each of {10 * size:,} {name}"
    row = compare(title, lambda: each(10 * size), f"of {size:,}", lambda: each(size), rounds=5)
    memory = each(10 * size, True)[0] / each(size, True)[0]
    return row._replace(ratio=f"{row.ratio}; memory {memory:.2f}")


def rows() -> Iterator[Row]:
    artifact = bundle("editable", SOURCE, "--editable")
    yield _row(
        "keys of a map", 20_000, _round_trip(lambda n: {f"k{i * 7919 % n}": 1.5 for i in range(n)})
    )
    yield _row("characters", 500_000, _round_trip(lambda n: 'né"x\n' * (n // 5)))
    yield _row(
        "keys of a tagged map", 20_000, _round_trip(lambda n: {i * 7919 % n: 1.5 for i in range(n)})
    )
    yield _row("instances", 500, _live(artifact, lambda driver, id: driver.create("echo", id)))
    yield _row("channels", 2000, _live(artifact, _open))
