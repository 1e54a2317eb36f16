import math
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from telo_abi import Duration, Map, Timestamp, UInt
from telo_abi.protocol.shapes import Items, Whole, record
from telo_abi.values._codec import Shape, decode, encode, whole_numbers
from telo_abi.values.errors import FrameError
from tests.values import reference
from tests.values.cases import FAULTS, FRAMES, VALUES

ints = st.integers(-(2**63), 2**63 - 1)
keys = st.text() | st.just("$telo") | st.booleans() | ints
values = st.recursive(
    st.none()
    | keys
    | st.floats()
    | st.binary()
    | st.integers(0, 2**64 - 1).map(UInt)
    | st.builds(Timestamp, st.integers(-(10**10), 10**11), st.integers(0, 10**9 - 1))
    | st.builds(Duration, st.just(0), ints),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.text(), inner)
        | st.lists(st.tuples(keys, inner)).map(Map)
    ),
    max_leaves=12,
)


@pytest.mark.parametrize(("value", "frame"), VALUES)
def test_a_value_has_one_frame(value, frame):
    assert encode(value).decode() == frame == reference.write(value)
    read = decode(frame.encode())
    assert type(read) is type(value) and (read == value or math.isnan(value))


@pytest.mark.parametrize(("frame", "pointer"), FAULTS, ids=lambda each: repr(each)[:40])
def test_a_fault_is_refused_with_its_pointer(frame, pointer):
    with pytest.raises(FrameError) as refusal:
        decode(frame)
    assert (refusal.value.code, refusal.value.path) == ("ERR_TYPED_FRAME_UNDECODABLE", pointer)


@given(values)
def test_the_codec_agrees_with_the_reference(value):
    frame = encode(value)
    assert frame.decode() == reference.write(value)
    assert encode(decode(frame)) == frame


def test_damaged_frames_get_the_references_verdict():
    chance, verdicts = random.Random(1), set()
    for _ in range(20_000):
        frame = bytearray(chance.choice(FRAMES[:-1]))
        at = chance.randrange(len(frame))
        frame[at : at + chance.randrange(3)] = chance.sample(b'"\\{}[],:-.0e19Au \xc3', 1)
        try:
            found = encode(decode(frame))
        except FrameError:
            found = None
        assert found == reference.canonical(bytes(frame)), frame
        verdicts.add(found is None)
    assert verdicts == {True, False}


def test_random_doubles_are_shortest_and_read_back():
    chance = random.Random(2)
    doubles = [each for (each,) in struct.iter_unpack("d", chance.randbytes(8 * 30_000))]
    doubles += [round(chance.random() * 10 ** chance.randrange(9), n % 9) for n in range(10_000)]
    doubles = list(filter(math.isfinite, doubles))
    assert encode(doubles).decode() == reference.write(doubles)
    assert decode(encode(doubles)) == doubles


def test_what_cannot_cross_is_refused_with_its_pointer():
    cycle = {"again": []}
    cycle["again"].append(cycle)
    for value, pointer, reason in [
        ({"a": [2**63]}, "/a/0", "does not fit 64 bits"),
        ({"a": "\ud800"}, "/a", "lone surrogate"),
        ({"a": {1.5: None}}, "/a", "keys are str, bool or int"),
        (cycle, "/again/0", "contains itself"),
        ([decode(FRAMES[-1])], "", "limit of 512"),
    ]:
        with pytest.raises(FrameError, match=reason) as refusal:
            encode(value)
        assert refusal.value.path == pointer


def test_doubles_at_the_edges_of_the_quick_path():
    """Powers of two and of ten, halves, and their neighbours, at every magnitude."""
    centres = [2.0**power for power in range(-1074, 1023, 3)] + [2.0**53, 1e21, 1e-6, 1e-7]
    centres += [float(f"{lead}e{power}") for lead in (1, 5, 25) for power in range(-323, 306, 2)]
    for centre in centres:
        doubles = [math.nextafter(centre, 0), centre, -math.nextafter(centre, math.inf)]
        assert encode(doubles) == reference.write(doubles).encode()


def test_an_escape_is_found_wherever_it_is():
    for length in (*range(1, 36), 200):
        texts = ["a" * at + '"' + "a" * (length - at - 1) for at in range(length)]
        assert encode(texts) == reference.write(texts).encode()


def test_whole_numbers_in_a_list_are_read_as_ints_and_written_bare():
    shape = Shape(record(ports=Items(Whole())))
    read = shape.decode(b'{"ports":[80,443]}')
    assert [type(each) for each in read["ports"]] == [int, int]
    assert shape.encode(read) == b'{"ports":[80,443]}'


def test_whole_doubles_become_ints_only_where_that_is_exact():
    value = whole_numbers({"a": [1.0, 1.5, {"b": 1 - 2.0**53}], "c": [2.0**53, math.inf, True]})
    assert repr(value) == repr({"a": [1, 1.5, {"b": 1 - 2**53}], "c": [2.0**53, math.inf, True]})
    assert repr([whole_numbers(each) for each in (3.0, math.nan, "3")]) == "[3, nan, '3']"
