"""From the chunks of a channel that the kernel writes to the items of a stream."""

import codecs
from typing import Any

from telo_abi.protocol.link import VIOLATION, Chunk, Violation
from telo_abi.protocol.units import UnitReader
from telo_abi.runtime.concurrency.scopes import CURRENT, Scope, live_scope
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.errors import TRUNCATED, Error
from telo_abi.runtime.streams.channels import Inbound

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class Arrivals:
    """Not a generator, which a cancelled read would finish."""

    # Whether a hint has taken the stream, or it has been read.
    is_wanted = False
    # Whether raw chunks are text even if the channel does not say so.
    as_text = False
    _decoder: codecs.IncrementalDecoder | None = None
    _units: UnitReader | None = None
    _has_begun = False

    def __init__(self, channel: Inbound, scope: Scope | None) -> None:
        self.channel = channel
        # The scope that received it. It is set before an author sees the stream.
        self.scope = scope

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

    async def next_items(self) -> list[Any]:
        """One or more, or none at the end."""
        self.is_wanted = self._has_begun = True
        channel, token = self.channel, self._token()
        assert self.scope is not None
        try:
            while True:
                channel.raise_if_cancelled(token)
                if (units := self._units) is not None:
                    items, read = units.take()
                    channel.consume(read)
                    if items:
                        return items
                taken = await channel.take(token, self.scope.owner)
                if taken is not None and taken[1]:
                    self._units = units = units or UnitReader()
                    units.add(taken[0])
                    continue
                if units is not None and units.has_more:
                    raise Violation("its values stop inside a unit")
                if taken is None:
                    self._decode(b"", final=True)
                    return []
                channel.consume(len(taken[0]))
                if not (channel.text or self.as_text):
                    return [bytes(taken[0])]
                if text := self._decode(taken[0], final=False):
                    return [text]
        except Violation as fault:
            self._units = None
            channel.leave(f"the stream is malformed: {fault}", VIOLATION, is_unread=True)
            raise Error(VIOLATION, f"the stream is malformed: {fault}") from None

    def _decode(self, chunk: Chunk, *, final: bool) -> str:
        if self._decoder is None:
            if final:
                return ""
            self._decoder = _Utf8Decoder()
        try:
            return self._decoder.decode(chunk, final)
        except UnicodeDecodeError as error:
            raise Error(TRUNCATED, f"the text stream is not UTF-8: {error.reason}") from None

    def close(self, why: str, *, is_unread: bool) -> None:
        """Stop reading. `is_unread` says that items which were handed out are being dropped."""
        units, self._units = self._units, None
        self.channel.leave(why, is_unread=is_unread or (units is not None and units.has_more))
