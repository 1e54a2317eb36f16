"""An extended payload gives exactly the values that its text would have."""

import array
import json
import math
import random
import struct

import numpy
import pytest
from numpy.typing import NDArray

from telo_abi import Map, UInt
from telo_abi.protocol.shapes import Items, Value, record
from telo_abi.values._codec import Shape, decode, encode
from telo_abi.values.errors import FrameError
from telo_abi.values.lowering import lower
from telo_abi.values.placeholders import Attached
from tests.values.crossing import load, refusal

FLOATS = [math.nan, -math.nan, math.inf, -math.inf, -0.0, 0.0, 5e-324, 0.1, 2.0**53, 1e308]
INTS = [0, -1, 2**31 - 1, -(2**31), 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
DTYPES = [
    "<f2",
    "<f4",
    ">f4",
    "<f8",
    ">f8",
    "i1",
    "u2",
    "<i4",
    ">i4",
    "u4",
    "<i8",
    ">i8",
    "u8",
    "?",
]
KEYS = ["a", "", "0", "a/b", "~1", 'é"\\\n\0', "$telo", 7]


def claim(entry, data):
    return {key: each for key, each in entry.items() if key != "at"}, data


def listing_of(payload):
    return json.loads(payload.split(b"\0")[1]) if b"\0" in payload else []


def payload_of(text, listing, data=b""):
    return b"\0".join([text, json.dumps(listing).encode(), data])


def random_array(chance):
    shape = [chance.choice([0, 1, 3, 7, 40]) for _ in range(chance.randint(1, 3))]
    dtype = numpy.dtype(chance.choice(DTYPES))
    data = chance.randbytes(math.prod(shape) * dtype.itemsize)
    made = numpy.frombuffer(data, dtype).reshape(shape)
    return chance.choice([made, made.T, made[::-2], made[..., 1:]])


def random_list(chance, shape, pool):
    if not shape:
        return chance.choice(pool if chance.random() < 0.998 else [None, True, 1, 1.5, UInt(1), []])
    size = shape[0] + (chance.random() < 0.02)
    return chance.choice([list, tuple])(random_list(chance, shape[1:], pool) for _ in range(size))


def random_value(chance, depth=2):
    kind = chance.randrange(6 if depth else 4)
    if kind == 0:
        return random_array(chance)
    if kind == 1:
        shape = [chance.choice([0, 1, 5, 33]) for _ in range(chance.randint(1, 2))]
        return random_list(chance, shape, chance.choice([FLOATS, INTS, INTS[:4]]))
    if kind == 2:
        return chance.randbytes(chance.choice([0, 255, 256, 1000]))
    if kind == 3:
        return array.array(chance.choice("dfilqh"), range(chance.choice([0, 3, 50])))
    items = [random_value(chance, depth - 1) for _ in range(3)]
    return items if kind == 4 else dict(zip(chance.sample(KEYS, 3), items, strict=True))


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_attachments_give_the_values_of_the_text():
    chance, kinds = random.Random(3), set()
    for _ in range(500):
        value = random_value(chance)
        payload = encode(value, lower, True)
        assert encode(decode(payload, claim)) == encode(value, lower)
        kinds |= {entry.get("numbers", "bytes") for entry in listing_of(payload)}
    assert kinds == {"f64", "f32", "i64", "i32", "bytes"}


def test_the_text_of_an_array_is_that_of_its_list():
    chance = random.Random(4)
    for made in (random_array(chance) for _ in range(200)):
        if made.dtype != "u8":
            assert encode(made, lower) == encode(made.tolist())


def test_the_payload_is_as_documented():
    value = {
        "z": [0] * 40,
        "a/": Attached({"body": "utf-8"}, b"hi"),
        "b": Attached({"stream": "c"}),
    }
    assert encode(value, None, True, ("ok",)) == (
        b'{"ok":{"z":null,"a/":null,"b":null}}\0[{"at":"/ok/z","numbers":"i32","shape":[40]},'
        b'{"at":"/ok/a~1","body":"utf-8","length":2},{"at":"/ok/b","stream":"c"}]\0'
        + bytes(160)
        + b"hi"
    )


def test_live_values_cross_at_their_place_in_a_message():
    shape = Shape(record(args=Items(Value())))
    body = {"args": [1.0, {"in": Attached({"body": "bytes"}, b"x")}, Attached({"stream": "c"})]}
    assert shape.decode(shape.encode(body, None, True), claim) == {
        "args": [1.0, {"in": ({"body": "bytes", "length": 1}, b"x")}, ({"stream": "c"}, None)]
    }


@pytest.mark.parametrize("extended", [False, True])
def test_a_live_value_is_refused_where_no_pointer_could_name_it(extended):
    with pytest.raises(FrameError, match="keys" if extended else "no attachments") as refused:
        encode(Map({1: [Attached({"stream": "c"})]}), None, extended, ("ok",))
    assert refused.value.path == "/ok/1/0"


def test_attachments_are_refused_unless_they_are_expected():
    with pytest.raises(FrameError):
        decode(encode([0] * 40, None, True))


def test_every_nan_arrives_as_the_one_that_text_has():
    payload = payload_of(b"null", [{"at": "", "numbers": "f64", "shape": [1]}], b"\xff" * 8)
    assert struct.pack("d", *decode(payload, claim)) == struct.pack("d", decode(encode(math.nan)))


def test_packed_numbers_count_towards_the_limit_of_nesting():
    listing = [{"at": "/0" * 500, "numbers": "i32", "shape": [1] * 13}]
    with pytest.raises(FrameError, match="512"):
        decode(payload_of(b"[" * 500 + b"null" + b"]" * 500, listing, bytes(4)), claim)


TEXT = b'{"a":null,"b":[null,1],"c":[[1]],"m":{"$telo":"map","value":[["$telo",null]]}}'
STREAM = {"at": "/b/0", "stream": "c"}
NOWHERE = ["a", "", "/x", "/b/0", "/b/1", "/b/2", "/b/00", "/b/-", "/a/0", "/~", "/m/$telo", 1]


@pytest.mark.parametrize(
    ("entry", "data"),
    [
        *(({"at": pointer, "bytes": 0}, b"") for pointer in NOWHERE),
        *(({"at": "/a", "bytes": length}, b"x") for length in (0, 2, -1, 0.5, 1e300, "1", None)),
        *(
            ({"at": "/a", "numbers": "i32", "shape": shape}, bytes(4))
            for shape in ([], [0], [2], [1] * 33, [2**29] * 4, [2**32, 2**32], 1)
        ),
        ({"at": "/a", "numbers": "u8", "shape": [1]}, b"x"),
        ({"at": "/a", "body": "latin-1", "length": 0}, b""),
        ({"at": "/a", "stream": ""}, b""),
        ({"at": "/a", "stream": "d", "bytes": 0}, b""),
        ({"at": "/a", "resource": "r"}, b""),
        *(({"at": "/c", "keys": keys}, b"") for keys in ([], ["k", "k"], ["$telo"], [1], "k")),
        ({"at": "/a", "keys": ["k"]}, b""),
        ([], b""),
    ],
)
def test_a_bad_listing_is_refused_before_anything_is_claimed(entry, data):
    with pytest.raises(FrameError, match="attachment"):
        decode(payload_of(TEXT, [STREAM, entry], data), lambda *_: pytest.fail("it was claimed"))


def test_columns_become_records():
    listing = [{"at": "/0", "numbers": "i32", "shape": [2]}, {"at": "", "keys": ["id", "a/b"]}]
    rows = decode(payload_of(b'[null,["x",null]]', listing, struct.pack("2i", 7, 8)), claim)
    assert repr(rows) == repr([{"id": 7, "a/b": "x"}, {"id": 8, "a/b": None}])
    for text in (b"[null,[1]]", b"[null]", b"[null,1]", b"[null,[1,2],[1,2]]"):
        with pytest.raises(FrameError, match="one list for each key"):
            decode(payload_of(text, listing, bytes(8)), claim)
    with pytest.raises(FrameError, match="attachment 1 does not point"):
        decode(payload_of(b"[null,[1,2]]", listing[::-1], bytes(8)), claim)


def test_damaged_payloads_are_read_or_refused():
    whole = encode(
        {"a": [[0.5] * 16] * 2, "b~": [bytes(256), Attached({"stream": "c"})]}, None, True
    )
    chance, verdicts = random.Random(5), set()
    for _ in range(10_000):
        payload = bytearray(whole)
        at = chance.randrange(len(payload) - 500)
        payload[at : at + chance.randrange(3)] = chance.sample(b'"\0{}[],:/~-.0e19', 1)
        try:
            verdicts.add(type(decode(payload, claim)))
        except FrameError:
            verdicts.add(None)
    assert verdicts == {dict, None}


def test_a_payload_past_the_limit_is_refused():
    with pytest.raises(FrameError, match=r"512 MiB.*Stream") as refused:
        encode([bytes(2**20)] * 513, None, True)
    assert refused.value.code == "ERR_CONTROLLER_LIMIT"


def test_a_hinted_array_is_writable_and_checked():
    loaded = load(NDArray[numpy.float32], [[0.5, math.inf], [-0.0, 2.0]])
    assert (loaded.dtype, loaded.shape, loaded.flags.writeable) == ("float32", (2, 2), True)
    assert load(numpy.ndarray, [1, 2]).dtype == "int64"
    for dtype, numbers in [(numpy.int8, [1, 128]), (numpy.uint64, [-1]), (numpy.float32, [1e300])]:
        assert "range" in refusal(NDArray[dtype], numbers).reason
