"""From the items of a stream to the chunks of its channel."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from telo_abi.protocol.link import INCOMPATIBLE, MAX_CHUNK
from telo_abi.protocol.units import UnitWriter
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.concurrency.waiting import Waiter
from telo_abi.runtime.errors import Error, refusal_of
from telo_abi.runtime.streams.channels import bytes_of
from telo_abi.runtime.streams.stream import Piece, Stream, lower_plain
from telo_abi.values.errors import FrameError

# Sends what it can of some bytes, raw or values. Returns the rest, and what to wait for before it.
Offer = Callable[[memoryview, bool], tuple[memoryview, Waiter | None]]


class StreamWriter:
    """Bytes go as they are. With the extension all else goes as items, together when ready.

    `soon` runs a function on another thread.
    """

    def __init__(
        self,
        stream: Stream,
        offer: Offer,
        soon: Callable[[Callable[[], None]], object],
        is_extended: bool,
    ) -> None:
        self._offer = offer
        self._soon = soon
        self._dump = stream._dump
        self._text = stream._text
        self._is_extended = is_extended
        self._has_only_items = self._is_extended and stream._has_items
        self._units = UnitWriter(lower_plain, self._flush_soon)
        # Invariant: bytes leave in the order of their items, whichever thread sends them.
        self._lock = threading.Lock()
        # Bytes that wait for credit, and whether they are units.
        self._unsent: deque[tuple[memoryview, bool]] = deque()

    def add(self, item: Any) -> bool:
        """True if the caller has to `flush` before it asks its source for more."""
        try:
            if self._dump is not None:
                item = self._dump(item)
            if self._has_only_items or not self._is_raw(item):
                return self._units.add(item)
        except FrameError as error:
            raise refusal_of(error, "cannot send a stream's item") from None
        view = bytes_of(item)
        with self._lock:
            self._take_units(watching=False)
            self._unsent.append((view, False))
        return True

    def _is_raw(self, item: Any) -> bool:
        if isinstance(item, Piece):
            if not (self._is_extended and isinstance(item, str)):
                return True
            return self._text is False or (self._text is True and len(item) > MAX_CHUNK)
        if self._is_extended:
            # In a stream of values, bytes are values too, and are not cut where credit ends.
            self._has_only_items = True
            return False
        raise Error(
            INCOMPATIBLE,
            f"this kernel's streams carry only bytes or text, not a {type(item).__name__};"
            " a stream of values needs a kernel that has telo-abi's extension",
        )

    def _take_units(self, *, watching: bool) -> None:
        if units := self._units.take(watching=watching):
            self._unsent.append((memoryview(units), True))

    def flush(self, *, watching: bool = False) -> Waiter | None:
        """Send what the credit allows. Returns what to wait for, if that was not all."""
        with self._lock:
            self._take_units(watching=watching)
            while self._unsent:
                view, is_values = self._unsent[0]
                view, change = self._offer(view, is_values)
                if change is not None:
                    self._unsent[0] = view, is_values
                    return change
                self._unsent.popleft()
        return None

    async def drain(self, token: Token) -> None:
        """Send all that has been added."""
        while (change := self.flush()) is not None:
            await change.wait(token)

    def _flush_soon(self) -> None:
        self._soon(self._flush_waiting_items)

    def _flush_waiting_items(self) -> None:
        try:
            change = self.flush(watching=True)
        except (Error, BrokenPipeError):
            return  # The channel has closed, which stops its producer too.
        if change is not None:
            change.then(self._flush_soon)
