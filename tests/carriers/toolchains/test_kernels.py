"""The header, from Go, Rust and C++."""

import json
import os

import pytest

from telo_abi.tools.bundle.editable import write_editable
from tests.compiling import ROOT
from tests.interpreter.building import HERE, ok
from tests.running import run


@pytest.fixture(scope="module", params=["go", "rust"])
def kernel_program(request, tmp_path_factory):
    source, folder = ROOT / "examples/kernels" / request.param, tmp_path_factory.mktemp("kernel")
    if request.param == "go":
        env = {**os.environ, "CGO_ENABLED": "1"}
        run("go", "build", "-buildvcs=false", "-o", folder / "kernel", cwd=source, env=env)
        return folder / "kernel"
    run("cargo", "build", "--offline", "--target-dir", folder, cwd=source)
    return folder / "debug/kernel"


@pytest.mark.parametrize("name", ["half_fail", "half_fail_async"])
def test_each_of_64_calls_sees_its_own_outcome(kernel_program, name, tmp_path):
    artifact = write_editable(HERE / "controllers.py", tmp_path / "bundle")
    lines = run(kernel_program, artifact, name, *range(64)).stdout.splitlines()
    assert list(map(json.loads, lines)) == [
        {"error": {"code": "ERR_ODD", "message": f"{number} is odd"}} if number % 2 else ok(number)
        for number in range(64)
    ]


def test_the_header_compiles_as_cpp17():
    flags = ["-std=c++17", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    assert run("c++", *flags, f"-I{ROOT}/include", "-xc++", HERE / "hosts/frozen.c").stderr == ""
