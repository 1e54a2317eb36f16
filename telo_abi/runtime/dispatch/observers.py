"""Whether anything is to observe a resource's calls."""

import sys

from telo_abi.runtime.concurrency.scopes import Observer
from telo_abi.runtime.dispatch.instances import Instance


def observer_for(instance: Instance) -> Observer | None:
    """Asked after the constructor, and again after each `init` and `run` until there is one."""
    if "opentelemetry.context" not in sys.modules:
        return None
    from telo_abi.runtime.telemetry import Telemetry

    return Telemetry(instance.handle["ref"]["kind"], instance.handle["ref"]["name"])
