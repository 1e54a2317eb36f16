from tests.compiling import ROOT
from tests.interpreter.building import HERE
from tests.running import run


def test_the_header_is_c11_and_has_its_frozen_layout():
    flags = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    assert run("cc", *flags, f"-I{ROOT}/include", HERE / "hosts/frozen.c").stderr == ""
