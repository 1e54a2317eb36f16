import pytest

from tests.interpreter.conftest import hosts, steps
from tests.tools.shipping.conftest import c_kernel, cli

__all__ = ["c_kernel", "cli", "hosts", "steps"]


@pytest.fixture(autouse=True)
def _builds_use_this_environments_setuptools(monkeypatch):
    """A fresh one for each build takes seconds. The test of each backend turns this off."""
    monkeypatch.setenv("UV_NO_BUILD_ISOLATION", "1")
