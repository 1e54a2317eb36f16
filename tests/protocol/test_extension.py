"""The extension's vectors on both carriers, in frames that are made here from the manual alone."""

import contextlib
import itertools
import json
import struct
from pathlib import Path

import pytest

from telo_abi.kernel.sessions import Session, shake_hands
from telo_abi.protocol.framing import FrameReader, FramingError, head_of
from telo_abi.protocol.link import EXITED, VIOLATION, CarrierEnded
from telo_abi.tools.conformance.peer import Peer
from tests.compiling import ROOT

VECTORS = json.loads((ROOT / "docs/kernels/extension-vectors.json").read_bytes())["vectors"]
CARRIERS = ["framed", "abi"]
IDS = itertools.count(0, 2)


def named(vectors):
    return pytest.mark.parametrize("vector", vectors, ids=[each["name"] for each in vectors])


@contextlib.contextmanager
def started(carrier, extended):
    with Peer(carrier, Path(__file__).with_name("extension_controllers.py")) as peer:
        shake_hands(peer._endpoint, peer._waits, extend=extended)
        Session(peer._endpoint, "s", peer._waits).open()
        for name in ("echo", "yield_one", "collect"):
            peer.create("s", name, name)
        yield peer


@pytest.fixture(scope="module", params=CARRIERS)
def peer(request):
    with started(request.param, True) as made:
        yield made


def frame_of(step, id):
    session = None if step["type"] == "Session.Extend" else "s"
    meta = {"id": id, "payload": step["text"], "session": session, "type": step["type"]}
    meta, frame_class, data = json.dumps(meta).encode(), 1, b""
    if "chunk" in step:
        frame_class, data = 2, bytes.fromhex(step["chunk"])
    elif "listing" in step:
        frame_class = 3
        data = json.dumps(step["listing"]).encode() + b"\0" + bytes.fromhex(step["bytes"])
    return struct.pack(">IBI", 5 + len(meta) + len(data), frame_class, len(meta)) + meta + data


def step_of(frame):
    text, *attached = frame.payload.split(b"\0", 2)
    step = {"from": "controller", "type": frame.type, "text": json.loads(text)}
    if attached:
        step |= {"listing": json.loads(attached[0]), "bytes": attached[1].hex()}
    return {**step, "chunk": frame.chunk.hex()} if frame.chunk else step


def send(peer, data):
    peer.binding.link._socket.sendall(data)


def play(peer, vector):
    peer.inbox.clear()
    for step in vector["steps"]:
        if step["from"] == "kernel":
            send(peer, frame_of(step, next(IDS)))
        else:
            assert step_of(peer.take(lambda it, type=step["type"]: it.type == type)) == step


def assert_refused(peer):
    with pytest.raises(CarrierEnded) as ended:
        peer.take(lambda frame: False)
    assert ended.value.code in (VIOLATION, EXITED)


@named([each for each in VECTORS if not each.get("refused")])
def test_an_exchange(peer, vector):
    play(peer, vector)


@pytest.mark.parametrize("carrier", CARRIERS)
@named([each for each in VECTORS if each.get("refused")])
def test_a_refusal(carrier, vector):
    with started(carrier, vector.get("extended", True)) as peer:
        play(peer, vector)
        assert_refused(peer)


@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_length_over_the_limit_is_refused_before_its_bytes_come(carrier):
    with started(carrier, True) as peer:
        send(peer, struct.pack(">IB", (512 << 20) + 1, 3))
        assert_refused(peer)


EXTEND = head_of(0, "Session.Extend", None, b'{"version":1}', 0)


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (head_of(2, "A.B", "s", b"{}\0[]\0", 0), "its class, 3"),
        (struct.pack(">IB", 17 << 20, 3), "limit of 16 MiB"),
        (EXTEND + struct.pack(">IB", 17 << 20, 1), "limit of 16 MiB"),
        (EXTEND + struct.pack(">IB", 513 << 20, 3), "limit of 512 MiB"),
        (EXTEND + frame_of({"type": "Channel.Data", "text": {}, "listing": [], "bytes": ""}, 2),
         "Channel.Data is not an extended frame"),
    ],
)  # fmt: skip
def test_a_frame_that_is_refused(data, fault):
    with pytest.raises(FramingError, match=fault):
        FrameReader().feed(data)


def test_a_payload_survives_framing_whole_and_byte_by_byte():
    payload = b'{"a":null}\0[{"at":"/a","bytes":3}]\0\0}\0'
    data, reader = EXTEND + head_of(2, "A.B", "s", payload, 0), FrameReader()
    by_byte = [frame for byte in data for frame in reader.feed(bytes([byte]))]
    assert by_byte == FrameReader().feed(data)
    assert by_byte[1] == (2, "A.B", "s", payload, None)
