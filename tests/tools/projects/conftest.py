from tests.interpreter.conftest import hosts, steps
from tests.tools.shipping.conftest import c_kernel, cli

__all__ = ["c_kernel", "cli", "hosts", "steps"]
