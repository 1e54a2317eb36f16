"""How a bundle finds its Python, what `doctor` says of it, and bundle format 1."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from telo_abi.carriers.artifacts import ARTIFACT
from telo_abi.interpreter.bundles.settings import PYTHON
from tests.compiling import ROOT
from tests.running import run
from tests.tools.shipping.support import telo_py

REAL = Path(sys._base_executable).resolve()
# As release 0.1.0 wrote it, but for a comment and a key of the future. Never edit it.
FORMAT_1 = """\
format = 1
abi = telo-6
python = {python}
interpreter = /where/it/was/made/bin/python
editable = false
runtime = lib
source = source/hello.py
site = lib
# a comment
later = ignored
"""


@pytest.fixture(scope="module")
def bundle(cli, tmp_path_factory):
    """One that was made on another machine."""
    folder = tmp_path_factory.mktemp("finding") / "bundle"
    cli("bundle", ROOT / "examples/hello.py", "-o", folder)
    (folder / "bundle.conf").write_text(FORMAT_1.format(python=PYTHON))
    return folder


def python_in(folder, target=REAL):
    folder.mkdir(parents=True)
    (folder / f"python{PYTHON}").symlink_to(target)
    return folder / f"python{PYTHON}"


def count_words(c_kernel, bundle, status=0, **env):
    inputs = '{"text": "a b a", "top": 1}'
    return run(c_kernel, bundle / ARTIFACT, "word_count", inputs, env=env, status=status)


def test_format_1_opens_with_a_python_from_path(c_kernel, bundle, tmp_path):
    done = count_words(c_kernel, bundle, PATH=str(python_in(tmp_path / "bin").parent))
    assert done.stdout == '{"commonest":["a"]}\n'


def test_a_later_format_is_refused(c_kernel, bundle, tmp_path):
    shutil.copy(bundle / ARTIFACT, tmp_path)
    (tmp_path / "bundle.conf").write_text("format = 2\n")
    assert "in format 2" in count_words(c_kernel, tmp_path, status=1).stderr


def test_telo_python_is_the_only_one_tried(c_kernel, bundle, tmp_path):
    assert "commonest" in count_words(c_kernel, bundle, TELO_PYTHON=str(REAL)).stdout
    usable = str(python_in(tmp_path / "bin").parent)
    stderr = count_words(c_kernel, bundle, 1, TELO_PYTHON="/no/python", PATH=usable).stderr
    assert "/no/python: there is no such file" in stderr


def test_doctor_finds_the_header_and_this_python():
    said = dict(line.split(":", 1) for line in telo_py("doctor").stdout.splitlines())
    assert "TeloController" in Path(said["Header"].strip()).read_text()
    assert said["Interpreter"].strip() == str(REAL)
    assert Path(said["Library"].strip()).is_file()


def test_doctor_says_what_was_passed_over(bundle, tmp_path):
    static = tmp_path / "static/bin/python"
    static.parent.mkdir(parents=True)
    static.touch()
    first, second = python_in(tmp_path / "first", static), python_in(tmp_path / "second")
    env = {**os.environ, "PATH": f"{first.parent}:{second.parent}"}
    stdout = telo_py("doctor", bundle / ARTIFACT, env=env).stdout
    assert f"Interpreter: {second}\n" in stdout
    assert f"{first}: it has no shared library" in stdout
    assert "It opens" in stdout


def test_doctor_gives_the_fix(bundle):
    env = {**os.environ, "TELO_PYTHON": "/no/python"}
    assert "set TELO_PYTHON" in telo_py("doctor", bundle, env=env, status=1).stdout


def test_a_bundle_does_not_run_on_the_framed_carrier(cli, bundle):
    assert "abi carrier only" in cli("run", bundle, "--carrier", "framed", status=1).stderr
