"""Replicas.

Worker processes, under the native driver, against one process and the standard library's pool.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks import replicated
from benchmarks.native import Driver, bundle
from benchmarks.rows import Measure, Row, compare, in_turns, is_wanted, row_of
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


def _cpu_bound(driver: Driver, squares: int) -> Iterator[Row]:
    """The standard library's pool shows what two processes can give on this machine."""
    if not is_wanted(work := f"Summing {squares:,} squares, two replicas"):
        return
    config, count = {"squares": squares}, 10_000_000 // squares
    pooled = driver.create("busy", f"two of {squares}", {**config, "replicas": 2})
    alone = driver.create("busy", f"one of {squares}", config)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        mapping = one_by_one(lambda: list(pool.map(replicated.sum_squares, [squares] * count)), 1)
        measures = [
            mean_of(driver.timing(pooled, count, window=4)),
            mean_of(driver.timing(alone, count // 5)),
            lambda: [mapping()[0] / count],
        ]
        two, one, peer = in_turns(measures, 31)
    yield row_of(work, two, "one process", one, throughput=1.7)
    yield row_of(work, two, "`ProcessPoolExecutor(2)`", peer, throughput=0.9)


def rows() -> Iterator[Row]:
    with Driver(bundle("replicated", replicated.__file__, "--editable")) as driver:
        for squares in (100_000, 1_000_000):
            yield from _cpu_bound(driver, squares)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            ours = mean_of(driver.timing(driver.create("echo", "echo", {"replicas": 1}), 2000))
            peer = one_by_one(lambda: pool.submit(replicated.same, INPUTS).result(), 1000)
            yield compare("Echo in a replica", ours, "`ProcessPoolExecutor`", peer, at_most=1)
