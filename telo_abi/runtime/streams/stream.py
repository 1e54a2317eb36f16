"""`telo.Stream`, and how a channel that the kernel writes becomes one (§8)."""

import codecs
import functools
import io
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import IO, Any, Self

from telo_abi.protocol.link import Chunk
from telo_abi.runtime.concurrency.operations import Blocking, blocking, operation
from telo_abi.runtime.concurrency.scopes import CURRENT, Owner, current_part, live_scope
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.concurrency.waiting import forbid_on_loop, run_blocking
from telo_abi.runtime.errors import TRUNCATED, Error
from telo_abi.runtime.streams.channels import Channels, Inbound
from telo_abi.values import Hintable
from telo_abi.values.errors import Unencodable
from telo_abi.values.lowering import lower

Piece = bytes | bytearray | memoryview | str
_FILE_BLOCK = 256 * 1024


class Stream(Hintable):
    """Bytes or text that are pulled as the reader wants them, and can be read once.

    `source` is one piece, a sync or async iterable of pieces, or a file, which is then closed
    with the stream. Say `text=True` when an iterable yields text.
    """

    _channel: Inbound | None = None

    def __init__(
        self,
        source: Piece | Iterable[Piece] | AsyncIterable[Piece] | IO[Any],
        *,
        text: bool | None = None,
    ) -> None:
        if isinstance(source, Piece):
            source = [source]
        if text is None and isinstance(source, list | tuple) and source:
            text = isinstance(source[0], str)
        elif text is None and isinstance(source, io.IOBase | Stream):
            text = source.text if isinstance(source, Stream) else isinstance(source, io.TextIOBase)
        self._text = text
        self._source: Any = source
        self._sent = False
        self._pieces: Iterator[Piece] | None = None
        self._async_pieces: AsyncIterator[Piece] | None = None
        if isinstance(source, AsyncIterable):
            self._async_pieces = aiter(source)
        elif hasattr(source, "read"):
            self._pieces = _blocks(source.read)
        elif isinstance(source, Iterable):
            self._pieces = iter(source)
        else:
            raise TypeError(
                f"a stream is made from bytes, text, an iterable or a file, not {type(source)}"
            )

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> "Stream":
        if isinstance(value, Stream):
            return value
        scope, channels = CURRENT.get(), current_part(Channels)
        channel = channels.claim(value) if channels and isinstance(value, str) else None
        if scope is None or channel is None:
            raise ValueError("expected a stream that has been opened and not yet read")
        for around in live_scope(scope.owner).lineage():
            if around.owns_streams:
                why = "the stream was closed when the call that received it was answered"
                around.on_end(functools.partial(channel.leave, why))
                break
        return reading(channel, scope.owner)

    @property
    def text(self) -> bool:
        """Whether it yields `str`. Otherwise it yields `bytes`."""
        return bool(self._text) if self._channel is None else self._channel.text

    @property
    def sync(self) -> "_BlockingStream":
        """`read`, for a thread."""
        return _BlockingStream(self)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._pieces is not None:
            return next(self._pieces)
        piece = run_blocking(self._next(), "iterating a stream", "`async for`")
        if piece is None:
            raise StopIteration
        return piece

    async def __anext__(self) -> Any:
        if (piece := await self._next()) is None:
            raise StopAsyncIteration
        return piece

    async def _next(self) -> Any:
        if self._pieces is not None:
            return next(self._pieces, None)
        assert self._async_pieces is not None
        return await anext(self._async_pieces, None)

    @operation
    async def read(self) -> Any:
        """All that is left, in one piece."""
        pieces = [piece async for piece in self]
        text = isinstance(pieces[0], str) if pieces else self.text
        return ("" if text else b"").join(pieces)

    def open(self) -> io.BufferedReader:
        """The stream as a binary file, for libraries that read one. Reading it blocks."""
        return io.BufferedReader(_StreamFile(self), _FILE_BLOCK)

    def close(self) -> None:
        """Stop reading. The producer is told, and stops."""
        if self._channel is not None:
            self._channel.leave("the stream was closed before its end")
        elif hasattr(self._source, "close"):
            self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _BlockingStream(Blocking):
    read = blocking(Stream.read)


def _blocks(read: Callable[[int], Piece]) -> Iterator[Piece]:
    while block := read(_FILE_BLOCK):
        yield block


class Arrivals:
    """A channel's chunks as pieces. Not a generator, which a cancelled read would finish."""

    def __init__(self, channel: Inbound, owner: Owner) -> None:
        self._channel = channel
        self._owner = owner
        self._opened_in = live_scope(owner)
        self._decoder = codecs.getincrementaldecoder("utf-8")()

    def __aiter__(self) -> Self:
        return self

    def _token(self) -> Token:
        # A library may read on threads of its own, which have no scope.
        if CURRENT.get() is None and not self._opened_in.dead:
            return self._opened_in.token
        return live_scope(self._owner).token

    async def __anext__(self) -> Piece:
        while (chunk := await self._channel.take(self._token())) is not None:
            if not self._channel.text:
                return bytes(chunk)
            if piece := self._decode(chunk, False):
                return piece
        self._decode(b"", True)
        raise StopAsyncIteration

    def _decode(self, chunk: Chunk, final: bool) -> str:
        try:
            return self._decoder.decode(chunk, final)
        except UnicodeDecodeError as error:
            raise Error(TRUNCATED, f"the text stream is not UTF-8: {error.reason}") from None


def reading(channel: Inbound, owner: Owner) -> Stream:
    """The stream that reads a channel."""
    stream = Stream(Arrivals(channel, owner))
    stream._channel = channel
    return stream


class _StreamFile(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        forbid_on_loop("reading a stream as a file", "it in a `def`, or in asyncio.to_thread")
        while not self._rest:
            if (piece := next(self._stream, None)) is None:
                return 0
            self._rest = memoryview(piece.encode() if isinstance(piece, str) else piece)
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size


class HoldsStream(Exception):
    """Sends a result down the slower path, which gives each stream a channel."""


def lower_plain(value: Any) -> Any:
    """For the encoder, where no stream may cross."""
    if isinstance(value, Stream):
        raise Unencodable("a stream crosses only in an invocation's inputs or result")
    if isinstance(value, Iterator | AsyncIterator):
        raise Unencodable("an iterator is not a value; wrap it in telo.Stream, or make a list")
    to_telo = getattr(type(value), "_to_telo", None)
    return lower(value) if to_telo is None else to_telo(value)


def lower_result(value: Any) -> Any:
    """For the encoder's first attempt at a result, which a stream ends."""
    if isinstance(value, Stream):
        raise HoldsStream
    return lower_plain(value)
