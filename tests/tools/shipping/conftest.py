import pytest
from click.testing import CliRunner

from telo_abi.tools.cli import main
from tests.compiling import KERNEL_SIDE, compile_c


@pytest.fixture(scope="session")
def host3(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("host3") / "host3", "tests/tools/shipping/host3.c")


@pytest.fixture(scope="session")
def c_kernel(tmp_path_factory):
    program = tmp_path_factory.mktemp("kernel") / "kernel"
    return compile_c(program, "examples/kernels/c/main.c", *KERNEL_SIDE)


@pytest.fixture(scope="session")
def cli():
    """The command line in this process, where an uncaught exception fails the test."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
