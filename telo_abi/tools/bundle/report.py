"""What an author needs to know of new bundles: what they hold and need, and telo.yaml's lines."""

import glob
import json
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from telo_abi.tools.bundle import carried_python
from telo_abi.tools.bundle.bridge import node_candidate
from telo_abi.tools.bundle.contents import Selection
from telo_abi.tools.bundle.publishing import is_dropped, pattern_for
from telo_abi.tools.bundle.standalone import Bundle
from telo_abi.tools.bundle.targets import this_machine

_MOST_LISTED = 20


def platform_axes() -> dict[str, str]:
    """This machine's, in Go's names, as a PURL's selector has them."""
    return this_machine().axes


def purl_for(artifact: str, abi: str, axes: dict[str, str] | None = None) -> str:
    """`artifact` is relative to telo.yaml. The rest of its folder ships in the same layer."""
    siblings = quote(pattern_for(os.path.dirname(artifact)), safe="/*")
    members = {"path": quote(artifact), **(axes or platform_axes()), "abi": abi}
    query = "&".join(f"{key}={each}" for key, each in members.items())
    return f"pkg:telo/local/dylib?{query}&siblings={siblings}"


def _size(folder: Path) -> str:
    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    return f"{len(sizes):,} files, {sum(sizes) / 1e6:.1f} MB"


def _left_out(selection: Selection) -> Iterator[str]:
    listed = set(selection.ignored)
    others = [it for it in selection.withheld if listed.isdisjoint([it, *it.parents])]
    if not (paths := [*selection.ignored, *others]):
        return
    names = [f"{it}/" if (selection.folder / it).is_dir() else str(it) for it in paths]
    yield f"Left out of {selection.folder}, because git ignores them:"
    yield from (f"  {it if it.isprintable() else ascii(it)}" for it in names[:_MOST_LISTED])
    if len(names) > _MOST_LISTED:
        yield f"  and {len(names) - _MOST_LISTED:,} more"
    patterns = [glob.escape(it if it[:3] == "../" else f"/{it}") for it in names[:_MOST_LISTED]]
    yield "To ship any of them, keep it in this line, under [tool.telo]:"
    yield f"  include = {json.dumps([*selection.include, *patterns], ensure_ascii=False)}"


def _needs(made: Bundle) -> str:
    target, needs = made.target, made.needs
    parts = [f"{target.os}/{target.arch}"]
    if needs.floor:
        system = "macOS" if target.os == "darwin" else "glibc"
        parts.append(f"{system} {'.'.join(map(str, needs.floor))} or later (for {needs.set_by})")
    carried = made.folder / carried_python.FOLDER
    parts += [] if carried.exists() else [f"CPython {target.python}"]
    parts += [f"the system's {', '.join(sorted(needs.libraries))}"] if needs.libraries else []
    carries = f" It carries CPython {target.python}: {_size(carried)}." if carried.exists() else ""
    return f"It needs {'; '.join(parts)}.{carries}"


def describe(made: Bundle) -> str:
    """What one bundle holds, and what it needs of its target."""
    lines = [f"Bundled {_size(made.folder)}, in {made.folder}.", _needs(made)]
    lines += [line for each in made.selections for line in _left_out(each)]
    return "\n".join([*lines, *made.notes])


def manifest_lines(
    bundles: list[Bundle], source: Path, output: Path, abi: str, native: bool
) -> str:
    """`output` holds all the bundles. `native` asks for the candidates of telo-6's C ABI too."""
    beside = source if source.is_dir() else source.parent
    manifests = [each / "telo.yaml" for each in (*output.parents, beside)]
    manifest = next(filter(Path.is_file, manifests), Path.cwd() / "telo.yaml")
    lines = []
    root = manifest.parent if output.is_relative_to(manifest.parent) else output.parent
    if root != manifest.parent:
        lines.append(f"Move it to ./{output.name}, beside telo.yaml.")
    folders = [f"./{each.folder.relative_to(root)}" for each in bundles]
    if is_dropped(f"{folders[0]}/"):
        lines.append(f"`telo publish` drops all of {folders[0]}; to publish, use another folder.")
    libraries = [
        purl_for(f"{folder}/{each.target.artifact}", abi, each.target.axes)
        for folder, each in zip(folders, bundles, strict=True)
    ]

    def listing(heading: str, key: str, items: list[str]) -> None:
        # A JSON string is a YAML string, whatever it holds.
        lines.extend(
            [heading, f"{key}:", *(f"  - {json.dumps(each, ensure_ascii=False)}" for each in items)]
        )

    names = bundles[0].controllers if abi == "telo-6" else []
    for name in names:
        candidates = [
            node_candidate(folder, name, each.target.axes if each.target.wheels_only else None)
            for folder, each in zip(folders, bundles, strict=True)
        ]
        heading = f"In the Telo.Definition that {name} serves:"
        listing(heading, "controllers", (libraries if native else []) + candidates)
    if abi != "telo-6":
        listing(
            "In the Telo.Definition of each kind, for the Rust kernel:", "controllers", libraries
        )
    elif not names:
        lines.append(
            f"No definition in {source.name} is marked with @telo.controller or @telo.function,"
            " so the Node kernel will find no controller in this bundle."
        )
        if native:
            listing("In the Telo.Definition of each kind:", "controllers", libraries)
    listing("In the Telo.Library:", "files", list(map(pattern_for, folders)))
    return "\n".join(lines)
