import os
from pathlib import Path

import pytest

from tests.tools.shipping.conftest import c_kernel, cli

__all__ = ["c_kernel", "cli"]


@pytest.fixture(scope="session")
def tools():
    """Where `make platforms` has put the other Pythons."""
    return Path(os.environ["TELO_TOOLS"])
