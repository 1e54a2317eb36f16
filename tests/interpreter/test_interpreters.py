"""Finding, starting and sharing the process's one interpreter."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from telo_abi.interpreter.bundles.settings import PYTHON
from telo_abi.tools.bundle.editable import write_editable
from telo_abi.tools.bundle.standalone import write_standalone
from tests.interpreter.building import HERE, call, ok, refusal_in, result_of
from tests.running import run

REAL = Path(sys._base_executable).resolve()
STDLIB = Path(sysconfig.get_path("stdlib"))
WHO = """
import telo_abi as telo
import util

@telo.controller
def who(inputs):
    return util.NAME
"""
PYTHON_HOST = """
import ctypes, gc, logging, signal, sys
sys.argv = [word.encode() for word in sys.argv[1:]]
before = signal.getsignal(signal.SIGINT), logging.root.handlers[:], logging.root.level
gc.disable()
frozen = gc.get_freeze_count()
host = ctypes.CDLL(sys.argv[0].decode())
host.main(len(sys.argv), (ctypes.c_char_p * (len(sys.argv) + 1))(*sys.argv))
assert before == (signal.getsignal(signal.SIGINT), logging.root.handlers, logging.root.level)
assert not gc.isenabled() and gc.get_freeze_count() <= frozen
"""


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    return write_standalone(
        HERE / "controllers.py", tmp_path_factory.mktemp("a") / "b", "telo-6", None
    )


@pytest.fixture(scope="module")
def library(steps, artifact):
    (path,) = steps("open", artifact, "pythons")
    return Path(path)


def copy_python(prefix, *parts):
    """The interpreter, and the named files, as a Python installed there."""
    for part in (REAL, *parts):
        target = prefix / part.relative_to(REAL.parents[1])
        target.parent.mkdir(parents=True, exist_ok=True)
        if part.is_dir():
            unused = shutil.ignore_patterns("test", "*-packages", "config-*", "__pycache__")
            shutil.copytree(part, target, ignore=unused)
        else:
            shutil.copy(part, target)
    return {"TELO_PYTHON": str(prefix / REAL.relative_to(REAL.parents[1]))}


def test_extension_modules_load_though_the_library_is_local(steps, artifact):
    assert steps("open", artifact, *call("extensions")) == [ok([True, 10])]


def test_this_builds_own_library_is_loaded_and_its_gil_stays_as_built(steps, artifact, library):
    (answer,) = steps("open", artifact, *call("interpreter"))
    assert library.name.startswith(f"libpython{PYTHON}.so")
    assert result_of(answer)["version"].split()[0] == sys.version.split()[0]
    assert result_of(answer)["gil"] is not PYTHON.endswith("t")


def test_an_unactivated_environment_is_used(steps, tmp_path):
    env = tmp_path / "my env"
    run(sys.executable, "-m", "venv", "--without-pip", env)
    (packages,) = env.glob("lib/*/site-packages")
    ours = sysconfig.get_path("purelib")
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})")
    (packages / "only_here.py").touch()
    bundle = ["bundle", HERE / "controllers.py", "-o", tmp_path / "bundle", "--editable"]
    artifact = run(env / "bin/python", "-m", "telo_abi.tools.cli", *bundle).stdout.strip()
    for name in ("python3", f"python{PYTHON}"):
        (tmp_path / name).symlink_to("/bin/false")
    for variables in ({}, {"PATH": str(tmp_path)}):
        script = [*call("locate", "only_here"), *call("interpreter")]
        located, about = steps("open", artifact, *script, env=variables)
        assert located == ok(str(packages / "only_here.py"))
        assert result_of(about)["prefix"] == str(env)


def test_a_moved_python_finds_its_own_library(steps, sealed, library, tmp_path):
    env = copy_python(tmp_path, library, STDLIB)
    about, loaded = steps("open", sealed, *call("interpreter"), "pythons", env=env)
    assert Path(result_of(about)["library"]).is_relative_to(tmp_path)
    assert Path(loaded).is_relative_to(tmp_path)


def test_a_static_python_is_not_paired_with_anothers_library(steps, sealed, tmp_path):
    env = copy_python(tmp_path)
    (answer,) = steps("open", sealed, "pythons", env=env)
    for part in (env["TELO_PYTHON"], f"{tmp_path}/lib/libpython{PYTHON}.so", "set TELO_PYTHON"):
        assert part in refusal_in(answer)


def test_a_broken_standard_library_fails_each_open_alike(steps, sealed, library, tmp_path):
    env = copy_python(tmp_path, library, STDLIB / "os.py")
    first, second = steps("open", sealed, "thread", 1024, "open", sealed, env=env)
    assert "would not start" in refusal_in(first)
    assert second == first


def test_two_bundles_opened_at_once_stay_apart(hosts, tmp_path):
    artifacts = []
    for name in ("first", "second"):
        (folder := tmp_path / name).mkdir()
        (folder / "controller.py").write_text(WHO)
        (folder / "util.py").write_text(f"NAME = {name!r}")
        artifacts.append(write_editable(folder / "controller.py", folder / "bundle"))
    answers = sorted(hosts.lines("open_at_once", *artifacts), key=lambda each: each[0])
    assert answers == [[0, ok("first")]] * 8 + [[1, ok("second")]] * 8


def test_a_host_that_is_python_is_joined_and_left_as_it_was(hosts, artifact):
    script = [hosts.path("steps", "-shared", "-fPIC"), "open", artifact]
    done = run(sys.executable, "-c", PYTHON_HOST, *script, *call("echo_async", "a"), "unload")
    assert done.stdout == '{"ok":{"result":"a"}}\n'


def test_another_embedders_python_is_joined(steps, sealed, library, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    script = ["embed", library, tmp_path / "bin/python", "open", sealed, *call("echo_async", "a")]
    assert steps(*script, "pythons") == [ok("a"), str(library)]


def test_a_second_version_of_a_package_is_refused_naming_both(steps, sealed, tmp_path):
    artifacts = []
    for version in ("1.0", "2.0"):
        shutil.copytree(sealed.parent, tmp_path / version)
        (tmp_path / version / f"lib/shared_dep-{version}.dist-info").mkdir()
        artifacts.append(tmp_path / version / sealed.name)
    script = ["open", artifacts[0], "open", artifacts[1], "open", artifacts[0], *call("echo", "a")]
    refused, answer = steps(*script)
    for part in ("shared_dep 1.0", "shared_dep 2.0", "framed carrier"):
        assert part in refusal_in(refused)
    assert answer == ok("a")
