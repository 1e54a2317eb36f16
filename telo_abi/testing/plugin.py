"""The pytest plugin: the `kernel` fixture, and `--telo-carrier`."""

from collections.abc import Iterator
from typing import Any

import pytest

from telo_abi.testing.bindings import CARRIERS
from telo_abi.testing.kernel import Kernel


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("telo").addoption(
        "--telo-carrier",
        action="append",
        choices=CARRIERS,
        help="how the `kernel` fixture reaches controllers (default: direct); may be repeated",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    carriers = metafunc.config.getoption("--telo-carrier")
    if carriers and "_telo_carrier" in metafunc.fixturenames:
        metafunc.parametrize("_telo_carrier", list(dict.fromkeys(carriers)), indirect=True)


@pytest.fixture
def _telo_carrier(request: Any) -> str:
    return str(getattr(request, "param", "direct"))


@pytest.fixture
def kernel(_telo_carrier: str) -> Iterator[Kernel]:
    """A development kernel. Whatever the test leaves running is stopped afterwards."""
    with Kernel(_telo_carrier) as made:
        yield made
