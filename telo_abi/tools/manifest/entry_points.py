"""Controllers that a project marks and does not list, found without running its code."""

import ast
import json
from contextlib import suppress
from pathlib import Path

from telo_abi.runtime.loading.static_analysis import entry_points_of, marked_in
from telo_abi.tools.bundle.contents import Selection
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.project import Project

_TABLE = '[project.entry-points."telo.controllers"]'


def _module_of(file: Path) -> str:
    parts = file.with_suffix("").parts
    return ".".join(parts[parts[0] == "src" :]).removesuffix(".__init__")


def unlisted(source: Path) -> list[str]:
    """A sentence for each, with the line to add. A fault in a file is left to its import."""
    if not (source / "pyproject.toml").is_file():
        return []
    files: list[Path] = []
    with suppress(BundleError, OSError):
        files = Selection(source, Project(source), ()).files
    targets = entry_points_of(source / "pyproject.toml").values()
    # A package may offer a controller that one of its modules defines, so only names are compared.
    used = {str(each).rpartition(":")[2].strip() for each in targets}
    marked = []
    for file in files:
        module = _module_of(file)
        if file.suffix != ".py" or not all(map(str.isidentifier, module.split("."))):
            continue
        with suppress(SyntaxError, ValueError, OSError):
            tree = ast.parse((source / file).read_bytes())
            marked += [(name, module) for name in marked_in(tree)]
            classes = (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
            # A base class is marked so that others inherit its limits.
            used |= {ast.unparse(it).rpartition(".")[2] for each in classes for it in each.bases}
    return [
        f"{name} is marked as a controller, but has no entry point, so no kernel can find it. Add"
        f" this line to pyproject.toml, under {_TABLE}:\n"
        f"  {name if name.isascii() else json.dumps(name, ensure_ascii=False)}"
        f' = "{module}:{name}"'
        for name, module in marked
        if name not in used
    ]
