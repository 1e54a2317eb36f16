"""The writing half of a connection: whole frames, in order, from any thread."""

import contextlib
import select
import socket
import threading
from collections import deque
from collections.abc import Callable

from telo_abi.carriers._framed import Answers
from telo_abi.protocol.framing import head_of
from telo_abi.protocol.link import Chunk

_WAITING = getattr(socket, "MSG_NOSIGNAL", 0)
_NOT_WAITING = _WAITING | socket.MSG_DONTWAIT
# Frames below this size are copied together, to share one system call.
_SMALL = 16 * 1024
# The thread that sends queued answers looks each millisecond, and ends after this many find none.
_QUIET_LOOKS = 20


class Outbox:
    """A thread either waits its turn and for the peer, with `send`, or waits for nothing.

    `on_failure` is given the error that ends writing, or None if the peer has stalled.
    """

    def __init__(
        self, sock: socket.socket, stall: float, on_failure: Callable[[OSError | None], object]
    ) -> None:
        self._socket = sock
        self._stall = stall
        self._on_failure = on_failure
        # Frames that nobody waits to write. The first may be the rest of one.
        self.backlog: deque[Chunk] = deque()
        # Whether a thread has had to be started to wait for the peer to take the backlog.
        self.congested: bool = False
        # Only its holder writes, or takes from the backlog, so frames never mix. A holder writes
        # the backlog first and looks at it again after letting go, so none is left behind.
        self._writing = threading.Lock()
        # The threads that may be holding it. The collector can run an author's finaliser on one,
        # and what that logs must not wait for the lock.
        self._writers: set[int] = set()
        # Only a holder of the lock appends to these, and any other takes them before it writes.
        # So their sender, which has no lock, is the only one writing while there are some.
        self._answers = Answers()
        # The thread that has been queuing them, while they have a sender.
        self.queuing: int | None = None

    def send(self, head: bytes, chunk: Chunk | None) -> None:
        """Return once the frame, and all before it, is written or can never be."""
        if (thread := threading.get_ident()) in self._writers:
            self.backlog.append(head + chunk if chunk else head)
            return self.flush()
        self._writers.add(thread)
        try:
            with self._writing:
                self._write_backlog(_WAITING)
                if chunk:
                    self._write_with_chunk(head, chunk)
                elif head:
                    self._write(head, _WAITING)
            if self.backlog:
                self.flush()
        finally:
            self._writers.discard(thread)

    def flush(self) -> None:
        """Have the backlog written, without waiting."""
        while self.backlog and self._writing.acquire(False):
            if not self._write_backlog(_NOT_WAITING):
                self.congested = True
                try:
                    threading.Thread(
                        target=self._take_over, name="telo-writer", daemon=True
                    ).start()
                except RuntimeError:  # No thread to be had, and the lock must still be let go.
                    self._catch_up()
                return
            self._writing.release()

    def queue(
        self, id: int, type: str, session: str | None, payload: bytes, *, may_wait: bool
    ) -> bool:
        """Leave a short answer to the thread in `send_queued`. False if it has to be sent here."""
        if len(payload) > _SMALL or (thread := threading.get_ident()) in self._writers:
            return False
        frame, is_queued = head_of(id, type, session, payload, 0), False
        self._writers.add(thread)
        try:
            if self._writing.acquire(False):
                try:
                    fd = self._socket.fileno()
                    is_queued = not self.backlog and self._answers.append(fd, frame, may_wait)
                finally:
                    self._writing.release()
                if self.backlog:
                    self.flush()
        finally:
            self._writers.discard(thread)
        if is_queued:
            self.queuing = thread
        return is_queued

    def send_queued(self) -> None:
        """Write what is queued, without the GIL, until nothing has been for a moment."""
        is_whole = self._answers.send_until_quiet(_QUIET_LOOKS)
        self.queuing = None
        if not is_whole:
            self.send(b"", None)

    def flush_queued(self) -> None:
        """Write as much of what is queued as the peer takes at once."""
        self._answers.flush()

    def close(self) -> None:
        """Between writes, so that none can reach whatever gets the descriptor's number next."""
        with self._writing:
            with contextlib.suppress(OSError):
                self._answers.take()
            self._socket.close()

    def _take_over(self) -> None:
        self._writers.add(thread := threading.get_ident())
        try:
            self._catch_up()
        finally:
            self._writers.discard(thread)

    def _catch_up(self) -> None:
        """Started holding the lock."""
        while True:
            self._write_backlog(_WAITING)
            self.congested = False
            self._writing.release()
            if not self.backlog or not self._writing.acquire(False):
                return
            self.congested = True

    def _write_backlog(self, flags: int) -> bool:
        backlog = self.backlog
        try:
            if queued := self._answers.take():
                backlog.appendleft(queued)
        except OSError as error:
            self._on_failure(error)
        while backlog:
            data = backlog.popleft()
            if backlog and len(data) < _SMALL:
                parts = [data]
                while backlog and len(backlog[0]) < _SMALL:
                    parts.append(backlog.popleft())
                data = b"".join(parts)
            if rest := self._write(data, flags):
                backlog.appendleft(rest)
                return False
        return True

    def _write_with_chunk(self, head: bytes, chunk: Chunk) -> None:
        try:
            sent = self._socket.sendmsg([head, chunk], (), _WAITING)
        except OSError:
            sent = 0  # `_write` meets the same, and knows what to do.
        if sent < len(head):
            self._write(head[sent:], _WAITING)
        if (sent := max(0, sent - len(head))) < len(chunk):
            self._write(memoryview(chunk)[sent:], _WAITING)

    def _write(self, data: Chunk, flags: int) -> Chunk | None:
        """What is left unsent, if it may not wait."""
        while True:
            try:
                if (sent := self._socket.send(data, flags)) == len(data):
                    return None
                data = memoryview(data)[sent:]
            except BlockingIOError:
                if flags == _NOT_WAITING:
                    return data
                poller = select.poll()
                poller.register(self._socket, select.POLLOUT)
                if not poller.poll(self._stall * 1000):
                    self._on_failure(None)
                    return None
            except OSError as error:
                self._on_failure(error)
                return None
