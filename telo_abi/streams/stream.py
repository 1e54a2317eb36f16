"""`telo.Stream`, and how one crosses as a channel named at its slot (§8)."""

import codecs
import functools
import io
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any, Self

from telo_abi.concurrency.operations import Blocking, blocking, operation
from telo_abi.concurrency.scopes import CURRENT, Scope, live_scope
from telo_abi.concurrency.tokens import Token
from telo_abi.concurrency.waiting import cancellation, forbid_on_loop, run_blocking
from telo_abi.errors import TRUNCATED, Body, Cancelled, Error, failure
from telo_abi.protocol.link import Chunk
from telo_abi.streams.channels import Inbound, Outbound
from telo_abi.values.errors import Unencodable
from telo_abi.values.lowering import lower

if TYPE_CHECKING:
    from telo_abi.dispatch.instances import Instance
    from telo_abi.dispatch.sessions import Session

_Piece = bytes | bytearray | memoryview | str
_FILE_BLOCK = 256 * 1024


class Stream:
    """Bytes or text that are pulled as the reader wants them, and can be read once.

    `source` is one piece, a sync or async iterable of pieces, or a file, which is then closed
    with the stream. Say `text=True` when an iterable yields text.
    """

    _channel: Inbound | None = None

    def __init__(
        self,
        source: _Piece | Iterable[_Piece] | AsyncIterable[_Piece] | IO[Any],
        *,
        text: bool | None = None,
    ) -> None:
        if isinstance(source, _Piece):
            source = [source]
        if text is None and isinstance(source, list | tuple) and source:
            text = isinstance(source[0], str)
        elif text is None and isinstance(source, io.IOBase | Stream):
            text = source.text if isinstance(source, Stream) else isinstance(source, io.TextIOBase)
        self._text = text
        self._source: Any = source
        self._sent = False
        self._pieces: Iterator[_Piece] | None = None
        self._async_pieces: AsyncIterator[_Piece] | None = None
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
        scope = CURRENT.get()
        assert scope is not None
        channel = scope.instance.session.channels.claim(value) if isinstance(value, str) else None
        if channel is None:
            raise ValueError("expected a stream that has been opened and not yet read")
        for owner in live_scope(scope.instance).lineage():
            if owner.owns_streams:
                why = "the stream was closed when the call that received it was answered"
                owner.on_end(functools.partial(channel.leave, why))
                break
        return reading(channel, scope.instance)

    @property
    def text(self) -> bool:
        """Whether it yields `str`. Otherwise it yields `bytes`."""
        return bool(self._text) if self._channel is None else self._channel.text

    @property
    def sync(self) -> "_BlockingStream":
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


def _blocks(read: Callable[[int], _Piece]) -> Iterator[_Piece]:
    while block := read(_FILE_BLOCK):
        yield block


class _Arrivals:
    """A channel's chunks as pieces. Not a generator, which a cancelled read would finish."""

    def __init__(self, channel: Inbound, instance: "Instance") -> None:
        self._channel = channel
        self._instance = instance
        self._opened_in = live_scope(instance)
        self._decoder = codecs.getincrementaldecoder("utf-8")()

    def __aiter__(self) -> Self:
        return self

    def _token(self) -> Token:
        # A library may read on threads of its own, which have no scope.
        if CURRENT.get() is None and not self._opened_in.dead:
            return self._opened_in.token
        return live_scope(self._instance).token

    async def __anext__(self) -> _Piece:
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


def reading(channel: Inbound, instance: "Instance") -> Stream:
    stream = Stream(_Arrivals(channel, instance))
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
    if isinstance(value, Stream):
        raise Unencodable("a stream crosses only in an invocation's inputs or result")
    if isinstance(value, Iterator | AsyncIterator):
        raise Unencodable("an iterator is not a value; wrap it in telo.Stream, or make a list")
    to_telo = getattr(type(value), "_to_telo", None)
    return lower(value) if to_telo is None else to_telo(value)


def lower_result(value: Any) -> Any:
    if isinstance(value, Stream):
        raise HoldsStream
    return lower_plain(value)


class Outgoing:
    """The streams in one payload. None opens until the whole payload has encoded."""

    def __init__(self, session: "Session", allowed: bool = True) -> None:
        self._session = session
        self._allowed = allowed
        self._channels: dict[Stream, Outbound] = {}

    def lower(self, value: Any) -> Any:
        if not (self._allowed and isinstance(value, Stream)):
            return lower_plain(value)
        if value._sent or value in self._channels:
            raise Unencodable("this stream has been sent already, and can be read only once")
        opening: Body = {"purpose": "stream"}
        if value._text is not None or value._channel is not None:
            opening["encoding"] = "utf-8" if value.text else "bytes"
        self._channels[value] = Outbound(self._session, self._session.channels.mint(), opening)
        return self._channels[value].id

    def open(self) -> None:
        for stream, channel in self._channels.items():
            stream._sent = True
            channel.open()

    def fail(self, error: BaseException) -> None:
        for channel in self._channels.values():
            channel.finish(failure(error))

    def start(self, instance: "Instance", origin: Scope) -> None:
        for stream, channel in self._channels.items():
            _Producer(instance, origin, stream, channel).start()


class _Producer(Scope):
    """Pulls one stream into its channel, in the context of the call that sent it."""

    def __init__(
        self, instance: "Instance", origin: Scope, stream: Stream, channel: Outbound
    ) -> None:
        super().__init__(instance, origin.context, origin)
        self._stream = stream
        self._channel = channel
        origin.keep()
        self.on_end(origin.end)

    def describe(self) -> str:
        return f"a stream of {self.instance.label}"

    def start(self) -> None:
        dispatcher = self.instance.dispatcher
        dispatcher.background.add(self)
        self._channel.gone.subscribe(self.token.cancel)
        try:
            if self._stream._pieces is None:
                dispatcher.loop.spawn(self, self._in_task)
            else:
                dispatcher.workers.submit(dispatcher.workers.lasting, self._in_thread)
        except Exception as error:
            self._finish(error)

    def _in_thread(self) -> None:
        self.thread = threading.get_ident()
        outer = CURRENT.set(self)
        error = None
        try:
            try:
                for piece in self._stream:
                    run_blocking(self._write(piece), "a stream", "an async iterable")
            finally:
                self._stream.close()
        except BaseException as raised:
            error = raised
        CURRENT.reset(outer)
        self._finish(error)

    async def _in_task(self) -> None:
        import asyncio

        source = self._stream._source
        interrupter = self.instance.dispatcher.loop.interrupt_on(self.token)
        error = None
        try:
            try:
                async for piece in self._stream._async_pieces:  # type: ignore[union-attr]
                    await self._write(piece)
                    # A reader that keeps up would otherwise never let another task run.
                    await asyncio.sleep(0)
            finally:
                interrupter.withdraw()
                if hasattr(source, "aclose"):
                    await source.aclose()
                elif isinstance(source, _Arrivals | Stream):
                    self._stream.close()
        except BaseException as raised:
            error = raised
        self._finish(error)

    async def _write(self, piece: Any) -> None:
        if self.token.cancelled:
            raise cancellation(self.token)
        if not isinstance(piece, _Piece):
            raise TypeError(f"a stream carries bytes or text, not {type(piece).__name__}")
        await self._channel.write(piece, self.token)

    def _finish(self, error: BaseException | None) -> None:
        if error is None and self.token.told:
            error = Cancelled(self.token.account)  # A swallowed signal must not read as the end.
        error = self.suspension or error
        # The inputs that fed this stream close first, so that its end is the last word.
        self.end()
        self._channel.finish(None if error is None else failure(error))
        self.instance.dispatcher.background.discard(self)
