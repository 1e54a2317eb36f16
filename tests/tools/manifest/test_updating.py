"""`telo-py manifest`, on the files that authors keep."""

import itertools
import re
import sys

import pytest
import yaml
from click.testing import CliRunner

from telo_abi.tools.cli import main
from tests.running import run

SHOP = '''
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal
from annotated_types import Gt
import telo_abi as telo

@dataclass
class Config:
    store: telo.Ref
    max_rows: int = 10

@dataclass
class Query:
    search_text: str
    """What to look for."""
    order: Literal["asc", "desc"] = "asc"
    limit: Annotated[int, Gt(0)] = 5

@dataclass
class Found:
    row_count: int

@telo.controller
class Search:
    """Finds rows."""

    def __init__(self, config: Config): ...

    def invoke(self, inputs: Query) -> Found:
        return Found(0)
'''
KEPT = """\
# Owned by the search team.
kind: Telo.Library
metadata: { name: Shop,   version: 2.0.0 }
exports: { kinds: [Finder] }
files: ["**"]
--- # The one kind.
# It finds.
kind: Telo.Definition
metadata:
    name: Finder  # Not its class's name.
x-team: !cel search
controllers:
- pkg:npm/finder@1
- pkg:telo/local/js?path=./out/controller.mjs#Search
capability: Telo.Invocable
schema:
    properties:
        maxRows: &rows { type: integer, maximum: 99, description: Mine. }
        gone: { type: string }
        # The store must be open.
        store:
            x-telo-ref: { kind: Sql.Store, use: dependency }
    type: object
x-rows: *rows
throws:
    codes:
        ERR_MINE: { description: Mine. }
# The end.
---
{kind:   Self.Finder, metadata: {name: finder}, store: !ref store}
"""


class Loader(yaml.SafeLoader):
    pass


Loader.add_multi_constructor("!", lambda loader, tag, node: (tag, node.value))
_NUMBERS = itertools.count()


class Project:
    def __init__(self, folder):
        self.folder, self.manifest = folder, folder / "telo.yaml"

    def derive(self, source, *options):
        """A module loads once in a process, so each version of it has a name of its own."""
        path = self.folder / f"shop.{next(_NUMBERS)}.py"
        path.write_text(source)
        return CliRunner().invoke(main, ["manifest", str(path), *options])

    def settle(self, source, *options):
        done = self.derive(source, *options)
        assert done.exit_code == 0, done.output
        written = self.manifest.read_bytes()
        again = self.derive(source, "--check")
        assert again.exit_code == 0, again.output
        assert self.derive(source).exit_code == 0 and self.manifest.read_bytes() == written
        documents = list(yaml.load_all(written, Loader))
        self.library = documents[0]
        self.kinds = {it["metadata"]["name"]: it for it in documents if "capability" in it}
        return next(iter(self.kinds.values()))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_the_contract_is_derived(project):
    search = project.settle(SHOP, "--bundle", str(project.folder / "out"))
    assert search["capability"] == "Telo.Invocable"
    assert search["metadata"] == {"name": "Search", "description": "Finds rows."}
    assert search["controllers"] == ["pkg:telo/local/js?path=./out/controller.mjs#Search"]
    assert search["schema"]["properties"] == {
        "store": {"x-telo-ref": {"kind": "Telo.Invocable", "use": "call"}},
        "maxRows": {"type": "integer", "default": 10, "x-telo-eval": "compile"},
    }
    assert search["inputType"]["schema"] == {
        "type": "object",
        "required": ["searchText"],
        "properties": {
            "searchText": {"type": "string", "description": "What to look for."},
            "order": {"type": "string", "enum": ["asc", "desc"], "default": "asc"},
            "limit": {"type": "integer", "exclusiveMinimum": 0, "default": 5},
        },
    }
    assert search["outputType"]["schema"]["properties"] == {"rowCount": {"type": "integer"}}
    assert (project.library["exports"], project.library["files"]) == (
        {"kinds": ["Search"]},
        ["out/**"],
    )


@pytest.mark.parametrize(
    ("old", "new", "gone", "come"),
    [
        ("row_count", "hit_count", "rowCount", "hitCount"),
        ("Annotated[int, Gt(0)]", "int", "exclusiveMinimum", "limit"),
        (": int = 10", ": int", "default: 10", "[store, maxRows]"),
        ('Literal["asc", "desc"]', "str", "enum", "order"),
        ("store: telo.Ref", "store: list[str]", "x-telo-ref", "array"),
        ('"""Finds rows."""', "", "Finds rows", "Search"),
        ("-> Found", "-> dict[str, bytes]", "rowCount", "Telo.Bytes"),
    ],
)
def test_drift_is_noticed_and_mended(project, old, new, gone, come):
    project.settle(SHOP)
    before = "# Owned by the search team.\n" + project.manifest.read_text()
    project.manifest.write_text(before)
    checked = project.derive(SHOP.replace(old, new), "--check")
    assert checked.exit_code == 1 and project.manifest.read_text() == before
    assert any(line.startswith("-") and gone in line for line in checked.stdout.split("\n"))
    project.settle(SHOP.replace(old, new))
    after = project.manifest.read_text()
    assert after.startswith("# Owned") and gone in before and gone not in after and come in after


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_what_the_author_wrote_is_kept(project, start, newline):
    project.manifest.write_text(start + KEPT, newline=newline)
    finder = project.settle(SHOP)
    text = project.manifest.read_bytes().decode()
    assert text.count("\n") == text.count(newline)
    text = text.replace(newline, "\n")
    assert text.startswith(start + KEPT[: KEPT.index("    name: Finder")])
    assert text.endswith(KEPT[KEPT.rindex("---") :])
    for comment in (
        "# Not its class's name.",
        "# The end.",
        "# The store must be open.\n        store:",
    ):
        assert text.count(comment) == 1
    assert list(finder)[:6] == ["kind", "metadata", "x-team", "controllers", "capability", "schema"]
    assert finder["x-team"] == ("cel", "search") and len(finder["controllers"]) == 2
    mine = {"type": "integer", "maximum": 99, "description": "Mine."}
    assert finder["x-rows"] == mine and list(finder["throws"]["codes"]) == ["ERR_MINE"]
    assert finder["schema"]["properties"] == {
        "maxRows": mine | {"default": 10, "x-telo-eval": "compile"},
        "store": {"x-telo-ref": {"kind": "Sql.Store", "use": "dependency"}},
    }


@pytest.mark.parametrize(
    "text",
    [
        "no",
        "1e3",
        "2026-01-01",
        "a: b # c",
        " x\n\ty ",
        "--- é\u2028",
        "!ref *a",
        "a, b]",
        "# derived",
        "a ${{ b }}",
    ],
)
def test_text_stays_text(project, text):
    source = SHOP.replace('Literal["asc", "desc"] = "asc"', f"Literal[{text!r}, 'b'] = {text!r}")
    order = project.settle(source)["inputType"]["schema"]["properties"]["order"]
    assert order["default"] == order["enum"][0] == (("literal", text) if "${{" in text else text)


KINDS = """
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated
import telo_abi as telo

@telo.controller
class Pool:
    def provide(self): ...

Trigger = Annotated[telo.Ref, telo.Slot(use="trigger.inbound")]

@dataclass
class Config:
    pool: telo.Ref[Pool]
    on_event: Annotated[list[Trigger], telo.Keywords({"x-a": 1})]
    access: Annotated[telo.Need, telo.Slot("Sql.Access")] | None
    key: Annotated[telo.Expr, telo.Bindings("event")]
    token: telo.Secret[str] = telo.Secret("hunter2")
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    wrong: int = None

@dataclass
class Status:
    port: int

@telo.controller
@telo.definition(status=Status)
class Listener:
    def run(self, config: Config) -> Iterator[None]:
        yield

@telo.controller
class Job:
    def run(self): ...

@telo.controller
class Lines:
    def write(self, record): ...

@dataclass
class Upload:
    body: telo.Stream

@telo.definition(name="Scan", throws={"ERR_VIRUS": "It has one."})
@telo.controller
@telo.batched
def scan_files(inputs: list[Upload]) -> list[bool | Exception]: ...

@telo.function
def add_up(first_one: int, second: int = 0) -> int: ...
"""


def test_each_capability_and_each_slot(project):
    assert "--functions" in project.derive(KINDS).stderr
    project.settle(KINDS, "--functions")
    kinds = project.kinds
    assert {name: each["capability"][5:] for name, each in kinds.items()} == {
        "Pool": "Provider",
        "Listener": "Service",
        "Job": "Runnable",
        "Lines": "Sink",
        "Scan": "Invocable",
        "AddUp": "Callable",
    }
    triggers = {"x-telo-ref": {"kind": "Telo.Invocable", "use": "trigger.inbound"}}
    assert kinds["Listener"]["schema"]["properties"] == {
        "pool": {"x-telo-ref": {"kind": "Self.Pool", "use": "dependency"}},
        "onEvent": {"type": "array", "items": triggers, "x-a": 1},
        "access": {"x-telo-ref": {"kind": "Sql.Access", "use": "dependency"}},
        "key": {"x-telo-context": {"type": "object", "properties": {"event": {}}}},
        "token": {"type": "string", "writeOnly": True, "x-telo-eval": "compile"},
        "id": {"type": "string", "x-telo-eval": "compile"},
        "wrong": {"type": "integer", "x-telo-eval": "compile"},
    }
    assert kinds["Listener"]["status"]["properties"] == {"port": {"type": "integer"}}
    scan = kinds["Scan"]
    assert scan["inputType"]["schema"]["properties"] == {"body": {"x-telo-type": "Telo.Stream"}}
    assert scan["outputType"]["schema"] == {"type": "boolean"}
    assert scan["throws"] == {"codes": {"ERR_VIRUS": {"description": "It has one."}}}
    assert [(it["name"], it.get("optional")) for it in kinds["AddUp"]["params"]] == [
        ("firstOne", None),
        ("second", True),
    ]
    project.settle(KINDS.replace(', throws={"ERR_VIRUS": "It has one."}', ""))
    assert "throws" not in project.kinds["Scan"]


def test_a_kind_whose_controller_is_gone_is_named_and_kept(project):
    bundle = ("--bundle", str(project.folder / "out"))
    project.settle(SHOP, *bundle)
    renamed = SHOP.replace("class Search", "class Lookup")
    assert "kind Search is gone" in project.derive(renamed, *bundle).stdout
    assert project.derive(renamed, "--check").exit_code == 1
    assert "name: Search" in project.manifest.read_text()


@pytest.mark.parametrize(
    ("manifest", "source", "cause"),
    [
        (b"kind: Telo.Library\n---\na: [\nb: 1\n", SHOP, "not valid YAML, at line 5"),
        (b"kind: Telo.Library\nkind: Other\n", SHOP, "duplicate key"),
        ("kind: Telo.Library".encode("utf-16"), SHOP, "not UTF-8"),
        (b"kind: Telo.Application\n", SHOP, "no Telo.Library"),
        (b"kind: Telo.Library\nfiles: out\n", SHOP, "`files` must be a list"),
        (b"", "x = 1", "has no controller"),
        (b"", "import absent_module", "absent_module"),
        (b"", SHOP.replace("search_text: str", "search_text: complex"), "complex"),
        (b"", SHOP.replace("max_rows", "kind"), "keeps the key `kind`"),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 40 else "",
)
def test_a_mistake_is_named_and_nothing_is_lost(project, manifest, source, cause):
    project.manifest.write_bytes(manifest)
    done = project.derive(source)
    assert done.exit_code == 1 and cause in done.stderr, done.output
    assert project.manifest.read_bytes() == manifest


def test_bundle_warns_of_drift(tmp_path):
    source = tmp_path / "shop.py"
    source.write_text(SHOP + "print('loaded')")
    run(sys.executable, "-B", "-m", "telo_abi.tools.cli", "manifest", source)
    source.write_text(SHOP.replace("row_count", "hit_count"))
    arguments = ["bundle", str(source), "-o", str(tmp_path / "out"), "--editable"]
    done = CliRunner().invoke(main, arguments)
    assert done.exit_code == 0 and "hitCount" in done.stderr and "disagree" in done.stderr
    assert "loaded" not in done.output


def test_a_manifest_for_a_native_kernel_gains_the_same_bundle_for_node(project):
    native = "pkg:telo/local/dylib?path=./out/controller.so&abi=telo-3"
    project.manifest.write_text(
        "{kind: Telo.Library, metadata: {name: Shop}}\n"
        f"--- {{kind: Telo.Definition, metadata: {{name: Search}}, controllers: ['{native}']}}\n"
    )
    bridged = "pkg:telo/local/js?path=./out/controller.mjs#Search"
    assert project.settle(SHOP)["controllers"] == [native, bridged]
    assert project.library["exports"] == {"kinds": ["Search"]}


def test_a_root_has_a_keyword_that_telo_knows_and_no_default_hides_a_value(project):
    source = """
from typing import Annotated
import msgspec, pydantic, telo_abi as telo

class Raw(msgspec.Struct):
    ending: bytes = b"ab"
    most: int = 2**63 - 1
    tags: list[str] = []

class Page(pydantic.BaseModel, arbitrary_types_allowed=True):
    limit: int = pydantic.Field(10, validation_alias=pydantic.AliasChoices("limit", "size"))
    line_1: int = 5
    share: Annotated[float, pydantic.AfterValidator(lambda percent: percent / 100)] = 0.5
    raw: Raw

@telo.controller
def paged(inputs: Page) -> str | None: ...
"""
    project.settle(source)
    _, definition = yaml.safe_load_all(project.manifest.read_text())
    inputs, result = (definition[key]["schema"] for key in ("inputType", "outputType"))
    assert result == {"anyOf": [{"type": ["string", "null"]}]}
    fields = inputs["properties"] | inputs["properties"]["raw"]["properties"]
    defaults = {key: field["default"] for key, field in fields.items() if "default" in field}
    assert defaults == {"line1": 5, "tags": []}
    assert inputs["propertyNames"] == {"not": {"enum": ["line_1"]}}
    project.settle(source.replace("str | None", "str").replace("= 5", ""))
    assert not re.search("anyOf|propertyNames", project.manifest.read_text())
