"""Attaching a bundle to release 0.1.0's runtime, in a process that opened one of its bundles first.

The loader adds this folder to that runtime's `telo_abi.carriers`, whose own modules stay in use.
"""

import os
import sys

import telo_abi
from telo_abi.carriers import attach
from telo_abi.interpreter.environment import activate, warn
from telo_abi.interpreter.package_versions import check_versions
from telo_abi.interpreter.settings import read_settings


def attach_1(bundle: str, guest: bool) -> int:
    """That runtime's own `attach_1`, and then what it lacks."""
    # Its check would refuse the bundle for carrying a later runtime.
    vars(attach)["_check_versions"] = check_versions
    address = attach.attach_1(bundle, guest)
    settings = read_settings(bundle)
    if not settings.editable:
        # `activate` puts them back, or a likeness of them whose programs can run.
        added = {os.path.join(bundle, each) for each in settings.sites}
        sys.path[:] = [each for each in sys.path if each not in added]
    activate(bundle, settings, guest)
    warn(
        f"{bundle} is served by the older runtime in {telo_abi.__path__[0]}, which was opened first"
        " and lacks what has been added since. Make that bundle again with `telo-py bundle`."
    )
    return address
