"""A key of the configuration that would be ignored is refused."""

from dataclasses import dataclass, field, make_dataclass
from typing import Any, Literal, NamedTuple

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
