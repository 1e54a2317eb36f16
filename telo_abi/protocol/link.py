"""What a carrier and an end of the protocol promise each other.

A payload is always the bytes of its typed frame, so both ends see the same on every carrier.
"""

from typing import Protocol, runtime_checkable

from telo_abi import codes

VIOLATION = codes.ERR_CONTROLLER_PROTOCOL_VIOLATION
EXITED = codes.ERR_CONTROLLER_HOST_EXITED
INCOMPATIBLE = codes.ERR_CONTROLLER_HOST_INCOMPATIBLE

MAX_ID = 2**53 - 1
MAX_FRAME_LENGTH = 16 * 1024 * 1024
# Of an extended frame, once Session.Extend has been answered.
MAX_EXTENDED_LENGTH = 512 * 1024 * 1024
MAX_CHUNK = 8 * 1024 * 1024
MAX_FIRST_CREDIT = 64 * 1024 * 1024

Chunk = bytes | memoryview


class Violation(Exception):
    """The peer sent what the protocol does not permit. The text says what."""


class CarrierEnded(Exception):
    """The carrier instance is terminal, for this recorded cause (§3.5)."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class LentThread(Protocol):
    """A reader's offer of its own thread, which another takes over from if the work lasts."""

    def begin(self) -> bool:
        """The message has been applied, and its handler is about to run here. False declines."""

    def waiting(self) -> None:
        """The handler is about to wait for something that has to be read."""


class Receiver(Protocol):
    """Takes messages, from any thread and reentrantly. Once ended, it raises `CarrierEnded`.

    A message is validated, and applied or queued in order, before its call returns.
    """

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, lent: bool, /
    ) -> bytes | None:
        """Return the response payload, or None if it comes through the other side's `respond`.

        With `lent` the work may run on the caller's thread; without it nothing waits for work.
        """

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        """`chunk` is None unless bytes ride beside the payload.

        An `End` may keep the chunk it is given. A `Link` only borrows it for the call.
        """

    def respond(self, id: int, type: str, session: str | None, payload: bytes, /) -> None:
        """Answer a request that returned, or will return, None."""


class Link(Receiver, Protocol):
    """A carrier instance, as an end sees it. It is the authority on the first cause.

    It may decline a notification by raising `telo_abi.Error`, which the author then gets.
    """

    def refuse(self, explanation: str, /) -> CarrierEnded:
        """End the carrier instance over a refused message, and return the first cause.

        Idempotent. It returns only once the peer has been told, by whichever thread was first.
        """


@runtime_checkable
class AnswerQueue(Protocol):
    """A link that can send answers from another thread, which is cheaper when there are many."""

    def queue_answer(self, id: int, type: str, session: str, payload: bytes, /) -> bool:
        """False, with nothing done, unless a thread is in `send_queued` and there is room."""

    def send_queued(self) -> None:
        """Send what is queued, until nothing has been for a moment. May raise `CarrierEnded`."""


class End(Receiver, Protocol):
    """The dispatcher or a kernel, as a carrier sees it."""

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, lent: bool | LentThread, /
    ) -> bytes | None:
        """It may take a `LentThread` up, or act as if nothing were lent."""

    def terminate(self, cause: CarrierEnded, /) -> None:
        """The carrier instance has become terminal. Idempotent, and never waits."""
