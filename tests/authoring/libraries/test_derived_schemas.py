"""A value meets the derived schema exactly when it meets the hint.

The values keep clear of the differences that
docs/reference/manifest.md lists: they have no `snake_case`
key, no text that a library would coerce, and no map or stray text where a time belongs.
"""

import dataclasses
import enum
import random
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, NotRequired, TypedDict
from uuid import UUID

import msgspec
import pydantic
import pytest
from annotated_types import Gt, MaxLen
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import telo_abi as telo
from telo_abi.testing.schemas import issues_of
from telo_abi.tools.manifest.definitions import schema_of
from telo_abi.values.convert import converter
from telo_abi.values.errors import FrameError
from telo_abi.values.hint_parser import read
from tests.values.crossing import send


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Tree:
    sub_trees: "list[Tree]"


ID = "12345678-1234-5678-1234-567812345678"
LEAVES = {
    bool: [True],
    int: [2.0, -7],
    float: [2.5, 3],
    str: ["a", ""],
    bytes: [b"a"],
    Any: [None],
    Colour: ["red"],
    Literal["a", 2]: ["a", 2.0],
    UUID: [ID],
    date: ["2026-02-28"],
    datetime: [telo.Timestamp(1), "2026-01-02T03:04:05Z"],
    timedelta: [telo.Duration(1), "PT1S", "90s"],
    Tree: [{"subTrees": [{"subTrees": []}]}],
    "positive": [2.0, 0.0],
    "short": ["a", "abc"],
}
# Where pydantic, by its own rules, would turn one of these into another type.
STRICT = {"strict": True}
OTHERS = [None, True, 2.0, 2.5, [], [None]]
MAPS = [{}, {"subTrees": [{}]}]
KEYS = {"a": "a", "max_rows": "maxRows", "the_long_name": "theLongName"}


def records(inner):
    fields = st.dictionaries(
        st.sampled_from(list(KEYS)), st.tuples(inner, st.booleans()), min_size=1
    )
    return st.tuples(st.just("record"), fields)


def nested(inner):
    return st.one_of(
        st.tuples(st.sampled_from(["list", "dict", "optional"]), inner),
        st.tuples(st.just("pair"), inner, inner),
        st.tuples(st.just("union"), inner, inner).filter(
            lambda union: "datetime." not in repr(union) and "bytes" not in repr(union)
        ),
        records(inner),
    )


SHAPES = records(st.recursive(st.sampled_from(list(LEAVES)), nested, max_leaves=4))


def hint_of(shape, style):
    if type(shape) is not tuple:
        is_struct = style == "msgspec"
        positive = Annotated[int, msgspec.Meta(gt=0) if is_struct else Gt(0)]
        short = Annotated[str, msgspec.Meta(max_length=2) if is_struct else MaxLen(2)]
        return {"positive": positive, "short": short}.get(shape, shape)
    if shape[0] != "record":
        first, second = hint_of(shape[1], style), hint_of(shape[-1], style)
        made = {"list": list[first], "dict": dict[str, first], "pair": tuple[first, second]}
        return made.get(shape[0]) or first | (None if shape[0] == "optional" else second)
    hints = {name: (hint_of(each, style), optional) for name, (each, optional) in shape[1].items()}
    if style == "typed dict":
        return TypedDict("Made", {n: NotRequired[h] if o else h for n, (h, o) in hints.items()})
    if style == "pydantic":
        fields = {n: (h | None, None) if o else (h, ...) for n, (h, o) in hints.items()}
        return pydantic.create_model("Made", __config__=STRICT, **fields)
    fields = [(n, h | None, None) if o else (n, h) for n, (h, o) in hints.items()]
    make = msgspec.defstruct if style == "msgspec" else dataclasses.make_dataclass
    return make("Made", fields, kw_only=True)


def value_of(chance, shape, has_times):
    if chance.random() < 0.08:
        return chance.choice(OTHERS if has_times else [*OTHERS, *MAPS])
    if type(shape) is not tuple:
        return chance.choice(LEAVES[shape])
    if shape[0] == "record":
        present = [name for name in shape[1] if chance.random() < 0.9]
        return {KEYS[name]: value_of(chance, shape[1][name][0], has_times) for name in present}
    first, second = (value_of(chance, each, has_times) for each in (shape[1], shape[-1]))
    made = {"list": [first, second], "pair": [first, second], "dict": {"k": first}}
    return made.get(shape[0], chance.choice([first, second if shape[0] == "union" else None]))


@pytest.mark.parametrize("style", ["dataclass", "typed dict", "pydantic", "msgspec"])
@settings(max_examples=60, phases=[Phase.generate])
@given(shape=SHAPES, seed=st.integers())
def test_the_schema_and_the_hint_agree(style, shape, seed):
    chance = random.Random(seed)
    hint = hint_of(shape, style)
    convert, form = converter(hint), read(hint)
    taken, given = schema_of(form, "inputs"), schema_of(form, "result")
    for _ in range(4):
        value = value_of(chance, shape, "datetime." in repr(shape))
        issues = issues_of(value, taken, {})
        try:
            held = convert(value)
        except FrameError as error:
            assert issues, (value, error, taken)
        else:
            assert not issues, (value, issues)
            assert not issues_of(send(held, hint), given, {}), value
