"""The codec.

The typed frame against orjson, on about 1 MB that both write alike.
"""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import orjson

from benchmarks.rows import Measure, Row, compare
from telo_abi.values._codec import decode, encode

_WORDS = ["the", "quick", "kernel", "loads", "a", "controller", "in", "process", "and", "naïve"]


def _documents() -> Iterator[tuple[str, Any, float, float]]:
    """Each with its targets for encoding and for decoding."""
    chance = random.Random(6)

    def words(count: int) -> str:
        return " ".join(chance.choices(_WORDS, k=count))

    def record(number: int) -> dict[str, Any]:
        price = chance.randrange(10_000) + 0.25
        flags = {"active": number % 2 == 0, "parent": None}
        return {"id": f"r{number}", "name": words(3), "price": price, "tags": [words(1)], **flags}

    yield "records", [record(number) for number in range(9500)], 1.2, 1.5
    yield "text", [f'{words(80)} "{words(5)}"\n{words(80)}' for _ in range(1050)], 1.5, 1.5
    yield "doubles", [chance.uniform(-1000, 1000) for _ in range(54_000)], 1.5, 3


def _timed(function: Callable[[Any], Any], argument: Any) -> Measure:
    def measure() -> list[float]:
        began = time.perf_counter_ns()
        for _ in range(10):
            function(argument)
        return [(time.perf_counter_ns() - began) / 10]

    return measure


def rows() -> Iterator[Row]:
    dumps = partial(orjson.dumps, option=orjson.OPT_SORT_KEYS)
    for name, value, encoding, decoding in _documents():
        frame = encode(value)
        assert frame == dumps(value) and decode(frame) == value
        for verb, ours, peer, given, limit in (
            ("Encode", encode, dumps, value, encoding),
            ("Decode", decode, orjson.loads, frame, decoding),
        ):
            work = f"{verb} 1 MB of {name}"
            yield compare(work, _timed(ours, given), "orjson", _timed(peer, given), at_most=limit)
