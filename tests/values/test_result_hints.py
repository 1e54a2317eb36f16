"""A result shows no more than its hint, whatever its own class and wherever it sits."""

from collections import ChainMap, Counter, UserList, defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterable, Iterator
from dataclasses import dataclass, make_dataclass
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import attrs
import msgspec
import numpy
import pydantic
import pytest
from typing_extensions import TypedDict

import telo_abi as telo
from tests.values.crossing import load, send, unsendable

T = TypeVar("T")
SHOWN, STORED = {"fullName": "a"}, {"full_name": "a", "pin": "x1"}
ARBITRARY = pydantic.ConfigDict(arbitrary_types_allowed=True)


def struct(name, fields, bases=()):
    return msgspec.defstruct(name, list(fields.items()), bases=bases or None)


def model(name, fields, bases=()):
    options = {"__base__": bases} if bases else {"__config__": ARBITRARY}
    return pydantic.create_model(name, **options, **fields)


def plain(name, fields, bases=()):
    return make_dataclass(name, list(fields.items()), bases=bases, frozen=True)


def validated(name, fields, bases=()):
    kind = type(name, bases, {"__annotations__": fields})
    return pydantic.dataclasses.dataclass(kind, config=ARBITRARY)


def with_attrs(name, fields, bases=()):
    return attrs.make_class(
        name, {key: attrs.field(type=fields[key]) for key in fields}, bases or (object,)
    )


def typed(name, fields, bases=()):
    return TypedDict(name, dict(*(base.__annotations__ for base in bases), **fields))


def named(name, fields, bases=()):
    return NamedTuple(name, dict(*(base.__annotations__ for base in bases), **fields).items())


MAKERS = [plain, with_attrs, typed, named, struct, model, validated]


def member_and_too_much(make):
    member = make("Member", {"full_name": str})
    stored = make("Stored", {"pin": str}, (member,))
    others = [other("Other", {"full_name": str, "pin": str})(**STORED) for other in (plain, model)]
    return member, [stored(**STORED), STORED, MappingProxyType(STORED), *others]


def holding(kind, value):
    """An instance whose field was set without validation, as an assignment sets it."""
    if issubclass(kind, pydantic.BaseModel):
        return kind.model_construct(held=value)
    if hasattr(kind, "__pydantic_validator__"):
        vars(made := object.__new__(kind))["held"] = value
        return made
    return kind(held=value)


@pytest.mark.parametrize("make", MAKERS)
def test_alone_and_in_containers(make):
    member, values = member_and_too_much(make)
    for value in [*values, SimpleNamespace(**STORED)]:
        assert send(value, member) == SHOWN
        assert send(value, None | str | member) == SHOWN
        assert send(value, Annotated[member, "a note"] | list[int]) == SHOWN
        assert send((1, [value]), tuple[int, list[member]]) == [1, [SHOWN]]
        assert send(MappingProxyType({"k": value}), dict[str, member]) == {"k": SHOWN}
        assert send(type("Rows", (list,), {})([value]), list[member]) == [SHOWN]


@pytest.mark.parametrize("make_outer", MAKERS)
@pytest.mark.parametrize("make", MAKERS)
def test_inside_any_other_class(make, make_outer):
    member, values = member_and_too_much(make)
    outer = make_outer("Outer", {"held": dict[str, list[member | None]]})
    for value in values:
        sent = str(
            send(holding(outer, {"k": (None, value)}), outer if make_outer is typed else None)
        )
        assert "'a'" in sent and "x1" not in sent


@pytest.mark.parametrize("make", MAKERS)
def test_a_value_of_another_shape_is_refused(make):
    member, (stored, *_) = member_and_too_much(make)
    for value, hint in [
        ({"error": "not found"}, member),
        ({"rows": [stored]}, list[member]),
        ([stored], dict[str, member]),
        ((stored, stored), tuple[member]),
    ]:
        assert "hint" in unsendable(value, hint).reason
    assert "x1" not in str(unsendable(UserList([stored]), list[member]))
    assert send(None, member) is None


@pytest.mark.parametrize("make", [plain, with_attrs, struct, model])
def test_a_union_or_a_class_without_fields_lets_a_subclass_show_its_own(make):
    base = make("Base", {})
    member = make("Member", {"full_name": str}, (base,))
    stored = make("Stored", {"pin": str}, (member,))
    for hint in (base, member | stored, Any):
        assert send(stored(**STORED), hint) == SHOWN | {"pin": "x1"}
    assert send({"full_name": "a", "pin": "x1"}, member | stored) == SHOWN | {"pin": "x1"}


def test_a_generic_class_limits_its_argument():
    @dataclass
    class Page(Generic[T]):
        items: list[T]

    class StructPage(msgspec.Struct, Generic[T]):
        items: list[T]

    for make in (plain, struct, model):
        member, (stored, *_) = member_and_too_much(make)
        for page in (Page, StructPage):
            assert send(page([stored]), page[member]) == {"items": [SHOWN]}


@pytest.mark.parametrize("make", MAKERS)
def test_a_hint_that_nothing_arrives_as_still_limits(make):
    member, values = member_and_too_much(make)

    class Index(dict[str, T]):
        pass

    class Rows(list[member]):
        pass

    for value in values:
        for hint in (TypeVar("B", bound=member), TypeVar("C", int, member), Awaitable[member]):
            assert send(value, hint) == SHOWN
        assert send([value], Rows) == [SHOWN]
        maps = [kind[str, list[member]] for kind in (defaultdict, ChainMap, MappingProxyType)]
        for hint in (*maps, Index[list[member]]):
            assert send(ChainMap({"k": [value]}), hint) == {"k": [SHOWN]}
            for make_outer in (plain, struct, model):
                outer = make_outer("Outer", {"held": hint})
                assert "x1" not in str(send(holding(outer, defaultdict(None, k=[value]))))
    assert load(TypeVar("B", bound=member), STORED) == STORED


def test_a_protocol_shows_its_attributes_and_properties():
    class Named(Protocol):
        table: ClassVar[str]
        full_name: str

    class Priced(Named, Protocol):
        @property
        def price(self) -> Decimal: ...

        def save(self) -> None: ...

    stored = STORED | {"price": Decimal(2), "table": "t"}
    for value in (stored, SimpleNamespace(**stored)):
        assert send(value, Priced) == SHOWN | {"price": "2"}
    with pytest.raises(TypeError, match="no Telo value converts to Named"):
        load(Named, SHOWN)


@pytest.mark.parametrize("make", [plain, typed, struct, model])
def test_what_a_models_methods_return(make):
    member, values = member_and_too_much(make)

    class Box(pydantic.BaseModel, Generic[T]):
        model_config = ARBITRARY
        held: Any

        @pydantic.field_serializer("held")
        def write(self, held) -> member:
            return held

        @pydantic.computed_field
        @property
        def as_list(self) -> list[T]:
            return [self.held]

        @pydantic.computed_field(return_type=member)
        def stated(self):
            return self.held

    for value in values:
        assert send(Box[member](held=value)) == {"held": SHOWN, "asList": [SHOWN], "stated": SHOWN}


@pytest.mark.parametrize("make", [plain, struct, model])
@pytest.mark.parametrize("kind", [Iterable, Iterator])
def test_an_iterator_in_a_model(make, kind):
    member, values = member_and_too_much(make)
    outer = model("Outer", {"held": kind[member]})
    assert send(holding(outer, iter(values))) == {"held": [SHOWN] * len(values)}
    assert send(outer(held=iter(values[:1]))) == {"held": [SHOWN]}


def test_a_generic_struct_limits_a_typed_dict():
    class Box(msgspec.Struct, Generic[T]):
        held: T

    member = typed("Member", {"full_name": str})
    assert send(Box(STORED), Box[member]) == {"held": SHOWN}
    assert send(Box([STORED]), Box[list[member]]) == {"held": [SHOWN]}


def test_a_name_that_is_not_defined_lets_no_fields_out():
    @dataclass
    class Local:
        full_name: str

    stored = plain("Stored", {"pin": str}, ())("x1")
    for value, hint in [
        (STORED, "Membr"),
        (stored, "Membr | None"),
        (stored, "Stored"),
        ([STORED], "list[Membr]"),
        ([STORED], "list[str] | Membr"),
        (Local("a"), "Local[int]"),
        (plain("Page", {"items": "list[Membr]"})([STORED]), None),
    ]:
        assert "is not defined" in unsendable(value, hint).reason
    assert send([1, "a", None, numpy.arange(2)], "Membr") == [1, "a", None, [0, 1]]

    @dataclass
    class Longer(Local):
        pin: str

    assert send([Longer(**STORED)], "list[Local]") == [SHOWN]


def test_a_union_takes_a_table_for_its_rows():
    class Table:
        full_name = "a column"

    telo.register_type(Table, load=Table, dump=lambda table: [STORED])
    member = plain("Member", {"full_name": str})
    for other in (dict[str, str], list[str], list[dict[str, str]], member):
        assert send(Table(), other | list[member]) == send(Table(), list[member] | other) == [SHOWN]
    assert "hint" in unsendable([{"pin": "x1"}], list[str] | list[member]).reason


def test_a_streams_items_are_limited_however_it_is_hinted(kernel):
    member = plain("Member", {"full_name": str})

    def sent(hint, result):
        def handler(inputs):
            return result

        handler.__annotations__ = {"return": hint}
        return kernel.start(telo.controller(handler)).invoke({})

    for hint in (
        *(kind[member] for kind in (AsyncIterator, Iterator, Iterable, list)),
        AsyncGenerator[member, None],
        dict[str, str] | Iterator[member],
        telo.Stream | telo.Stream[member],
    ):
        assert list(sent(hint, telo.Stream([STORED]))) == [SHOWN]
    either = telo.Stream[str] | telo.Stream[member]
    assert list(sent(either, telo.Stream(iter(["a", STORED])))) == ["a", SHOWN]
    for hint in (Any, telo.Stream[Any]):
        assert list(sent(hint, telo.Stream[member]([STORED]))) == [SHOWN]
    assert list(sent(Any, telo.Stream(telo.Stream[Annotated[member, []]]([STORED])))) == [SHOWN]
    assert list(sent(member | telo.Stream[str], iter(["a"]))) == ["a"]
    assert list(sent(member | Iterator[str], telo.Stream(["a"]))) == ["a"]
    assert sent(telo.Stream[member] | list[member], [STORED]) == [SHOWN]
    with pytest.raises(telo.Error, match="its hint says a Member, and it is a Stream"):
        sent(member, telo.Stream([STORED]))


def test_a_struct_keeps_its_hints_tag_and_layout():
    class Point(msgspec.Struct, tag="point", array_like=True):
        x: int
        y: int = 0

    class Marked(Point):
        pin: str = "x1"

    assert send(Marked(1, 2), Point) == ["point", 1, 2]
    assert send({"x": 1}, Point) == ["point", 1, 0]


class Account(pydantic.BaseModel):
    full_name: str
    token: str = ""


class Excluding(Account):
    token: str = pydantic.Field("", exclude=True)


class SometimesExcluding(Account):
    token: str = pydantic.Field("", exclude_if=bool)


class Masking(Account):
    pin: str = "x1"

    @pydantic.field_serializer("token")
    def mask(self, token):
        return "***"


class Team(pydantic.BaseModel):
    accounts: list[Account]

    @pydantic.computed_field
    @property
    def first(self) -> str:
        return self.accounts[0].full_name


@pytest.mark.parametrize("kind", [Excluding, SometimesExcluding, Masking])
def test_what_a_subclass_hides_stays_hidden(kind):
    account = kind(full_name="a", token="x1")
    shown = SHOWN | ({"token": "***"} if kind is Masking else {})
    team = Team(accounts=[account])
    assert send(account, Account) == shown
    assert send(team) == send({"accounts": [account]}, Team) == {"accounts": [shown], "first": "a"}
    assert team.accounts[0] is account


def test_a_dict_for_a_model_is_written_by_that_model():
    assert send({"full_name": "a", "token": "x1"}, Excluding) == SHOWN
    assert send({"full_name": "a"}, Account) == SHOWN | {"token": ""}
    assert "x1" not in str(unsendable({"full_name": ["x1"]}, Account))


@dataclass
class Link:
    next: "Link | None"


@dataclass
class LongerLink(Link):
    pin: str = "x1"


def test_a_cycle_is_refused():
    assert send(Link(LongerLink(None)), Link) == {"next": {"next": None}}
    for kind in (Link, LongerLink):
        link = kind(None)
        link.next = link
        assert "contains itself" in unsendable(link, Link).reason


def test_a_refusal_fails_only_its_call(kernel):
    @telo.controller
    def find(inputs) -> Account:
        return inputs

    resource = kernel.start(find)
    with pytest.raises(telo.Error, match=r"UNENCODABLE.*Account.*fullName"):
        resource.invoke({"error": "not found"})
    assert resource.invoke(SHOWN | {"pin": "x1"}) == SHOWN | {"token": ""}


@pytest.mark.parametrize("make", [plain, struct, model])
def test_a_decimal_has_no_exponent(make):
    prices = make("Prices", {"by_size": dict[Decimal, Decimal]})
    assert send(prices(by_size={Decimal("1E+3"): Decimal("1E-8")})) == {
        "bySize": {"1000": "0.00000001"}
    }
    assert send(Decimal("1E+999999999"), Decimal) == "1E+999999999"


def test_a_timedelta64_is_a_duration_or_is_refused():
    assert send(numpy.timedelta64(3, "10ms")) == telo.Duration(0, 30_000_000)
    assert send(numpy.array([2000], "timedelta64[ps]")) == [telo.Duration(0, 2)]
    for count, unit in [(2**62, "s"), (10**10, "D"), (1, "ps"), (1, "M")]:
        assert unsendable({"wait": numpy.timedelta64(count, unit)}).path == "/wait"


def test_an_attrs_converter_takes_what_its_own_hint_says():
    def split(text: str) -> list[Decimal]:
        return list(map(Decimal, text.split(",")))

    @attrs.define
    class Post:
        prices: list[Decimal] = attrs.field(converter=split)
        count: int = attrs.field(converter=int)
        links: tuple[Link, ...] = attrs.field(converter=tuple)
        more: list[Link] | None = attrs.field(converter=attrs.converters.optional(list))

    links = [{"next": None}]
    post = load(Post, {"prices": "1,2", "count": "3", "links": links, "more": links})
    assert attrs.astuple(post, recurse=False) == ([1, 2], 3, (Link(None),), [Link(None)])
    assert send(post) == {"prices": ["1", "2"], "count": 3, "links": links, "more": links}


def test_a_counter_arrives_as_one():
    assert repr(load(Counter[str], {"tea": 2.0, "jam": 5.0})) == "Counter({'jam': 5, 'tea': 2})"
