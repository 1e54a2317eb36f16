"""A double that several integers round to is never taken for one of them."""

from dataclasses import dataclass

import attrs
import msgspec
import numpy
import pydantic
import pytest
from numpy.typing import NDArray

import telo_abi as telo
from telo_abi.values.convert import converter
from telo_abi.values.errors import FrameError

EXACT = 2**53 - 1
ROUNDED = [float(2**53 + 1), float(-(2**53) - 1), float(1234567890123456789)]


@dataclass
class Plain:
    id: int


@attrs.define
class Attrs:
    id: int


class Struct(msgspec.Struct):
    id: int


class Model(pydantic.BaseModel):
    id: int


class Strict(Model, strict=True):
    pass


@pytest.mark.parametrize("kind", [Plain, Attrs, Struct, Model, Strict])
@pytest.mark.parametrize("count", [1, 2000])
def test_in_a_field(kind, count):
    load = converter(list[kind])
    assert repr(load([{"id": float(EXACT)}] * count)[-1].id) == repr(EXACT)
    assert load([{"id": 2**60 + 1}] * count)[-1].id == 2**60 + 1
    for number in ROUNDED:
        with pytest.raises(FrameError) as refusal:
            load([*[{"id": 1.0}] * count, {"id": number}])
        assert refusal.value.path == f"/{count}/id"


@pytest.mark.parametrize("hint", [list[int], list[telo.UInt], NDArray[numpy.int64]])
def test_in_a_long_list(hint):
    with pytest.raises(FrameError, match="lost its last digits"):
        converter(hint)([*[1.0] * 100, ROUNDED[0]])


def test_where_a_float_will_do_it_stays_one():
    class Either(pydantic.BaseModel):
        number: int | float
        small: int
        counts: dict[int, int]

    for number in ROUNDED:
        made = converter(Either)({"number": number, "small": 1.0, "counts": {"1": 2.0}})
        assert repr([made.number, made.small, made.counts]) == repr([number, 1, {1: 2}])
        assert repr(converter(int | float)(number)) == repr(number)
        assert repr(converter(telo.Json)([number])) == repr([number])
