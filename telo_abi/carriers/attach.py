"""What a loader calls to bring its bundle into the process's one interpreter.

Loaders call it one at a time. `attach_1` is private but frozen: a loader outlives an upgrade.
"""

import os

from telo_abi.carriers import attached
from telo_abi.interpreter.bundles.environment import activate
from telo_abi.interpreter.bundles.package_versions import Refused, check_versions
from telo_abi.interpreter.bundles.settings import NAME, read_settings
from telo_abi.interpreter.startup import adopt


def attach_1(bundle: str, guest: bool) -> int:
    """The address of the runtime's table. A `guest` is in an interpreter that the host started."""
    try:
        settings = read_settings(bundle)
    except (OSError, ValueError) as error:
        raise Refused(
            f"cannot use {os.path.join(bundle, NAME)}: {error}. Make it again with `telo-py bundle`"
        ) from None
    sites = [os.path.join(bundle, each) for each in settings.sites]
    check_versions(bundle, sites)
    if not attached.SOURCES and not guest:
        adopt()
    attached.is_guest = guest
    activate(bundle, settings, guest)
    from telo_abi.carriers import abi

    attached.SOURCES[bundle] = os.path.join(bundle, settings.source)
    return abi.runtime_address()
