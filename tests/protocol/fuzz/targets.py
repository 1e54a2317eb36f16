"""What must hold of any bytes given to the parsers that Python calls, and each target's seeds."""

import json

from telo_abi.protocol.framing import FrameReader, FramingError, head_of
from telo_abi.protocol.link import Violation
from telo_abi.protocol.messages import MESSAGES
from telo_abi.protocol.units import ItemReader
from telo_abi.values._codec import decode, encode
from telo_abi.values.errors import FrameError
from telo_abi.values.placeholders import Attached
from tests.values import reference
from tests.values.cases import FAULTS, FRAMES

INVOKE = b'{"context":{"cancellation":{"source":"c"},"invocationId":1},"inputs":%b,"instance":"i"}'
DATA = b'{"byteLength":2,"channelId":"c","seq":0,"session":"s"}'
WIRE = [
    *(head_of(2, "Controller.Invoke", "sé\n", INVOKE % frame, 0) for frame in FRAMES[:-1]),
    head_of(2**53 - 1, "Session.Hello", None, b"{}", 0),
    head_of(4, "Channel.Data", "s", DATA, 2) + b"hi" + head_of(6, "A.B", "s", b"{}", 0),
]
EXTEND = head_of(0, "Session.Extend", None, b'{"version":1}', 0)
EXTENDED = head_of(2, "A.B", "s", b'{"a":null}\0[{"at":"/a","bytes":2}]\0hi', 0)
UNITS = [b'[{"a":1},""]', b'[null]\0[{"at":"/0","numbers":"i32","shape":[1,2]}]\0' + bytes(8)]
CONFIG = b"format = 1\npython = 3.11\ninterpreter = /a b\nruntime = lib\neditable = false\n# c\n"
ATTACHED = encode(
    {"a/": [[0.5] * 16] * 2, "b": [[1] * 32, bytes(256), Attached({"body": "bytes"}, b"x")]},
    None,
    True,
)
COLUMNS = b'[[null],[2]]\0[{"at":"/0/0","bytes":1},{"at":"","keys":["a","b"]}]\0x'
SEEDS = {
    "codec": [*FRAMES, *(frame for frame, _ in FAULTS), INVOKE % b"1", ATTACHED, COLUMNS],
    "frames": [*WIRE, EXTEND + EXTENDED],
    "units": [(len(unit).to_bytes(4) + unit) * 2 for unit in UNITS],
    "envelope": [frame[4:] for frame in (*WIRE, EXTENDED)],
    "config": [CONFIG, b"\xef\xbb\xbf" + CONFIG.replace(b"\n", b"\r\n")],
}


def codec(data):
    try:
        value = decode(data, lambda entry, body: body)
    except FrameError as error:
        assert error.code == "ERR_TYPED_FRAME_UNDECODABLE"
    else:
        assert encode(decode(encode(value, None, True), lambda entry, body: None)) == encode(value)
    try:
        MESSAGES["Controller.Invoke"].request.decode(data)
    except FrameError as error:
        assert error.reason
    try:
        ours = encode(decode(data))
    except FrameError as error:
        assert error.code == "ERR_TYPED_FRAME_UNDECODABLE"
        ours = None
    # The reference recurses, and knows no limit of depth.
    if data.count(b"[") + data.count(b"{") < 200:
        assert ours == reference.canonical(data)


def _read(pieces):
    reader, frames = FrameReader(), []
    try:
        for piece in pieces:
            frames += reader.feed(piece)
        reader.finish()
    except FramingError as error:
        return str(error)
    return frames


def frames(data):
    whole = _read([data])
    assert whole == _read([data[:3], data[3 : len(data) // 2 + 3], data[len(data) // 2 + 3 :]])
    if isinstance(whole, list) and whole:
        meta = data[9 : 9 + int.from_bytes(data[5:9])]
        # The payload is the codec's to judge, so what it holds may not be JSON.
        envelope = meta.replace(whole[0].payload, b"0") if len(whole[0].payload) > 60 else None
        if envelope and envelope.count(b'"payload":0') == 1:
            read = json.loads(envelope)
            assert (read["id"], read["type"], read["session"]) == whole[0][:3]


def _items(pieces):
    reader, items, counted = ItemReader(False), [], 0
    try:
        for piece in pieces:
            reader.add(piece, True)
            while True:
                taken, read = reader.take()
                items, counted = items + taken, counted + read
                if not taken:
                    break
        reader.finish()
    except Violation as error:
        return encode(items), str(error)
    assert counted == sum(map(len, pieces))
    return encode(items), None


def units(data):
    half = len(data) // 2 + 3
    assert _items([data]) == _items([data[:3], data[3:half], data[half:]])
