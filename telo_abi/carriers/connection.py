"""Frames on a connected stream socket, for either end of the protocol (§3)."""

import contextlib
import select
import socket
import threading
from collections import deque

from telo_abi.protocol.framing import Frame, FrameReader, FramingError, head_of
from telo_abi.protocol.link import EXITED, VIOLATION, Chunk, End, Severed
from telo_abi.protocol.messages import MESSAGES

KERNEL_END, CONTROLLER_END = 0, 1
STALL_SECONDS = 30.0

_NOTIFICATIONS = {name for name, message in MESSAGES.items() if message.reply is None}
# A silent TCP peer is probed after 10 s, then every 5 s, and given up after four probes.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPALIVE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}
_SEND = socket.MSG_DONTWAIT | getattr(socket, "MSG_NOSIGNAL", 0)


class Connection:
    """A `Link`. `parity` is that of the ids which this end mints."""

    def __init__(self, sock: socket.socket, parity: int, stall: float = STALL_SECONDS) -> None:
        self.cause: Severed | None = None
        # Whether it ended by the peer's closing it between frames.
        self.ended_cleanly = False
        self._socket = sock
        self._parity = parity
        self._stall = stall
        self._end: End | None = None
        self._reader: int | None = None
        self._severing = threading.Lock()  # guards the recording of the cause
        # Held while writing. The reader never waits for it or for the peer: what it cannot send
        # at once stays in `_backlog`, which every holder sends first and looks at again after.
        self._pen = threading.Lock()
        self._backlog: deque[memoryview] = deque()
        sock.setblocking(True)
        if sock.family in (socket.AF_INET, socket.AF_INET6):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            options = {**_KEEPALIVE, "TCP_NODELAY": 1, "TCP_USER_TIMEOUT": int(stall * 1000)}
            for name in options.keys() & vars(socket).keys():
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), options[name])

    def read_until_severed(self, end: End) -> Severed:
        self._end, self._reader = end, threading.get_ident()
        reader = FrameReader()
        try:
            while self.cause is None:
                space = reader.space()
                flags = socket.MSG_WAITALL if reader.needs_it_all else 0
                if not (count := self._socket.recv_into(space, 0, flags)):
                    break
                reader.filled(count)
                while (frame := reader.take()) is not None:
                    self._deliver(end, frame)
            if self.cause is None:
                reader.finish()
                self.ended_cleanly = True
        except FramingError as error:
            self.refuse(f"refused a frame: {error}")
        except Severed as error:
            self.sever(error)
        except (ConnectionResetError, BrokenPipeError):
            self.ended_cleanly = self.cause is None
        except OSError as error:
            self.sever(Severed(EXITED, f"the connection failed: {error.strerror}"))
        except BaseException as error:
            self.refuse(f"telo-abi failed to handle a message: {error!r}")
            raise
        cause = self.sever(self.describe_end())
        end.sever(cause)
        return cause

    def describe_end(self) -> Severed:
        peer = "kernel" if self._parity == CONTROLLER_END else "controller's host"
        return Severed(EXITED, f"the {peer} closed the connection")

    def _deliver(self, end: End, frame: Frame) -> None:
        id, type, session, payload, chunk = frame
        if id & 1 == self._parity:
            end.respond(id, type, session, payload)
        elif type in _NOTIFICATIONS:
            end.notify(id, type, session, payload, chunk)
        elif (answer := end.request(id, type, session, payload, False)) is not None:
            self.respond(id, type, session, answer)

    def sever(self, cause: Severed) -> Severed:
        with self._severing:
            first = self.cause is None
            if self.cause is None:
                self.cause = cause
                with contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
        if first and self._end is not None:
            self._end.sever(cause)
        return Severed(self.cause.code, self.cause.message)

    def refuse(self, account: str, /) -> Severed:
        return self.sever(Severed(VIOLATION, account))

    def request(self, id: int, type: str, session: str | None, payload: bytes, _: bool, /) -> None:
        self.notify(id, type, session, payload, None)

    def respond(self, id: int, type: str, session: str | None, payload: bytes, /) -> None:
        self.notify(id, type, session, payload, None)

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        head = head_of(id, type, session, payload, len(chunk) if chunk else 0)
        if threading.get_ident() == self._reader:
            self._backlog.append(memoryview(head + chunk if chunk else head))
        else:
            with self._pen:
                self._flush(wait=True)
                for part in filter(None, (head, chunk)):
                    self._write(memoryview(part), wait=True)
        while self._backlog and self._pen.acquire(blocking=False):
            if not self._flush(wait=False):
                threading.Thread(target=self._flush_later, name="telo-writer", daemon=True).start()
                break
            self._pen.release()
        if self.cause is not None:
            raise self.sever(self.cause)

    def _flush_later(self) -> None:
        """Started holding the pen."""
        while True:
            self._flush(wait=True)
            self._pen.release()
            if not self._backlog or not self._pen.acquire(blocking=False):
                return

    def _flush(self, *, wait: bool) -> bool:
        while self._backlog:
            if rest := self._write(self._backlog[0], wait=wait):
                self._backlog[0] = rest
                return False
            self._backlog.popleft()
        return True

    def _write(self, data: memoryview, *, wait: bool) -> memoryview | None:
        """What is left unsent, if it may not wait."""
        while data and self.cause is None:
            try:
                data = data[self._socket.send(data, _SEND) :]
            except BlockingIOError:
                if not wait:
                    return data
                self._await_room()
            except OSError as error:
                self.ended_cleanly = isinstance(error, ConnectionError) and self.cause is None
                self.sever(self.describe_end())
        return None

    def _await_room(self) -> None:
        poller = select.poll()
        poller.register(self._socket, select.POLLOUT)
        if not poller.poll(self._stall * 1000):
            self.sever(Severed(EXITED, f"the peer has read nothing for {self._stall:g} s"))
