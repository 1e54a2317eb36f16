"""Finding Python and the controller, in bundles as publishing leaves them."""

import shutil
import sys

import pytest

from telo_abi.interpreter.bundles.settings import PYTHON
from telo_abi.tools.bundle.editable import write_editable
from telo_abi.tools.bundle.standalone import write_standalone
from tests.bridge.support import CONTROLLERS, give_sdk, play

INCOMPATIBLE = "ERR_CONTROLLER_HOST_INCOMPATIBLE"
MARKED = "import telo_abi\n@telo_abi.controller\ndef {}(inputs): return {}\n"


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    return write_standalone(
        CONTROLLERS, tmp_path_factory.mktemp("made") / "b", "telo-6", None
    ).parent


@pytest.fixture
def published(sealed, tmp_path):
    moved = shutil.copytree(sealed, tmp_path / "moved")
    for path in filter(lambda each: each.is_file(), moved.rglob("*")):
        path.chmod(0o644)
    return give_sdk(moved)


def configure(bundle, **settings):
    lines = (bundle / "bundle.conf").read_text().splitlines()
    kept = [line for line in lines if line.split()[0] not in settings]
    changed = [f"{key} = {value}" for key, value in settings.items()]
    (bundle / "bundle.conf").write_text("\ufeff" + "\r\n".join([*changed, *kept]))


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def failure_of(bundle, name="Echo", **env):
    failure, logged = play(bundle, "load", name, **env)
    return failure["code"], failure["message"], logged


def test_a_moved_bundle_runs_without_exec_bits_or_the_loader(published):
    (published / "controller.so").unlink(missing_ok=True)
    assert play(published, "load", "Echo", PYTHONPATH="/nowhere", PYTHONHOME="/x")[0] == {"n": 1}


def test_the_search_passes_over_what_is_missing_or_wrong(published, tmp_path):
    configure(published, interpreter="/gone/python")
    wrong = script(tmp_path / "wrong" / f"python{PYTHON}", "echo cpython 3.9")
    right = tmp_path / "right" / f"python{PYTHON}"
    script(right, f'touch "$0.used"; exec "{sys.executable}" "$@"')
    path = f"{wrong.parent}:{right.parent}:/usr/bin:/bin"
    assert play(published, "load", "Echo", PATH=path)[0] == {"n": 1}
    assert right.with_name(f"{right.name}.used").exists()


def test_a_carried_interpreter_gets_its_exec_bit_back(published):
    script(published / "python" / "python3", f'exec "{sys.executable}" "$@"').chmod(0o644)
    configure(published, interpreter="python/python3")
    assert play(published, "load", "Echo")[0] == {"n": 1}


@pytest.mark.parametrize(
    ("body", "fault"),
    [(None, "no such file"), ("echo cpython 3.9", "it is cpython 3.9"), ("exit 2", "does not run")],
)
def test_telo_python_is_the_only_place_tried(published, tmp_path, body, fault):
    python = script(tmp_path / "python", body) if body else tmp_path / "python"
    code, message, _ = failure_of(published, TELO_PYTHON=str(python))
    assert code == INCOMPATIBLE
    assert f"found no CPython {PYTHON} at TELO_PYTHON" in message
    assert fault in message and "set TELO_PYTHON" in message


def test_a_damaged_bundle_says_what_to_do(published):
    next(published.glob("*/telo_abi/carriers/launch.py")).unlink()
    code, message, _ = failure_of(published)
    assert code == INCOMPATIBLE and "exited with status 2" in message and "doctor" in message
    configure(published, format=9)
    assert "its format is 9" in failure_of(published)[1]


def test_a_failing_import_names_the_remedy_and_logs_the_traceback(tmp_path):
    source = tmp_path / "broken.py"
    source.write_text("import not_installed\n" + MARKED.format("Broken", 1))
    bundle = give_sdk(write_editable(source, tmp_path / "bundle").parent)
    code, message, (traceback,) = failure_of(bundle, "Broken")
    assert code == "ERR_CONTROLLER_INVALID"
    assert "not_installed" in message and "dependencies" in message
    assert 'broken.py", line 1' in traceback


def test_an_editable_bundle_needs_only_a_restart(tmp_path):
    source = tmp_path / "edited.py"
    source.write_text(MARKED.format("größe", "[1.0]"))
    bundle = give_sdk(write_editable(source, tmp_path / "bundle").parent)
    assert play(bundle, "load", "größe")[0] == [1]
    source.write_text(MARKED.format("größe", "[2.0, 3.0]"))
    assert play(bundle, "load", "größe")[0] == [2, 3]
