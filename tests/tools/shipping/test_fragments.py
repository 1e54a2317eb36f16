"""What the Rust kernel needs of a telo-3 library: an entry for each name, and a traceback."""

import re
import sys
from pathlib import Path

import pytest

from tests.tools.shipping.support import play

SOURCE = """
import telo_abi as telo

@telo.controller
def to_upper(inputs):
    return inputs.upper()

@telo.controller
def Broken(inputs):
    return 1 / 0
"""
CREATE = "create", {"kind": "Demo.Unrelated"}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only ELF has spare symbols")


@pytest.fixture(scope="module")
def entry(cli, host3, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fragments")
    (folder / "two.py").write_text(SOURCE)
    made = cli("bundle", folder / "two.py", "-o", folder / "b", "--abi", "telo-3", "--editable")

    def invoke(name, **options):
        env = {"HOST3_SYMBOL": f"telo_controller__{name}"}
        return play(host3, Path(made.stdout.strip()), *CREATE, "invoke", '"hi"', env=env, **options)

    return invoke


def test_a_fragment_picks_its_controller_whatever_the_kind(entry):
    assert entry("to_upper")[0] == [{"ok": None}, {"ok": "HI"}]
    assert "telo_controller__Missing" in entry("Missing", status=1)[1]


def test_a_panic_names_its_traceback_on_stderr(entry):
    (_, invoked), stderr = entry("Broken")
    assert "by zero" not in str(invoked)
    (reference,) = re.findall(r"reference (\w+)", invoked["error"]["message"])
    assert reference in stderr and "in Broken" in stderr
