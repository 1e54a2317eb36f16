"""bundle.conf, which says what a bundle holds. The loader reads the same file, in C."""

import os
import sys
from typing import NamedTuple

NAME = "bundle.conf"
FORMAT = "1"
PYTHON = "{}.{}{}".format(*sys.version_info[:2], "t" if "t" in sys.abiflags else "")


class Settings(NamedTuple):
    """Each path is absolute, or relative to the bundle."""

    abi: str
    python: str
    interpreter: str
    editable: bool
    runtime: str
    source: str
    sites: tuple[str, ...]

    def text(self) -> str:
        lines = [("format", FORMAT), *zip(self._fields[:-1], self[:-1], strict=True)]
        lines += [("site", each) for each in self.sites]
        values = [(key, str(v).lower() if isinstance(v, bool) else str(v)) for key, v in lines]
        for _, value in values:
            if value != value.strip(" \t") or "\n" in value or "\r" in value:
                raise ValueError(f"{value!r} has a line break, or ends in a space; rename it")
        return "".join(f"{key} = {value}\n" for key, value in values)


def read_settings(bundle: str) -> Settings:
    """Raises OSError, or ValueError with the cause."""
    with open(os.path.join(bundle, NAME), "rb") as file:
        lines = os.fsdecode(file.read().removeprefix(b"\xef\xbb\xbf")).split("\n")
    pairs = [[part.strip(" \t\r") for part in line.partition("=")[::2]] for line in lines]
    found: dict[str, str] = dict(pairs)
    if found.get("format") != FORMAT:
        raise ValueError(f"its format is {found.get('format')}, and this release reads {FORMAT}")
    for name in Settings._fields[:-1]:
        if not found.get(name):
            raise ValueError(f"it does not set `{name}`")
    return Settings(
        found["abi"],
        found["python"],
        found["interpreter"],
        found["editable"] == "true",
        found["runtime"],
        found["source"],
        tuple(value for key, value in pairs if key == "site"),
    )
