import enum
import ipaddress
import subprocess
import sys
import textwrap
from collections import deque
from dataclasses import KW_ONLY, InitVar, dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NotRequired,
    Required,
    Self,
    TypedDict,
    TypeVar,
    Union,
)
from uuid import UUID

import annotated_types
import attrs
import pytest
from annotated_types import Gt, Interval, Len
from typing_extensions import TypeAliasType

import telo_abi as telo
from telo_abi.values import register_type
from telo_abi.values.convert import converter
from tests.values.crossing import load, refusal, send, unsendable

T = TypeVar("T")
ID = "12345678-1234-5678-1234-567812345678"


@dataclass
class Item:
    unit_price: float


@dataclass
class Page(Generic[T]):
    items: list[T]
    next_page: "Page[T] | None" = None


@dataclass
class ItemPage(Page[Item]):
    pass


class Total(TypedDict):
    row_count: int
    last_id: NotRequired[UUID]


class Box(TypedDict, Generic[T], total=False):
    the_thing: "Required[T]"


class DateBox(Box[date]):
    pass


class Pair(NamedTuple, Generic[T]):
    first_one: T
    second_one: int = 2


@attrs.define
class Account:
    _user_name: str
    limit: int = attrs.field(default=5, validator=attrs.validators.gt(0))
    tags: list[UUID] = attrs.Factory(list)
    double: int = attrs.field(default=attrs.Factory(lambda self: self.limit * 2, takes_self=True))


@dataclass
class Scaled:
    unit: ClassVar[str] = "m"
    size: float
    factor: InitVar[int] = 1
    _: KW_ONLY
    tags: list[str] = field(default_factory=list)
    area: float = field(init=False)

    def __post_init__(self, factor):
        self.size *= factor
        self.area = self.size**2


@dataclass
class Shadowed:
    date: "date | None" = None


@dataclass
class Point:
    x: float


@dataclass
class Labelled:
    x: float
    label: str = ""


@dataclass
class Near:
    at: Point


@dataclass
class Named:
    at: Labelled


@dataclass
class Cat:
    pet_kind: Literal["cat"]
    lives: int = 9


@dataclass
class Dog:
    pet_kind: Literal["dog"]
    trick: str = "sit"


Json = Union[str, float, list["Json"], dict[str, "Json"]]  # noqa: UP007
Many = TypeAliasType("Many", list[T], type_params=(T,))
Nest = TypeAliasType("Nest", "T | list[Nest[T]]", type_params=(T,))
UserId = NewType("UserId", UUID)


@dataclass
class Document:
    body: Json


@dataclass
class Link:
    next_link: Self | None = None


class Level(enum.IntEnum):
    LOW = 1


ROUND_TRIPS = [
    (Page[Item], {"items": [{"unitPrice": 1.5}], "nextPage": None}, Page([Item(1.5)])),
    (
        Page[UUID],
        {"items": [], "nextPage": {"items": [ID], "nextPage": None}},
        Page([], Page([UUID(ID)])),
    ),
    (ItemPage, {"items": [{"unitPrice": 1.5}], "nextPage": None}, ItemPage([Item(1.5)])),
    (list[Total], [{"rowCount": 2, "lastId": ID}], [{"row_count": 2, "last_id": UUID(ID)}]),
    (Total | None, {"rowCount": 2}, {"row_count": 2}),
    (Total | dict[str, int], {"other_key": 1}, {"other_key": 1}),
    (Page[Total], {"items": [{"rowCount": 2}], "nextPage": None}, Page([{"row_count": 2}])),
    (Box[date], {"theThing": "2026-02-28"}, {"the_thing": date(2026, 2, 28)}),
    (Pair[Decimal], {"firstOne": "1.10", "secondOne": 2}, Pair(Decimal("1.10"))),
    (
        Account,
        {"userName": "a", "limit": 5, "tags": [ID], "double": 10},
        Account("a", tags=[UUID(ID)]),
    ),
    (Shadowed, {"date": "2026-02-28"}, Shadowed(date(2026, 2, 28))),
    (Document, {"body": {"a_b": ["c", 1.5]}}, Document({"a_b": ["c", 1.5]})),
    (Link, {"nextLink": {"nextLink": None}}, Link(Link())),
    (Many[Item], [{"unitPrice": 1.5}], [Item(1.5)]),
    (Nest[UUID], [ID, [[ID]]], [UUID(ID), [[UUID(ID)]]]),
    (dict[UserId, time], {ID: "07:30:00"}, {UUID(ID): time(7, 30)}),
    (Annotated[Decimal, "money"], "10.10", Decimal("10.10")),
    (tuple[Path, PurePosixPath], ["/a", "b"], (Path("/a"), PurePosixPath("b"))),
    (ipaddress.IPv4Address | ipaddress.IPv6Address, "::1", ipaddress.ip_address("::1")),
    (ipaddress.IPv4Interface, "10.0.0.1/8", ipaddress.IPv4Interface("10.0.0.1/8")),
    (frozenset[int], [1, 8], frozenset({8, 1})),
    (deque[int], [1], deque([1])),
    (tuple[()], [], ()),
    (Point | Labelled, {"x": 1.5, "label": "a"}, Labelled(1.5, "a")),
    (Near | Named, {"at": {"x": 1.5, "label": "a"}}, Named(Labelled(1.5, "a"))),
    (list[Point] | list[Labelled], [{"x": 1.5, "label": "a"}], [Labelled(1.5, "a")]),
    (Point | dict[str, float], {"x": 1.5, "y": 2.5}, {"x": 1.5, "y": 2.5}),
    (Cat | Dog, {"petKind": "dog", "trick": "beg"}, Dog("dog", "beg")),
    (UUID | str, "other", "other"),
]


@pytest.mark.parametrize(("hint", "sent", "held"), ROUND_TRIPS)
def test_a_value_goes_in_and_comes_out(hint, sent, held):
    assert repr(load(hint, sent)) == repr(held)
    assert send(held, hint) == sent


@pytest.mark.parametrize(
    ("hint", "sent", "held"),
    [
        (Scaled, {"size": 2, "factor": 3.0, "unit": "x", "area": 0}, Scaled(6.0)),
        (Account, {"userName": "a", "limit": 2}, Account("a", 2)),
        (Cat | Dog, {"petKind": "dog", "lives": 3}, Dog("dog")),
        (Point | Labelled, {"x": 1.5}, Point(1.5)),
        (Decimal, 10.1, Decimal("10.1")),
        (dict[int, Level], {"-3": 1.0}, {-3: Level.LOW}),
        (datetime, "2026-01-02T03:04:05Z", datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)),
        (telo.Timestamp, "1970-01-01T01:00:00.000000007+01:00", telo.Timestamp(0, 7)),
        (timedelta, "-P1DT1H0.5S", -timedelta(days=1, hours=1, seconds=0.5)),
        (timedelta, "1h30m", timedelta(minutes=90)),
        (telo.Duration, "1.5ms", telo.Duration(0, 1_500_000)),
        (Annotated[int, Interval(gt=0, le=3)], 3.0, 3),
    ],
)
def test_a_value_is_read(hint, sent, held):
    assert repr(load(hint, sent)) == repr(held)


@pytest.mark.parametrize(
    ("hint", "sent", "pointer", "reason"),
    [
        (Page[Item], {"items": [{"unitPrice": "hunter2"}]}, "/items/0/unitPrice", "a number"),
        (Box[int], {}, "", "'theThing' is missing"),
        (Account, {"userName": "hunter2", "limit": 0}, "", "must be > 0"),
        (Cat | Dog, {"petKind": "hunter2"}, "/petKind", "'cat', 'dog'"),
        (Cat | Dog, {"petKind": "cat", "lives": "hunter2"}, "/lives", "an integer"),
        (Cat | Point, {"petKind": "cat", "lives": "hunter2"}, "/lives", "an integer"),
        (list[UUID], ["hunter2"], "/0", "a UUID"),
        (Decimal, "hunter2", "", "a decimal"),
        (Decimal, "NaN", "", "a decimal"),
        (date, "hunter2", "", "a date"),
        (ipaddress.IPv4Address, "hunter2", "", "IPv4"),
        (datetime, "2026-01-02T03:04:05", "", "offset"),
        (timedelta, "P1M", "", "a duration"),
        (list[telo.Secret[int]], ["hunter2"], "/0", "an integer"),
        (Annotated[int, Gt(0)], 0, "", "more than 0"),
        (Annotated[str, Len(20)], "hunter2", "", "at least 20"),
        (Document, {"body": {"a": [True]}}, "/body/a/0", "expected"),
    ],
)
def test_a_mismatch_has_its_pointer_and_not_its_value(hint, sent, pointer, reason):
    error = refusal(hint, sent)
    assert error.path == pointer and reason in error.reason and "hunter2" not in error.reason


def test_an_instance_is_sent_by_its_own_hints():
    assert send([Scaled(2.0, 3), Shadowed(date(2026, 1, 1))]) == [
        {"size": 6.0, "tags": [], "area": 36.0},
        {"date": "2026-01-01"},
    ]


def test_default_factories_run_for_each_value():
    convert = converter(Scaled)
    assert convert({"size": 1.0}).tags is not convert({"size": 1.0}).tags


@pytest.mark.parametrize("value", [Decimal(1), UUID(ID), date(2026, 1, 1), Path("a"), {1}])
def test_without_a_hint_nothing_becomes_text(value):
    error = unsendable({"a": Page([value])}, dict[str, Any])
    assert error.path == "/a/items/0" and "hint" in error.reason


def test_a_wrong_return_hint_changes_nothing():
    assert send({"a_b": [1]}, list[UUID]) == {"a_b": [1]}


def test_a_registered_type_crosses_wherever_it_sits():
    class Ratio(Fraction):
        pass

    @dataclass
    class Share:
        part: Ratio

    with pytest.raises(TypeError, match="register_type"):
        converter(Share)
    assert "Ratio" in unsendable(Ratio(1, 3)).reason
    register_type(Ratio, load=Ratio, dump=str)
    assert load(Share, {"part": "1/3"}) == Share(Ratio(1, 3))
    assert send([Share(Ratio(1, 3)), Ratio(1, 2)]) == [{"part": "1/3"}, "1/2"]
    for wrong in ("hunter2", "1/0"):
        error = refusal(Share, {"part": wrong})
        assert error.path == "/part" and wrong not in error.reason


@dataclass
class Checked:
    left: "Checked | Loose | None"

    def __post_init__(self):
        BUILT.append(self)
        raise ValueError("never")


@dataclass
class Loose:
    left: "Checked | Loose | None"


BUILT = []


def test_nested_unions_do_not_start_over():
    value = None
    for _ in range(60):
        value = {"left": value}
    BUILT.clear()
    assert type(load(Checked | Loose, value)) is Loose and len(BUILT) <= 2 * 60


def test_a_value_too_deep_for_python_is_refused():
    value = []
    for _ in range(510):
        value = [value]
    assert "nests" in refusal(Nest[int], value).reason


POSTPONED = """
    from __future__ import annotations
    import sys
    from dataclasses import InitVar, dataclass, field
    from typing import TYPE_CHECKING, ClassVar
    from telo_abi.values.convert import converter
    from telo_abi.values.lowering import lower
    if TYPE_CHECKING:
        from decimal import Decimal
        from stubs_only import Cache, Other

    @dataclass
    class Request:
        shared: ClassVar[Other]
        amount: Decimal
        scale: InitVar[int] = 1
        cache: Cache[int] | None = field(default=None, init=False)

    @dataclass
    class Broken:
        cache: Cache

    request = converter(Request)({"amount": "1.10", "scale": 2.0})
    assert repr(request.amount) == "Decimal('1.10')" and "Decimal" not in globals()
    assert lower(request) == {"amount": "1.10", "cache": None}
    try:
        converter(Broken)
    except TypeError as error:
        assert "Cache" in str(error) and "stubs_only" in str(error)
    else:
        sys.exit("Broken was accepted")
    assert not {"pydantic", "msgspec", "numpy", "pandas", "attr"} & sys.modules.keys()
"""
PEP_695 = """
    from dataclasses import dataclass
    from uuid import UUID
    from telo_abi.values.convert import converter
    type Tree[T] = T | list[Tree[T]]

    @dataclass
    class Page[T]:
        items: Tree[T]
        next: "Page[T] | None" = None

    page = converter(Page[int])({"items": [[1.0]], "next": {"items": 2.0}})
    assert repr((page.items, page.next.items)) == "([[1]], 2)"
"""


@pytest.mark.parametrize(
    "source", [POSTPONED, *[PEP_695] * (sys.version_info >= (3, 12))], ids=lambda source: ""
)
def test_hints_in_a_module_of_their_own(tmp_path, source):
    (tmp_path / "main.py").write_text(textwrap.dedent(source))
    subprocess.run([sys.executable, tmp_path / "main.py"], check=True, timeout=60)


@pytest.mark.parametrize("slots", [False, True])
def test_a_flat_record_is_the_same_by_the_short_way_and_the_long(slots):
    @dataclass(slots=slots)
    class Flat:
        name: str
        max_rows: int = 10
        note: str | None = None

    assert repr(load(Flat, {"name": "a", "maxRows": 2.0})) == repr(Flat("a", 2))
    assert load(Flat, {"name": "a"}) == load(Flat, {"name": "a", "note": None}) == Flat("a")
    assert load(Flat, {"name": "a", "max_rows": 2}) == Flat("a", 2)
    for wrong in (2.5, True, float("inf")):
        assert refusal(Flat, {"name": "a", "maxRows": wrong}).path == "/maxRows"
    assert "missing" in refusal(Flat, {"maxRows": 1}).reason


def test_an_enum_takes_the_values_that_it_knows_beyond_its_members():
    class Access(enum.Flag):
        READ = 1
        WRITE = 2

    class Colour(enum.Enum):
        RED = "red"

        @classmethod
        def _missing_(cls, value):
            return cls.__members__.get(value.upper())

    assert load(Access, 3.0) == Access.READ | Access.WRITE
    assert load(Colour, "Red") is Colour.RED
    for hint, value in ((Access, 4.0), (Access, True), (Colour, "blue"), (Colour, 1.0)):
        assert refusal(hint, value).reason.startswith("expected one of")


def test_a_multiple_of_a_fraction_allows_for_rounding():
    price = Annotated[float, annotated_types.MultipleOf(0.01)]
    prices = [cents / 100 for cents in range(3000)]
    assert load(list[price], prices) == prices
    assert refusal(price, 19.995).reason == "expected a multiple of 0.01"


def test_an_unpacked_tuple_is_refused_as_a_hint():
    with pytest.raises(TypeError, match="unpacks a tuple"):
        converter(tuple[int, *tuple[str, ...]])
