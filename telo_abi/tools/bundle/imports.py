"""Finding the imports that will fail in a bundle, by reading the code that its controllers reach.

An import under `try`, `with` or any condition is taken to be optional, and is not followed.
"""

import ast
import functools
import itertools
import sys
from collections.abc import Collection, Iterator
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from telo_abi.interpreter.bundles.settings import PYTHON
from telo_abi.tools.bundle.contents import Selection
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.project import Project
from telo_abi.tools.bundle.targets import Target

_HANDLERS = ("__init__", "init", "invoke", "provide", "run", "call")
_SUFFIXES = (".py", ".pyc", ".so")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class _Import(NamedTuple):
    file: Path
    line: int
    name: str
    # False in a function that may never be called.
    is_certain: bool


def _statements(
    scope: ast.Module | ast.ClassDef | _Function, controllers: Collection[str], certain: bool
) -> Iterator[tuple[ast.Import | ast.ImportFrom, bool]]:
    """Each unguarded import, and whether using a controller certainly runs it."""
    body = scope.body
    if isinstance(scope, _Function):
        imports = [n for n, it in enumerate(body) if isinstance(it, ast.Import | ast.ImportFrom)]
        body = list(itertools.takewhile(_stays, body[: max(imports, default=-1) + 1]))
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node, certain
        elif isinstance(node, ast.ClassDef):
            yield from _statements(node, _HANDLERS if node.name in controllers else (), certain)
        elif isinstance(node, _Function):
            yield from _statements(node, (), certain and node.name in controllers)


def _stays(statement: ast.stmt) -> bool:
    """Whether it cannot end its function. One that can guards the imports after it."""
    return not any(isinstance(each, ast.Return | ast.Raise) for each in ast.walk(statement))


def _modules_in(folder: Path) -> dict[str, Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return {each.name.partition(".")[0]: each for each in files if each.suffix in _SUFFIXES}


class _Modules:
    """What can be imported in a bundle."""

    def __init__(self, bundle: Path, selection: Selection) -> None:
        self.source, lib = bundle / "source", bundle / "lib"
        self._in = functools.cache(_modules_in)
        self._roots = [self.source / "src", self.source]
        self._folders = [*self._roots, lib]
        for listing in lib.glob("*.pth"):
            lines = listing.read_text("utf-8", "replace").splitlines()
            self._folders += [lib / each for each in lines if each and each[0] != "#"]
        # The code may put any of its own folders on `sys.path`.
        self._anywhere = {each.name.partition(".")[0] for each in self.source.rglob("*/*")}
        self._ignored = {it.with_suffix("") for it in selection.ignored if it.suffix in ("", ".py")}

    def _find(self, name: str, folders: list[Path]) -> list[Path] | None:
        """The files that importing it runs. A package may make submodules, as `six` does."""
        files: list[Path] = []
        for part in name.split("."):
            packages = [it for each in folders if (it := self._in(each / part).get("__init__"))]
            if packages:
                files, folders = [*files, packages[0]], [packages[0].parent]
            elif modules := [it for each in folders if (it := self._in(each).get(part))]:
                return [*files, modules[0]]
            elif not (folders := [it / part for it in folders if (it / part).is_dir()]):
                return files or None
        return files

    def name_of(self, file: Path) -> str:
        root = next(each for each in self._roots if file.is_relative_to(each))
        return ".".join(file.relative_to(root).with_suffix("").parts)

    def own_files(self, name: str) -> list[Path]:
        return [each for each in self._find(name, self._roots) or () if each.suffix == ".py"]

    def is_ignored(self, name: str) -> bool:
        parts = name.split(".") if self._ignored else []
        paths = (Path(root, *parts[: n + 1]) for root in ("", "src") for n in range(len(parts)))
        return any(
            each in self._ignored and self._find(each.name, [self.source / each.parent]) is None
            for each in paths
        )

    def lacks(self, name: str) -> bool:
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or top == "__main__":
            return False
        if self._find(name, self._folders) is not None:
            return self._find(name, self._roots) is not None and self.is_ignored(name)
        return top not in self._anywhere or self._find(top, self._folders) is not None


def _missing(entries: dict[Path, set[str]], modules: _Modules) -> Iterator[_Import]:
    """`entries` holds the controllers of each file that is imported first."""
    queue = [(file, True) for file in entries]
    seen = set(queue)
    for file, is_reached in queue:
        package = modules.name_of(file).rpartition(".")[0]
        try:
            tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError):
            continue  # It is written for a later Python, or compiling it will say what is wrong.
        for node, certain in _statements(tree, entries.get(file, ()), is_reached):
            names, inner = [each.name for each in node.names], list[str]()
            if isinstance(node, ast.ImportFrom):
                try:
                    base = resolve_name("." * node.level + (node.module or ""), package)
                except ImportError:
                    continue
                names, inner = [base], [f"{base}.{each}" for each in names if each != "*"]
            lacking = [*filter(modules.lacks, names)] or filter(modules.is_ignored, inner)
            yield from (_Import(file, node.lineno, name, certain) for name in lacking)
            reached = {(it, certain) for name in names + inner for it in modules.own_files(name)}
            queue += sorted(reached - seen)
            seen |= reached


def check_imports(
    project: Project, controllers: list[str], selection: Selection, bundle: Path, target: Target
) -> list[str]:
    """Refuses an import that is sure to fail, and returns a note on each that may."""
    modules, entries = _Modules(bundle, selection), dict[Path, set[str]]()
    # Of several controllers, one that cannot be called may be one that nobody calls.
    is_alone = len(controllers) == 1
    if project.is_script:
        entries[modules.source / project.source.name] = set(controllers if is_alone else ())
    for entry_point in project.entry_points.values():
        module, _, attribute = entry_point.replace(" ", "").partition(":")
        if modules.is_ignored(module):
            raise BundleError(f"git ignores {module}; list it in `include` under [tool.telo]")
        for file in modules.own_files(module):
            entries[file] = {attribute} if is_alone else set()
    # Certain ones come last, and replace the others of their name.
    found = sorted(_missing(entries, modules), key=lambda each: each.is_certain)
    missing = {each.name: each for each in found}
    providers = metadata.packages_distributions() if missing else {}
    optional = {canonicalize_name(each.name) for each in project.optional_dependencies}
    faults, notes = list[str](), list[str]()
    for name, each in missing.items():
        top = name.partition(".")[0]
        packages = providers.get(top, [])
        if modules.is_ignored(name):
            why = "which git ignores. To ship it, list it in `include` under [tool.telo]"
        elif not each.is_certain and optional & set(map(canonicalize_name, [top, *packages])):
            continue
        else:
            package = packages[0] if len(set(packages)) == 1 else "its package"
            why = f"which no dependency provides. Add {package} to the project's dependencies"
        line = f"{each.file.relative_to(modules.source)}:{each.line} imports {name}, {why}."
        # Another Python has another standard library.
        (faults if each.is_certain and target.python == PYTHON else notes).append(line)
    if faults:
        raise BundleError("the bundle would fail when it runs:\n" + "\n".join(faults))
    return notes
