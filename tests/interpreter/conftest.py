import functools

import pytest

from telo_abi.tools.bundle.editable import write_editable
from tests.interpreter.building import HERE, Hosts


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    return Hosts(tmp_path_factory.mktemp("hosts"))


@pytest.fixture(scope="session")
def steps(hosts):
    """Runs hosts/steps.c, and returns what it printed."""
    return functools.partial(hosts.lines, "steps")


@pytest.fixture(scope="session")
def artifact(tmp_path_factory):
    return write_editable(HERE / "controllers.py", tmp_path_factory.mktemp("bundle") / "bundle")
