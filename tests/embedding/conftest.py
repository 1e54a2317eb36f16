import functools
import os

import pytest

from telo_abi.bundle.editable import write_editable
from tests.embedding.building import HERE, Hosts

# These need other Pythons, Go, Rust or an instrumented build: see mk/native.mk.
collect_ignore = [
    name
    for name, variable in [
        ("test_other_pythons.py", "TELO_TEST_PYTHONS"),
        ("test_example_kernels.py", "TELO_TEST_KERNELS"),
        ("test_instrumented.py", "TELO_TEST_SANITIZERS"),
    ]
    if not os.environ.get(variable)
]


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
