"""Generation 3's values, which are plain JSON."""

import base64
import json
import math
from typing import Any

from telo_abi.runtime.errors import Error
from telo_abi.values import Duration, Map, Timestamp, UInt, Url
from telo_abi.values.errors import INPUT_INVALID, UNENCODABLE, pointer_of


def _integer(text: str) -> int | float:
    if len(text) > 21 or not -(2**63) <= (value := int(text)) < 2**64:
        return float(text)
    return UInt(value) if value >= 2**63 else value


def _not_json(word: str) -> None:
    raise ValueError(f"{word} is not JSON")


def from_json(text: bytes) -> Any:
    try:
        return json.loads(text, parse_int=_integer, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        raise Error(INPUT_INVALID, f"the kernel sent text that is not JSON: {error}") from None


def to_plain(value: Any, path: tuple[object, ...] = ()) -> Any:
    """The value types become their plain encodings. What JSON cannot say is refused."""
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        plain = {}
        for key, each in value.items():  # A comprehension would double the depth of recursion.
            plain[key] = to_plain(each, (*path, key))
        return plain
    if isinstance(value, list):
        return list(map(to_plain, value, ((*path, index) for index in range(len(value)))))
    if isinstance(value, bytes):
        return base64.urlsafe_b64encode(value).rstrip(b"=").decode()
    if isinstance(value, Timestamp | Duration | Url):
        return value._to_frame()
    if isinstance(value, dict | Map) or (isinstance(value, float) and not math.isfinite(value)):
        what = "a number that is not finite" if isinstance(value, float) else "such a map's keys"
        message = f"plain JSON cannot hold {what} (at {pointer_of(path) or 'the top'})"
        raise Error(UNENCODABLE, message, {"path": pointer_of(path)})
    return value


def to_json(value: Any) -> bytes:
    return json.dumps(to_plain(value), ensure_ascii=False, separators=(",", ":")).encode()
