"""Models.

Models of 1,000 records, against their library's own JSON round trip and our codec.
"""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import pydantic
from pydantic.alias_generators import to_camel

from benchmarks.rows import Measure, Row, compare
from telo_abi.values._codec import decode, encode
from telo_abi.values.convert import converter
from telo_abi.values.lowering import lower

# Enough that every round has its share of the garbage collector's full passes.
_REPEATS = 60
_DATA = {
    "allLines": [
        {
            "itemName": f"item {number}",
            "unitPrice": number + 0.25,
            "itemCount": number % 7,
            "active": number % 2 == 0,
            "tags": ["new", "sale"],
        }
        for number in range(1000)
    ]
}


def _pydantic(**config: Any) -> Any:
    class Line(pydantic.BaseModel, **config):
        item_name: str
        unit_price: float
        item_count: int
        active: bool
        tags: list[str]

    class Order(pydantic.BaseModel, **config):
        all_lines: list[Line]

    return Order


def _msgspec(rename: Any = None) -> Any:
    class Line(msgspec.Struct, rename=rename):
        item_name: str
        unit_price: float
        item_count: int
        active: bool
        tags: list[str]

    class Order(msgspec.Struct, rename=rename):
        all_lines: list[Line]

    return Order


def _timed(work: Callable[[], Any]) -> Measure:
    def measure() -> list[float]:
        began = time.perf_counter_ns()
        for _ in range(_REPEATS):
            work()
        return [(time.perf_counter_ns() - began) / _REPEATS]

    return measure


def _row(work: str, hint: Any, library: str, round_trip: Callable[[bytes], Any]) -> Row:
    text = json.dumps(_DATA, separators=(",", ":")).encode()
    # As from a JSON body, where a whole number is a double.
    frame = encode(json.loads(text, parse_int=float))
    convert = converter(hint)
    assert convert is not None and json.loads(round_trip(text)) == _DATA
    assert encode(convert(decode(frame)), lower) == encode(_DATA)
    ours = _timed(lambda: encode(convert(decode(frame)), lower))
    peer = _timed(lambda: (round_trip(text), decode(frame), encode(_DATA)))
    return compare(work, ours, f"{library}'s JSON and our codec", peer, at_most=1.5)


def rows() -> Iterator[Row]:
    model = _pydantic(alias_generator=to_camel)
    yield _row(
        "A pydantic model of 1,000 records, in and out",
        _pydantic(),
        "pydantic",
        lambda text: model.model_validate_json(text).model_dump_json(by_alias=True),
    )
    decoder, encoder = msgspec.json.Decoder(_msgspec("camel")), msgspec.json.Encoder()
    yield _row(
        "A msgspec struct of 1,000 records, in and out",
        _msgspec(),
        "msgspec",
        lambda text: encoder.encode(decoder.decode(text)),
    )
