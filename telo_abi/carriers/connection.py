"""Frames on a connected stream socket, for either end of the protocol (§3)."""

import contextlib
import socket
import struct
import sys
import threading

from telo_abi.carriers.outbox import Outbox
from telo_abi.carriers.reader_handoff import ReaderHandoff
from telo_abi.protocol.framing import FramingError, head_of, new_reader
from telo_abi.protocol.link import EXITED, VIOLATION, CarrierEnded, Chunk, End
from telo_abi.protocol.messages import MESSAGES

KERNEL_END, CONTROLLER_END = 0, 1
STALL_SECONDS = 30.0

_NOTIFICATIONS = {name for name, message in MESSAGES.items() if message.answer is None}
# A silent TCP peer is probed after 10 s, then every 5 s, and given up after four probes.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPALIVE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}
# macOS's `send` waits for room despite MSG_DONTWAIT, unless the socket itself does not block.
_SOCKET_BLOCKS = sys.platform != "darwin"
# The reader writes its answers when it has no frame left, or this many, so the peer has work too.
_BATCH = 16
# Enough to keep the peer copying while Python prepares the next chunk. TCP tunes its own.
_SEND_BUFFER = 256 * 1024


class Connection:
    """A `Link` and an `AnswerQueue`. `parity` is that of the ids which this end mints.

    With `lend`, a request may run on the thread that read it. With `never_waits`, no sender waits
    for the peer to read.
    """

    def __init__(
        self,
        sock: socket.socket,
        parity: int,
        stall: float = STALL_SECONDS,
        *,
        lend: bool = False,
        never_waits: bool = False,
    ) -> None:
        self.cause: CarrierEnded | None = None
        # Whether it ended by the peer's closing it between frames.
        self.ended_cleanly: bool = False
        # Set once the end has been told the cause.
        self.terminated: threading.Event = threading.Event()
        self._socket = sock
        self._parity = parity
        self._stall = stall
        self._lend = lend
        self._never_waits = never_waits
        self._end: End | None = None
        self._frames = new_reader()
        self._outbox = Outbox(sock, stall, self._on_write_failure)
        self._turn = ReaderHandoff(self._read, lambda: self._frames.has_input(sock.fileno()))
        # Its holder alone sets `cause` and `ended_cleanly`, and only once. It takes no other lock.
        self._first_cause = threading.Lock()
        _configure(sock, stall)

    def read_until_terminated(self, end: End) -> None:
        """With `lend` it may return sooner, since another thread may go on reading."""
        self._end = end
        if self.cause is not None:
            return end.terminate(self.cause)
        self._turn.take_first()
        self._read()

    def _read(self) -> None:
        try:
            if self._deliver_frames():
                self._frames.finish()
                self._terminate(self.describe_end(), cleanly=True)
        except FramingError as error:
            self.refuse(f"refused a frame: {error}")
        except CarrierEnded as error:
            self.terminate(error)
        except (ConnectionResetError, BrokenPipeError):
            self._terminate(self.describe_end(), cleanly=True)
        except OSError as error:
            self.terminate(CarrierEnded(EXITED, f"the connection failed: {error.strerror}"))
        except BaseException as error:
            self.refuse(f"telo-abi failed to handle a message: {error!r}")
            raise

    def _deliver_frames(self) -> bool:
        """True at the end of the stream, and False once this thread is no longer to read."""
        end, turn, outbox, parity = self._end, self._turn, self._outbox, self._parity
        assert end is not None
        frames, fd, thread = self._frames, self._socket.fileno(), threading.get_ident()
        backlog, lend = outbox.backlog, self._lend
        while self.cause is None:
            if (frame := frames.next_frame()) is None:
                outbox.flush()
                if not frames.receive(fd):
                    return True
                continue
            id, type, session, payload, chunk = frame
            if id & 1 == parity:
                end.respond(id, type, session, payload)
            elif type in _NOTIFICATIONS:
                end.notify(id, type, session, payload, chunk)
            else:
                # Workers wait for a slow peer, where the reader would pile its answers up.
                loan = turn if lend and not outbox.congested else False
                answer = end.request(id, type, session, payload, loan)
                if turn.holder != thread and not turn.take_back(thread):
                    if answer is not None:
                        self.respond(id, type, session, answer)
                    return False
                if answer is not None:
                    backlog.append(head_of(id, type, session, answer, 0))
                    if len(backlog) >= _BATCH:
                        outbox.flush()
        return False

    def close(self) -> None:
        """Close the socket, once it is terminated and nothing is reading it."""
        self._outbox.close()

    def describe_end(self) -> CarrierEnded:
        """The cause to record when the peer has closed the connection."""
        peer = "kernel" if self._parity == CONTROLLER_END else "controller's host"
        return CarrierEnded(EXITED, f"the {peer} closed the connection")

    def _on_write_failure(self, error: OSError | None) -> None:
        if error is None:
            self.terminate(CarrierEnded(EXITED, f"the peer has read nothing for {self._stall:g} s"))
        else:
            self._terminate(self.describe_end(), cleanly=isinstance(error, ConnectionError))

    def terminate(self, cause: CarrierEnded) -> CarrierEnded:
        """End the carrier instance, and return its first cause."""
        return self._terminate(cause, cleanly=False)

    def _terminate(self, cause: CarrierEnded, *, cleanly: bool) -> CarrierEnded:
        self._outbox.flush_queued()
        with self._first_cause:
            first = self.cause is None
            if self.cause is None:
                self.cause, self.ended_cleanly = cause, cleanly
                with contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
        if first:
            self._turn.stop()
            self.tell_end(cause)
        return CarrierEnded(self.cause.code, self.cause.message)

    def tell_end(self, cause: CarrierEnded) -> None:
        """Called once, with the first cause."""
        try:
            if self._end is not None:
                self._end.terminate(cause)
        finally:
            self.terminated.set()

    def refuse(self, explanation: str, /) -> CarrierEnded:
        """As `Link.refuse`. The peer learns of it by the connection's closing."""
        if self._turn.holder == threading.get_ident():
            self._outbox.flush()  # The answers to the messages before the refused one.
        return self.terminate(CarrierEnded(VIOLATION, explanation))

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, _: object, /
    ) -> None:
        """As `Receiver.request`. The answer always comes through `respond`."""
        self._turn.waiting()
        self.notify(id, type, session, payload, None)

    def respond(self, id: int, type: str, session: str | None, payload: bytes, /) -> None:
        """As `Receiver.respond`. A busy event loop also queues a turn's last answer."""
        outbox = self._outbox
        is_busy = outbox.queuing == threading.get_ident()
        if not (is_busy and outbox.queue(id, type, session, payload, may_wait=False)):
            self.notify(id, type, session, payload, None)
        elif self.cause is not None:
            raise self.terminate(self.cause)

    def queue_answer(self, id: int, type: str, session: str, payload: bytes, /) -> bool:
        """As `AnswerQueue.queue_answer`."""
        return self._outbox.queue(id, type, session, payload, may_wait=True)

    def send_queued(self) -> None:
        """As `AnswerQueue.send_queued`."""
        self._outbox.send_queued()

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        """As `Receiver.notify`. The reader never waits, since the peer may be waiting for it."""
        head = head_of(id, type, session, payload, len(chunk) if chunk else 0)
        if self._never_waits or threading.get_ident() == self._turn.holder:
            self._outbox.backlog.append(head + chunk if chunk else head)
            self._outbox.flush()
        else:
            self._outbox.send(head, chunk)
        if self.cause is not None:
            raise self.terminate(self.cause)


def _configure(sock: socket.socket, stall: float) -> None:
    sock.setblocking(_SOCKET_BLOCKS)
    # A large write waits inside the system, and comes back in time to notice a stall.
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 100_000))
    if sock.family == socket.AF_UNIX:
        if sock.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) < _SEND_BUFFER:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
    elif sock.family in (socket.AF_INET, socket.AF_INET6):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        options = {**_KEEPALIVE, "TCP_NODELAY": 1, "TCP_USER_TIMEOUT": int(stall * 1000)}
        for name in options.keys() & vars(socket).keys():
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), options[name])
