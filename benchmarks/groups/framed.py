"""Over a socket.

The framed carrier against gRPC and a bare socket. Every client here is Python.
"""

import json
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc  # type: ignore[import-untyped]
import orjson

from benchmarks.controllers import CHUNK
from benchmarks.native import SOURCE
from benchmarks.rows import Measure, Row, compare
from benchmarks.session import Session, invocation, text
from telo_abi.protocol.framing import head_of

CHUNKS = 200


class Client(Session):
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.buffer = memoryview(bytearray(2 * len(CHUNK)))

    def frame(self, type: str, payload: str) -> bytes:
        session = None if type == "Session.Hello" else "s1"
        return head_of(2, type, session, payload.encode(), 0)

    def tell(self, type: str, chunk: bytes = b"", **body: Any) -> None:
        payload = orjson.dumps({**body, "session": "s1"}, option=orjson.OPT_SORT_KEYS)
        head = head_of(4, type, "s1", payload, len(chunk))
        # The socket blocks and no signal is caught, so one call sends it all.
        sent = self.socket.sendmsg([head, chunk])
        assert sent == len(head) + len(chunk)

    def receive(self) -> memoryview:
        """The next frame's meta."""
        length, _, meta = struct.unpack(">IBI", self.socket.recv(9, socket.MSG_WAITALL))
        self.socket.recv_into(self.buffer, length - 5, socket.MSG_WAITALL)
        return self.buffer[:meta]

    def exchange(self, type: str, payload: str) -> Any:
        self.socket.sendall(self.frame(type, payload))
        while (meta := orjson.loads(self.receive()))["type"] != type:
            pass
        return meta["payload"]

    def download(self) -> None:
        channel = self.invoke("produce", CHUNKS)
        while (meta := orjson.loads(self.receive()))["type"] == "Channel.Data":
            self.tell("Channel.Credit", channelId=channel, bytes=meta["payload"]["byteLength"])

    def upload(self) -> None:
        credit = 8 * len(CHUNK)
        self.tell("Channel.Open", channelId="c", purpose="stream", credit=credit)
        self.socket.sendall(self.frame("Controller.Invoke", text(invocation("consume", "c"))))
        for seq in range(CHUNKS):
            while credit < len(CHUNK):
                credit += orjson.loads(self.receive())["payload"]["bytes"]
            self.tell("Channel.Data", CHUNK, channelId="c", seq=seq, byteLength=len(CHUNK))
            credit -= len(CHUNK)
        self.tell("Channel.Close", channelId="c")
        while (meta := orjson.loads(self.receive()))["type"] != "Controller.Invoke":
            pass
        assert meta["payload"]["ok"]["result"] == CHUNKS * len(CHUNK)


@contextmanager
def _child(*arguments: Any) -> Iterator[socket.socket]:
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-m", *arguments, str(theirs.fileno())]
    with subprocess.Popen(command, pass_fds=[theirs.fileno()]), ours:
        theirs.close()
        yield ours


def _each(call: Callable[[], object], count: int) -> Measure:
    def measure() -> list[float]:
        times = []
        for _ in range(count):
            began = time.perf_counter_ns()
            call()
            times.append(time.perf_counter_ns() - began)
        return [sum(times) / count, sorted(times)[count * 99 // 100]]

    return measure


def _per_chunk(transfer: Callable[[], object]) -> Measure:
    return lambda: [_each(transfer, 1)()[0] / CHUNKS]


def rows() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        _child("telo_abi.tools.cli", "host", SOURCE, "--fd") as sock,
        _child(__name__, "streams", f"unix:{folder}/grpc") as bare,
        _child(__name__, "echo") as echoing,
        grpc.insecure_channel(f"unix:{folder}/grpc") as channel,
    ):
        client = Client(sock)
        client.greet()
        payload = text(invocation(client.create("echo", "h1")))
        request, unary = client.frame("Controller.Invoke", payload), channel.unary_unary("/b/Echo")
        body = payload.encode()
        assert json.loads(unary(body, wait_for_ready=True))["ok"] == client.ask(
            "Controller.Invoke", **invocation("h1")
        )

        def call() -> None:
            sock.sendall(request)
            client.receive()

        ours, peer = _each(call, 1000), _each(lambda: unary(body), 300)
        yield compare("Framed `def` echo", ours, "gRPC", peer, at_most=0.25)

        other, bare_request = Client(echoing), _bare_frame(body)

        def bare_call() -> None:
            echoing.sendall(bare_request)
            other.receive()

        echoing.sendall(bare_request)
        assert other.receive() == unary(body)
        peer = _each(bare_call, 1000)
        yield compare("Framed `def` echo", ours, "socket and orjson", peer, at_most=2)

        def plain() -> None:
            bare.send(b"?")
            for _ in range(CHUNKS):
                bare.recv_into(client.buffer, len(CHUNK), socket.MSG_WAITALL)

        client.create("produce", "produce"), client.create("consume", "consume")
        for way, transfer in (("out", client.download), ("in", client.upload)):
            work = f"Framed stream {way}, per MiB"
            yield compare(work, _per_chunk(transfer), "socket", _per_chunk(plain), throughput=0.75)


def _bare_frame(payload: bytes) -> bytes:
    """A payload behind the frame's nine bytes, with no envelope."""
    return struct.pack(">IBI", len(payload) + 5, 1, len(payload)) + payload


def _echo(request: bytes, context: Any = None) -> bytes:
    reply = {"ok": {"result": orjson.loads(request)["inputs"]}}
    return orjson.dumps(reply, option=orjson.OPT_SORT_KEYS)


def _be_the_bare_echo(descriptor: str) -> None:
    """One read and one write for each call. It trusts a read to be one whole request."""
    sock = socket.socket(fileno=int(descriptor))
    while request := sock.recv(4096):
        sock.sendall(_bare_frame(_echo(request[9:])))


def _be_grpc_and_the_bare_stream(address: str, descriptor: str) -> None:
    methods = {"Echo": grpc.unary_unary_rpc_method_handler(_echo)}
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("b", methods)]
    )
    server.add_insecure_port(address)
    server.start()
    sock = socket.socket(fileno=int(descriptor))
    while sock.recv(1):
        for _ in range(CHUNKS):
            sock.sendall(CHUNK)
    server.stop(0)


if __name__ == "__main__":
    if sys.argv[1] == "echo":
        _be_the_bare_echo(*sys.argv[2:])
    else:
        _be_grpc_and_the_bare_stream(*sys.argv[2:])
