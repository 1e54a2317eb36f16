"""What can be checked of the platforms that are not here."""

import runpy
import sys
import sysconfig
from unittest import mock

import pytest

from tests.compiling import ROOT
from tests.running import run
from tests.tools.wheels.conftest import ZIG

PYTHONS = ["cp311", "cp312", "cp313", "cp314", "cp314t", "cp315"]
MACOS = ["aarch64-macos", "x86_64-macos"]
UNOPTIMISED = ["-O0", "-g0", "-fno-sanitize=undefined"]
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


@pytest.fixture
def build(monkeypatch):
    """The names that setup.py defines, and the arguments that it gives `setup`."""
    monkeypatch.chdir(ROOT)
    with mock.patch("setuptools.setup") as setup:
        return runpy.run_path("setup.py"), setup.call_args.kwargs


def cross_compile(target, output, *arguments):
    flags = ["-Wall", "-Wextra", "-Werror", f"-I{sysconfig.get_path('include')}", *arguments]
    # Nothing is run, so nothing need be optimised.
    run(ZIG, "cc", "-target", target, *flags, *UNOPTIMISED, "-o", output, cwd=ROOT, timeout=600)
    assert output.read_bytes()[:4] == (MACH_O if "macos" in target else ELF)


@pytest.mark.parametrize("target", ["aarch64-linux-gnu.2.28", *MACOS])
def test_the_loaders_and_the_relay_cross_compile(build, target, tmp_path):
    for name in ("loader-telo-6", "loader-telo-3", "telo-abi-relay"):
        flags = ["-shared"] if name.startswith("loader") else []
        cross_compile(target, tmp_path / name, *flags, *build[0]["NATIVE"][name])


@pytest.mark.parametrize("target", MACOS)
def test_the_extensions_compile_for_macos(build, target, tmp_path):
    script, _, variable = build[1]["cffi_modules"][0].partition(":")
    ffi = runpy.run_path(script)[variable]
    carrier = ffi.distutils_extension(str(tmp_path), verbose=False)
    for extension in [carrier, *build[1]["ext_modules"]]:
        generated = extension is not carrier and not extension.sources[0].startswith("csrc/")
        if generated and target != MACOS[0]:
            continue  # Cython's C is large, and the same for both.
        output = tmp_path / f"{extension.name}.so"
        flags = [*extension.extra_compile_args, *(f"-I{each}" for each in extension.include_dirs)]
        flags += ["-shared", "-undefined", "dynamic_lookup", *(["-w"] if generated else [])]
        cross_compile(target, output, *flags, *extension.sources)
        assert f"_PyInit_{extension.name.rpartition('.')[2]}".encode() in output.read_bytes()
