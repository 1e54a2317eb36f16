"""typed-frame.json."""

import struct
from collections.abc import Callable
from typing import Any

from telo_abi.tools.conformance.rows import Mismatch, Row, Table, expect
from telo_abi.values import Duration, Map, Timestamp, UInt, Url
from telo_abi.values._codec import decode, encode
from telo_abi.values.errors import UNDECODABLE, FrameError

_NOTATION: dict[str, Callable[[Any], Any]] = {
    "null": lambda _: None,
    "bool": bool,
    "string": str,
    "double": float,
    "int": int,
    "uint": lambda text: UInt(int(text)),
    "bytes": bytes,
    "timestamp": lambda parts: Timestamp(int(parts["seconds"]), parts["nanos"]),
    "duration": lambda parts: Duration(int(parts["seconds"]), parts["nanos"]),
    "url": lambda members: Url(**members),
    "list": lambda items: [_value(item) for item in items],
    "map": lambda pairs: Map((_value(key), _value(each)) for key, each in pairs),
}


def _value(notation: Row) -> Any:
    if len(notation) != 1 or not notation.keys() <= _NOTATION.keys():
        raise Mismatch(f"unknown row shape: no value is written {notation}")
    ((kind, content),) = notation.items()
    return _NOTATION[kind](content)


def _exactly(value: Any) -> Any:
    """Equal only where the types are too, and -0 and NaN are themselves."""
    if isinstance(value, dict | Map):
        return {_exactly(key): _exactly(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_exactly(each) for each in value]
    return type(value).__name__, value.hex() if isinstance(value, float) else value


def _both_ways(value: Any, frame: str, canonical: str) -> None:
    expect(encode(value), canonical.encode(), "the frame written")
    expect(_exactly(decode(frame.encode())), _exactly(value), "the value read")


def _undecodable(row: Row) -> None:
    try:
        decode(row["frame"].encode(errors="surrogatepass"))
    except FrameError as error:
        return expect((error.code, error.path), (UNDECODABLE, row["path"]), "the refusal")
    raise Mismatch("the frame was accepted")


def _double(row: Row) -> None:
    bits, frame = row
    _both_ways(struct.unpack(">d", bytes.fromhex(bits))[0], frame, frame)


TABLES = {
    "encodable": Table(
        lambda row: _both_ways(_value(row["value"]), row["frame"], row["frame"]), "name value frame"
    ),
    "undecodable": Table(_undecodable, "name frame path"),
    "readable": Table(
        lambda row: _both_ways(_value(row["value"]), row["frame"], row["canonical"]),
        "name frame value canonical",
    ),
    "doubles": Table(_double, None),
}
