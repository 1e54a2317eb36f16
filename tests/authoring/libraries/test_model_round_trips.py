"""Generated models and values, against each library's own JSON round trip.

The documented differences are put to the library's side first: its fields are named in
camelCase, and a time that it writes as text is compared as that instant or length.
"""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
import pydantic
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydantic.alias_generators import to_camel

import telo_abi as telo
from telo_abi.values.errors import FrameError
from tests.values.crossing import load, send

NAMES = ["a", "max_rows", "the_long_name", "item_count"]
INSTANTS = st.datetimes(timezones=st.just(UTC))
LEAVES = {
    bool: st.booleans(),
    int: st.integers(-(2**53), 2**53),
    float: st.floats(allow_nan=False, allow_infinity=False).filter(lambda it: not it.is_integer()),
    str: st.sampled_from(["", "a", "snake_case", "é\n"]),
    UUID: st.uuids().map(str),
    Decimal: st.decimals(-1000, 1000, places=2).map(str),
    date: st.dates().map(date.isoformat),
    datetime: INSTANTS.map(datetime.isoformat),
    timedelta: st.integers(0, 10**6).map("PT{}S".format),
    Literal["x", 2]: st.sampled_from(["x", 2]),
    "positive": st.integers(1, 9),
}
WRONG = st.sampled_from([None, True, -1, 1.5, "a", [], {}])


def records(inner):
    fields = st.dictionaries(st.sampled_from(NAMES), st.tuples(inner, st.booleans()), min_size=1)
    return st.tuples(st.just("record"), fields, st.booleans())


SHAPES = records(
    st.recursive(
        st.sampled_from(list(LEAVES)),
        lambda inner: st.one_of(
            st.tuples(st.sampled_from(["list", "dict", "optional"]), inner),
            records(inner),
            st.tuples(st.just("tagged"), records(inner), records(inner)),
        ),
        max_leaves=4,
    )
)


def hint_of(shape, library, camel, tag=None):
    if type(shape) is not tuple:
        positive = (pydantic.Field if library is pydantic else msgspec.Meta)(gt=0)
        return Annotated[int, positive] if shape == "positive" else shape
    if shape[0] == "tagged":
        union = hint_of(shape[1], library, camel, "l") | hint_of(shape[2], library, camel, "r")
        return Annotated[union, pydantic.Discriminator("type")] if library is pydantic else union
    if shape[0] != "record":
        inner = hint_of(shape[1], library, camel)
        return {"list": list[inner], "dict": dict[str, inner], "optional": inner | None}[shape[0]]
    hints = {name: hint_of(each, library, camel) for name, (each, _) in shape[1].items()}
    optional = {name for name, (_, is_optional) in shape[1].items() if is_optional}
    if library is msgspec:
        fields = [(n, h | None, None) if n in optional else (n, h) for n, h in hints.items()]
        options = {"omit_defaults": shape[2], "forbid_unknown_fields": shape[2], "tag": tag}
        rename = "camel" if camel else None
        return msgspec.defstruct("Made", fields, kw_only=True, rename=rename, **options)
    fields = {n: (h | None, None) if n in optional else (h, ...) for n, h in hints.items()}
    fields |= {"type": (Literal[tag], ...)} if tag else {}
    config = {"extra": "forbid" if shape[2] else "ignore", "alias_generator": camel and to_camel}
    return pydantic.create_model("Made", __config__=config, **fields)


def value_of(draw, shape, tag=None):
    if draw(st.integers(0, 24)) == 13:
        return draw(WRONG)
    if type(shape) is not tuple:
        return draw(LEAVES[shape])
    if shape[0] == "tagged":
        side = draw(st.sampled_from([1, 2]))
        return value_of(draw, shape[side], " lr"[side])
    if shape[0] == "record":
        return {
            to_camel(name): value_of(draw, each)
            for name, (each, is_optional) in shape[1].items()
            if not is_optional or draw(st.booleans())
        } | ({"type": tag} if tag else {})
    items = [value_of(draw, shape[1]) for _ in range(draw(st.integers(0, 2)))]
    keyed = dict(zip(["max_rows", "maxRows"], items, strict=False))
    return {"list": items, "dict": keyed, "optional": items[0] if items else None}[shape[0]]


def round_trip(library, model, text):
    if library is pydantic:
        return json.loads(model.model_validate_json(text).model_dump_json(by_alias=True))
    return json.loads(msgspec.json.encode(msgspec.json.decode(text, type=model)))


def same(ours, theirs):
    if isinstance(ours, telo.Timestamp | telo.Duration):
        return ours == load(type(ours), theirs)
    if type(ours) is dict and type(theirs) is dict:
        return ours.keys() == theirs.keys() and all(same(ours[key], theirs[key]) for key in ours)
    if type(ours) is list and type(theirs) is list:
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    return type(ours) is type(theirs) and ours == theirs


@pytest.mark.parametrize("library", [pydantic, msgspec])
@settings(max_examples=100, phases=[Phase.generate])
@given(data=st.data(), shape=SHAPES)
def test_we_agree_with_the_librarys_own_round_trip(library, data: Any, shape):
    model, reference = (hint_of(shape, library, camel) for camel in (None, True))
    for _ in range(3):
        text = json.dumps(value_of(data.draw, shape))
        arriving = json.loads(text, parse_int=float)
        try:
            expected = round_trip(library, reference, text)
        except (pydantic.ValidationError, msgspec.ValidationError):
            with pytest.raises(FrameError):
                load(model, arriving)
        else:
            assert same(send(load(model, arriving)), expected)
