"""The development kernel: the protocol's other end, in Python, for testing controllers."""

from telo_abi.testing.applications import Application
from telo_abi.testing.children import ChildRun
from telo_abi.testing.kernel import Kernel
from telo_abi.testing.resources import Invocation, Resource
from telo_abi.testing.standins import Stub

__all__ = ["Application", "ChildRun", "Invocation", "Kernel", "Resource", "Stub"]
