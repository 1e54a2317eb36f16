import enum
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple, TypedDict

import msgspec
import numpy
import pydantic
import pytest

from telo_abi import Duration, Secret, Timestamp, Url
from telo_abi.values._codec import decode, encode
from telo_abi.values.contract import contract_converter
from telo_abi.values.convert import converter
from telo_abi.values.errors import FrameError
from telo_abi.values.lowering import lower


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Data:
    max_rows: int
    tags: dict[str, float] = field(default_factory=dict)


@dataclass
class Tree:
    children: "list[Tree]"


@dataclass(frozen=True, kw_only=True, slots=True)
class Checked:
    low: float
    high: float = 9.0

    def __post_init__(self):
        if self.low > self.high:
            raise ValueError("low is above high")


class Typed(TypedDict):
    max_rows: int


class Named(NamedTuple):
    max_rows: int


class Struct(msgspec.Struct):
    max_rows: int


class Model(pydantic.BaseModel):
    max_rows: int = pydantic.Field(gt=0)


@pytest.mark.parametrize(
    ("hint", "value", "converted"),
    [
        (int, 8080.0, 8080),
        (float, 3, 3.0),
        (int | None, None, None),
        (int | str, 2.0, 2),
        (tuple[int, str], [1.0, "a"], (1, "a")),
        (set[Colour], ["red"], {Colour.RED}),
        (Literal["a", 1], 1.0, 1),
        (datetime, Timestamp(1, 1999), datetime(1970, 1, 1, 0, 0, 1, 1, UTC)),
        (timedelta, Duration(-1, -500_000_000), timedelta(seconds=-1.5)),
        (Data, {"maxRows": 2.0, "tags": {"snake_key": 1}}, Data(2, {"snake_key": 1.0})),
        (Data, {"max_rows": 2, "other": None}, Data(2)),
        (Tree, {"children": [{"children": []}]}, Tree([Tree([])])),
        (Checked, {"low": 1.0}, Checked(low=1.0)),
        (Typed, {"maxRows": 2.0}, {"max_rows": 2}),
        (Named, {"maxRows": 2.0}, Named(2)),
        (Struct, {"maxRows": 2.0}, Struct(2)),
        (Model, {"maxRows": 2.0}, Model(max_rows=2)),
    ],
)
def test_a_hint_converts(hint, value, converted):
    assert repr(converter(hint)(value)) == repr(converted)


@pytest.mark.parametrize(
    ("hint", "value", "pointer", "reason"),
    [
        (list[Data], [{"maxRows": 3.5}], "/0/maxRows", "fraction"),
        (Data, {"maxRows": True}, "/maxRows", "expected an integer"),
        (Data, {}, "", "'maxRows' is missing"),
        (Data, [], "", "expected a map"),
        (Data | None, {"maxRows": 1, "tags": {"a/b": "x"}}, "/tags/a~1b", "expected a number"),
        (list[Checked], [{"low": 10.0}], "/0", "low is above high"),
        (Model, {"maxRows": 0.0}, "/maxRows", "greater than 0"),
        (str, {"$teloCompiled": "/a"}, "", "telo.Expr"),
        (float, 2**53 + 1, "", "exactly"),
    ],
)
def test_a_mismatch_carries_its_pointer(hint, value, pointer, reason):
    with pytest.raises(FrameError, match=reason) as refusal:
        converter(hint)(value)
    assert (refusal.value.code, refusal.value.path) == ("ERR_INPUT_INVALID", pointer)


@pytest.mark.parametrize(
    ("value", "crossed"),
    [
        (Data(1, {"snake_key": 2.0}), {"maxRows": 1, "tags": {"snake_key": 2.0}}),
        ([Named(1), Struct(1), Model(max_rows=1)], [{"maxRows": 1}] * 3),
        ({Colour.RED: (1,)}, {"red": [1]}),
        (datetime(1970, 1, 1, tzinfo=UTC), Timestamp(0)),
        ([numpy.int8(3), numpy.float32(0.5), numpy.bool_(1)], [3, 0.5, True]),
        (numpy.eye(2), [[1.0, 0.0], [0.0, 1.0]]),
        (bytearray(b"ab"), b"ab"),
    ],
)
def test_objects_cross_as_plain_values(value, crossed):
    assert repr(decode(encode(value, lower))) == repr(crossed)


@pytest.mark.parametrize(
    ("value", "fix"),
    [({1}, "sorted"), (Decimal(1), "str"), (datetime(2026, 1, 1), "tzinfo"), (Secret(1), "reveal")],
)
def test_nothing_is_turned_into_text(value, fix):
    with pytest.raises(FrameError, match=fix) as refusal:
        encode({"a": [value]}, lower)
    assert refusal.value.path == "/a/0"


def test_an_input_type_marks_integers():
    schema = {"properties": {"n": {"type": "array", "items": {"type": "integer"}}}}
    convert = contract_converter(schema, str)
    assert repr(convert({"n": [1.0], "x": 1.0})) == "{'n': [1], 'x': 1.0}"
    with pytest.raises(FrameError, match="/n/0"):
        convert({"n": [3.5]})


def test_secrets_print_redacted():
    url = Url.parse("db://ada:hunter2@host/x")
    assert "hunter2" not in f"{url} {url!r} {url.password} {[Secret('hunter2')]}"
    assert (url.reveal(), url.password.reveal()) == ("db://ada:hunter2@host/x", "hunter2")
