"""The real ways to reach a controller."""

from telo_abi.testing import Kernel
from telo_abi.tools.conformance.peer import ROUTES

__all__ = ["ROUTES", "kernel_on"]


def kernel_on(route):
    carrier, lend = ROUTES.get(route, (route, True))
    kernel = Kernel(carrier)
    kernel._options["lend"] = lend
    return kernel
