"""Whatever the code was before, an update gives the manifest that a first run would."""

import itertools
import random

import pytest
import yaml

from telo_abi.tools.manifest.updating import controllers_of, plan
from tests.tools.manifest.test_updating import Loader

# A module loads once in a process, so each version of it has a name of its own.
NUMBERS = itertools.count()
PRELUDE = """
import datetime, uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NotRequired, TypedDict
import msgspec, pydantic, telo_abi as telo
from annotated_types import Gt, MaxLen

@dataclass
class Part:
    name: str

@dataclass
class Tree:
    below: list["Tree"]
"""
CLASSES = ["@dataclass\nclass Data:", "class Data(msgspec.Struct):"]
CLASSES += ["class Data(pydantic.BaseModel, arbitrary_types_allowed=True):"]
FIELDS = [
    "pass",
    *(
        f"max_rows: {each}"
        for each in (
            "int",
            "int = 1",
            "int | None = None",
            "int | str",
            "Annotated[int, Gt(0)]",
            "Any",
            "Any = 1",
            "object",
            "dict",
            "dict[str, int]",
            "dict[int, Any]",
            "list",
            "list[Part]",
            "tuple[int, str]",
            "tuple[int, ...]",
            "Part",
            "Part | int",
            "Tree",
            "bytes",
            "uuid.UUID",
            "datetime.datetime",
            "Literal['a', 'b'] = 'a'",
            "Annotated[str, MaxLen(3)]",
            "telo.Secret[str]",
            "list[str] | None = None",
        )
    ),
]
SLOTS = [
    f"max_rows: {each}"
    for each in (
        "telo.Ref",
        "telo.Ref | None = None",
        "list[telo.Ref]",
        "telo.Expr",
        "telo.Accessor",
        "Annotated[telo.Ref, telo.Slot('Sql.Connection', use='dependency')]",
        "Annotated[telo.Expr, telo.Bindings('row')]",
    )
]
TAKING = "@telo.controller\ndef thing({}) -> {}: ...\n"
RUNNING = "@telo.controller\n{}\nclass Thing:\n    def run(self, config: Data):\n        {}\n"
USES = [
    TAKING.format("inputs: Data, config: Data", "Data"),
    TAKING.format("inputs: Data | None", "list[Data]"),
    TAKING.format("inputs", "None"),
    TAKING.format("inputs: dict, config: dict", "dict"),
    TAKING.format("inputs: Any, config", "Any"),
    RUNNING.format("", "pass").replace("Thing", "thing"),
    RUNNING.format("@telo.definition(capability='Telo.Service', status=Data)", "yield").replace(
        "Thing", "thing"
    ),
]
VERSIONS = [f"{kind}\n    {each}\n{USES[0]}" for kind in CLASSES for each in FIELDS]
VERSIONS += [f"{CLASSES[0]}\n    {it}\n{TAKING.format('config: Data', 'None')}" for it in SLOTS]
VERSIONS += [f"{CLASSES[0]}\n    {FIELDS[1]}\n{each}" for each in USES[1:]]


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Each version's controllers, and the manifest that is written for it from nothing."""
    folder, found = tmp_path_factory.mktemp("versions"), {}
    for code in VERSIONS:
        (path := folder / f"version{next(NUMBERS)}.py").write_text(PRELUDE + code)
        controllers = controllers_of(path)
        found[code] = controllers, plan(folder / "shop.py", controllers).after
    return found


def data_of(text):
    return list(yaml.load_all(text, Loader))


def test_an_update_leaves_nothing_of_the_earlier_code(versions, tmp_path):
    order = list(versions)
    random.Random(0).shuffle(order)
    for earlier, later in itertools.pairwise(order):
        (tmp_path / "telo.yaml").write_text(versions[earlier][1])
        controllers, fresh = versions[later]
        updated = plan(tmp_path / "shop.py", controllers).after
        assert data_of(updated) == data_of(fresh), f"{earlier}\nbecame\n{later}"


def updated(folder, *versions, edit=lambda text: text):
    """The definition, after each version has been derived in turn, with an edit between."""
    for code in versions:
        (path := folder / f"version{next(NUMBERS)}.py").write_text(PRELUDE + code)
        text = plan(folder / "shop.py", controllers_of(path)).after
        (folder / "telo.yaml").write_text(edit(text))
    return data_of(text)[1]


@pytest.mark.parametrize("kind", CLASSES, ids=["dataclass", "msgspec", "pydantic"])
@pytest.mark.parametrize(
    "use",
    [
        TAKING.format("inputs: Data, config: Data", "Data"),
        TAKING.format("inputs: list[Data] | Data | None", "None"),
        "@telo.definition(capability='Telo.Mount')\n" + TAKING.format("config: Data", "None"),
    ],
    ids=["root", "nested", "mount"],
)
@pytest.mark.parametrize("marks", ["  # derived", ""], ids=["marked", "unmarked"])
def test_a_field_that_gains_a_default_stops_being_required(tmp_path, kind, use, marks):
    first, second = (f"{kind}\n    max_rows: int | None{each}\n{use}" for each in ("", " = None"))
    assert "'required': ['maxRows']" in str(updated(tmp_path, first))
    definition = updated(tmp_path, first, second, edit=lambda it: it.replace("  # derived", marks))
    assert "['maxRows']" not in str(definition)


def test_what_the_author_says_of_an_open_hint_outlives_updates(tmp_path):
    def refined(text):
        line = "    maxRows:\n      type: object  # derived\n"
        return text if "mine" in text else text.replace(line, f"{line}      required: [mine]\n", 1)

    use = TAKING.format("config: Data", "None")
    fields = ("dict", "dict\n    more: int", "Any")
    versions = (f"{CLASSES[0]}\n    max_rows: {each}\n{use}" for each in fields)
    field = updated(tmp_path, *versions, edit=refined)["schema"]["properties"]["maxRows"]
    assert field == {"required": ["mine"], "x-telo-eval": "compile"}


HOLDING = """
@telo.controller
{}
class Server:
    def run(self, ctx):
        {}
"""


def test_a_capability_comes_from_what_is_declared_and_never_from_a_body(tmp_path):
    def capability(name, *parts):
        (tmp_path / name).mkdir()
        return updated(tmp_path / name, HOLDING.format(*parts))["capability"]

    assert capability("a", "", "ctx.hold()") == capability("b", "", "pass") == "Telo.Runnable"
    assert capability("c", "@telo.definition(capability='Telo.Service')", "pass") == "Telo.Service"


def test_an_asgi_service_needs_a_port_and_a_mount_does_not(tmp_path):
    code = "async def app(scope, receive, send): ...\nWeb = telo.asgi(app)"
    service = updated(tmp_path, code)
    assert (service["capability"], service["schema"]["required"]) == ("Telo.Service", ["port"])
    mount = updated(tmp_path, code, code, edit=lambda it: it.replace(".Service", ".Mount"))
    assert mount["capability"] == "Telo.Mount"
    assert "required" not in mount["schema"] and "status" not in mount
