import pytest

from tests.runtime.laws.routes import ROUTES, kernel_on
from tests.runtime.stopping.stage import Stage


@pytest.fixture(params=["direct", *ROUTES])
def route(request):
    return request.param


@pytest.fixture(scope="session")
def _idle_stages():
    """Starting a process costs more than most tests, so each route's is used again."""
    stages = {}
    yield stages
    for stage in stages.values():
        stage.kernel.close()


@pytest.fixture
def stage(route, _idle_stages):
    """Whatever a test does, it must leave nothing live on either side."""
    stage = _idle_stages.pop(route, None) or Stage(kernel_on(route))
    try:
        yield stage
        stage.clear()
    except BaseException:
        stage.kernel.close()
        raise
    _idle_stages[route] = stage
