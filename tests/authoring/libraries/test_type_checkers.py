"""What mypy and pyright make of the public API."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import telo_abi

SOURCE = """
from dataclasses import dataclass
from typing import Any, assert_type

import telo_abi as telo


class Pool:
    size: int = 1


@dataclass
class Quote:
    price: float


async def use(pool: telo.Ref[Pool], other: telo.Ref, ctx: telo.Context) -> None:
    assert_type(pool.local, Pool)
    assert_type(other.local, Any)
    assert_type(await other.invoke({}, returns=Quote), Quote)
    assert_type(await other.invoke({}, returns=list[Quote]), list[Quote])
    assert_type(await other.invoke({}), Any)
    await other.invoke({}, returns=Quote | None)
    assert_type(other.sync.invoke({}, returns=Quote), Quote)
    assert_type(other.sync.invoke({}), Any)
    assert_type(await ctx.invoke("Kind", "name", returns=Quote), Quote)
    assert_type(ctx.sync.invoke("Kind", "name", returns=Quote), Quote)
    ctx.zones_on(pool)
    telo.Error(telo.codes.ERR_INPUT_INVALID, "wrong")
    telo.register_type(Pool, load=lambda value: Pool(), dump=lambda pool: pool.size)

    print(pool.local.seize)  # wrong
    print((await other.invoke({}, returns=Quote)).prize)  # wrong
    print(telo.codes.ERR_INPUT_INVALLID)  # wrong
    telo.register_type(Pool, load=lambda value: Pool(), dump=lambda pool: pool.seize)  # wrong
"""
WRONG = {number for number, line in enumerate(SOURCE.split("\n"), 1) if line.endswith("# wrong")}
COMMANDS = {
    "mypy": ["mypy", "--strict", "--follow-imports=silent"],
    "pyright": ["pyright", "--pythonpath", sys.executable],
}


@pytest.mark.timeout(300)
@pytest.mark.parametrize("checker", COMMANDS)
def test_it_finds_the_mistakes_and_nothing_else(tmp_path, monkeypatch, checker):
    (tmp_path / "sample.py").write_text(SOURCE)
    # Neither follows the import hook of an editable install.
    (tmp_path / "telo_abi").symlink_to(Path(telo_abi.__file__).parent)
    # pyright's launcher would ask the network for a newer release.
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")
    command = [sys.executable, "-m", *COMMANDS[checker], "sample.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    found = re.findall(r"sample\.py:(\d+)(?::\d+ -|:) error", done.stdout)
    assert set(map(int, found)) == WRONG, done.stdout + done.stderr


@pytest.mark.timeout(300)
def test_nearly_every_symbol_has_a_stated_type(tmp_path, monkeypatch):
    (tmp_path / "telo_abi").symlink_to(Path(telo_abi.__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")
    options = ["--verifytypes", "telo_abi", "--ignoreexternal", "--outputjson"]
    command = [sys.executable, "-m", "pyright", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert json.loads(done.stdout)["typeCompleteness"]["completenessScore"] >= 0.98
