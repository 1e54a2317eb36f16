"""The package as users get it, outside the checkout."""

import json
import os
import shutil
import sys
import zipfile

from tests.compiling import ROOT
from tests.running import run
from tests.tools.shipping.support import play

NUMPY = """
# /// script
# dependencies = ["numpy"]
# ///
import numpy
import telo_abi as telo

@telo.controller
def total(inputs):
    return [float(numpy.sum(inputs)), numpy.__file__]
"""


def install(folder, requirement):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "-q", "--no-compile", requirement, "pytest", cwd=folder, timeout=600)
    return folder / "bin"


def test_new_pytest_bundle_and_run(wheel, tmp_path):
    tools = install(tmp_path / "env", wheel)
    project = tmp_path / "greeter"
    # Nothing else is on PATH, so there is no compiler.
    options = {"env": {"PATH": str(tools), "HOME": str(tmp_path)}, "cwd": project}
    run(tools / "telo-py", "new", project, env=options["env"])
    assert (
        "2 passed" in run("pytest", "--telo-carrier=abi", "--telo-carrier=framed", **options).stdout
    )
    run("telo-py", "bundle", ".", "-o", "native/here", **options)
    for source in (".", "native/here"):
        done = run("telo-py", "run", source, "--input", '{"name": "Ada"}', **options)
        assert json.loads(done.stdout) == {"message": "Hello, Ada!"}
    assert f"{tmp_path}/env/" in run("telo-py", "doctor", **options).stdout


def test_a_numpy_bundle_outlives_its_build(wheel, tmp_path, c_kernel, host3):
    built = tmp_path / "built"
    tools = install(built / "env", wheel)
    said = run(tools / "python", ROOT / "tests/tools/wheels/open_a_bundle.py", cwd=built).stdout
    assert "a native host opened the bundle" in said
    (built / "total.py").write_text(NUMPY)
    for abi in ("telo-6", "telo-3"):
        arguments = ["bundle", "total.py", "-o", abi, "--abi", abi]
        run(tools / "telo-py", *arguments, cwd=built, timeout=600)
        (built / abi).rename(tmp_path / abi)
    shutil.rmtree(built)

    six = run(c_kernel, tmp_path / "telo-6/controller.so", "total", "[1,2.5]", env={}).stdout
    assert json.loads(six) == [3.5, f"{tmp_path}/telo-6/lib/numpy/__init__.py"]
    manifest = {"kind": "Sums.Total", "metadata": {"name": "total"}}
    steps = ["create", manifest, "invoke", [1, 2.5], "destroy"]
    outcomes, _ = play(host3, tmp_path / "telo-3/controller.so", *steps, env={})
    assert outcomes[-2] == {"ok": [3.5, f"{tmp_path}/telo-3/lib/numpy/__init__.py"]}


def test_the_repaired_loaders_name_no_python_and_export_only_their_entries(wheel, tmp_path):
    assert "manylinux_2_28" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    native = tmp_path / "telo_abi/_native"
    assert (native / "telo_abi.h").read_bytes() == (ROOT / "include/telo_abi.h").read_bytes()
    for name in ("loader-telo-6", "loader-telo-3", "telo-abi-relay"):
        assert "libpython" not in run("readelf", "-d", native / name).stdout
    # Bundling renames a telo-3 loader's spare entries after the controllers.
    for name, spares in (("loader-telo-6", 0), ("loader-telo-3", 64)):
        symbols = run("nm", "-Dj", "--defined-only", native / name, env=os.environ).stdout
        default, *others = symbols.split()
        assert default == "telo_controller__default"
        assert [each[:22] for each in others] == ["telo_controller__spare"] * spares
