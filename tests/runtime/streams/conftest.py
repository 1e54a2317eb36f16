import pytest

from telo_abi.testing import Kernel

CARRIERS = ["direct", "framed", "abi"]


@pytest.fixture(scope="module", params=CARRIERS)
def shared_kernel(request):
    with Kernel(request.param) as kernel:
        yield kernel


@pytest.fixture
def extended(shared_kernel):
    """A kernel with the extension, on each carrier. Every test must leave it with no channel."""
    credit = shared_kernel.credit
    yield shared_kernel
    shared_kernel.credit = credit
    shared_kernel.assert_clean()


@pytest.fixture
def plain():
    """A kernel that speaks generation 6 alone."""
    with Kernel() as kernel:
        kernel.extension = False
        yield kernel


@pytest.fixture(params=[True, False], ids=["extended", "plain"])
def either(request):
    with Kernel() as kernel:
        kernel.extension = request.param
        yield kernel
