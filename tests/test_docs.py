"""The manual's code runs, and its links lead somewhere."""

import functools
import re
import sys

import pytest

import telo_abi
import telo_abi.testing
from tests.compiling import ROOT
from tests.running import run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def test_each_python_block_passes_its_own_test(tmp_path):
    blocks = [
        block for page in PAGES for block in re.findall(r"(?s)```python\n(.*?)```", text_of(page))
    ]
    for number, block in enumerate(blocks):
        assert block.count("\ndef test_") == 1, block
        (tmp_path / f"test_block{number}.py").write_text(block, encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "-q", "--telo-carrier=direct", "--telo-carrier=abi"]
    done = run(*command, cwd=tmp_path)
    assert f"{2 * len(blocks)} passed" in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", text_of(target))
            assert anchor in [each.lower().replace(" ", "-") for each in headings]


def test_every_public_name_is_documented():
    manual = "".join(map(text_of, PAGES))
    names = [*telo_abi.__all__, *telo_abi.testing.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []


def members_of(public):
    ours = [it for it in getattr(public, "__mro__", ()) if it.__module__.startswith("telo_abi")]
    names = {name for owner in ours for name in vars(owner) if not name.startswith("_")}
    described = (property, functools.cached_property)
    members = {name: getattr(public, name) for name in names}
    return {name: it for name, it in members.items() if callable(it) or isinstance(it, described)}


@pytest.mark.parametrize("module", [telo_abi, telo_abi.testing])
def test_every_public_name_has_a_docstring(module):
    found = {name: getattr(module, name) for name in module.__all__}
    for name, public in list(found.items()):
        found |= {f"{name}.{key}": member for key, member in members_of(public).items()}
    assert [name for name, it in found.items() if not it.__doc__] == []
