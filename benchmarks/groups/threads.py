"""Threads without a GIL."""

import operator
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.native import SOURCE, Driver, bundle
from benchmarks.rows import Row, compare


def rows() -> Iterator[Row]:
    artifact = bundle("free", SOURCE, "--editable", python="build/3.14t/.venv/bin/python")
    with Driver(artifact) as driver, Driver(artifact) as other, ThreadPoolExecutor() as pool:
        one, another = (each.timing(each.create("echo", "h1"), 30_000) for each in (driver, other))
        two = driver.timing("h1", 30_000, threads=2)
        yield compare("Two kernel threads on 3.14t", two, "one", one, throughput=1.6, rounds=31)

        def apart() -> list[float]:
            return [max(each[0] for each in pool.map(operator.call, [one, another])) / 2]

        yield compare("The same two threads", two, "two processes", apart, rounds=31)
