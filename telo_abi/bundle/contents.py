"""Which of an author's files go into a bundle."""

import ast
import shutil
from collections.abc import Iterator
from pathlib import Path

from telo_abi.bundle.layout import BundleError
from telo_abi.carriers.settings import NAME

_NEVER = ("__pycache__", "node_modules")
_NOT_AT_THE_TOP = ("tests", "test", "docs", "build", "dist", "wheelhouse", "telo.yaml")


def copy_source(source: Path, into: Path, target: Path) -> Path:
    """Returns the copy. `target` is where the bundle is going, which may be inside the source."""

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if _is_left_out(Path(folder, name), source, target)]

    if source.is_dir():
        shutil.copytree(source, into, ignore=left_out)
        return into
    into.mkdir()
    for path in _with_neighbours(source):
        if path.is_dir():
            shutil.copytree(path, into / path.name, ignore=left_out)
        else:
            shutil.copy(path, into / path.name)
    return into / source.name


def _is_left_out(path: Path, source: Path, target: Path) -> bool:
    """Hidden files stay behind, since that is where secrets such as `.env` are kept."""
    if path.name.startswith(".") or path.name in _NEVER or path.suffix in (".pyc", ".egg-info"):
        return True
    if path == target or (path.parent == source and path.name in _NOT_AT_THE_TOP):
        return True
    if path.is_symlink() and (not path.exists() or path.resolve() in path.parents):
        raise BundleError(f"the link {path} leads nowhere, or to a folder that holds it")
    markers = ("pyvenv.cfg", "conda-meta", NAME)
    if path.is_dir() and any((path / marker).exists() for marker in markers):
        return True
    # A folder that is there only to hold bundles.
    return path in target.parents and all(_is_left_out(it, source, target) for it in path.iterdir())


def _imported_by(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes(), str(file))
    except (SyntaxError, ValueError) as error:
        raise BundleError(f"{file} is not valid Python: {error}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _with_neighbours(file: Path) -> list[Path]:
    """The file, and the modules and packages beside it that it imports, however indirectly."""
    found = [file]
    for path in found:
        for each in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            for name in set(_imported_by(each)) - {"telo_abi"}:
                for beside in (file.parent / f"{name}.py", file.parent / name):
                    is_code = beside.is_file() if beside.suffix else any(beside.glob("*.py"))
                    if is_code and beside not in found:
                        found.append(beside)
    return found
