"""Keeps a handle from being named in a message after the kernel was told that it is released."""

from telo_abi.runtime.concurrency.waiting import Waiter

# A sender can be held up only by a kernel that serves its request inline.
_PATIENCE_SECONDS = 1.0


class HandleGuard:
    """Lets messages that name a handle be sent until `close`, which waits for those under way.

    A sender counts itself, then reads `closed`; `close` sets that, then reads the count.
    """

    def __init__(self) -> None:
        self.closed: bool = False
        self._senders: list[None] = []
        self._emptied = Waiter()

    def enter(self) -> bool:
        """Whether it is open. Either way the caller has to `leave`."""
        self._senders.append(None)
        return not self.closed

    def leave(self) -> None:
        self._senders.pop()
        if self.closed and not self._senders:
            self._emptied.settle()

    def close(self) -> None:
        """Wait for the messages that are being sent."""
        self.closed = True
        if self._senders:
            self._emptied.block(_PATIENCE_SECONDS)
