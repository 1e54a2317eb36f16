"""A derived manifest under the real kernel that TELO_CLI names."""

import json
import shutil
from pathlib import Path

import pytest

from tests.bridge.real.support import TELO, telo, telo_py, use_local_modules

APPLICATION = """kind: Telo.Application
metadata: {name: App, version: 0.1.0}
imports:
  Py: ./
  Console: oci://ghcr.io/telorun/console@0.17.3
targets:
  - name: placed
    invoke: !ref checkout
    inputs:
      mainPart: {partName: bike, subParts: [{partName: wheel, subParts: [{partName: spoke}]}]}
      payment: {payBy: card, lastDigits: "1234"}
      itemCount: !cel 1 + 1
      placedAt: "2026-01-02T03:04:05Z"
      raw: !cel b'a'
  - name: again
    invoke: !ref checkout
    inputs:
      mainPart: {partName: bike}
      payment: {payBy: cash}
      size: !cel 1 + 1
      placedAt: !cel steps.placed.result.order.placedAt
      wait: !cel steps.placed.result.order.wait
  - {name: counted, invoke: !ref counter, inputs: {type: Line}}
  - invoke: !ref Console.writeLine
    inputs:
      output: !cel >-
        json([steps.placed.result.label, steps.placed.result.order.note,
        steps.placed.result.order.key, string(steps.placed.result.partCount),
        string(steps.counted.result[0].itemCount)])
---
{kind: Py.Store, metadata: {name: store}}
---
{kind: Py.Count, metadata: {name: counter}}
---
kind: Py.Checkout
metadata: {name: checkout}
store: !ref store
counter: !ref counter
maxRows: !cel 1 + 1
fee: !cel "'1.10'"
answer: !cel "'y' + 'es'"
label: !cel order.mainPart.partName + " from "
"""


@pytest.mark.skipif(not TELO, reason="TELO_CLI names no `telo` command")
@pytest.mark.timeout(600)
def test_nested_models_pass_the_check_and_boot(tmp_path):
    shutil.copy(Path(__file__).with_name("shop.py"), tmp_path)
    (tmp_path / "app.yaml").write_text(APPLICATION)
    use_local_modules(tmp_path / "app.yaml")
    telo_py("manifest", "shop.py", cwd=tmp_path)
    telo_py("bundle", "shop.py", "-o", "native/shop", "--editable", cwd=tmp_path)
    assert "No issues" in telo("check", "telo.yaml", "app.yaml", cwd=tmp_path).stdout
    printed = telo("run", "app.yaml", cwd=tmp_path).stdout
    assert json.loads(printed) == ["bike from store", "${{ not.evaluated }}", "*" * 10, "1", "1"]


ROOTS = """
import datetime
from dataclasses import dataclass
from pydantic import AliasChoices, BaseModel, Field
import telo_abi as telo

class Page(BaseModel):
    limit: int = Field(10, validation_alias=AliasChoices("limit", "pageSize"))
    max_rows: int = 5
    step: float = Field(0.3, multiple_of=0.1)

@dataclass
class Bucket:
    bucket: str

@dataclass
class Folder:
    path: str

@telo.controller
def paged(inputs: Page | None, config: Bucket | Folder) -> str | None:
    return f"{inputs.limit} {inputs.max_rows} {config.bucket}"

@telo.controller
def raw(inputs) -> bytes:
    return b"a"

@telo.controller
def when(inputs) -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)

@telo.controller
def flow(inputs) -> telo.Stream:
    return telo.Stream([b"a"])
"""
CALLING_ROOTS = """kind: Telo.Application
metadata: {name: App, version: 0.1.0}
imports:
  Py: ./
  Console: oci://ghcr.io/telorun/console@0.17.3
targets:
  - {name: paged, invoke: !ref paged, inputs: {pageSize: 99, SPELLING: 7}}
  - {invoke: !ref raw}
  - {invoke: !ref when}
  - {invoke: !ref flow}
  - {invoke: !ref Console.writeLine, inputs: {output: !cel steps.paged.result}}
---
{kind: Py.Paged, metadata: {name: paged}, bucket: !cel "'a' + 'b'"}
---
{kind: Py.Raw, metadata: {name: raw}}
---
{kind: Py.When, metadata: {name: when}}
---
{kind: Py.Flow, metadata: {name: flow}}
"""


@pytest.mark.skipif(not TELO, reason="TELO_CLI names no `telo` command")
@pytest.mark.timeout(600)
def test_any_hint_may_be_the_root_and_no_default_hides_a_value(tmp_path):
    (tmp_path / "roots.py").write_text(ROOTS)
    for name in ("maxRows", "max_rows"):
        (tmp_path / f"{name}.yaml").write_text(CALLING_ROOTS.replace("SPELLING", name))
        use_local_modules(tmp_path / f"{name}.yaml")
    telo_py("manifest", "roots.py", cwd=tmp_path)
    telo_py("bundle", "roots.py", "-o", "native/roots", "--editable", cwd=tmp_path)
    assert "No issues" in telo("check", "telo.yaml", "maxRows.yaml", cwd=tmp_path).stdout
    assert telo("run", "maxRows.yaml", cwd=tmp_path).stdout == "99 7 ab\n"
    refused = telo("run", "max_rows.yaml", cwd=tmp_path, status=1)
    assert "property name" in refused.stdout + refused.stderr


BOOKS = """kind: Telo.Application
metadata: {name: App, version: 0.1.0}
imports:
  Py: ./
  Console: oci://ghcr.io/telorun/console@0.17.3
  Embedding: oci://ghcr.io/telorun/embedding@0.11.3
targets:
  - {name: listed, invoke: !ref listing}
  - {name: reported, invoke: !ref report, inputs: {entries: !cel steps.listed.result.entries}}
  - {name: asked, invoke: !ref query, inputs: {input: abcd}}
  - invoke: !ref Console.writeLine
    inputs: {output: !cel "steps.reported.result + ' ' + json(steps.asked.result.embeddings)"}
---
{kind: Py.Paper, metadata: {name: paper}, currency: CHF}
---
{kind: Py.Memory, metadata: {name: memory}}
---
{kind: Py.MemoryAiToolProvider, metadata: {name: records}}
---
{kind: Py.Lengths, metadata: {name: lengths}, queryPrompt: "q: {text}"}
---
{kind: Py.Parrot, metadata: {name: parrot}}
---
{kind: Embedding.Query, metadata: {name: query}, model: !ref lengths}
---
{kind: Py.Listing, metadata: {name: listing}}
---
kind: Py.Report
metadata: {name: report}
ledger: !ref paper
counter: !ref memory
model: !ref lengths
"""


@pytest.mark.skipif(not TELO, reason="TELO_CLI names no `telo` command")
@pytest.mark.timeout(600)
def test_interfaces_and_streams_pass_the_check_and_boot(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "books.py", tmp_path)
    (tmp_path / "app.yaml").write_text(BOOKS)
    (tmp_path / "wrong.yaml").write_text(BOOKS.replace("!ref paper", "!ref memory"))
    telo_py("manifest", "books.py", cwd=tmp_path)
    for manifest in tmp_path.glob("*.yaml"):
        use_local_modules(manifest)
    telo_py("manifest", "books.py", "--check", cwd=tmp_path)
    telo_py("bundle", "books.py", "-o", "native/books", "--editable", cwd=tmp_path)
    assert "No issues" in telo("check", "telo.yaml", "app.yaml", cwd=tmp_path).stdout
    assert telo("run", "app.yaml", cwd=tmp_path).stdout == "5 42 [[6.0]] [[7]]\n"
    refused = telo("check", "wrong.yaml", cwd=tmp_path, status=1)
    assert "Ledger" in refused.stdout + refused.stderr
