import array
import tracemalloc

import numpy
import pytest
from numpy.typing import NDArray

import telo_abi as telo
from telo_abi.values._codec import encode
from telo_abi.values.lowering import lower
from tests.values.crossing import load, refusal, send, unsendable

CUBE = numpy.arange(-12, 12).reshape(2, 3, 4)
MATRIX = numpy.ndarray[tuple[int, int], numpy.dtype[numpy.float64]]


@pytest.mark.parametrize(
    "value",
    [
        *(CUBE.astype(dtype) for dtype in ("int8", "int64", ">i4", "float16", ">f8", "bool", "U3")),
        *(CUBE.T, CUBE[:, ::2, ::-1] / 7, numpy.array(1.5)),
        *(numpy.empty(shape) for shape in ((0,), (2, 0), (0, 2), (2, 0, 3))),
        numpy.array([numpy.nan, -numpy.inf, -0.0, 1e300]),
        numpy.array([-(2**63), 2**63 - 1]),
        numpy.frombuffer(b"\0" + bytes(16), "float64", offset=1),
        numpy.ma.array([[1.5, 2.5]], mask=[[0, 1]]),
        array.array("d", [1.5]),
    ],
)
def test_an_array_is_sent_as_its_lists(value):
    assert encode(value, lower) == encode(value.tolist())


def test_what_lists_cannot_say():
    assert repr(send(numpy.array([1, 2**63], "uint64"))) == repr([1, telo.UInt(2**63)])
    assert send([numpy.ma.masked, numpy.datetime64("NaT", "s")]) == [None, None]
    assert send(numpy.array([1, "NaT"], "timedelta64[ns]")) == [telo.Duration(0, 1), None]
    assert send(numpy.array(["2026-02-28"], "datetime64[D]")) == ["2026-02-28"]
    assert unsendable(numpy.array([0], "datetime64[s]")).path == "/0"
    assert "complex" in unsendable(numpy.array([1j])).reason


def test_a_million_doubles_make_no_million_objects():
    doubles = numpy.full(1_000_000, 0.5)
    tracemalloc.start()
    try:
        frame = encode(doubles, lower)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(frame) == 4_000_001 and peak < 3 * len(frame)


@pytest.mark.parametrize(
    ("hint", "sent", "dtype", "shape"),
    [
        (numpy.ndarray, [[1.5, 2]], "float64", (1, 2)),
        (numpy.ndarray, [1, 2], "int64", (2,)),
        (numpy.ndarray, [], "float64", (0,)),
        (NDArray[numpy.float32], [1, 2.5], "float32", (2,)),
        (NDArray[numpy.uint8], [[255.0]], "uint8", (1, 1)),
        (NDArray[numpy.bool_], [True], "bool", (1,)),
        (MATRIX, [], "float64", (0, 0)),
        (numpy.float32, 1, "float32", ()),
    ],
)
def test_an_array_is_a_hint(hint, sent, dtype, shape):
    held = load(hint, sent)
    assert (held.dtype, held.shape, held.tolist()) == (dtype, shape, sent)


@pytest.mark.parametrize(
    ("hint", "sent", "pointer", "reason"),
    [
        (NDArray[numpy.float32], [[1.0, "2"]], "/0/1", "a number"),
        (NDArray[numpy.float32], [True], "/0", "a number"),
        (NDArray[numpy.float32], [1e300], "", "range"),
        (NDArray[numpy.int8], [1.5], "/0", "fraction"),
        (NDArray[numpy.int8], [300], "", "range"),
        (numpy.ndarray, [[1.0], [1.0, 2.0]], "", "equal lengths"),
        (numpy.ndarray, [None], "/0", "null"),
        (MATRIX, [1.0], "", "2 dimensions"),
    ],
)
def test_an_array_loses_nothing_silently(hint, sent, pointer, reason):
    error = refusal(list[hint], [sent])
    assert error.path == "/0" + pointer and reason in error.reason
