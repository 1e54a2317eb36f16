"""A connection on a real socket: batches, large chunks, and a peer that is slow to read."""

import ctypes
import queue
import random
import select
import socket
import struct
import threading

import pytest

from telo_abi.carriers import connection, outbox
from telo_abi.protocol.framing import FrameReader, head_of
from tests.carriers.framed.wire import SECONDS
from tests.polling import until


class Echo:
    """An `End` that answers each request with its payload, after `handle` if it gets the loan."""

    def __init__(self):
        self.notified, self.causes = queue.SimpleQueue(), queue.SimpleQueue()
        self.handle = None

    def request(self, id, type, session, payload, loan):
        if self.handle is not None and loan.begin():
            self.handle(id, loan)
        return payload

    def notify(self, id, type, session, payload, chunk):
        self.notified.put(chunk)

    def terminate(self, cause):
        self.causes.put(cause)


@pytest.fixture(params=[True, False], ids=["blocking", "as-on-macos"])
def pair(request, monkeypatch):
    monkeypatch.setattr(connection, "_SOCKET_BLOCKS", request.param)
    peer, sock = socket.socketpair()
    peer.settimeout(SECONDS)
    end, link = Echo(), connection.Connection(sock, connection.CONTROLLER_END, lend=True)
    other_threads = set(threading.enumerate())
    threading.Thread(target=link.read_until_terminated, args=[end], daemon=True).start()
    with sock:
        with peer:
            yield peer, end, link
        assert link.terminated.wait(SECONDS)
        # The socket may be closed only once no thread is reading or writing it.
        until(lambda: set(threading.enumerate()) <= other_threads)


def request(id, payload=b"{}"):
    return head_of(id, "Controller.Invoke", "s", payload, 0)


def data(chunk):
    body = b'{"byteLength":%d,"channelId":"c","seq":0,"session":"s"}' % len(chunk)
    return head_of(2, "Channel.Data", "s", body, len(chunk)) + chunk


def receive(peer, count):
    reader, frames = FrameReader(), []
    while len(frames) < count:
        received = peer.recv(1 << 20)
        assert received
        frames += reader.feed(received)
    return frames


def test_reading_goes_on_while_the_peer_reads_nothing(pair):
    peer, end, _ = pair
    payloads = [b'"%s"' % (b"x" * size) for size in [3, 20_000, 5, 400_000, 9] * 20]
    peer.sendall(b"".join(request(2 * n, each) for n, each in enumerate(payloads)) + data(b"last"))
    assert end.notified.get(timeout=SECONDS) == b"last"
    assert [frame.payload for frame in receive(peer, len(payloads))] == payloads


def test_chunks_of_any_size_arrive_whole_however_they_are_cut(pair):
    peer, end, _ = pair
    chunks = [bytes(range(251)) * times for times in (0, 1, 261, 262, 5000, 1, 33_000)]
    stream = b"".join(map(data, chunks))
    for at in range(600):
        peer.sendall(stream[at : at + 1])
    peer.sendall(stream[600:])
    assert [end.notified.get(timeout=SECONDS) for _ in chunks] == chunks


def test_an_answer_does_not_wait_for_the_rest_of_a_chunk(pair):
    peer, end, link = pair
    peer.sendall(request(4) + data(bytes(100_000))[:1000])
    assert receive(peer, 1)[0].id == 4
    peer.close()
    assert "ended inside a frame" in end.causes.get(timeout=SECONDS).message
    assert not link.ended_cleanly


def test_frames_from_many_threads_never_mix(pair):
    peer, _, link = pair

    def write(byte):
        for size in (1, 300_000, 20) * 3:
            body = b'{"byteLength":%d,"channelId":"c","seq":0,"session":"s"}' % size
            link.notify(1, "Channel.Data", "s", body, bytes([byte]) * size)

    for byte in range(4):
        threading.Thread(target=write, args=[byte], daemon=True).start()
    peer.sendall(b"".join(request(2 * n) for n in range(100)))
    frames = receive(peer, 136)
    assert [each.id for each in frames if not each.chunk] == list(range(0, 200, 2))
    assert all(len(set(each.chunk)) == 1 for each in frames if each.chunk)


@pytest.mark.parametrize("says_so", [True, False], ids=["waiting", "silent"])
@pytest.mark.parametrize("pause", [0, 0.05], ids=["busy", "after-a-rest"])
def test_another_thread_reads_while_a_lent_one_is_blocked(pair, says_so, pause):
    peer, end, _ = pair
    heard = []

    def handle(id, loan):
        if id == 2 and not heard:
            if says_so:
                loan.waiting()
            heard.append(end.notified.get(timeout=SECONDS))

    end.handle = handle
    # A slow start may have made it decline loans for a while, so the call is repeated.
    while not heard:
        peer.sendall(request(0))
        receive(peer, 1)
        threading.Event().wait(pause)
        peer.sendall(request(4) + request(2) + data(b"wake"))
        assert [frame.id for frame in receive(peer, 2)] == [4, 2]
        if not heard:
            end.notified.get(timeout=SECONDS)
    assert heard == [b"wake"]


def test_slow_handlers_are_seldom_lent_the_reader(pair):
    peer, end, _ = pair
    lent = []
    end.handle = lambda id, loan: (lent.append(id), threading.Event().wait(0.0003))
    peer.sendall(b"".join(request(2 * n) for n in range(300)))
    assert len({frame.id for frame in receive(peer, 300)}) == 300
    assert 1 <= len(lent) < 100


def queued(link, id, payload=b"{}"):
    return link.queue_answer(id, "Controller.Invoke", "s", payload)


@pytest.fixture
def sender(pair, monkeypatch):
    """It has been given the answer 0, and stays until a write falls short."""
    link = pair[2]
    monkeypatch.setattr(outbox, "_QUIET_LOOKS", SECONDS * 1000)
    thread = threading.Thread(target=link.send_queued, daemon=True)
    thread.start()
    until(lambda: queued(link, 0))
    yield thread
    link.refuse("the test is over")
    until(lambda: queued(link, 0) or not thread.is_alive())
    thread.join(SECONDS)
    assert not thread.is_alive()


def test_nothing_is_queued_once_the_sender_has_found_it_quiet(pair):
    thread = threading.Thread(target=pair[2].send_queued, daemon=True)
    thread.start()
    thread.join(SECONDS)
    assert not thread.is_alive() and not queued(pair[2], 0)


def test_queued_answers_arrive_in_order_with_nothing_sent_after_them(pair, sender):
    peer, _, link = pair
    link.respond(2, "Controller.Invoke", "s", b"{}")
    link.notify(4, "Log.Write", "s", b"{}", None)
    assert all(queued(link, id) for id in range(6, 28, 2))
    assert [frame.id for frame in receive(peer, 14)] == list(range(0, 28, 2))


def test_a_queued_answer_leaves_while_the_gil_is_held(pair, sender):
    peer, _, link = pair
    receive(peer, 1)
    readable = ctypes.create_string_buffer(struct.pack("ihh", peer.fileno(), select.POLLIN, 0))
    # A function of a PyDLL is called without letting go of the GIL.
    poll = ctypes.PyDLL(None).poll
    assert queued(link, 2) and poll(readable, 1, SECONDS * 1000) == 1


def test_answers_queued_before_the_end_are_not_lost(pair, sender):
    peer, _, link = pair
    assert queued(link, 2)
    link.refuse("enough")
    assert [frame.id for frame in receive(peer, 2)] == [0, 2]


def test_what_a_full_socket_refuses_arrives_once_the_peer_reads(pair, sender):
    peer, _, link = pair
    ids = [0]

    def sender_is_waiting_for_room():
        while queued(link, ids[-1] + 2, b"x" * 9000):
            ids.append(ids[-1] + 2)
        return link._outbox._writing.locked()

    until(sender_is_waiting_for_room)
    assert [frame.id for frame in receive(peer, len(ids))] == ids


def test_queued_and_direct_frames_stay_whole_and_in_order(pair):
    peer, _, link = pair
    sizes = random.Random(6).choices([2, 300, 9000, 40_000], [8, 8, 8, 1], k=1500)

    def answer(first):
        for id, size in enumerate(sizes):
            payload = b"x" * size
            if id % 7 == 0 or not queued(link, first + 2 * id, payload):
                link.respond(first + 2 * id, "Controller.Invoke", "s", payload)

    def keep_sending():
        while link.cause is None:
            link.send_queued()

    threading.Thread(target=keep_sending, daemon=True).start()
    until(lambda: queued(link, 0))
    for first in (10_000, 20_000):
        threading.Thread(target=answer, args=[first], daemon=True).start()
    frames = receive(peer, 1 + 2 * len(sizes))
    for first in (10_000, 20_000):
        got = [(it.id, len(it.payload)) for it in frames if first <= it.id < first + 10_000]
        assert got == [(first + 2 * id, size) for id, size in enumerate(sizes)]
