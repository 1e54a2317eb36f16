"""A bundle's way into the Node kernel: the bridge, and the module that a manifest names."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from telo_abi.tools.bundle.message_table import message_table
from telo_abi.tools.bundle.publishing import pattern_for

_SOURCES = Path(__file__).resolve().parents[2] / "bridge"
MODULE = "controller.mjs"
# What this adds to a bundle's folder. The Node kernel itself leaves `node_modules` there.
BRIDGE_ENTRIES = frozenset({MODULE, "bridge", "node_modules"})


def write_bridge(folder: Path, names: Iterable[str]) -> None:
    """Give the bundle in `folder` one JavaScript export for each controller, under its own name."""
    for source in sorted([*_SOURCES.rglob("*.mjs"), _SOURCES / "samples.yaml"]):
        copy = folder / "bridge" / source.relative_to(_SOURCES)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    (folder / "bridge/wire/messages.json").write_text(message_table(), encoding="ascii")
    lines = [
        "// Written by `telo-py bundle`.",
        'import { openBundle } from "./bridge/index.mjs";',
        "",
        "const bundle = openBundle(import.meta.url);",
    ]
    # A name may hold anything, so it appears only as a string literal.
    for number, literal in enumerate(map(json.dumps, sorted(set(names)))):
        lines.append(f"const controller{number} = bundle.controller({literal});")
        lines.append(f"export {{ controller{number} as {literal} }};")
    (folder / MODULE).write_text("\n".join([*lines, ""]), encoding="ascii")


def node_candidate(bundle: str, name: str, axes: dict[str, str] | None = None) -> str:
    """The `controllers:` entry by which the Node kernel finds the controller `name`.

    `bundle` is the folder as telo.yaml sees it, such as `./native/greeter`. With `axes` (`os`,
    `arch` and `libc`) the entry is for that platform alone, and the folder ships in its layer.
    """
    members = {"path": quote(f"{bundle}/{MODULE}")}
    if axes:
        members |= {**axes, "siblings": quote(pattern_for(bundle), safe="/*")}
    query = "&".join(f"{key}={each}" for key, each in members.items())
    return f"pkg:telo/local/js?{query}#{quote(name, safe='')}"
