from tests.embedding.conftest import hosts, steps
from tests.shipping.conftest import c_kernel, cli

__all__ = ["c_kernel", "cli", "hosts", "steps"]
