"""What can be checked of the platforms that are not here."""

import runpy
import sys
import sysconfig
from unittest import mock

import pytest

from tests.compiling import ROOT
from tests.running import run
from tests.wheels.conftest import ZIG

PYTHONS = ["cp311", "cp312", "cp313", "cp314", "cp314t", "cp315"]
ELF, MACH_O = b"\x7fELF", b"\xcf\xfa\xed\xfe"


def test_the_workflow_is_valid():
    assert (ROOT / "wheels.yml").samefile(ROOT / ".github/workflows/wheels.yml")
    assert run("actionlint", ROOT / "wheels.yml").stdout == ""


@pytest.mark.parametrize(
    ("platform", "tag", "architectures"),
    [("linux", "manylinux", ["x86_64", "aarch64"]), ("macos", "macosx", ["x86_64", "arm64"])],
)
def test_cibuildwheel_would_build_each_wheel(platform, tag, architectures):
    options = ["--platform", platform, "--archs", ",".join(architectures)]
    command = [sys.executable, "-m", "cibuildwheel", "--print-build-identifiers", *options]
    expected = {f"{python}-{tag}_{each}" for python in PYTHONS for each in architectures}
    assert set(run(*command, cwd=ROOT).stdout.split()) == expected


@pytest.mark.parametrize("target", ["aarch64-linux-gnu.2.28", "aarch64-macos", "x86_64-macos"])
def test_the_loaders_and_the_relay_cross_compile(target, tmp_path):
    with mock.patch("setuptools.setup"):
        programs = runpy.run_path(str(ROOT / "setup.py"))["NATIVE"]
    for name in ("loader-telo-6", "loader-telo-3", "telo-abi-relay"):
        flags = ["-Wall", "-Wextra", "-Werror", f"-I{sysconfig.get_path('include')}"]
        flags += ["-shared"] if name.startswith("loader") else []
        command = [ZIG, "cc", "-target", target, *flags, *programs[name], "-o", tmp_path / name]
        run(*command, cwd=ROOT, timeout=600)
        assert (tmp_path / name).read_bytes()[:4] == (MACH_O if "macos" in target else ELF)
