"""A key of the configuration that would be ignored is refused."""

import json
from dataclasses import dataclass, field, make_dataclass
from typing import Annotated, Any, Literal, NamedTuple

import attrs
import msgspec
import pydantic
import pytest
from typing_extensions import TypedDict

import telo_abi as telo
from telo_abi.values.errors import FrameError
from telo_abi.values.hint_parser import read
from telo_abi.values.unknown_keys import refuse_unknown_keys


def refusal(config, *hints):
    try:
        return refuse_unknown_keys([read(hint) for hint in hints], config)
    except FrameError as error:
        return str(error)


@dataclass
class Plain:
    dry_run: bool = False


@attrs.define
class Attrs:
    dry_run: bool = False


class Named(NamedTuple):
    dry_run: bool = False


class Typed(TypedDict, total=False):
    dry_run: bool


class Model(pydantic.BaseModel):
    dry_run: bool = False


class OwnInit(Model):
    def __init__(self, **data):
        super().__init__(**data)


@pydantic.dataclasses.dataclass
class Validated:
    dry_run: bool = False


class Struct(msgspec.Struct):
    dry_run: bool = False


@pytest.mark.parametrize("kind", [Plain, Attrs, Named, Typed, Model, OwnInit, Validated, Struct])
def test_at_any_depth_in_any_class(kind):
    inside = dict[str, list[kind | None]]
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    for outer in [
        make_dataclass("Outer", [("jobs", inside)]),
        msgspec.defstruct("Outer", [("jobs", inside)]),
        pydantic.create_model("Outer", jobs=(inside, ...), __config__=config),
    ]:
        assert refusal({"jobs": {"a": [None, {"dryRun": True}]}}, outer) is None
        assert refusal({"jobs": {"a": [None, {"dryrun": True}]}}, outer) == (
            "there is no field 'dryrun'; the nearest is 'dryRun' (at /jobs/a/1/dryrun)"
        )
    assert "the same field" in refusal({"dryRun": False, "dry_run": True}, kind)


def test_in_the_member_of_a_union_that_is_meant():
    cat = make_dataclass("Cat", [("type", Literal["cat"]), ("trick_count", int)])
    dog = make_dataclass("Dog", [("type", Literal["dog"]), ("trick", str, "")])
    assert "nearest is 'trick' " in refusal({"type": "dog", "trickCount": 1}, cat | dog)


@dataclass
class Bounded:
    dry_run: bool = False
    limit: int = 0

    def __post_init__(self):
        if self.limit > 100:
            raise ValueError("at most 100")


@pytest.mark.parametrize("is_in_a_model", [False, True])
@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: list[it]], ids=["one", "list"])
def test_keys_are_not_lost_to_the_member_that_takes_what_another_refuses(is_in_a_model, wrap):
    hint = wrap(Bounded) | wrap(make_dataclass("Other", [("verbose", bool, False)]))
    outer = make_dataclass("Outer", [("mode", hint)])
    outer = pydantic.create_model("Outer", mode=(hint, ...)) if is_in_a_model else outer

    def config(limit):
        mode = {"dryRun": True, "limit": limit}
        return {"mode": mode if wrap(Bounded) is Bounded else [mode]}

    assert refusal(config(100), outer) is None
    assert "at most 100" in refusal(config(101), outer)


def test_keys_are_not_lost_to_the_first_member_of_a_union():
    class Other(pydantic.BaseModel):
        verbose: bool = False

    class Outer(pydantic.BaseModel):
        mode: Other | Model = pydantic.Field(union_mode="left_to_right")

    assert "Other, which has no field 'dryRun'" in refusal({"mode": {"dryRun": True}}, Outer)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("hint", "write"),
    [
        (Annotated[list[Model], pydantic.BeforeValidator(lambda it: [it])], dict),
        (Annotated[Model, pydantic.Field(alias="mode")], dict),
        (telo.Secret[Model], dict),
        (pydantic.Json[Model], json.dumps),
    ],
)
def test_where_only_pydantic_knows_what_takes_the_value(hint, write):
    outer = pydantic.create_model("Outer", mode=(hint, ...))
    assert refusal({"mode": write({"dryRun": True})}, outer) is None
    assert "no field 'dryrun'" in refusal({"mode": write({"dryrun": True})}, outer)


def test_a_key_that_looks_like_a_field_but_is_never_read():
    class Aliased(pydantic.BaseModel):
        dry_run: bool = pydantic.Field(False, alias="pretend")

    derived = make_dataclass("Derived", [("dry_run", bool, field(default=False, init=False))])
    assert "nearest is 'pretend'" in refusal({"dry_run": True}, Aliased)
    assert "no field 'dryRun'" in refusal({"dryRun": True}, derived)


def test_keys_that_something_takes_pass():
    class Open(Model, extra="allow"):
        pass

    class OpenDict(TypedDict, extra_items=int):
        dry_run: bool

    class Migrating(Model):
        @pydantic.model_validator(mode="before")
        @classmethod
        def from_old_name(cls, data):
            data["dry_run"] = data.pop("pretend", False)
            return data

    config = {"pretend": True}
    for hints in [(Open,), (OpenDict,), (Migrating,), (Plain, Any), (dict[str, bool],)]:
        assert refusal(config, *hints) is None
    assert config == {"pretend": True}
    assert "'other'" in refusal({"pretend": True, "other": 1}, Migrating)


def test_the_resource_is_refused_before_any_of_its_code_runs(kernel):
    made = []

    @telo.controller
    class Purge:
        def __init__(self, config: Plain):
            made.append(config)

        def invoke(self, inputs):
            return None

    with pytest.raises(telo.Error, match=r"ERR_INPUT_INVALID.*nearest is 'dryRun'.*/dryrun"):
        kernel.start(Purge, dryrun=True)
    assert made == []
    kernel.start(Purge, dryRun=True, inputType={"type": "object"})
    assert made == [Plain(True)]


def test_a_controller_that_cannot_read_its_configuration_takes_no_key(kernel):
    with pytest.raises(telo.Error, match=r"nothing would read 'dryRun'.*/dryRun"):
        kernel.start(telo.controller(lambda inputs: None), dryRun=True)
    reader = telo.controller(lambda inputs, ctx: ctx.manifest["dryRun"])
    assert kernel.start(reader, dryRun=True).invoke() is True
    limited = telo.controller(concurrency=lambda config: config["most"])(lambda inputs: "ran")
    assert kernel.start(limited, most=1).invoke() == "ran"
