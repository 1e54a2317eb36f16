import pytest

from telo_abi.tools.bundle.editable import write_editable
from tests.carriers.abi.hosting import Host
from tests.compiling import ROOT, compile_c


@pytest.fixture(scope="session")
def host_program(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("host") / "host", "tests/carriers/abi/host.c")


@pytest.fixture(scope="session")
def artifact(tmp_path_factory):
    return write_editable(
        ROOT / "tests/carriers/abi/controllers.py", tmp_path_factory.mktemp("bundle")
    )


@pytest.fixture
def launch(host_program, artifact):
    hosts = []

    def launch(artifact=artifact, env=None):
        hosts.append(Host(host_program, artifact, env))
        return hosts[-1]

    yield launch
    assert [host.finish() for host in hosts] == [0] * len(hosts)


@pytest.fixture
def host(launch):
    host = launch()
    host.start()
    return host
