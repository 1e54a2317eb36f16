"""The files beside a single file that it imports, found without running it."""

import ast
from collections.abc import Iterator
from pathlib import Path

from telo_abi.runtime.loading.static_analysis import dotted_name, origins_in, parse

# Functions whose first argument, or whose argument of this name, names a module.
_IMPORTERS = {"import_module", "__import__", "find_spec", "files", "get_data", "resolve_name"}
_IMPORTERS |= {"read_text", "read_binary", "open_text", "open_binary", "path"}
_PARAMETERS = ("name", "package", "anchor")


def _imported_by(file: Path) -> Iterator[tuple[str, bool]]:
    """Each name, and whether files are read from it, so that it need hold no code."""
    origins = origins_in(tree := parse(file))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module, False
        elif isinstance(node, ast.Call):
            name = dotted_name(node, origins)
            if name[0] in ("importlib", "pkgutil") and name[-1] in _IMPORTERS:
                for each in [*node.args, *(k.value for k in node.keywords if k.arg in _PARAMETERS)]:
                    # Of f"plugins.{name}", the literal start names the package.
                    start = (
                        each.values[0] if isinstance(each, ast.JoinedStr) and each.values else each
                    )
                    if isinstance(start, ast.Constant) and isinstance(start.value, str):
                        yield start.value, "resources" in name and each not in node.args[1:]


def with_neighbours(file: Path) -> list[Path]:
    """The file, and the modules and packages beside it that it imports, however indirectly."""
    found = [file]
    for path in found:
        for each in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            for dotted, is_read in sorted(set(_imported_by(each))):
                name = dotted.replace(":", ".").partition(".")[0]
                if not name.isidentifier() or name == "telo_abi":
                    continue
                for beside in (file.parent / f"{name}.py", file.parent / name):
                    inside = "*" if is_read else "*.py"
                    is_there = beside.is_file() if beside.suffix else any(beside.rglob(inside))
                    if is_there and beside not in found:
                        found.append(beside)
    return found
