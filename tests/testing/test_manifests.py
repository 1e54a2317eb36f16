"""A kernel that holds controllers to the project's telo.yaml."""

import importlib
import sys

import pytest

import telo_abi as telo
from telo_abi.testing import Kernel
from tests.tools.shipping.support import write_files

CODE = """
import telo_abi as telo

@telo.controller
def echo_back(inputs, config):
    return inputs

@telo.controller
class Implementation:
    def run(self, ctx, config):
        ctx.sync.set_status(config["status"])

@telo.controller
def forgotten(inputs):
    return inputs

@telo.controller
def helper(inputs):
    return inputs

@telo.function
def double(number):
    return number * 2
"""
PYPROJECT = """
[project.entry-points."telo.controllers"]
echo_back = "checked_shop:echo_back"
Server = "checked_shop:Implementation"
forgotten = "checked_shop:forgotten"
double = "checked_shop:double"
"""
MANIFEST = """\
kind: Telo.Library
metadata: {name: Shop}
---
kind: Type.JsonSchema
metadata: {name: Found}
schema:
  type: object
  properties:
    count: {type: integer, maximum: 9}
---
kind: Telo.Definition
metadata: {name: EchoBack}
description: !cel not evaluated
schema:
  type: object
  required: [size]
  additionalProperties: false
  properties:
    size: {anyOf: [{type: integer, minimum: 1}, {type: "null"}]}
    colour: {type: string, default: red}
    store: {x-telo-ref: {kind: Telo.Invocable, use: call}}
inputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    properties:
      order: {enum: [asc, no], default: no}
      page: {$ref: "#/$defs/Page"}
      blob: {x-telo-type: Telo.Bytes}
      body: {type: object, x-telo-type: Telo.Stream}
      id: {type: string, format: uuid}
      found: {$ref: "telo://Self/Found"}
      theirs: {$ref: "telo://Other/Thing"}
    $defs:
      Page: {type: object, properties: {size: {type: integer, default: 20}}}
outputType: !ref Found
---
kind: Telo.Definition
metadata: {name: Listener}
controllers: ["pkg:telo/local/js?path=./controller.mjs#Server"]
schema: {type: object}
status: {type: object, properties: {port: {type: integer}}}
---
kind: Telo.Definition
metadata: {name: Double}
capability: Telo.Callable
params: [{name: number, schema: {type: integer}}]
returns: {schema: {maximum: 9}}
---
kind: Telo.Definition
metadata: {name: Helper}
schema: {type: object, required: [never]}
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    files = {"src/checked_shop.py": CODE, "pyproject.toml": PYPROJECT, "telo.yaml": MANIFEST}
    monkeypatch.syspath_prepend(write_files(tmp_path, files) / "src")
    yield importlib.import_module("checked_shop")
    del sys.modules["checked_shop"]


@pytest.fixture
def checking():
    with Kernel(check_manifest=True) as kernel:
        yield kernel


def refusal(call, *arguments, **named):
    with pytest.raises(telo.Error) as raised:
        call(*arguments, **named)
    return raised.value.code, (raised.value.data or {}).get("path")


def test_nothing_is_checked_unless_it_is_asked_for(kernel, shop):
    assert kernel.start(shop.echo_back).invoke({"count": "x"}) == {"count": "x"}


@pytest.mark.parametrize(
    ("config", "path"), [({}, ""), ({"size": 0}, "/size"), ({"size": 1, "sise": 1}, "")]
)
def test_a_wrong_configuration_is_refused(checking, shop, config, path):
    refused = refusal(checking.start, shop.echo_back, **config)
    assert refused == ("ERR_RESOURCE_SCHEMA_VALIDATION_FAILED", path)


def test_stand_ins_satisfy_their_slots(checking, shop):
    config = {"size": checking.expr(lambda: 1), "store": checking.stub(print)}
    assert checking.start(shop.echo_back, **config).kind == "Shop.EchoBack"


@pytest.mark.parametrize(
    ("inputs", "code", "path"),
    [
        ({"order": "up"}, "ERR_INPUT_INVALID", "/order"),
        ({"page": {"size": 1.5}}, "ERR_INPUT_INVALID", "/page/size"),
        ({"blob": "text"}, "ERR_INPUT_INVALID", "/blob"),
        ({"id": "7"}, "ERR_INPUT_INVALID", "/id"),
        ({"found": {"count": 10}}, "ERR_INPUT_INVALID", "/found/count"),
        ({"count": 10}, "ERR_OUTPUT_INVALID", "/count"),
    ],
)
def test_a_breach_is_named(checking, shop, inputs, code, path):
    assert refusal(checking.start(shop.echo_back, size=1).invoke, inputs) == (code, path)


def test_defaults_are_filled_and_integers_are_ints(checking, shop):
    given = {"page": {}, "count": 2.0, "theirs": 1, "blob": b"x", "body": telo.Stream(b"y")}
    result = checking.start(shop.echo_back, size=1).invoke(given)
    assert (result["order"], result["page"], repr(result["count"])) == ("no", {"size": 20}, "2")
    assert result["body"].read() == b"y"
    assert given["page"] == {}


def test_a_candidates_fragment_finds_the_kind_and_its_status(checking, shop):
    assert checking.start(shop.Implementation, status={"port": 80}).kind == "Shop.Listener"
    refused = refusal(checking.start, shop.Implementation, status={"port": "80"})
    assert refused == ("ERR_OBSERVED_STATE_INVALID", "/port")


def test_a_function_is_checked(checking, shop):
    double = checking.start(shop.double)
    assert double.call(number=2) == 4
    assert refusal(double.call, number="a") == ("ERR_INPUT_INVALID", "/number")
    assert refusal(double.call, number=5) == ("ERR_OUTPUT_INVALID", "")


def test_a_function_may_be_left_out(checking, shop, tmp_path):
    (tmp_path / "telo.yaml").write_text(MANIFEST.replace("name: Double", "name: Other"))
    assert checking.start(shop.double).call(number="a") == "aa"


def test_a_status_must_be_declared(checking, shop, tmp_path):
    (tmp_path / "telo.yaml").write_text(MANIFEST.replace("status:", "x-status:"))
    assert refusal(checking.start, shop.Implementation, status={})[0].endswith("UNDECLARED")


def test_only_an_entry_point_needs_a_definition(checking, shop):
    assert checking.start(shop.helper).invoke(1) == 1
    with pytest.raises(telo.Error, match="no definition for forgotten; `telo-py manifest`"):
        checking.start(shop.forgotten)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a:\n\t- 1", "telo.yaml: it is not valid YAML at line 2"),
        (MANIFEST.replace("!ref Found", "Lost"), "no type named 'Lost'"),
        (MANIFEST.replace("  type: object\n  required", "  required"), "that has a `type`"),
        (MANIFEST.replace("required: [size]", "required: size"), "'size' is not of type 'array'"),
        (MANIFEST.replace("    colour:", "    odd: {anyOf: 1}\n    colour:"), "1 is not of type"),
    ],
    ids=range(5),
)
def test_a_faulty_manifest_is_named(checking, shop, tmp_path, text, said):
    (tmp_path / "telo.yaml").write_text(text)
    with pytest.raises(telo.Error, match=said):
        checking.start(shop.echo_back, size=1, odd=1)
