"""A replica inside a Ray worker: the framed host, whose bytes the actor's calls carry."""

import os
import socket
import threading
from typing import Any

from telo_abi.carriers import framed
from telo_abi.replicas import host
from telo_abi.replicas.messages import Assignment

PIECE = 1024 * 1024


class ReplicaActor:
    """Its process exits when the host has unwound, which Ray reports as the actor's death."""

    def __init__(self, assignment: list[Any]) -> None:
        self._socket, theirs = socket.socketpair()
        given = Assignment(*assignment)
        # Ray has unpacked the source in the working directory.
        given = given._replace(source=os.path.abspath(given.source))
        framed.prepare(theirs)
        threading.Thread(target=host.serve, args=[given, theirs], name="telo-host").start()

    def write(self, piece: bytes | None) -> None:
        """An empty piece hangs up. None only shows that the actor has started."""
        if piece:
            self._socket.sendall(piece)
        elif piece is not None:
            self._socket.shutdown(socket.SHUT_WR)

    def read(self) -> bytes:
        """Waits for some. After the last, it waits for the process to exit."""
        if not (piece := self._socket.recv(PIECE)):
            threading.Event().wait()
        return piece
