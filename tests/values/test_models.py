"""Models as authors write them. Each behaves as its own library documents."""

import datetime as dt
import decimal
import subprocess
import sys
import uuid
from dataclasses import InitVar, dataclass
from typing import Annotated, Generic, TypedDict, TypeVar, Union

import msgspec
import pydantic
import pytest

import telo_abi as telo

T = TypeVar("T")


def through(kernel, hint, value, result=lambda inputs: inputs, returns=None):
    """Sends `value` to a handler hinted `hint`, and gives what Telo gets back."""

    def handler(inputs):
        return result(inputs)

    handler.__annotations__ = {"inputs": hint} | ({"return": returns} if returns else {})
    return kernel.start(telo.controller(handler)).invoke(value)


def refused(kernel, hint, value):
    with pytest.raises(telo.Error) as caught:
        through(kernel, hint, value, lambda inputs: None)
    assert caught.value.code == "ERR_INPUT_INVALID"
    return f"{caught.value} {caught.value.data}"


def test_an_excluded_field_is_not_sent(kernel):
    class User(pydantic.BaseModel):
        name: str
        password_hash: str = pydantic.Field("x1", exclude=True)

    assert through(kernel, User, {"name": "a"}) == {"name": "a"}


def test_serializers_and_computed_fields_are_used(kernel):
    class Card(pydantic.BaseModel):
        number: str

        @pydantic.field_serializer("number")
        def mask(self, number):
            return "*" + number[-2:]

        @pydantic.computed_field
        def digit_count(self) -> int:
            return len(self.number)

    assert through(kernel, Card, {"number": "1234"}) == {"number": "*34", "digitCount": 4}


def test_extra_fields_follow_the_model(kernel):
    class Open(pydantic.BaseModel, extra="allow"):
        name: str

    class Closed(pydantic.BaseModel, extra="forbid"):
        name: str

    assert through(kernel, Open, {"name": "a", "other_key": "b"}) == {"name": "a", "other_key": "b"}
    assert "/other" in refused(kernel, Closed, {"name": "a", "other": "b"})


def test_a_before_validator_sees_the_raw_value(kernel):
    class Post(pydantic.BaseModel):
        tags: Annotated[list[str], pydantic.BeforeValidator(lambda text: text.split(","))]

    assert through(kernel, Post, {"tags": "a,b"}) == {"tags": ["a", "b"]}


def test_a_root_model_is_its_root(kernel):
    assert through(kernel, pydantic.RootModel[list[str]], ["a"]) == ["a"]


def test_an_error_never_quotes_the_value(kernel):
    @pydantic.dataclasses.dataclass
    class Login:
        token: Annotated[str, pydantic.Field(min_length=20)]

    assert "hunter2" not in refused(kernel, Login, {"token": "hunter2"})


def test_a_tagged_union_follows_its_tag(kernel):
    class Get(msgspec.Struct, tag="get"):
        key: str

    class Delete(msgspec.Struct, tag="delete"):
        key: str

    order = {"type": "delete", "key": "k"}
    assert through(kernel, Get | Delete, order, lambda it: [type(it).__name__, it]) == [
        "Delete",
        order,
    ]


def test_constraints_are_checked(kernel):
    class Order(msgspec.Struct):
        item_count: Annotated[int, msgspec.Meta(gt=0)]

    assert "/itemCount" in refused(kernel, Order, {"itemCount": -1})


@dataclass
class Item:
    unit_price: float


@dataclass
class Page(Generic[T]):
    items: list[T]


def test_a_generic_converts_its_argument(kernel):
    assert (
        through(
            kernel,
            Page[Item],
            {"items": [{"unitPrice": 1.5}]},
            lambda page: page.items[0].unit_price,
        )
        == 1.5
    )


def test_a_typed_dict_result_is_camel_case(kernel):
    class Total(TypedDict):
        row_count: int

    assert through(kernel, Total, {"rowCount": 2}, returns=Total) == {"rowCount": 2}


def test_a_union_loses_no_field(kernel):
    @dataclass
    class Point:
        x: float

    @dataclass
    class Labelled:
        x: float
        label: str

    assert through(kernel, Point | Labelled, {"x": 1.5, "label": "a"}) == {"x": 1.5, "label": "a"}


def test_standard_types_cross_as_text_where_a_hint_names_them(kernel):
    @dataclass
    class Payment:
        id: uuid.UUID
        amount: decimal.Decimal
        due: dt.date

    payment = {"id": "12345678-1234-5678-1234-567812345678", "amount": "10.10", "due": "2026-02-28"}
    assert through(kernel, Payment, payment) == payment


@pytest.mark.parametrize(
    "base", [dataclass, lambda cls: pydantic.create_model("M", at=dt.datetime)]
)
def test_a_time_from_a_json_body_is_read(kernel, base):
    class Event:
        at: dt.datetime

    assert (
        through(kernel, base(Event), {"at": "2026-01-02T03:04:05Z"}, lambda event: event.at.hour)
        == 3
    )


def test_an_init_var_is_passed(kernel):
    @dataclass
    class Scaled:
        size: float
        factor: InitVar[float] = 1.0

        def __post_init__(self, factor):
            self.size *= factor

    assert through(kernel, Scaled, {"size": 2.0, "factor": 3.0}, lambda it: it.size) == 6.0


Json = Union[str, float, list["Json"], dict[str, "Json"]]  # noqa: UP007


@dataclass
class Document:
    body: Json


def test_a_recursive_alias_works(kernel):
    assert through(kernel, Document, {"body": {"a": ["b"]}}) == {"body": {"a": ["b"]}}


def test_a_secret_keeps_its_type(kernel):
    @dataclass
    class Lock:
        pin: telo.Secret[int]

    assert "/pin" in refused(kernel, Lock, {"pin": "abc"})


def test_a_return_hint_applies_however_the_handler_is_called(kernel):
    class Total(TypedDict):
        row_count: int

    @telo.controller
    async def awaited(inputs) -> Total:
        return {"row_count": 1}

    @telo.controller
    @telo.batched
    def batched(inputs: list[Item]) -> list[Total | Exception]:
        return [{"row_count": int(each.unit_price)} for each in inputs]

    for controller in (awaited, batched):
        assert kernel.start(controller).invoke({"unitPrice": 1}) == {"rowCount": 1}


def run(tmp_path, source, value):
    (tmp_path / "c.py").write_text(source)
    argv = [
        sys.executable,
        "-m",
        "telo_abi.tools.cli",
        "run",
        tmp_path / "c.py",
        "--carrier",
        "framed",
        "--input",
        value,
    ]
    return subprocess.run(argv, capture_output=True, text=True, timeout=60)


def test_a_name_imported_only_for_type_checking_is_no_obstacle(tmp_path):
    done = run(
        tmp_path,
        """
from __future__ import annotations
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar
import telo_abi as telo
if TYPE_CHECKING:
    from decimal import Context

@dataclass
class Request:
    precision: ClassVar[Context]
    cache: Context | None = field(default=None, init=False)

@telo.controller
def total(inputs: Request):
    return "ok"
""",
        "{}",
    )
    assert done.stdout.strip() == '"ok"', done.stderr


def test_nested_unions_take_linear_time(tmp_path):
    tree = '{"value": 1}'
    for _ in range(40):
        tree = f'{{"left": {tree}, "times": 2}}'
    done = run(
        tmp_path,
        """
from __future__ import annotations
from dataclasses import dataclass
import telo_abi as telo

@dataclass
class Add:
    left: Add | Mul | Leaf
    plus: float

@dataclass
class Mul:
    left: Add | Mul | Leaf
    times: float

@dataclass
class Leaf:
    value: float

@telo.controller
def kind(inputs: Add | Mul | Leaf):
    return type(inputs).__name__
""",
        tree,
    )
    assert done.stdout.strip() == '"Mul"', done.stderr
