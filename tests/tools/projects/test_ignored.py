"""What git ignores stays out of a bundle, wherever a build backend copies it from."""

import os
import tomllib

import pytest

from telo_abi.tools.bundle import originals
from tests.running import run
from tests.tools.projects.support import HATCH, SETUPTOOLS, library, project
from tests.tools.shipping.support import write_files

SECRET = "a customer's secret"
FORCED = HATCH + '[tool.hatch.build.targets.wheel.force-include]\n"{}" = "{}"\n'
COPYING = """
import pathlib, shutil, setuptools
for each in pathlib.Path("../config").glob("*.json"):
    shutil.{}(each, f"{package}/copied_{{each.name}}")
once = pathlib.Path("{package}/_once.py")
once.exists() or once.write_text("B = 2")
setuptools.setup(packages=["{package}"], package_data={{"": ["*.json"]}})
"""


@pytest.fixture
def work(tmp_path):
    run("git", "init", tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def bundle(cli, work):
    """Returns the texts that ship, and what the report offers to include."""

    def make():
        report = cli("bundle", work / "app", "-o", work / "out").stderr
        lines = [each for each in report.splitlines() if "include =" in each]
        files = [*work.glob("out/source/**/*"), *work.glob("out/lib/mine/*")]
        texts = {each.read_text(errors="replace") for each in files if each.is_file()}
        return texts, [each for line in lines for each in tomllib.loads(line)["include"]]

    return make


@pytest.mark.parametrize(
    ("place", "pattern"),
    [
        ("../config", "../config/prod.json"),
        ("../../another", "../../another/prod.json"),
        ("docs", "/docs/prod.json"),
        (".settings", "/.settings/prod.json"),
    ],
)
def test_a_forced_folder_brings_an_ignored_file_only_with_include(
    bundle, work, monkeypatch, place, pattern
):
    monkeypatch.delenv("UV_NO_BUILD_ISOLATION")
    forced = FORCED.format(place, "shop/config")
    write_files(work, project("return 1", more=forced) | {".gitignore": "stale/"})
    files = {".gitignore": "prod.json", "prod.json": SECRET, "dev.json": "for all"}
    write_files(work / "app" / place, files)
    write_files(work, {"stale/shop/config/dev.json": "for all"})
    texts, offered = bundle()
    assert "for all" in texts and SECRET not in texts and offered == [pattern]
    write_files(work, project("return 1", more=f"{forced}[tool.telo]\ninclude = {offered}"))
    assert bundle()[1] == [] and (work / "out/source/shop/config/prod.json").read_text() == SECRET


def test_an_ignored_file_cannot_take_the_place_of_one_that_ships(bundle, work, monkeypatch):
    monkeypatch.delenv("UV_NO_BUILD_ISOLATION")
    files = project("return 1", more=FORCED.format("../prod.json", "shop/settings.json"))
    files |= {".gitignore": "prod.json", "prod.json": SECRET, "app/shop/settings.json": "for all"}
    write_files(work, files)
    texts, offered = bundle()
    assert "for all" in texts and SECRET not in texts and offered == ["../prod.json"]


@pytest.mark.parametrize(("folder", "how"), [("app", "copy"), ("app", "copy2"), ("mine", "copy")])
def test_a_script_copies_nothing_ignored_and_what_it_generates_ships(bundle, work, folder, how):
    files = project("return 1", more=SETUPTOOLS)
    if folder == "mine":
        files |= library("mine", "mine") | {"app/requirements.txt": "../mine"}
    script = COPYING.format(how, package="shop" if folder == "app" else "mine")
    files |= {f"{folder}/setup.py": script, ".gitignore": "prod.json\ncopied_*\n_once.py"}
    write_files(work, files | {"config/prod.json": SECRET, "config/dev.json": "for all"})
    for _ in ("generated now", "left by the last build"):
        texts, offered = bundle()
        assert "B = 2" in texts and SECRET not in texts
        assert any(each.endswith("prod.json") for each in offered)
        assert "for all" in texts


def test_a_generated_file_is_not_taken_for_a_copy_of_an_earlier_one(bundle, work):
    script = "open('node_modules/tool').close()" + COPYING.format("copy", package="shop")
    files = project("return 1", more=SETUPTOOLS) | {"app/setup.py": script}
    files |= {".gitignore": "build/\nnode_modules/\n_once.py", "app/node_modules/tool": ""}
    write_files(work, files | {"app/build/lib/shop/_once.py": "B = 2"})
    (work / "app/build/bdist.any").mkdir()
    texts, offered = bundle()
    assert "B = 2" in texts and offered == []


def test_ignored_data_and_environments_are_not_read(bundle, work, monkeypatch):
    files = project("return 1", more=SETUPTOOLS) | {".gitignore": "data/\nenv/\n_once.py"}
    files |= {"app/setup.py": COPYING.format("copy", package="shop"), "data/alike": "C = 3"}
    write_files(work, files | {"env/pyvenv.cfg": "", "env/_once.py": "B = 2", "data/a": SECRET})
    os.mkfifo(work / "data/pipe")
    (work / "data/loop").symlink_to("loop")
    hashed = []
    monkeypatch.setattr(originals, "_digest_of", lambda file: hashed.append(file) or b"")
    assert "B = 2" in bundle()[0]
    assert not [each for each in hashed if each.is_relative_to(work)]
