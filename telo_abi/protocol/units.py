"""A stream's items, to and from the bytes of its channel (docs/kernels/extension.md).

A unit is a length in four bytes, and a payload of that length whose root is a list of items.
"""

import codecs
import time
from collections.abc import Callable
from typing import Any

from telo_abi.protocol.attachments import refuse_live_value
from telo_abi.protocol.link import MAX_EXTENDED_LENGTH, Chunk, Violation
from telo_abi.values._codec import decode, encode
from telo_abi.values.errors import FrameError

_PREFIX = 4
# A writer that has gathered this many bytes sends them.
_FULL = 32 * 1024
# An item that comes this long after its writer last sent is sent at once.
_PAUSE_SECONDS = 0.001
# A reader that is this quick is given twice as many items the next time, up to `_MOST_AT_ONCE`.
_QUICK_SECONDS = 0.05
_MOST_AT_ONCE = 256


class NotText(Violation):
    """The chunks of a text stream are not UTF-8."""


def _unit(payload: bytes) -> bytes:
    return len(payload).to_bytes(_PREFIX) + payload


class UnitWriter:
    """Gathers the items that are ready. Each is encoded as it comes, since it may change later.

    One thread adds. It may be inside its source for long, so `on_waiting` is called when an item
    begins to wait, and must have another thread `take` soon. The callers of `take` take turns.
    """

    def __init__(self, lower: Callable[[Any], Any], on_waiting: Callable[[], object]) -> None:
        self._lower = lower
        self._on_waiting = on_waiting
        # Each is the payload of a list of one item.
        self._ready: list[bytes] = []
        self._size = 0
        self._sent_at = 0.0
        self._is_watched = False

    def add(self, item: Any) -> bool:
        """True if the caller is to send what `take` gives, before it asks for the next item."""
        try:
            payload = encode((item,), self._lower, True)
        except FrameError as error:
            raise FrameError(error.code, error.reason, error.path.removeprefix("/0")) from None
        self._ready.append(payload)
        self._size += len(payload)
        if self._size < _FULL:
            if self._is_watched:
                return False
            if time.monotonic() - self._sent_at < _PAUSE_SECONDS:
                self._is_watched = True
                self._on_waiting()
                return False
        self._size, self._sent_at = 0, time.monotonic()
        return True

    def take(self, *, watching: bool = False) -> bytes:
        """The units of all that is ready. The thread that `on_waiting` woke says `watching`."""
        # First, so that an item which this misses wakes a thread again.
        self._is_watched &= not watching
        payloads = self._ready[:]
        del self._ready[: len(payloads)]
        if len(payloads) < 2:
            return _unit(payloads[0]) if payloads else b""
        items = b",".join([payload[1:-1] for payload in payloads])
        if 0 not in items:
            return _unit(b"[%b]" % items)
        return b"".join(map(_unit, payloads))  # A pointer counts from its own payload's root.


class ItemReader:
    """Turns chunks into items: raw ones into bytes or `text`, and units into their values.

    It hands values out a few at a time, so that credit flows while a slow reader works.
    """

    def __init__(self, text: bool) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")() if text else None
        self._bytes = bytearray()
        self._items: list[Any] = []
        self._next = 0
        # The bytes that have been added and not yet counted as read.
        self._uncounted = 0
        self._at_once = 1
        self._taken_at = 0.0

    @property
    def has_more(self) -> bool:
        """Whether anything that was added has not been taken."""
        return bool(self._bytes) or self._next < len(self._items)

    def add(self, chunk: Chunk, is_values: bool) -> None:
        """The next chunk, once `take` has given nothing."""
        self._uncounted += len(chunk)
        if is_values:
            self._bytes += chunk
        elif self._bytes:
            raise Violation("its values stop inside a unit")
        elif piece := bytes(chunk) if self._decoder is None else self._decode(chunk, False):
            self._items, self._next = [piece], 0

    def finish(self) -> None:
        """The channel has ended, which it may not do inside a unit or a character."""
        if self._bytes:
            raise Violation("its values stop inside a unit")
        if self._decoder is not None:
            self._decode(b"", True)

    def _decode(self, chunk: Chunk, final: bool) -> str:
        assert self._decoder is not None
        try:
            return self._decoder.decode(chunk, final)
        except UnicodeDecodeError as error:
            raise NotText(f"the text stream is not UTF-8: {error.reason}") from None

    def take(self) -> tuple[list[Any], int]:
        """Some items, or none until more is added, and how many bytes now count as read."""
        if self._next >= len(self._items):
            self._items, self._next = self._next_unit(), 0
        if len(self._items) > 1:
            now = time.monotonic()
            is_quick = now - self._taken_at < _QUICK_SECONDS
            self._at_once = min(2 * self._at_once, _MOST_AT_ONCE) if is_quick else 1
            self._taken_at = now
        items = self._items[self._next : self._next + self._at_once]
        self._next += len(items)
        # A byte is kept back for each item that is left.
        left = len(self._items) - self._next + len(self._bytes) if items else 0
        read = max(0, self._uncounted - left)
        self._uncounted -= read
        return items, read

    def _next_unit(self) -> list[Any]:
        if len(self._bytes) < _PREFIX:
            return []
        length = int.from_bytes(self._bytes[:_PREFIX])
        if length > MAX_EXTENDED_LENGTH:
            raise Violation(f"a unit's length, {length}, is above the limit of 512 MiB")
        if len(self._bytes) < _PREFIX + length:
            return []
        with memoryview(self._bytes) as view:
            payload = bytes(view[_PREFIX : _PREFIX + length])
        del self._bytes[: _PREFIX + length]
        try:
            items = decode(payload, refuse_live_value)
        except FrameError as error:
            raise Violation(f"a unit cannot be read: {error}") from None
        if type(items) is not list or not items:
            raise Violation("a unit is a list of one or more items")
        return items
