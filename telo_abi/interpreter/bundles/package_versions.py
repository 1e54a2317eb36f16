"""Refusing a bundle whose packages the process already has in another version."""

import os
import sys
from collections.abc import Iterable


class Refused(Exception):
    """Loaders of every release show its `account` as it is."""

    def __init__(self, account: str) -> None:
        super().__init__(account)
        self.account = account


def _distributions(folders: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Each name's version and folder, for the one that an import would find first."""
    found: dict[str, tuple[str, str]] = {}
    for folder in filter(os.path.isdir, folders):
        for entry in os.listdir(folder):
            if entry.endswith(".dist-info"):
                name, _, version = entry.removesuffix(".dist-info").partition("-")
                found.setdefault(name.lower().replace(".", "_"), (version, folder))
    return found


def check_versions(bundle: str, sites: list[str]) -> None:
    present = _distributions(sys.path)
    brought = _distributions(sites)
    # No controller asked for an environment's installers, and the first runtime serves them all.
    # The runtime's own cffi is told from an author's by having no parser.
    unasked = {"pip", "setuptools", "wheel", "uv", "telo_abi"}
    unasked |= set() if "pycparser" in brought else {"cffi"}
    for name, (version, _) in brought.items():
        other, folder = present.get(name, (version, ""))
        if other != version and name not in unasked:
            raise Refused(
                f"the bundle {bundle} has {name} {version}, and this process already has {name}"
                f" {other}, from {folder}. One interpreter holds one version of a package: bundle"
                " both with the same one, or serve this bundle on the framed carrier, with"
                " `telo-py host`."
            )
