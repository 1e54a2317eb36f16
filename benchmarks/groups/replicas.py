"""Replicas.

Worker processes, under the native driver, against one process and the standard library's pool.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks import replicated
from benchmarks.native import Driver, bundle
from benchmarks.rows import Measure, Row, compare
from benchmarks.session import INPUTS


def one_by_one(call: Callable[[], object], count: int) -> Measure:
    def measure() -> list[float]:
        began = time.perf_counter_ns()
        for _ in range(count):
            call()
        return [(time.perf_counter_ns() - began) / count]

    return measure


def mean_of(timing: Measure) -> Measure:
    return lambda: timing()[:1]


def rows() -> Iterator[Row]:
    with (
        Driver(bundle("replicated", replicated.__file__, "--editable")) as driver,
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        for squares in (100_000, 1_000_000):
            config, count = {"squares": squares}, 20_000_000 // squares
            pooled = driver.create("busy", f"two of {squares}", {**config, "replicas": 2})
            two = mean_of(driver.timing(pooled, count, window=4))
            one = driver.timing(driver.create("busy", f"one of {squares}", config), count // 2)
            work = f"Summing {squares:,} squares in Python, two replicas"
            yield compare(work, two, "one process", mean_of(one), throughput=1.7, rounds=11)

        ours = driver.timing(driver.create("echo", "echo", {"replicas": 1}), 2000)
        peer = one_by_one(lambda: pool.submit(replicated.same, INPUTS).result(), 1000)
        yield compare("Echo in a replica", mean_of(ours), "`ProcessPoolExecutor`", peer, at_most=1)
