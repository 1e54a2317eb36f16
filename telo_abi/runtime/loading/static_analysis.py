"""Which controllers a source has, found without running it.

Its dependencies need not be installed here, and may be for another platform.
"""

import ast
from collections.abc import Iterator
from pathlib import Path

from telo_abi.runtime.loading.sources import SourceError, load_source, read_entry_points

MANIFEST = "telo.yaml"
_MARKS = ("asgi", "sink", "tools", "controller", "function")


class InvalidPython(SourceError):
    """A file of the source cannot be parsed."""


def parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), str(file))
    except (SyntaxError, ValueError) as error:
        raise InvalidPython(f"{file} is not valid Python: {error}") from None


def origins_in(tree: ast.Module) -> dict[str, str]:
    """The dotted name that each imported name stands for."""
    origins = {"__import__": "importlib.__import__"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            origins |= {each.asname: each.name for each in node.names if each.asname}
        elif isinstance(node, ast.ImportFrom):
            origins |= {it.asname or it.name: f"{node.module}.{it.name}" for it in node.names}
    return origins


def dotted_name(node: ast.expr, origins: dict[str, str]) -> list[str]:
    """The name that an expression calls or is, through any imports."""
    if isinstance(node, ast.Call):
        return dotted_name(node.func, origins)
    if isinstance(node, ast.Attribute):
        return [*dotted_name(node.value, origins), node.attr]
    return origins.get(node.id, node.id).split(".") if isinstance(node, ast.Name) else [""]


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            yield from _top_level(child)


def _names_in(file: Path, importers: tuple[Path, ...] = ()) -> dict[str, bool]:
    """Each name that may be a controller, here or from a neighbour, and if it plainly is one."""
    origins = origins_in(tree := parse(file))
    names: dict[str, bool] = {}

    def note(name: str, is_marked: bool) -> None:
        names[name] = names.get(name, False) or is_marked

    for node in _top_level(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for each in node.decorator_list:
                note(node.name, dotted_name(each, origins)[-1] in _MARKS)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            called = dotted_name(node.value, origins)
            is_marked = called[0] == "telo_abi" and called[-1] in (*_MARKS, "definition")
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for part in ast.walk(target):
                    if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                        note(part.id, is_marked and isinstance(node.value, ast.Call))
        elif isinstance(node, ast.ImportFrom) and node.module:
            names |= {it.asname or it.name: False for it in node.names if it.name != "*"} | names
            start = file.parents[node.level - 1] if node.level else (*importers, file)[0].parent
            stem = start.joinpath(*node.module.split("."))
            for other in filter(Path.is_file, (Path(f"{stem}.py"), stem / "__init__.py")):
                seen = (*importers, file)
                for name, is_marked in ({} if other in seen else _names_in(other, seen)).items():
                    for alias in node.names:
                        if alias.name in (name, "*"):
                            note(alias.asname or name, is_marked)
    return names


def marked_in(tree: ast.Module) -> list[str]:
    """The controllers that a module itself makes with our functions, and wraps no further."""
    origins, names, wrapped = origins_in(tree), [], set()

    def is_mark(node: ast.expr, *others: str) -> bool:
        called = dotted_name(node, origins)
        return called[0] == "telo_abi" and called[-1] in (*_MARKS, *others)

    for node in _top_level(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names += [node.name] if any(map(is_mark, node.decorator_list)) else []
        elif isinstance(node, ast.Assign) and isinstance(call := node.value, ast.Call):
            made = [each.id for each in node.targets if isinstance(each, ast.Name)]
            if call.args and is_mark(call, "definition"):
                names += made
                wrapped |= {ast.unparse(call.args[0])}.difference(made)
    return [name for name in dict.fromkeys(names) if name not in wrapped]


def entry_points_of(pyproject: Path | None) -> dict[str, str]:
    """None of its faults is reported here, since loading the project does that."""
    try:
        return {} if pyproject is None else read_entry_points(str(pyproject))
    except SourceError:
        return {}


def controllers_of(source: Path) -> list[str]:
    """Those that a project lists, or that a single file marks in plain sight."""
    catalog = load_source(source)
    if source.is_dir():
        return catalog.names()
    return sorted(name for name, is_marked in _names_in(source).items() if is_marked)


def exports_of(source: Path) -> list[str]:
    """Every name that may be a controller, since only running a file shows what a factory made.

    An export that is none costs nothing, and is refused by name if a manifest asks for it.
    """
    return controllers_of(source) if source.is_dir() else sorted(_names_in(source))
