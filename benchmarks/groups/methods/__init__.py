"""A method of an interface against `invoke`, through the C ABI."""

import functools
from collections.abc import Iterator
from pathlib import Path

from benchmarks.native import Driver, bundle
from benchmarks.rows import Row, compare
from benchmarks.session import CONTEXT, INPUTS, invocation, text


def rows() -> Iterator[Row]:
    source = Path(__file__).with_name("controllers.py")
    with Driver(bundle("methods", source, "--editable"), extend=True) as driver:
        for work, name, count in (("`def`", "Plain", 20_000), ("`async def`", "Awaited", 2000)):
            driver.create(name, name)
            body = {"args": [INPUTS], "context": CONTEXT, "instance": name, "method": "check"}
            answer = driver.ask("Controller.Method", **body)
            assert answer == driver.ask("Controller.Invoke", **invocation(name))
            timing = ("time", 0, count, 1, 1, "Controller.Method", text(body))
            method, invoke = functools.partial(driver.command, *timing), driver.timing(name, count)
            yield compare(f"{work}, a dataclass each way", method, "`invoke`", invoke, at_most=1.2)
