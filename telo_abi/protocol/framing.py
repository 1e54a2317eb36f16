"""The frames of §3.1, to and from bytes."""

from typing import NamedTuple

from telo_abi.protocol._framing import FramingError, Reader, head_of
from telo_abi.protocol.link import MAX_CHUNK, Chunk
from telo_abi.protocol.messages import EXTENDED
from telo_abi.values.errors import FrameError

__all__ = ["DATA", "Frame", "FrameReader", "FramingError", "head_of", "new_reader"]

DATA = "Channel.Data"

_MESSAGE_CLASS, _DATA_CLASS = 1, 2


class Frame(NamedTuple):
    """One message. `chunk` is None unless it is a data frame."""

    id: int
    type: str
    session: str | None
    payload: bytes
    chunk: Chunk | None


def new_reader() -> Reader:
    """A reader for one stream."""
    return Reader(_check_data_frame)


class FrameReader:
    """Frames from bytes that are already in hand."""

    def __init__(self) -> None:
        self._reader = new_reader()

    def feed(self, data: bytes) -> list[Frame]:
        """The frames that these bytes complete."""
        self._reader.append(data)
        return list(map(Frame._make, iter(self._reader.next_frame, None)))

    def finish(self) -> None:
        """The stream has ended."""
        self._reader.finish()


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
            stated = EXTENDED[DATA].request.decode(payload)["byteLength"]
        except FrameError as error:
            raise FramingError(f"Channel.Data: {error}") from None
        if stated != length:
            raise FramingError(f"byteLength is {stated}, and the chunk has {length} bytes")
    if length > MAX_CHUNK:
        raise FramingError(f"a chunk of {length} bytes is above the limit of 8 MiB")
