"""`--with-python`, with conda-forge's build of this Python, which can be moved as uv's can."""

import os
import platform
import shutil
import tempfile
from pathlib import Path

import pytest

from telo_abi.interpreter.bundles.settings import PYTHON
from tests.running import run
from tests.tools.projects.support import project, published, result_of, through_the_bridge
from tests.tools.shipping.support import telo_py, write_files

WHOLE = """
    import bz2, ctypes, lzma, multiprocessing, os, sqlite3, ssl, subprocess, sys, uuid, zlib
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(os.getpid)
    script = "import shop, six, ssl, os; print(os.path.realpath(ssl.__file__))"
    child = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    mapped = {line.split(None, 5)[-1].strip() for line in open("/proc/self/maps")}
    ours = [it for it in mapped if any(name in it for name in ("python", "ssl", "ffi", "sqlite"))]
    return [child, os.__file__, *ours]
"""


@pytest.fixture(scope="module")
def made(cli, tools, tmp_path_factory):
    """With the default source, which is a folder that uv manages."""
    folder = write_files(tmp_path_factory.mktemp("carried"), project(WHOLE, ["six"]))
    (folder / "managed").mkdir()
    name = f"cpython-{PYTHON}.9-linux-{platform.machine()}-gnu"
    (folder / "managed" / name).symlink_to(tools / f"movable-{PYTHON}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UV_PYTHON_INSTALL_DIR", str(folder / "managed"))
        report = cli("bundle", folder / "app", "-o", folder / "out", "--with-python").stderr
    assert f"It carries CPython {PYTHON}: " in report
    return folder / "out"


@pytest.mark.parametrize("writable", [True, False])
def test_it_runs_on_its_own_python_after_publishing(made, c_kernel, writable):
    if not writable and os.geteuid() != 0:
        pytest.skip("only root can run the kernel as another user")
    # Not pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        bundle = published(made, folder / "moved here")
        options = {"env": {"XDG_CACHE_HOME": name}, "user": None if writable else 65534}
        used = result_of(shutil.copy(c_kernel, folder), bundle, **options)
        assert any("libssl" in each for each in used)
        assert [each for each in used if not each.startswith(f"{bundle}/")] == []


def test_the_bridge_starts_its_own_python_after_publishing(made, tmp_path):
    used = through_the_bridge(bundle := published(made, tmp_path / "moved here"))
    assert any("libssl" in each for each in used)
    assert [each for each in used if not each.startswith(f"{bundle}/")] == []


def test_a_python_that_cannot_be_moved_is_refused(cli, tools, tmp_path):
    write_files(tmp_path, project("return 1") | {"main.c": "int main(void) { return 0; }"})
    prefix = write_files(tmp_path / "fixed", {f"lib/python{PYTHON}/os.py": "", "bin/a": ""})
    library = shutil.copy(
        tools / f"movable-{PYTHON}" / f"lib/libpython{PYTHON}.so.1.0", prefix / "lib"
    )
    linking = ["-Wl,--no-as-needed,--allow-shlib-undefined", library, f"-Wl,-rpath,{prefix}/lib"]
    run("cc", "main.c", *linking, "-o", prefix / f"bin/python{PYTHON}", cwd=tmp_path)
    arguments = ["bundle", tmp_path / "app", "-o", tmp_path / "out", "--with-python", prefix]
    assert "cannot be moved" in cli(*arguments, status=1).stderr


def test_a_cffi_that_needs_this_machine_is_not_shipped(c_kernel, tools, tmp_path):
    """conda's links a libffi that is in the environment alone."""
    (theirs,) = tools.glob(f"movable-{PYTHON}/lib/python{PYTHON}/site-packages/_cffi_backend.*")
    assert "libffi" in run("readelf", "-d", theirs).stdout
    (tmp_path / "path").mkdir()
    for each in theirs.parent.glob("*cffi*"):
        (tmp_path / "path" / each.name).symlink_to(each)
    write_files(tmp_path, project("return True"))
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "path")}
    telo_py("bundle", tmp_path / "app", "-o", tmp_path / "out", env=env)
    (shipped,) = tmp_path.glob("out/lib/_cffi_backend.*")
    assert "libffi" not in run("readelf", "-d", shipped).stdout
    assert result_of(c_kernel, tmp_path / "out") is True
