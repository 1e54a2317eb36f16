"""The frames of §3.1, to and from bytes."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from telo_abi.protocol.link import MAX_CHUNK, MAX_FRAME_LENGTH, Chunk
from telo_abi.protocol.messages import MESSAGES
from telo_abi.values._codec import encode, split_envelope
from telo_abi.values.errors import FrameError

DATA = "Channel.Data"

_MESSAGE_CLASS, _DATA_CLASS = 1, 2
_HEADER = struct.Struct(">IBI")
_LENGTH = struct.Struct(">I")
_BUFFER = 64 * 1024
# A buffer that has grown is used again, unless it is larger than this.
_KEPT = 4 * 1024 * 1024
_CUT_SHORT = "the stream ended inside a frame"


class FramingError(Exception):
    """A frame that a reader refuses. Nothing after it can be trusted (§3.5)."""


class Frame(NamedTuple):
    """One message. `chunk` is None unless it is a data frame."""

    id: int
    type: str
    session: str | None
    payload: bytes
    chunk: Chunk | None


def head_of(id: int, type: str, session: str | None, payload: bytes, chunk_length: int) -> bytes:
    """All of a frame but its chunk, which is written after it without being copied."""
    meta = b'{"id":%d,"payload":%b,"session":%b,"type":%b}' % (
        id,
        payload,
        encode(session),
        encode(type),
    )
    frame_class = _DATA_CLASS if type == DATA else _MESSAGE_CLASS
    return _HEADER.pack(5 + len(meta) + chunk_length, frame_class, len(meta)) + meta


class FrameReader:
    """Receive into `space()`, say how much with `filled`, and take frames until there is none.

    `receive_rest` spares a large chunk its copy. It is given the chunk's start and how many bytes
    are missing, and returns the whole chunk, or None if the stream ends first.
    """

    def __init__(
        self, receive_rest: Callable[[memoryview, int], bytes | None] | None = None
    ) -> None:
        self._receive_rest = receive_rest
        self._buffer = memoryview(bytearray(_BUFFER))
        self._start = self._end = 0
        # Whether all of the last `space()` is one frame's, so that a read may wait to fill it.
        self.needs_it_all = False

    def space(self) -> memoryview:
        """Where the next bytes go."""
        held = self._end - self._start
        if not held and len(self._buffer) == _BUFFER:
            self._start = self._end = 0
            self.needs_it_all = False
            return self._buffer
        wanted = _BUFFER
        if held >= 4:
            wanted = max(wanted, 4 + _LENGTH.unpack_from(self._buffer, self._start)[0])
        old, self.needs_it_all = self._buffer, wanted > _BUFFER
        if not wanted <= len(old) <= max(wanted, _KEPT):
            self._buffer = memoryview(bytearray(wanted))
        if self._start or self._buffer is not old:
            self._buffer[:held] = old[self._start : self._end]
            self._start, self._end = 0, held
        # No further than a large frame's end, so that little is ever moved.
        return self._buffer[self._end : wanted]

    def filled(self, count: int) -> None:
        """That many bytes have been put into `space()`."""
        self._end += count

    def feed(self, data: bytes) -> list[Frame]:
        """For bytes that are already in hand."""
        frames: list[Frame] = []
        rest = memoryview(data)
        while rest:
            space = self.space()[: len(rest)]
            space[:], rest = rest[: len(space)], rest[len(space) :]
            self.filled(len(space))
            frames += iter(self.take, None)
        return frames

    def finish(self) -> None:
        """The stream has ended."""
        if self._end > self._start:
            raise FramingError(_CUT_SHORT)

    def take(self) -> Frame | None:
        """The next frame, if it is all here."""
        buffer, start = self._buffer, self._start
        held = self._end - start
        if held < 4:
            return None
        (length,) = _LENGTH.unpack_from(buffer, start)
        if length > MAX_FRAME_LENGTH:
            raise FramingError(f"its length, {length:,}, is above the limit of 16 MiB")
        if length < 5:
            raise FramingError(f"its length, {length}, is below 5")
        if held < 9:
            return None
        _, frame_class, meta_length = _HEADER.unpack_from(buffer, start)
        if meta_length > length - 5:
            raise FramingError(f"its metaLength, {meta_length}, exceeds its length")
        data, end = start + 9 + meta_length, start + 4 + length
        if end > self._end and (data > self._end or self._receive_rest is None):
            return None
        try:
            envelope = split_envelope(buffer[start + 9 : data])
        except FrameError as error:
            raise FramingError(error.reason) from None
        if frame_class == _MESSAGE_CLASS and data == end:
            self._start = end
            return Frame(*envelope, None)
        _check_data_frame(frame_class, envelope[1], envelope[3], end - data)
        if end <= self._end:
            self._start = end
            return Frame(*envelope, bytes(buffer[data:end]))
        assert self._receive_rest is not None
        if (chunk := self._receive_rest(buffer[data : self._end], end - self._end)) is None:
            raise FramingError(_CUT_SHORT)
        self._start = self._end
        return Frame(*envelope, chunk)


def _check_data_frame(frame_class: int, type: str, payload: bytes, length: int) -> None:
    if frame_class == _MESSAGE_CLASS:
        raise FramingError("a message frame has bytes after its meta")
    if frame_class != _DATA_CLASS:
        raise FramingError(f"its class, {frame_class}, is neither 1 nor 2")
    if type != DATA:
        raise FramingError("only Channel.Data is a data frame")
    # A canonical payload begins so. The end that receives it decodes it, and checks the rest.
    if not payload.startswith(b'{"byteLength":%d,' % length):
        try:
            stated = MESSAGES[DATA].request.decode(payload)["byteLength"]
        except FrameError as error:
            raise FramingError(f"Channel.Data: {error}") from None
        if stated != length:
            raise FramingError(f"byteLength is {stated}, and the chunk has {length} bytes")
    if length > MAX_CHUNK:
        raise FramingError(f"a chunk of {length} bytes is above the limit of 8 MiB")
