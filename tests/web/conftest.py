import pytest

from telo_abi.testing import Kernel


@pytest.fixture(scope="module", params=["direct", "framed", "abi"])
def shared_kernel(request):
    with Kernel(request.param) as made:
        yield made


@pytest.fixture
def kernel(shared_kernel):
    """One for each module and carrier, since importing a framework is most of a test's cost."""
    for seen in ("logs", "events", "spans", "reverted"):
        getattr(shared_kernel, seen).clear()
    shared_kernel.fail_at_effect = None
    yield shared_kernel
    shared_kernel.assert_clean()
