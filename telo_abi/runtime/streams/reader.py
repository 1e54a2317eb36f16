"""From the chunks of a channel that the kernel writes to the items of a stream."""

import threading
from collections import deque
from typing import Any

from telo_abi.protocol.link import VIOLATION, Violation
from telo_abi.protocol.units import ItemReader, NotText
from telo_abi.runtime.concurrency.scopes import CURRENT, Scope, live_scope
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.concurrency.waiting import Waiter
from telo_abi.runtime.errors import TRUNCATED, Error
from telo_abi.runtime.streams.channels import Inbound


def error_for(fault: Violation) -> Error:
    """What the reader of a malformed stream raises. The carrier is not harmed."""
    if isinstance(fault, NotText):
        return Error(TRUNCATED, str(fault))
    return Error(VIOLATION, f"the stream is malformed: {fault}")


class ChannelReader:
    """Iterates over a channel's items. A generator would end when a read is cancelled."""

    # Whether a hint has taken the stream, or it has been read.
    is_wanted: bool = False
    # Whether raw chunks are text even if the channel does not say so.
    as_text = False
    _reader: ItemReader | None = None
    _has_begun = False

    def __init__(self, channel: Inbound, scope: Scope | None) -> None:
        self.channel = channel
        # The scope that received it. It is set before an author sees the stream.
        self.scope = scope
        # The items that are next. Readers take them from the left, with no lock.
        self.ready: deque[Any] = deque()
        # Invariant: items reach `ready` in order and once, however many tasks or threads read.
        self._lock = threading.RLock()

    def whole(self) -> bytes | str | None:
        """As `Stream._whole`."""
        content = None if self._has_begun else self.channel.whole()
        if content is None or not self.channel.text:
            return content
        try:
            return content.decode() or None
        except UnicodeDecodeError:
            return None  # Reading it says what is wrong.

    def _token(self) -> Token:
        assert self.scope is not None
        # A library may read on threads of its own, which have no scope.
        if CURRENT.get() is None and not self.scope.dead:
            return self.scope.token
        return live_scope(self.scope.owner).token

    async def fill(self) -> bool:
        """Wait until there are items in `ready`. False at the end."""
        self.is_wanted = self._has_begun = True
        channel, token = self.channel, self._token()
        assert self.scope is not None
        while True:
            channel.raise_if_cancelled(token)
            try:
                with self._lock:
                    outcome, read = self._fill_from_chunks()
            except Violation as fault:
                error, self._reader = error_for(fault), None
                channel.leave(error.message, error.code, is_unread=True)
                raise error from None
            if read:
                channel.consume(read)
            if isinstance(outcome, bool):
                return outcome
            await channel.wait(outcome, token, self.scope.owner)

    def _fill_from_chunks(self) -> tuple[Waiter | bool, int]:
        """What `fill` returns or waits for, and how many bytes have been read."""
        read = 0
        while not self.ready:
            if self._reader is not None:
                items, size = self._reader.take()
                read += size
                if items:
                    self.ready += items
                    break
            if isinstance(chunk := self.channel.take(), Waiter):
                return chunk, read
            # A standard channel says whether it is text only when it opens.
            self._reader = reader = self._reader or ItemReader(self.channel.text or self.as_text)
            if chunk is None:
                reader.finish()
                return False, read
            reader.add(*chunk)
        return True, read

    def close(self, why: str) -> None:
        """Stop reading. If anything was unread, a later read raises."""
        self.channel.end((TRUNCATED, why), tell=True)
        with self._lock:
            reader, self._reader = self._reader, None
            is_unread = bool(self.ready) or (reader is not None and reader.has_more)
            self.channel.leave(why, is_unread=is_unread)
            self.ready.clear()
