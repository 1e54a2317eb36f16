from pathlib import Path

import pytest

from telo_abi.tools.conformance.peer import Peer
from tests.runtime.laws.routes import ROUTES, kernel_on

SOURCE = Path(__file__).with_name("law_controllers.py")


@pytest.fixture(params=ROUTES)
def route(request):
    return request.param


@pytest.fixture
def kernel(route):
    with kernel_on(route) as made:
        yield made


@pytest.fixture
def peer(route):
    with Peer(route, SOURCE) as made:
        made.greet("s")
        yield made
