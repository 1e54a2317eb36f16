import pytest
from click.testing import CliRunner

from telo_abi.cli import main
from tests.shipping.support import compile_host


@pytest.fixture(scope="session")
def host3(tmp_path_factory):
    return compile_host("host3", tmp_path_factory.mktemp("host3"))


@pytest.fixture(scope="session")
def c_kernel(tmp_path_factory):
    return compile_host("kernel", tmp_path_factory.mktemp("kernel"))


@pytest.fixture(scope="session")
def cli():
    """The command line in this process, where an uncaught exception fails the test."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
