"""What `telo-py bundle` writes, and what it leaves alone."""

import hashlib
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from telo_abi.carriers.artifacts import ARTIFACT
from telo_abi.runtime.loading.static_analysis import controllers_of
from telo_abi.tools.bundle.atomic_output import replacing
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.installer import Installer
from telo_abi.tools.bundle.neighbours import with_neighbours
from telo_abi.tools.bundle.system_libraries import Needs
from telo_abi.tools.bundle.targets import read_target
from tests.running import run
from tests.tools.shipping.support import contents, write_files, write_wheel

CONTROLLER = """
import telo_abi as telo

@telo.controller
def version(inputs):
    import helper
    return helper.VERSION
"""
SCRIPT = '# /// script\n# dependencies = ["outer==1.0", "telo-abi"]\n# ///\n' + CONTROLLER
PROJECT = """
[project]
name = "demo"
{}
[project.entry-points."telo.controllers"]
version = "main:version"
"""
PLAIN = {"main.py": CONTROLLER, "helper.py": "VERSION = 'mine'"}


@pytest.fixture(autouse=True)
def wheels(tmp_path_factory, monkeypatch):
    """All that can be installed, told as pip is told. With nothing on PATH there is no compiler."""
    folder = tmp_path_factory.mktemp("wheels")
    write_wheel(folder, "inner", "3.0")
    for version in ("1.0", "2.0"):
        write_wheel(folder, "outer", version, ["inner"])
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("PATH", str(folder))
    return folder


def result_of(c_kernel, bundle):
    return json.loads(run(c_kernel, bundle / ARTIFACT, "version", "{}", env={}).stdout)


def installed(bundle):
    names = {each.stem for each in bundle.glob("lib/*.dist-info")}
    return {name for name in names if name.startswith(("inner", "outer"))}


def test_a_bundle_is_reproducible_and_relocatable(cli, c_kernel, tmp_path):
    files = {"main.py": SCRIPT, "helper.py": "from outer import VERSION", "unused.py": ""}
    for name, mask in (("one", 0o022), ("a longer näme", 0o077)):
        folder, before = tmp_path / name, os.umask(mask)
        try:
            done = cli("bundle", write_files(folder, files) / "main.py", "-o", folder / "out")
        finally:
            os.umask(before)
        assert done.stdout == f"{folder / 'out' / ARTIFACT}\n"
    made = contents(tmp_path / "one/out")
    assert contents(folder / "out") == made
    assert installed(folder / "out") == {"outer-1.0", "inner-3.0"}
    assert "source/unused.py" not in made

    moved = (folder / "out").rename(tmp_path / "movéd here")
    shutil.rmtree(folder)
    assert result_of(c_kernel, moved) == "1.0"
    assert contents(moved) == made


@pytest.mark.parametrize("origin", ["pyproject", "requirements", "option", "pylock"])
def test_each_source_of_dependencies(cli, tmp_path, wheels, origin):
    wanted = {"pyproject": "outer<2", "option": "outer==2.0", "pylock": "inner"}.get(
        origin, "outer"
    )
    stated = f'dependencies = ["{wanted}", "absent; python_version < \'3\'", "Telo_ABI>=0.1"]'
    # uv reads a project only if it has a version, and ours need not have one.
    stated += '\nversion = "1"' if origin == "requirements" else ""
    wheel = write_wheel(wheels, "inner", "2.5")
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    pinned = {
        "pyproject": {},
        "requirements": {
            "requirements.txt": "\ufeff-e .\r\ntelo-abi==0.1.0\r\n-r more/base.txt # ñ\r\n",
            "more/base.txt": "outer==1.0",
        },
        "option": {"requirements.txt": "outer==2.0", "ship.txt": "outer==1.0"},
        "pylock": {
            "pylock.toml": 'lock-version = "1.0"\ncreated-by = "test"\n'
            '[[packages]]\nname = "inner"\nversion = "2.5"\n'
            f'wheels = [{{url = "{wheel.as_uri()}", hashes = {{sha256 = "{digest}"}}}}]\n'
            '[[packages]]\nname = "telo-abi"\nversion = "0.1.0"\n'
            'wheels = [{path = "telo_abi-0.1.0-py3-none-any.whl", hashes = {sha256 = "00"}}]\n'
        },
    }[origin]
    write_files(tmp_path, {**PLAIN, "pyproject.toml": PROJECT.format(stated), **pinned})
    option = ["-r", tmp_path / "ship.txt"] if origin == "option" else []
    cli("bundle", tmp_path, "-o", tmp_path / "out", *option)
    expected = {"inner-2.5"} if origin == "pylock" else {"outer-1.0", "inner-3.0"}
    assert installed(tmp_path / "out") == expected


def test_a_project_ships_its_data_but_not_its_secrets_or_bundles(cli, tmp_path):
    kept = {**PLAIN, "pyproject.toml": PROJECT.format(""), "data/words.txt": ""}
    left = dict.fromkeys([".env", "env/pyvenv.cfg", "tests/test_a.py", "telo.yaml"], "")
    write_files(tmp_path, kept | left)
    for name in ("six", "three"):
        cli("bundle", tmp_path, "-o", tmp_path / "native" / name)
    shipped = contents(tmp_path / "native/three/source")
    assert {name for name in shipped if not re.search("__pycache__|-info/", name)} == kept.keys()


def test_a_single_file_brings_what_it_names_and_exports_what_it_marks(tmp_path):
    main = """
import importlib as lib, telo_abi as t
from importlib.resources import files as found_in
from marked import version as renamed, plain
lib.import_module("one"), lib.import_module(name="two.inner"), __import__("three")
lib.import_module(f"four.{name}"), found_in("five"), found_in("six"), print("unused")
made = t.controller(plain)
web = t.asgi(plain)
if True:
    @t.function
    async def own(): ...
"""
    brought = ["one.py", "two/inner.py", "three.py", "four/a.py", "five/__init__.py", "six/a.txt"]
    files = {"main.py": main, "marked.py": CONTROLLER, "unused.py": ""}
    write_files(tmp_path, dict.fromkeys(brought, "") | files)
    names = {each.stem for each in with_neighbours(tmp_path / "main.py")}
    assert names == {"main", "marked", "one", "two", "three", "four", "five", "six"}
    assert controllers_of(tmp_path / "main.py") == ["made", "own", "renamed", "web"]


def test_the_next_run_clears_up_after_a_killed_one_and_spares_a_live_one(cli, tmp_path):
    source, output = write_files(tmp_path, PLAIN) / "main.py", tmp_path / "out"
    dying = "import os, sys, pathlib, telo_abi.tools.bundle.atomic_output as it\n"
    dying += "with it.replacing(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    run(sys.executable, "-c", dying, output, status=-9)
    (abandoned,) = tmp_path.glob(".out-*")
    mine = write_files(tmp_path / ".out-of_scope", {"notes.txt": ""})
    with replacing(output) as live:
        assert not abandoned.exists()
        cli("bundle", source, "-o", output, "--editable")
        assert live.exists()
    assert list(tmp_path.glob(".out-*")) == [mine]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--platform", "windows/amd64"], "linux/amd64, linux/arm64, darwin/amd64"),
        (["--python", "3.9"], "from 3.11 on"),
        (["--glibc", "2.12"], "from 2.17 on"),
        (["--find-links", "/no/wheels"], "there is no /no/wheels"),
        (["--platform", "darwin/arm64"], "found no wheel of telo-abi"),
    ],
)
def test_a_target_that_cannot_be_served_is_named(cli, tmp_path, options, said):
    source = write_files(tmp_path, PLAIN) / "main.py"
    assert said in cli("bundle", source, "-o", tmp_path / "out", *options, status=1).stderr


@pytest.mark.parametrize(
    ("limit", "said"),
    [
        ('requires-python = "<3.10"', "requires Python <3.10"),
        ("environments = [\"os_name == 'nt'\"]", "only for `os_name == 'nt'`"),
        ('[[packages]]\nname = "inner"\nrequires-python = "<3"', "inner, in"),
    ],
)
def test_a_locks_own_limits_hold(cli, tmp_path, limit, said):
    files = {"pyproject.toml": PROJECT.format(""), "pylock.toml": f'lock-version = "1.0"\n{limit}'}
    write_files(tmp_path, PLAIN | files)
    assert said in cli("bundle", tmp_path, "-o", tmp_path / "out", status=1).stderr


@pytest.mark.parametrize("glibc", ["2.17", "2.26", "2.30", "2.41", "2.99"])
def test_uv_takes_the_platform_of_any_glibc(tmp_path, glibc):
    installer = Installer(read_target("linux/arm64", None, glibc), tmp_path, tmp_path, ())
    installer.install("installing", tmp_path / "lib", "inner")
    assert int(installer.target.platform.rpartition("_")[2]) <= int(glibc[2:])


def test_a_file_that_needs_a_later_glibc_than_the_targets_is_refused():
    needs = Needs((2, 34), Path("controller.so"))
    needs.check_glibc("2.34")
    with pytest.raises(BundleError, match=r"controller\.so needs glibc 2\.34"):
        needs.check_glibc("2.26")


def test_a_failure_leaves_the_previous_bundle_whole(cli, c_kernel, tmp_path):
    arguments = ["bundle", write_files(tmp_path, PLAIN) / "main.py", "-o", tmp_path / "out"]
    cli(*arguments)
    before = contents(tmp_path / "out")
    write_files(tmp_path, {"main.py": SCRIPT.replace("outer==1.0", "outer==9")})
    assert "outer==9" in cli(*arguments, status=1).stderr
    assert contents(tmp_path / "out") == before
    assert sorted(os.listdir(tmp_path)) == ["helper.py", "main.py", "out"]

    write_files(tmp_path, {**PLAIN, "helper.py": "VERSION = 'newer'"})
    cli(*arguments)
    assert result_of(c_kernel, tmp_path / "out") == "newer"


@pytest.mark.parametrize("present", ["out", "out/notes.txt", "out/lib/a.py", "out/bundle.conf"])
@pytest.mark.parametrize("flags", [[], ["--editable"]])
def test_what_is_not_a_bundle_is_never_overwritten(cli, tmp_path, present, flags):
    before = contents(write_files(tmp_path, {**PLAIN, present: "mine"}))
    done = cli("bundle", tmp_path / "main.py", "-o", tmp_path / "out", *flags, status=1)
    assert "is not a bundle" in done.stderr
    assert contents(tmp_path) == before


def test_an_editable_bundle_follows_its_source_and_guards_what_was_added(cli, c_kernel, tmp_path):
    source = write_files(tmp_path, PLAIN) / "main.py"
    arguments = ["bundle", source, "-o", tmp_path / "out", "--editable"]
    cli(*arguments)
    write_files(tmp_path, {"helper.py": "VERSION = 'edited'", "out/notes.txt": ""})
    assert result_of(c_kernel, tmp_path / "out") == "edited"
    assert "holds notes.txt" in cli(*arguments, status=1).stderr


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("main.py", "def (", "is not valid Python"),
        ("main.py", "# /// script\n# dependencies = []\n", "no closing"),
        ("main.py", '# /// script\n# requires-python = "<3"\n# ///\n', "requires Python <3"),
        ("pyproject.toml", "[project", "cannot read"),
        ("pyproject.toml", PROJECT.format('dependencies = "outer"'), "a list of strings"),
        ("pyproject.toml", PROJECT.format('dependencies = ["--no-deps"]'), "cannot be read"),
        ("pyproject.toml", PROJECT.format('[tool.telo]\ninclude = ["*.onx"]'), "matches no file"),
        ("pyproject.toml", PROJECT.format('[tool.telo]\ninclude = ["../*"]'), "inside the project"),
        ("pyproject.toml", PROJECT.format("[tool.telo]\nincludes = []"), "has no `includes`"),
        ("pyproject.toml", PROJECT.format("[[tool.pdm.source]]"), "run `pdm lock`"),
    ],
)
def test_a_mistake_is_named(cli, tmp_path, name, text, said):
    write_files(tmp_path, {name: text})
    source = tmp_path / name if name == "main.py" else tmp_path
    assert said in cli("bundle", source, "-o", tmp_path / "out", status=1).stderr
    assert os.listdir(tmp_path) == [name]
