"""A nested model can be given as one expression, which `telo check` 0.81 fills in for itself."""

import pytest
from ruamel.yaml import YAML

from tests.bridge.real.support import TELO, telo, telo_py

SOURCE = """
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal
from uuid import UUID

import telo_abi as telo

@dataclass
class Card:
    by: Literal["card"]
    key: UUID

@dataclass
class Price:
    amount: Decimal

@dataclass
class Line:
    price: Price

@dataclass
class Note:
    text: str

@dataclass
class Order:
    card: Card
    line: Line
    note: Note
    key: UUID

@telo.controller
def echo(inputs: Order) -> Order:
    return inputs
"""
APPLICATION = """kind: Telo.Application
metadata: {name: App, version: 0.1.0}
imports: {Py: ./}
targets:
  - name: first
    invoke: !ref echo
    inputs:
      key: 12345678-1234-5678-1234-567812345678
      card: {by: card, key: 12345678-1234-5678-1234-567812345678}
      line: {price: {amount: "1.10"}}
      note: {text: hello}
  - invoke: !ref echo
    inputs:
      key: !cel steps.first.result.key
      card: !cel steps.first.result.card
      line: !cel steps.first.result.line
      note: !cel steps.first.result.note
---
{kind: Py.Echo, metadata: {name: echo}}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shop.py").write_text(SOURCE)
    telo_py("manifest", "shop.py", cwd=tmp_path)
    return tmp_path


def test_only_what_would_refuse_a_stand_in_is_spelt_as_a_list(folder):
    _, definition = YAML().load_all(folder / "telo.yaml")
    schema = definition["inputType"]["schema"]
    types = {name: each["type"] for name, each in schema["properties"].items()}
    assert types == {"card": ["object"], "line": ["object"], "note": "object", "key": "string"}
    assert schema["type"] == "object"
    assert "agrees" in telo_py("manifest", "shop.py", "--check", cwd=folder).stderr


@pytest.mark.skipif(not TELO, reason="TELO_CLI names no `telo` command")
def test_the_real_kernel_takes_each_as_an_expression(folder):
    (folder / "app.yaml").write_text(APPLICATION)
    telo_py("bundle", "shop.py", "-o", "native/shop", "--editable", cwd=folder)
    assert "No issues" in telo("check", "app.yaml", cwd=folder).stdout
    telo("run", "app.yaml", cwd=folder)
