"""Transports for the framed carrier. Each is a constructor of one connected stream socket."""

import hmac
import secrets
import selectors
import socket
import time
from collections.abc import Callable

ACK = b"\x06"
TOKEN_BYTES = 16
PATIENCE_SECONDS = 5.0

# With more diallers than this waiting, the oldest is dropped.
_MAX_WAITING = 64


class TransportError(Exception):
    """There is no connection, and the text says why."""


def inherited(fd: int) -> socket.socket:
    if fd < 3:
        raise TransportError("the protocol never runs on the standard streams; pass a socket")
    try:
        sock = socket.socket(fileno=fd)
        sock.getpeername()
    except OSError as error:
        message = f"descriptor {fd} is not a connected socket: {error.strerror}"
        raise TransportError(message) from None
    if sock.type != socket.SOCK_STREAM:
        raise TransportError(f"descriptor {fd} is not a stream socket")
    return sock


def connect(path: str) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(PATIENCE_SECONDS)
    try:
        sock.connect(path)
    except OSError as error:
        sock.close()
        raise TransportError(f"cannot connect to {path}: {error.strerror or error}") from None
    return sock


def listen(address: str, announce: Callable[[str, int, str], None], wait: float) -> socket.socket:
    """The hatch: admit the one dialler that sends the announced token, and stop listening."""
    token = secrets.token_bytes(TOKEN_BYTES)
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, 0), family=family)
    except OSError as error:
        raise TransportError(f"cannot listen on {address}: {error.strerror}") from None
    with listener, _Diallers(listener) as diallers:
        host, port = listener.getsockname()[:2]
        announce(host, port, token.hex())
        deadline = time.monotonic() + wait
        while time.monotonic() < deadline:
            if (sock := diallers.next_with(token)) is not None:
                return sock
    raise TransportError(f"no kernel dialled with the token within {wait:g} s")


class _Diallers(selectors.DefaultSelector):
    """Connections that have yet to prove themselves, read together so that none stalls the rest."""

    def __init__(self, listener: socket.socket) -> None:
        super().__init__()
        self._listener = listener
        self._waiting: dict[socket.socket, tuple[float, bytearray]] = {}
        listener.setblocking(False)
        self.register(listener, selectors.EVENT_READ)

    def _forget(self, sock: socket.socket) -> socket.socket:
        self.unregister(sock)
        del self._waiting[sock]
        return sock

    def close(self) -> None:
        for sock in list(self._waiting):
            self._forget(sock).close()
        super().close()

    def next_with(self, token: bytes) -> socket.socket | None:
        ready = [key.fileobj for key, _ in self.select(0.1)]
        for sock, (since, heard) in list(self._waiting.items()):
            try:
                if sock in ready:
                    # No further: what follows the token is the first frame.
                    heard += (piece := sock.recv(len(token) - len(heard)))
                    if hmac.compare_digest(heard, token):
                        sock.sendall(ACK)
                        return self._forget(sock)
                    if not piece or len(heard) == len(token):
                        raise ConnectionAbortedError
                if time.monotonic() - since > PATIENCE_SECONDS:
                    raise TimeoutError
            except OSError:
                self._forget(sock).close()
        if self._listener in ready:
            self._accept()
        return None

    def _accept(self) -> None:
        if len(self._waiting) == _MAX_WAITING:
            self._forget(next(iter(self._waiting))).close()
        try:
            sock, _ = self._listener.accept()
        except OSError:
            return  # The dialler has gone again.
        sock.setblocking(False)
        self._waiting[sock] = (time.monotonic(), bytearray())
        self.register(sock, selectors.EVENT_READ)
