"""csrc/framing."""

from collections.abc import Callable
from typing import final

class FramingError(Exception):
    """A frame that a reader refuses. Nothing after it can be trusted (§3.5)."""

def head_of(id: int, type: str, session: str | None, payload: bytes, chunk_length: int, /) -> bytes:
    """All of a frame but its chunk, which is written after it without being copied."""

@final
class Reader:
    """For one thread at a time. `check_data` judges each frame that is not a plain message."""

    def __init__(self, check_data: Callable[[int, str, bytes, int], None], /) -> None: ...
    def append(self, data: bytes | memoryview, /) -> None:
        """Take bytes that are already in hand."""
    def receive(self, fd: int, /) -> bool:
        """Wait for more from a socket. False at the end of the stream."""
    def has_input(self, fd: int, /) -> bool:
        """Whether any bytes are in hand, or waiting in the socket."""
    def next_frame(self) -> tuple[int, str, str | None, bytes, bytes | None] | None:
        """The fields of the next `Frame`, if it is all here."""
    def finish(self) -> None:
        """The stream has ended, which it may not do inside a frame."""
