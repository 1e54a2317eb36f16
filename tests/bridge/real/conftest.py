"""These run under the real kernel that TELO_CLI names. TELO_MODULES holds its standard modules."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def _a_real_kernel():
    if not os.environ.get("TELO_CLI"):
        pytest.skip("TELO_CLI names no `telo` command")
