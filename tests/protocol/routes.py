"""The real ways to reach a controller."""

from telo_abi.conformance.peer import ROUTES
from telo_abi.testing import Kernel

__all__ = ["ROUTES", "kernel_on"]


def kernel_on(route):
    carrier, lend = ROUTES.get(route, (route, True))
    kernel = Kernel(carrier)
    kernel._options["lend"] = lend
    return kernel
