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
