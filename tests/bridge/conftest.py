import pytest

from telo_abi.tools.bundle.editable import write_editable
from tests.bridge.support import CONTROLLERS, give_sdk

# `make bridge` names the first, and `make bridge-telo` the second.
collect_ignore = ["slow", "real", "tools"]


@pytest.fixture
def bundle(tmp_path):
    """Editable, and in a folder whose name needs escaping in a URL."""
    return give_sdk(write_editable(CONTROLLERS, tmp_path / "my bundle #1 é%41").parent)
