import enum
import ipaddress
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID

import msgspec
import numpy
import pydantic
import pytest
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

import telo_abi as telo
from tests.values.crossing import load, refusal, send, unsendable

T = TypeVar("T")
ID = "12345678-1234-5678-1234-567812345678"


class User(BaseModel):
    user_name: str
    password_hash: str = Field("x1", exclude=True)


class Admin(User):
    all_keys: str = "k"


class Card(BaseModel):
    card_number: str
    pin: pydantic.SecretStr = pydantic.SecretStr("1")

    @pydantic.field_serializer("card_number", when_used="json")
    def mask(self, number):
        return "*" + number[-2:]

    @pydantic.computed_field
    def digit_count(self) -> int:
        return len(self.card_number)


class Aliased(BaseModel):
    plain: int = Field(alias="Plain_Name")
    read_as: int = Field(validation_alias=pydantic.AliasChoices("r", pydantic.AliasPath("p", 0)))
    written_as: int = Field(serialization_alias="w_w")


class Open(BaseModel, extra="allow"):
    user_name: str


class Closed(BaseModel, extra="forbid"):
    user_name: str


class Cat(BaseModel):
    pet_kind: Literal["cat"]
    cat: int = 9


class Dog(BaseModel):
    pet_kind: Literal["dog"]


class Home(BaseModel):
    the_pet: Cat | Dog = Field(discriminator="pet_kind")


Chosen = Annotated[
    Annotated[Cat, pydantic.Tag("cat")] | Annotated[Dog, pydantic.Tag("dog")],
    pydantic.Discriminator(lambda pet: pet["pet_kind"] if isinstance(pet, dict) else pet.pet_kind),
]


class Page(BaseModel, Generic[T]):
    all_items: list[T]
    next_page: "Page[T] | None" = None


class Hooks(BaseModel):
    max_rows: int

    @pydantic.model_validator(mode="before")
    @classmethod
    def double(cls, data):
        return {"max_rows": data["max_rows"] * 2}

    @pydantic.model_serializer(mode="wrap")
    def halve(self, handler):
        return {"max_rows": handler(self)["max_rows"] // 2, "other_key": UUID(ID)}


class OwnInit(BaseModel):
    the_user: User

    def __init__(self, **data):
        super().__init__(**data)


class Level(enum.IntEnum):
    LOW = 1


@dataclass
class Plain:
    the_user: User
    the_id: UUID | None = None


class Typed(TypedDict):
    row_count: int


class Named(NamedTuple):
    row_count: int


class Struct(msgspec.Struct):
    row_count: int


def holding(hint, **config):
    return pydantic.create_model("Holder", __config__=config, the_value=(hint, ...))


@pytest.mark.parametrize(
    ("hint", "arrives", "leaves"),
    [
        (User, {"userName": "a", "passwordHash": "b"}, {"userName": "a"}),
        (
            list[Plain],
            [{"theUser": {"user_name": "a"}}],
            [{"theUser": {"userName": "a"}, "theId": None}],
        ),
        (Card, {"cardNumber": "1234"}, {"cardNumber": "*34", "pin": "**********", "digitCount": 4}),
        (
            Aliased,
            {"Plain_Name": 1, "p": [2], "writtenAs": 3},
            {"Plain_Name": 1, "readAs": 2, "w_w": 3},
        ),
        (Open, {"userName": "a", "other_key": [1]}, None),
        (Home, {"thePet": {"petKind": "dog"}}, None),
        (Cat | Dog, {"petKind": "dog"}, None),
        (Chosen, {"petKind": "dog"}, None),
        (pydantic.RootModel[list[User]], [{"userName": "a"}], None),
        (
            Page[User],
            {"allItems": [], "nextPage": {"allItems": [{"userName": "a"}], "nextPage": None}},
            None,
        ),
        (Hooks, {"maxRows": 2}, {"maxRows": 2, "other_key": ID}),
        (OwnInit, {"theUser": {"userName": "a"}}, None),
        (Annotated[int, Field(gt=0)], 1, None),
        (Annotated[int, pydantic.PlainSerializer(hex)], 255, "0xff"),
        (list[pydantic.HttpUrl], ["http://localhost/"], None),
    ],
)
def test_pydantic_decides(hint, arrives, leaves):
    assert send(load(hint, arrives), hint) == (leaves or arrives)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("hint", "arrives", "leaves"),
    [
        (int, 3.0, 3),
        (bool | int, 1.0, 1),
        (UUID | int, 1.0, 1),
        (Literal[1, "a"], 1.0, 1),
        (Level, 1.0, 1),
        (float, float("inf"), None),
        (bytes, b"\xff", None),
        (UUID, ID, None),
        (Decimal, "10.10", None),
        (date, "2026-02-28", None),
        (Path, "/a", None),
        (ipaddress.IPv4Address, "10.0.0.1", None),
        (re.Pattern, "a+", None),
        (datetime, telo.Timestamp(1), None),
        (datetime, "1970-01-01T00:00:01Z", telo.Timestamp(1)),
        (datetime, "2026-01-02T03:04:05", None),
        (pydantic.AwareDatetime | None, telo.Timestamp(1), None),
        (timedelta, "PT2S", telo.Duration(2)),
        (timedelta, "2s", telo.Duration(2)),
        (set[int], [8, 1], [1, 8]),
        (tuple[int, UUID], [1, ID], None),
        (deque[int], [1], None),
        (Sequence[User], [{"userName": "a"}], None),
        (dict[int, str], {1: "a"}, None),
        (dict[int, str], {"1": "a"}, {1: "a"}),
        (dict[UUID, User], {ID: {"userName": "a"}}, None),
        (dict[str, Any], {"a_b": [telo.Timestamp(0, 1), telo.UInt(1), b"a"]}, None),
        (pydantic.JsonValue, {"a_b": [1.5]}, None),
        (pydantic.AnyUrl, telo.Url.parse("db://host/x"), "db://host/x"),
        (Typed, {"rowCount": 1}, None),
        (Plain, {"theId": ID, "theUser": {"userName": "a"}}, None),
        (Named, {"rowCount": 1}, [1]),
        (telo.Timestamp, telo.Timestamp(0, 1), None),
        (telo.UInt, telo.UInt(2**63), None),
        (Struct, {"rowCount": 1}, None),
        (NDArray[numpy.int8], [1.0], [1]),
        (tuple[NDArray[numpy.int8], NDArray[numpy.int8]], [[1.0], [2.0]], [[1], [2]]),
    ],
)
def test_a_field_takes_telos_values_and_json(hint, arrives, leaves, strict):
    model = holding(hint, strict=strict, arbitrary_types_allowed=True)
    sent = send(load(model, {"theValue": arrives}))
    assert repr(sent) == repr({"theValue": arrives if leaves is None else leaves})


@pytest.mark.parametrize(
    ("hint", "arrives", "pointer", "reason"),
    [
        (Closed, {"userName": "a", "other": "hunter2"}, "/other", "not permitted"),
        (list[Plain], [{"theUser": {}}], "/0/theUser", "'userName' is missing"),
        (Home, {"thePet": {"petKind": "hunter2"}}, "/thePet", "'cat', 'dog'"),
        (Home, {"thePet": {"petKind": "cat", "cat": "hunter2"}}, "/thePet/cat", "integer"),
        (
            holding(int | list[User]),
            {"theValue": [{"userName": 1}]},
            "/theValue/0/userName",
            "string",
        ),
        (holding(dict[str, UUID]), {"theValue": {"a/b": "hunter2"}}, "/theValue/a~1b", "UUID"),
        (holding(int, strict=True), {"theValue": "3"}, "/theValue", "integer"),
        (holding(telo.Secret[int]), {"theValue": "hunter2"}, "/theValue", "integer"),
        (holding(pydantic.ByteSize), {"theValue": "1hunter2"}, "/theValue", "byte"),
        (Annotated[str, pydantic.AfterValidator(int)], "hunter2", "", "invalid literal"),
        (Hooks, {"maxRows": "hunter2"}, "/maxRows", "integer"),
    ],
)
def test_an_error_has_its_pointer_and_not_its_value(hint, arrives, pointer, reason):
    error = refusal(hint, arrives)
    assert error.path == pointer and reason in error.reason and "hunter2" not in error.reason


def test_a_model_is_dumped_by_pydantic_wherever_it_sits():
    user, plain = User(user_name="a"), {"userName": "a"}
    assert send({"a": [user, Plain(user)]}) == {"a": [plain, {"theUser": plain, "theId": None}]}
    assert send(holding(Any)(the_value={"a": [user]})) == {"theValue": {"a": [plain]}}
    assert send(Open(user_name="a", more=user)) == plain | {"more": plain}
    assert send(holding(Any)(the_value=datetime(1970, 1, 1, tzinfo=UTC))) == {
        "theValue": telo.Timestamp(0)
    }


def test_a_subclass_sends_no_more_than_its_field_allows():
    admin = Admin(user_name="a")
    assert send(holding(User)(the_value=admin)) == {"theValue": {"userName": "a"}}
    whole = {"theValue": {"userName": "a", "allKeys": "k"}}
    assert send(holding(pydantic.SerializeAsAny[User])(the_value=admin)) == whole


@pytest.mark.skipif(
    "polymorphic_serialization" not in pydantic.ConfigDict.__annotations__,
    reason="an older pydantic",
)
def test_a_polymorphic_subclass_has_telos_names():
    base = pydantic.create_model("Base", __config__={"polymorphic_serialization": True})
    made = pydantic.create_model("Sub", __base__=base, row_count=(int, 1))()
    assert send(holding(base)(the_value=made)) == {"theValue": {"rowCount": 1}}


def test_a_secret_does_not_leave_inside_a_model():
    error = unsendable(load(holding(telo.Secret[int]), {"theValue": 1}))
    assert error.path == "/theValue" and "reveal" in error.reason


def test_the_authors_classes_are_left_as_they_were():
    send(load(Home, {"thePet": {"petKind": "dog"}}))
    assert Home.__pydantic_complete__ and Dog.__pydantic_complete__
    assert Home(the_pet={"pet_kind": "dog"}).model_dump(by_alias=True) == {
        "the_pet": {"pet_kind": "dog"}
    }
    assert "petKind" not in repr(Home.__pydantic_core_schema__)


def test_the_runtimes_classes_work_in_a_model(kernel):
    class Config(BaseModel, arbitrary_types_allowed=True):
        all_sums: list[telo.Expr]

    class Upload(BaseModel, arbitrary_types_allowed=True):
        the_body: telo.Stream

    @telo.controller
    def relay(inputs: Upload, config: Config):
        assert config.all_sums[0].pointer == "/allSums/0"
        return Upload(the_body=telo.Stream(inputs.the_body.sync.read().upper()))

    resource = kernel.start(relay, allSums=[{"a": kernel.expr(lambda: 1)}])
    assert resource.invoke({"theBody": telo.Stream(b"a")})["theBody"].sync.read() == b"A"


def test_a_models_stream_converts_its_items(kernel):
    class Row(BaseModel):
        row_id: int

    class Rows(BaseModel):
        rows: telo.Stream[Row]

    @telo.controller
    def ids(inputs: Rows):
        return [row.row_id for row in inputs.rows]

    assert kernel.start(ids).invoke({"rows": telo.Stream([{"rowId": 1.0}])}) == [1]


class Public(BaseModel):
    user_name: str


class Stored(Public):
    password_hash: str


@dataclass
class Reply:
    user: Public | None


def test_a_subclass_is_sent_as_the_class_that_the_hint_names():
    stored, public = Stored(user_name="a", password_hash="h"), {"userName": "a"}
    whole = public | {"passwordHash": "h"}
    assert send(stored, Public) == public
    assert send({"k": [stored]}, dict[str, list[Public]]) == {"k": [public]}
    assert send(Reply(stored)) == {"user": public}
    for hint in (None, Stored, Public | Stored, BaseModel, pydantic.SerializeAsAny[Public]):
        assert send(stored, hint) == whole
    assert send([stored], list[Public] | list[Stored]) == [whole]


def test_a_wrap_serializer_sees_python_names_at_every_depth_and_times_as_text():
    class Order(BaseModel):
        all_users: list[Stored]
        by_name: dict[str, int]
        made_at: datetime
        paid_at: datetime

        @pydantic.field_serializer("all_users", mode="wrap")
        def hide(self, users, handler) -> list[dict[str, Any]]:
            return [each | {"password_hash": "*"} for each in handler(users)]

        @pydantic.field_serializer("paid_at", mode="wrap", when_used="json")
        def with_offset(self, moment, handler, info):
            return handler(moment).replace("Z", "+00:00")

        @pydantic.model_serializer(mode="wrap")
        def shout(self, handler):
            dumped = handler(self)
            dumped["all_users"][0]["user_name"] += "!"
            return dumped

    moment, user = datetime(2020, 1, 1, tzinfo=UTC), Stored(user_name="a", password_hash="h")
    assert send(Order(all_users=[user], by_name={"a_b": 1}, made_at=moment, paid_at=moment)) == {
        "allUsers": [{"userName": "a!", "passwordHash": "*"}],
        "byName": {"a_b": 1},
        "madeAt": telo.Timestamp.from_datetime(moment),
        "paidAt": "2020-01-01T00:00:00+00:00",
    }


def test_a_whole_number_that_is_coerced_to_text_has_no_fraction():
    class Address(BaseModel, coerce_numbers_to_str=True):
        codes: list[str]

    assert load(Address, {"codes": [12345.0, 1.5]}).codes == ["12345", "1.5"]


def test_a_second_spelling_is_not_kept_as_an_extra():
    class Open(BaseModel, extra="allow"):
        is_admin: bool = False

    assert "the same field" in refusal(Open, {"isAdmin": False, "is_admin": "x"}).reason
    assert load(Open, {"is_admin": True, "x": 1}).model_dump() == {"is_admin": True, "x": 1}


def test_a_models_own_message_loses_the_texts_and_numbers_inside_the_value():
    class Login(BaseModel):
        password: str
        pin: int

        @pydantic.model_validator(mode="after")
        def refuse(self):
            raise ValueError(f"{self.password} and {self.pin} are weak")

    reason = refusal(Login, {"password": "swordfish", "pin": 1234.0}).reason
    assert reason == "Value error, ... and ... are weak"


def test_a_generic_hint_narrows_what_it_holds():
    class Listing(BaseModel, Generic[T]):
        rows: list[T]

    rows, public = [Stored(user_name="a", password_hash="h")], {"rows": [{"userName": "a"}]}
    assert send(Listing(rows=rows), Listing[Public]) == public
    assert send(Listing[Stored](rows=rows), Listing[Public]) == public
    assert send(Listing[Public](rows=rows), Listing) == public


def test_a_wrap_serializer_sees_inside_what_no_type_names():
    class Envelope(BaseModel):
        payload: Any
        other: Annotated[Any, pydantic.WrapSerializer(lambda value, handler: handler(value))]

        @pydantic.model_serializer(mode="wrap")
        def scrub(self, handler):
            dumped = handler(self)
            del dumped["payload"][0]["password_hash"]
            assert dumped["payload"][1]["user"]["user_name"] == "a"
            return dumped

    stored, public = Stored(user_name="a", password_hash="h"), {"userName": "a"}
    assert send(Envelope(payload=[stored, Reply(stored)], other=stored)) == {
        "payload": [public, {"user": public}],
        "other": send(stored),
    }


@pytest.mark.parametrize("base", [BaseModel, msgspec.Struct, object])
def test_fields_that_would_share_a_key_keep_their_names(base):
    class Address(base):
        line_1: str
        line1: str
        zip_code: str

    kind = dataclass(Address) if base is object else Address
    value = {"line_1": "a", "line1": "b", "zipCode": "c"}
    assert send(load(kind, value)) == value
