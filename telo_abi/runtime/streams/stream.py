"""`telo.Stream`: bytes, text or values that are pulled as their reader wants them (§8)."""

import functools
import io
import operator
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, cast, get_args

from telo_abi.protocol.attachments import MAX_INLINE_BODY
from telo_abi.runtime.concurrency.operations import Blocking, blocking, operation
from telo_abi.runtime.concurrency.scopes import Owner, Scope, live_scope
from telo_abi.runtime.concurrency.waiting import forbid_on_loop, run_blocking
from telo_abi.runtime.errors import refusal_of
from telo_abi.runtime.streams.channels import Inbound
from telo_abi.runtime.streams.reader import ChannelReader
from telo_abi.values import Hintable
from telo_abi.values.dumpers import hint_dumper
from telo_abi.values.errors import FrameError, Unencodable
from telo_abi.values.hint_errors import NAMES, Load, Place, fail
from telo_abi.values.lowering import lower

if TYPE_CHECKING:
    # Type checkers carry this module; Python's own TypeVar takes a default only from 3.13.
    import typing_extensions

    Item = typing_extensions.TypeVar("Item", default=Any, covariant=True)
else:
    Item = TypeVar("Item", covariant=True)

Piece = bytes | bytearray | memoryview | str
_FILE_BLOCK = 256 * 1024
_END: Any = object()


class Stream(Hintable, Generic[Item]):
    """Bytes, text or values that are pulled as the reader wants them, and can be read once.

    `source` is one piece of bytes or text, a sync or async iterable, or a file, which is then
    closed with the stream. As a hint, `Stream[Row]` converts each item to or from a `Row`, and a
    bare `Stream` is bytes or text.
    """

    # Its source is one of these three.
    _pieces: Iterator[Any] | None = None
    _async_pieces: AsyncIterator[Any] | None = None
    _arrivals: ChannelReader | None = None
    # What a hint does to each item as it is read, with the stream's place and the item's number.
    _load: Load | None = None
    _place: Place = None
    _count = 0
    # Whether a hint says that it carries values, and what that does to each as it is sent.
    _has_items = False
    _dump: Callable[[Any], Any] | None = None
    _is_one_piece = False
    _sent = False

    def __init__(
        self,
        source: Piece | Iterable[Item] | AsyncIterable[Item] | IO[Any],
        *,
        text: bool | None = None,
    ) -> None:
        self._source: Any = source
        if isinstance(source, Piece):
            self._is_one_piece, self._pieces = True, iter([source])
            text = isinstance(source, str) if text is None else text
        elif isinstance(source, ChannelReader):
            self._arrivals = source
        elif isinstance(source, AsyncIterable):
            self._async_pieces = aiter(source)
            if isinstance(source, Stream):
                self._dump = source._dump
        elif hasattr(source, "read"):
            self._pieces = _blocks(source.read)
        elif hasattr(source, "columns") and hasattr(source, "shape"):
            raise TypeError(
                "iterating a table gives its columns; make the stream from its rows, such as"
                ' frame.to_dict("records") or frame.iter_rows(named=True)'
            )
        elif isinstance(source, Iterable) and not isinstance(source, Mapping):
            self._pieces = iter(source)
        else:
            raise TypeError(
                f"a stream is made from bytes, text, an iterable or a file, not {type(source)}"
            )
        if text is None and isinstance(source, list | tuple) and source:
            text = isinstance(source[0], str) or None
        elif text is None and isinstance(source, io.IOBase | Stream):
            text = source.text or None if isinstance(source, Stream) else _is_text_file(source)
        self._text = text

    def _take_hint(self, hint: Any) -> None:
        try:
            dump = hint_dumper(item := get_args(hint)[0])
        except TypeError:  # It has a note that cannot be hashed.
            dump = hint_dumper.__wrapped__(item)
        self._dump = dump or self._dump

    # `Stream[Row](rows)` sets this.
    __orig_class__: ClassVar[Any] = property(fset=_take_hint)

    # What a hint does. `telo_abi.values` calls these.

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> "Stream":
        if not isinstance(value, Stream):
            raise ValueError(f"expected a stream, not {NAMES.get(type(value), 'that')}")
        if value._arrivals is not None:
            value._arrivals.is_wanted = True
            value._load = _as_text if value.text else _as_bytes
        return value

    def _load_items(self, load: Load | None, hint: Any, place: Place) -> Self:
        """It has arrived where the hint is `Stream[hint]`."""
        self._load, self._place, self._has_items = load, place, hint is not Any
        if self._arrivals is not None:
            self._arrivals.as_text = hint is str
        if hint is str:
            self._text = True
        return self

    @classmethod
    def _dump_items(cls, dump: Callable[[Any], Any] | None, hint: Any, value: Any) -> Any:
        """It is to be sent where the hint is `Stream[hint]`, for which any iterable will do."""
        if not isinstance(value, Stream):
            if not isinstance(value, Iterable | AsyncIterable) or isinstance(value, Mapping):
                return value
            value = cls(value)
        value._dump, value._has_items = dump or value._dump, hint is not Any
        if hint is not Any:
            value._text = hint is str or None
        return value

    def _whole(self) -> bytes | str | None:
        """All of it, if that is one short piece which is in hand and unread."""
        if self._arrivals is not None:
            return None if self._has_items else self._arrivals.whole()
        if not self._is_one_piece or not operator.length_hint(self._pieces) or self._dump:
            return None
        piece = self._source
        if isinstance(piece, str):
            return piece if self._text and 0 < len(piece) <= MAX_INLINE_BODY else None
        is_short = memoryview(piece).nbytes <= MAX_INLINE_BODY
        return bytes(piece) if is_short and not self._text else None

    @property
    def text(self) -> bool:
        """Whether it is known to yield `str`."""
        return bool(self._text) or (self._arrivals is not None and self._arrivals.channel.text)

    @property
    def sync(self) -> "_BlockingStream":
        """`read`, for a thread."""
        return _BlockingStream(self)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        if self._pieces is not None:
            item = next(self._pieces)
        else:
            try:
                item = self._arrivals.ready.popleft() if self._arrivals is not None else _END
            except IndexError:
                item = _END
            if item is _END:
                item = run_blocking(self._next(), "iterating a stream", "`async for`")
                if item is _END:
                    raise StopIteration
        return item if self._load is None else self._loaded(item)  # type: ignore[no-any-return]

    async def __anext__(self) -> Item:
        if (item := await self._next()) is _END:
            raise StopAsyncIteration
        return item if self._load is None else self._loaded(item)  # type: ignore[no-any-return]

    async def _next(self) -> Any:
        if (arrivals := self._arrivals) is not None:
            while arrivals.ready or await arrivals.fill():
                try:
                    return arrivals.ready.popleft()
                except IndexError:
                    continue  # Another thread took the last.
            return _END
        if self._pieces is not None:
            return next(self._pieces, _END)
        assert self._async_pieces is not None
        return await anext(self._async_pieces, _END)

    def _loaded(self, item: Any) -> Any:
        self._count = (number := self._count) + 1
        try:
            return self._load(item, (self._place, number))  # type: ignore[misc]
        except FrameError as error:
            raise refusal_of(error, "a stream's item is invalid") from None

    @operation
    async def read(self) -> Any:
        """All the bytes or text that are left, in one piece."""
        return self._joined([piece async for piece in self])

    def _joined(self, pieces: list[Any]) -> bytes | str:
        if not all(isinstance(piece, Piece) for piece in pieces):
            raise TypeError("this stream carries values, which cannot be joined; iterate it")
        if all(isinstance(piece, str) for piece in pieces) and (pieces or self.text):
            return "".join(pieces)
        return b"".join([_as_bytes(piece, None) for piece in pieces])

    def open(self) -> io.BufferedReader:
        """The stream as a binary file, for libraries that read one. Reading it blocks."""
        return io.BufferedReader(_StreamFile(self), _FILE_BLOCK)

    def close(self) -> None:
        """Stop reading. The producer is told, and stops."""
        self._close("the stream was closed before its end")

    def _close(self, why: str) -> None:
        if self._arrivals is not None:
            self._arrivals.close(why)
        elif hasattr(self._source, "close"):
            self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _BlockingStream(Blocking):
    read: ClassVar[Callable[[Any], Any]] = blocking(Stream.read)


def _is_text_file(file: io.IOBase) -> bool:
    return isinstance(file, io.TextIOBase)


def _blocks(read: Callable[[int], Piece]) -> Iterator[Piece]:
    while block := read(_FILE_BLOCK):
        yield block


def _checked(item: Any, place: Place) -> Any:
    if not isinstance(item, Piece):
        found = NAMES.get(type(item), type(item).__name__)
        fail(
            f"expected bytes or text, not {found}; for a stream of values, write the hint"
            " telo.Stream[Any], or name the items' type in it",
            place,
        )
    return item


def _as_bytes(item: Any, place: Place) -> Any:
    return item.encode() if isinstance(item, str) else _checked(item, place)


def _as_text(item: Any, place: Place) -> Any:
    try:
        return item if isinstance(item, str) else str(_checked(item, place), "utf-8")
    except UnicodeDecodeError as error:
        fail(f"the text stream is not UTF-8: {error.reason}", place)


def arriving(channel: Inbound, scope: Scope | None) -> Stream:
    """The stream that reads a channel for that scope."""
    return Stream(cast(Any, ChannelReader(channel, scope)))


def reading(channel: Inbound, owner: Owner) -> Stream:
    """The stream that reads one of a resource's own channels."""
    return arriving(channel, live_scope(owner))


class _StreamFile(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        forbid_on_loop("reading a stream as a file", "it in a `def`, or in asyncio.to_thread")
        while not self._rest:
            if (piece := next(self._stream, _END)) is _END:
                return 0
            self._rest = memoryview(piece.encode() if isinstance(piece, str) else piece)
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size


def lower_plain(value: Any) -> Any:
    """For the encoder, where no stream may cross."""
    return lowering_of(type(value))(value)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def lowering_of(kind: type) -> Callable[[Any], Any]:
    """What `lower_plain` does with a value of that class."""
    if issubclass(kind, Iterator | AsyncIterator):
        return _refuse_iterator
    return getattr(kind, "_to_telo", lower)


def _refuse_iterator(value: Any) -> Any:
    if isinstance(value, Stream):
        raise Unencodable("a stream crosses only in an invocation's inputs or result")
    raise Unencodable("an iterator is not a value; wrap it in telo.Stream, or make a list")
