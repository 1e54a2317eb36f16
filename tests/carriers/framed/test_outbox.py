"""The writing half of a connection never keeps its lock, whatever happens under it."""

import socket
import threading

import pytest

from telo_abi.carriers.outbox import Outbox
from tests.carriers.framed.wire import SECONDS

LARGE = b"a" * (4 << 20)


class Interrupted(socket.socket):
    """Stands for the collector, which may run a finaliser that logs during any write."""

    finaliser = None

    def send(self, data, flags):
        if self.finaliser and threading.current_thread().name == self.on_thread:
            finaliser, self.finaliser = self.finaliser, None
            finaliser()
        return super().send(data, flags)


@pytest.fixture
def ends():
    peer, ours = socket.socketpair()
    peer.settimeout(SECONDS)
    with peer, peer.makefile("rb") as received, Interrupted(fileno=ours.detach()) as sock:
        yield received, sock, Outbox(sock, SECONDS, lambda error: None)


def test_a_finaliser_may_send_while_its_thread_is_sending(ends):
    received, sock, outbox = ends
    sock.on_thread, sock.finaliser = "sender", lambda: outbox.send(b"second", None)
    threading.Thread(target=outbox.send, args=[b"first", None], name="sender", daemon=True).start()
    assert received.read(11) == b"firstsecond"


def test_a_finaliser_may_send_while_its_thread_writes_the_backlog(ends):
    received, sock, outbox = ends
    sock.on_thread, sock.finaliser = "telo-writer", lambda: outbox.send(b"b", None)
    outbox.backlog.append(LARGE)
    outbox.flush()
    assert received.read(len(LARGE) + 1) == LARGE + b"b"


def test_a_backlog_is_written_when_no_thread_can_be_started(ends, monkeypatch):
    received, _, outbox = ends
    refused, read = threading.Event(), []

    def refuse(thread):
        refused.set()
        raise RuntimeError("can't start new thread")

    reader = threading.Thread(
        target=lambda: refused.wait(SECONDS) and read.append(received.read(len(LARGE) + 1))
    )
    reader.start()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    outbox.backlog.append(LARGE)
    outbox.flush()
    outbox.send(b"b", None)
    reader.join(SECONDS)
    assert read == [LARGE + b"b"]
