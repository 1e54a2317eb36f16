"""A result as `telo-py run` prints it: JSON, or a stream's own items, written as they come."""

import base64
import itertools
import json
import re
import secrets
import sys
from collections.abc import Callable, Iterator
from typing import Any

from telo_abi.carriers.telo3.plain import to_plain
from telo_abi.runtime.errors import Error
from telo_abi.runtime.streams.stream import Stream
from telo_abi.values._codec import encode, whole_numbers


def _plain(value: Any, placeholder: Callable[[Stream], str]) -> Any:
    if isinstance(value, Stream):
        return placeholder(value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        plain = {}
        for key, each in value.items():  # A comprehension would double the depth of recursion.
            plain[key] = _plain(each, placeholder)
        return plain
    if isinstance(value, list):
        return list(map(_plain, value, [placeholder] * len(value)))
    if isinstance(value, float) and type(whole := whole_numbers(value)) is int:
        return whole
    try:
        return to_plain(value)
    except Error:
        # JSON has no word for it, and the typed frame has.
        return json.loads(encode(value, placeholder))


def _as_string(stream: Iterator[Any]) -> Iterator[str]:
    """What stands between the quotes: text escaped, and bytes as base64url."""
    rest = b""
    for piece in stream:
        if isinstance(piece, str):
            yield json.dumps(piece, ensure_ascii=False)[1:-1]
        else:
            rest += piece
            whole = len(rest) - len(rest) % 3
            yield base64.urlsafe_b64encode(rest[:whole]).decode()
            rest = rest[whole:]
    yield base64.urlsafe_b64encode(rest).decode().rstrip("=")


def _in_json(stream: Stream) -> Iterator[str]:
    """A string if it begins with bytes or text, and otherwise a list."""
    first = list(itertools.islice(stream, 1))
    items = itertools.chain(first, stream)
    if all(isinstance(item, str | bytes) for item in first):
        yield from itertools.chain('"', _as_string(items), '"')
        return
    for index, item in enumerate(items):
        yield (", " if index else "[") + _line(item).rstrip("\n")
    yield "]"


def _line(item: Any) -> str:
    return "".join(_as_json(item, None))


def _as_json(result: Any, indent: int | None) -> Iterator[str]:
    streams: list[Stream] = []
    mark = secrets.token_hex(16)

    def placeholder(stream: Stream) -> str:
        streams.append(stream)
        return f"{mark}{len(streams) - 1}{mark}"

    text = json.dumps(_plain(result, placeholder), ensure_ascii=False, indent=indent) + "\n"
    for index, part in enumerate(re.split(f'"{mark}([0-9]+){mark}"', text)):
        yield from _in_json(streams[int(part)]) if index % 2 else [part]


def print_result(result: Any) -> None:
    """Write it to stdout."""
    indent = 2 if sys.stdout.isatty() else None
    for piece in result if isinstance(result, Stream) else _as_json(result, indent):
        piece = piece if isinstance(piece, str | bytes) else _line(piece)
        sys.stdout.buffer.write(piece.encode() if isinstance(piece, str) else piece)
        sys.stdout.buffer.flush()
