import enum
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypedDict, TypeVar
from uuid import UUID

import msgspec
import pydantic
import pytest
from msgspec import UNSET, Meta, Struct, UnsetType

import telo_abi as telo
from tests.values.crossing import load, refusal, send, unsendable

T = TypeVar("T")
ID = "12345678-1234-5678-1234-567812345678"


class Get(Struct, tag="get"):
    the_key: str


class Delete(Struct, tag="delete"):
    the_key: str


class Order(Struct, forbid_unknown_fields=True):
    item_count: Annotated[int, Meta(gt=0)]


class Sparse(Struct, omit_defaults=True):
    max_rows: int = 10
    a_note: str | UnsetType | None = UNSET


class Renamed(Struct, rename="kebab"):
    max_rows: int
    own: int = msgspec.field(name="Own_Name")


class Row(Struct, array_like=True, tag=1):
    row_count: int
    the_order: Order | None = None


class Page(Struct, Generic[T]):
    all_items: list[T]
    next_page: "Page[T] | None" = None


class Checked(Struct):
    low: int

    def __post_init__(self):
        if self.low < 0:
            raise ValueError("low is negative")


class Level(enum.IntEnum):
    LOW = 1


@dataclass
class Plain:
    the_order: Order


class Typed(TypedDict):
    row_count: int


class User(pydantic.BaseModel):
    user_name: str
    password_hash: str = pydantic.Field("x1", exclude=True)


def holding(hint):
    return msgspec.defstruct("Holder", [("the_value", hint)])


@pytest.mark.parametrize(
    ("hint", "arrives", "leaves"),
    [
        (Get | Delete, {"type": "delete", "theKey": "k"}, None),
        (Sparse, {"maxRows": 10.0}, {}),
        (Sparse, {"aNote": None, "maxRows": 1}, None),
        (Renamed, {"Own_Name": 2, "max-rows": 1}, None),
        (Row, [1.0, 2.0, {"itemCount": 1.0}], [1, 2, {"itemCount": 1}]),
        (
            Page[Order],
            {"allItems": [], "nextPage": {"allItems": [{"itemCount": 1}], "nextPage": None}},
            None,
        ),
        (list[Plain], [{"theOrder": {"item_count": 1}}], [{"theOrder": {"itemCount": 1}}]),
        (Annotated[int, Meta(gt=0)], 1.0, 1),
    ],
)
def test_msgspec_decides(hint, arrives, leaves):
    assert repr(send(load(hint, arrives), hint)) == repr(
        send(arrives if leaves is None else leaves)
    )


@pytest.mark.parametrize(
    ("hint", "arrives", "leaves"),
    [
        (int | str | None, 3.0, 3),
        (int, telo.UInt(3), 3),
        (Level, 1.0, 1),
        (Literal[1, 2], 1.0, 1),
        (bytes, b"\xff", None),
        (UUID, ID, None),
        (Decimal, "10.10", None),
        (date, "2026-02-28", None),
        (Path | None, "/a", None),
        (datetime, telo.Timestamp(1), None),
        (datetime | None, "1970-01-01T00:00:01Z", telo.Timestamp(1)),
        (datetime, "2026-01-02T03:04:05", None),
        (timedelta, "PT2S", telo.Duration(2)),
        (timedelta, "2s", telo.Duration(2)),
        (set[int], [8, 1], [1, 8]),
        (dict[int, str], {1: "a"}, None),
        (dict[int, str], {"1": "a"}, {1: "a"}),
        (dict[str, Get | Delete], {"a_b": {"theKey": "k", "type": "delete"}}, None),
        (Any, {"a_b": [telo.Timestamp(0, 1), telo.UInt(1), b"a"]}, None),
        (list[Typed], [{"rowCount": 1}], None),
        (list[list[Get]], [[{"theKey": "a", "type": "get"}] * 2, []], None),
        (tuple[Plain, int], [{"theOrder": {"itemCount": 1}}, 1], None),
        (User, {"userName": "a"}, None),
        (telo.Timestamp, telo.Timestamp(0, 1), None),
        (telo.UInt, telo.UInt(2**63), None),
        (Order | Checked, {"low": 1}, None),
    ],
)
def test_a_field_takes_telos_values_and_json(hint, arrives, leaves):
    sent = send(load(holding(hint), {"theValue": arrives}))
    assert repr(sent) == repr({"theValue": arrives if leaves is None else leaves})


@pytest.mark.parametrize(
    ("hint", "arrives", "pointer", "reason"),
    [
        (Page[Order], {"allItems": [{"itemCount": -1}]}, "/allItems/0/itemCount", ">= 1"),
        (Order, {"itemCount": 1, "other": "hunter2"}, "/other", "no such field"),
        (Order, {"itemCount": 1.5}, "/itemCount", "int"),
        (Order, {"itemCount": "3"}, "/itemCount", "int"),
        (list[Plain], [{"theOrder": {}}], "/0/theOrder", "'itemCount' is missing"),
        (Get | Delete, {"type": "hunter2"}, "/type", "'get', 'delete'"),
        (
            holding(Get | Delete),
            {"theValue": {"type": "hunter2"}},
            "/theValue/type",
            "'get', 'delete'",
        ),
        (holding(Literal["a"]), {"theValue": "hunter2"}, "/theValue", "'a'"),
        (
            holding(dict[str, Order]),
            {"theValue": {"a": {"itemCount": 1}, "b.c": {"itemCount": 0}}},
            "/theValue/b.c/itemCount",
            ">= 1",
        ),
        (holding(telo.Secret[int]), {"theValue": "hunter2"}, "/theValue", "integer"),
        (holding(Checked), {"theValue": {"low": -1}}, "/theValue", "low is negative"),
        (Row, [1, 1, {"itemCount": 0}], "/2/itemCount", ">= 1"),
    ],
)
def test_an_error_has_its_pointer_and_not_its_value(hint, arrives, pointer, reason):
    error = refusal(hint, arrives)
    assert error.path == pointer and reason in error.reason and "hunter2" not in error.reason


def test_what_an_untyped_field_holds_is_sent_by_its_class():
    held = holding(Any)({"a": [Order(1), User(user_name="a"), Plain(Order(2))]})
    sent = [{"itemCount": 1}, {"userName": "a"}, {"theOrder": {"itemCount": 2}}]
    assert send(held) == {"theValue": {"a": sent}}


def test_a_long_list_crosses_whole_and_is_left_as_it_was():
    items = [{"itemCount": count + 1.0} for count in range(250)]
    page = load(Page[Order], {"allItems": items})
    assert page.all_items[-1] == Order(250) and send(page)["allItems"] == items
    assert refusal(Page[Order], {"allItems": [*items, {}]}).path == "/allItems/250"
    page.all_items[170].item_count = 2**64
    assert unsendable(page).path == "/allItems/170/itemCount"


def test_structs_with_tags_are_not_told_apart_by_guessing():
    class Read(msgspec.Struct, tag=True):
        key: str

    class Erase(msgspec.Struct, tag=True):
        key: str

    error = refusal(list[Erase | Read | None], [{"key": "a"}])
    assert (error.reason, error.path) == ("the field 'type' is missing", "/0")
    assert load(Read | None, {"key": "a"}) == Read("a")


def test_raw_holds_a_part_of_the_value_as_json():
    class Event(msgspec.Struct):
        body: msgspec.Raw

    event = load(Event, {"body": {"count": [1.0, 1.5]}})
    assert bytes(event.body) == b'{"count":[1,1.5]}'
    assert send(event) == {"body": {"count": [1, 1.5]}}
