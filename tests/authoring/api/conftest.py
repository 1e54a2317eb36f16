import pytest

from telo_abi.testing import Kernel


@pytest.fixture(params=["direct", "framed", "abi"])
def kernel(request):
    with Kernel(request.param) as made:
        yield made
