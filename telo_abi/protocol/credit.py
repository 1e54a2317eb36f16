"""The arithmetic of a channel's credit and sequence (§8), for both ends. The caller locks."""

import time

from telo_abi.protocol.link import MAX_CHUNK, MAX_FIRST_CREDIT, Violation

# What a reader grants to a writer that opened with no credit.
DEFAULT_WINDOW = 256 * 1024
_PROMPT_SECONDS = 1.0


class WriterCredit:
    """How much a writer may still send."""

    __slots__ = ("_seq", "available")

    def __init__(self, first: int) -> None:
        self.available: int = first
        self._seq = 0

    def grant(self, amount: int) -> None:
        """Apply the reader's Channel.Credit."""
        self.available += amount

    def spend(self, wanted: int) -> tuple[int, int]:
        """The `seq` and the size of the next chunk. With a size of 0, nothing may be sent."""
        seq, size = self._seq, min(wanted, self.available, MAX_CHUNK)
        if size:
            self.available -= size
            self._seq += 1
        return seq, size


class ReaderCredit:
    """Holds a writer to its credit, and says when to give it more.

    With the extension a reader is `prompt`: its credit tells the writer that it is still reading.
    """

    __slots__ = ("_available", "_due_at", "_owed", "_prompt", "_seq", "_window")

    def __init__(self, first: int, window: int = DEFAULT_WINDOW, *, prompt: bool = False) -> None:
        if first > MAX_FIRST_CREDIT:
            raise Violation(f"a first credit of {first} is above the limit of 64 MiB")
        self._available = first
        self._window = first or window
        self._owed = self._window - first
        self._seq = 0
        self._prompt, self._due_at = prompt, 0.0

    @property
    def is_spent(self) -> bool:
        """Whether the writer can send nothing more until some is read."""
        return not (self._available or self._owed)

    def receive(self, seq: int, size: int) -> None:
        """Count a chunk, which must be the next one and within the credit."""
        if seq != self._seq:
            raise Violation(f"its channel expects seq {self._seq}, not {seq}")
        if size > self._available:
            raise Violation(
                f"a chunk of {size} bytes exceeds the credit of its channel,"
                f" which is {self._available}"
            )
        self._seq += 1
        self._available -= size

    def consume(self, size: int, *, waiting: bool) -> int:
        """Count bytes as read, and return the credit to send now, which may be 0.

        Credit goes back in halves of the window, and all of it when the reader is `waiting`.
        A prompt reader also gives it back at its first read, and then each second.
        """
        self._owed += size
        is_due = waiting or self._owed * 2 >= self._window
        if self._prompt and self._owed and (now := time.monotonic()) >= self._due_at:
            is_due, self._due_at = True, now + _PROMPT_SECONDS
        if not is_due:
            return 0
        grant, self._owed = self._owed, 0
        self._available += grant
        return grant
