"""framing.json."""

from telo_abi.protocol.framing import Frame, FrameReader, FramingError, head_of
from telo_abi.tools.conformance.rows import Mismatch, Row, Table, expect
from telo_abi.values._codec import decode
from telo_abi.values.errors import FrameError


def _read(data: bytes, step: int) -> list[Frame]:
    reader = FrameReader()
    frames = [it for at in range(0, len(data), step) for it in reader.feed(data[at : at + step])]
    reader.finish()
    for frame in frames:
        decode(frame.payload)  # The reader leaves this to whoever knows the message.
    return frames


def checked_frame(hex: str, meta: str, data: str) -> Frame:
    """The frame, which has been read whole and byte by byte, and written back."""
    whole, chunk = bytes.fromhex(hex), bytes.fromhex(data)
    for step in (len(whole), 1):
        (frame,) = _read(whole, step)
        expect(bytes(frame.chunk or b""), chunk, "the data")
        head = head_of(*frame[:4], len(chunk))
        expect(head[9:].decode(), meta, "the meta")
        expect(head + chunk, whole, "the frame written")
    return frame


def _frame(row: Row) -> None:
    frame = checked_frame(row["frame"], row["meta"], row["data"])
    expect("message" if frame.chunk is None else "data", row["class"], "the class")


def _undecodable(row: Row) -> None:
    whole = bytes.fromhex(row["frame"])
    for step in (len(whole), 1):
        try:
            _read(whole, step)
        except (FramingError, FrameError):
            continue
        raise Mismatch(f"the frame was accepted, in pieces of {step} bytes")


TABLES = {
    "frames": Table(_frame, "name class meta frame data"),
    "undecodable": Table(_undecodable, "name frame reason"),
}
