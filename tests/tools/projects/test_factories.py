"""A single file's controllers reach the Node kernel, however they were made."""

import pytest

from tests.bridge.support import NODE
from tests.tools.projects.support import through_the_bridge
from tests.tools.shipping.support import write_files

FACTORY = """
import telo_abi as telo

def make(answer):
    return telo.controller(lambda inputs: answer)

def answering(function):
    return make(function())

made = make("yes")
"""


@pytest.mark.skipif(not NODE, reason="needs Node")
@pytest.mark.parametrize(
    "text",
    [
        "from factory import make\nother, work = make('no'), make('yes')",
        "from factory import answering\n@answering\ndef work(): return 'yes'",
        "from factory import made as work",
    ],
)
def test_what_a_factory_makes_is_exported(cli, tmp_path, text):
    write_files(tmp_path, {"factory.py": FACTORY, "main.py": text})
    cli("bundle", tmp_path / "main.py", "-o", tmp_path / "out", "--editable")
    assert through_the_bridge(tmp_path / "out") == "yes"


def test_a_sealed_bundle_exports_it_and_reports_only_what_is_sure(cli, tmp_path):
    text = FACTORY + "work = telo.definition(name='Work')(made)\n"
    write_files(tmp_path, {"main.py": text})
    report = cli("bundle", tmp_path / "main.py", "-o", tmp_path / "out").stderr
    assert "#work" in report
    assert "#made" not in report
    assert 'as "made"' in (tmp_path / "out/controller.mjs").read_text()
