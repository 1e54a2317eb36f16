"""What a loader calls to bring its bundle into the process's one interpreter.

Loaders call it one at a time. `attach_1` is private but frozen: a loader outlives an upgrade.
"""

import os
import site
import sys
import threading
from collections.abc import Iterable

from telo_abi.carriers.settings import NAME, read_settings
from telo_abi.carriers.signals import unblock_signals_in_children

OUR_STACK = 16 * 1024 * 1024

# The SOURCE of each attached bundle.
SOURCES: dict[str, str] = {}
is_guest = False


class Refused(Exception):
    def __init__(self, account: str) -> None:
        super().__init__(account)
        self.account = account


def attach_1(bundle: str, guest: bool) -> int:
    """The address of the runtime's table. A `guest` is in an interpreter that the host started."""
    global is_guest
    try:
        settings = read_settings(bundle)
    except (OSError, ValueError) as error:
        raise Refused(
            f"cannot use {os.path.join(bundle, NAME)}: {error}. Make it again with `telo-py bundle`"
        ) from None
    sites = [os.path.join(bundle, each) for each in settings.sites]
    _check_versions(bundle, sites)
    if not SOURCES and not guest:
        threading.stack_size(OUR_STACK)
        unblock_signals_in_children()
        site.setquit()
    is_guest = guest
    # Last, so that nothing the host or an earlier bundle imports can change.
    for folder in (*sites, os.path.join(bundle, settings.runtime)):
        if folder not in sys.path:
            site.addsitedir(folder)
    from telo_abi.carriers import abi

    SOURCES[bundle] = os.path.join(bundle, settings.source)
    return abi.runtime_address()


def _distributions(folders: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Each name's version and folder, for the one that an import would find first."""
    found: dict[str, tuple[str, str]] = {}
    for folder in filter(os.path.isdir, folders):
        for entry in os.listdir(folder):
            if entry.endswith(".dist-info"):
                name, _, version = entry.removesuffix(".dist-info").partition("-")
                found.setdefault(name.lower().replace(".", "_"), (version, folder))
    return found


def _check_versions(bundle: str, sites: list[str]) -> None:
    present = _distributions(sys.path)
    for name, (version, _) in _distributions(sites).items():
        other, folder = present.get(name, (version, ""))
        # An environment's installers are in it, but no controller asked for them.
        if other != version and name not in ("pip", "setuptools", "wheel", "uv"):
            raise Refused(
                f"the bundle {bundle} has {name} {version}, and this process already has {name}"
                f" {other}, from {folder}. One interpreter holds one version of a package: bundle"
                " both with the same one, or serve this bundle on the framed carrier, with"
                " `telo-py host`."
            )
