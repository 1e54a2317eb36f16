"""What `telo-py manifest` writes for interfaces and streams of values."""

from pathlib import Path

import pytest

from tests.tools.manifest.test_updating import Project

BOOKS = Path(__file__).with_name("books.py").read_text()
USING = """
from dataclasses import dataclass
import telo_abi as telo
from telo_abi.kinds import cache

class Ledger(telo.Interface, kind="Books.Ledger"):
    async def balance(self) -> int: ...

@dataclass
class Config:
    store: {}

@telo.controller
def use(config: Config): ...
"""
LIBRARY = "kind: Telo.Library\nmetadata: {{name: Shop}}\nimports:\n  {}\n"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_interfaces_give_parents_imports_references_and_abstracts(project):
    project.settle(BOOKS)
    kinds = project.kinds
    assert {name: it["extends"] for name, it in kinds.items() if "extends" in it} == {
        "Paper": "Self.Ledger",
        "Memory": "Cache.Store",
        "MemoryAiToolProvider": "Ai.ToolProvider",
        "Lengths": "Embedding.Model",
        "Parrot": "Ai.Model",
    }
    assert kinds["MemoryAiToolProvider"]["controllers"] == kinds["Memory"]["controllers"]
    assert kinds["Parrot"]["capability"] == "Telo.Provider" and "inputType" not in kinds["Parrot"]
    assert sorted(project.library["imports"]) == ["Ai", "Cache", "Embedding", "Sql"]
    assert project.library["imports"]["Sql"].startswith("oci://ghcr.io/telorun/sql@")
    assert sorted(project.library["exports"]["kinds"]) == sorted(kinds)
    ledger = kinds["Ledger"]
    assert (ledger["kind"], ledger["metadata"]["description"]) == (
        "Telo.Abstract",
        "Keeps balances.",
    )
    assert list(ledger["schema"]["properties"]) == ["currency"]
    assert list(kinds["Report"]["schema"]["properties"].values()) == [
        {"x-telo-ref": {"kind": kind, "use": "dependency"}}
        for kind in ("Self.Ledger", "Cache.Store", "Embedding.Model", "Sql.Connection")
    ]
    result = kinds["Listing"]["outputType"]["schema"]
    stream = {"name": "Telo.Stream", "of": {"$ref": "#/$defs/Entry"}}
    assert result["properties"] == {"entries": {"x-telo-type": stream}}
    assert result["$defs"]["Entry"]["required"] == ["accountName", "parts"]


def test_a_function_can_be_a_codec(project):
    project.settle("""
import telo_abi as telo
from telo_abi.kinds import codec

@telo.controller(implements=codec.Encoder)
def lines(inputs): ...
""")
    (kind,) = project.kinds.values()
    assert (kind["extends"], kind["capability"]) == ("Codec.Encoder", "Telo.Invocable")
    assert list(project.library["imports"]) == ["Codec"]


def test_an_import_stays_where_its_author_pointed_it_and_goes_with_its_last_use(project):
    project.settle(USING.format("cache.Store"))
    source = project.library["imports"]["Cache"]
    project.manifest.write_text(project.manifest.read_text().replace(source, "../cache"))
    project.settle(USING.format("list[cache.Store]"))
    assert project.library["imports"] == {"Cache": "../cache"}
    project.settle(USING.format("int"))
    assert "imports" not in project.library


@pytest.mark.parametrize(
    ("imported", "hint", "kind"),
    [
        ("Quick: oci://ghcr.io/telorun/cache@9.0.0", "cache.Store", "Quick.Store"),
        ("Cache: {source: ../cache}", "cache.Store", "Cache.Store"),
        ("Books: ../books", "Ledger", "Books.Ledger"),
    ],
)
def test_a_module_that_is_imported_already_is_used(project, imported, hint, kind):
    project.manifest.write_text(LIBRARY.format(imported))
    use = project.settle(USING.format(hint))
    assert use["schema"]["properties"]["store"]["x-telo-ref"]["kind"] == kind
    assert project.manifest.read_text().startswith(LIBRARY.format(imported))
    assert (len(project.library["imports"]), list(project.kinds)) == (1, ["Use"])


def test_a_parent_goes_with_its_interface_unless_the_author_wrote_it(project):
    project.settle(BOOKS)
    mine = project.manifest.read_text().replace("Ai.Model  # derived", "Mine.Model")
    project.manifest.write_text(mine)
    project.settle(BOOKS.replace("(implements=embedding.Model)", ""))
    assert "extends" not in project.kinds["Lengths"]
    assert project.kinds["Parrot"]["extends"] == "Mine.Model"


def test_the_items_that_an_author_states_for_a_bare_stream_are_kept(project):
    project.settle(
        typed := USING.replace("config: Config", "inputs: Config").format("telo.Stream[int]")
    )
    bare = typed.replace("Stream[int]", "Stream")
    assert "of" not in str(project.settle(bare)["inputType"])
    stated = "{name: Telo.Stream, of: Telo.Bytes}"
    text = project.manifest.read_text().replace("Telo.Stream  # derived", stated)
    project.manifest.write_text(text)
    project.settle(bare)
    assert stated in project.manifest.read_text()


def test_an_interface_and_a_controller_cannot_share_a_name(project):
    done = project.derive(USING.format("Ledger").replace("def use", "def ledger"))
    assert done.exit_code == 1 and "the name Ledger is taken" in done.stderr
