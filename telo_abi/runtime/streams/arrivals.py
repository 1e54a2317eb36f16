"""From the chunks of a channel that the kernel writes to the items of a stream."""

from typing import Any

from telo_abi.protocol.link import VIOLATION, Violation
from telo_abi.protocol.units import ItemReader, NotText
from telo_abi.runtime.concurrency.scopes import CURRENT, Scope, live_scope
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.errors import TRUNCATED, Error
from telo_abi.runtime.streams.channels import Inbound


def error_for(fault: Violation) -> Error:
    """What the reader of a malformed stream raises. The carrier is not harmed."""
    if isinstance(fault, NotText):
        return Error(TRUNCATED, str(fault))
    return Error(VIOLATION, f"the stream is malformed: {fault}")


class Arrivals:
    """Not a generator, which a cancelled read would finish."""

    # Whether a hint has taken the stream, or it has been read.
    is_wanted = False
    # Whether raw chunks are text even if the channel does not say so.
    as_text = False
    _reader: ItemReader | None = None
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
                if self._reader is not None:
                    items, read = self._reader.take()
                    if read:
                        channel.consume(read)
                    if items:
                        return items
                chunk = await channel.take(token, self.scope.owner)
                # A standard channel says whether it is text only when it opens.
                self._reader = reader = self._reader or ItemReader(channel.text or self.as_text)
                if chunk is None:
                    reader.finish()
                    return []
                reader.add(*chunk)
        except Violation as fault:
            error, self._reader = error_for(fault), None
            channel.leave(error.message, error.code, is_unread=True)
            raise error from None

    def close(self, why: str, *, is_unread: bool) -> None:
        """Stop reading. `is_unread` says that items which were handed out are being dropped."""
        reader, self._reader = self._reader, None
        self.channel.leave(why, is_unread=is_unread or (reader is not None and reader.has_more))
