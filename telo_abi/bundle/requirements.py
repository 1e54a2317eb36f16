"""Where a source states its dependencies, and installing them with uv or pip."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
import tokenize
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from telo_abi.bundle.layout import BundleError
from telo_abi.carriers.settings import PYTHON

# The first that a project has is the one that counts.
_PINNED = ("pylock.toml", "uv.lock", "requirements.txt")
_OURS = re.compile(r"(?i)\s*(-e\s+)?telo[-_.]abi(?![\w.-])")


def _toml(text: str, origin: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BundleError(f"cannot read {origin}: {error}") from None


def _text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise BundleError(f"{path} is not UTF-8; save it as UTF-8") from None


def _script_block(path: Path) -> dict[str, Any]:
    """A single file's PEP 723 metadata."""
    try:
        with tokenize.open(path) as file:
            lines = [line.rstrip() for line in file]
    except (SyntaxError, UnicodeError) as error:
        raise BundleError(f"cannot read {path}: {error}") from None
    if "# /// script" not in lines:
        return {}
    rest = lines[lines.index("# /// script") + 1 :]
    if "# ///" not in rest:
        raise BundleError(f"the `# /// script` block of {path} has no closing `# ///` line")
    return _toml("\n".join(line[2:] for line in rest[: rest.index("# ///")]), path)


def _declared(source: Path) -> tuple[dict[str, Any], Path]:
    if source.is_file():
        return _script_block(source), source
    origin = source / "pyproject.toml"
    return _toml(_text_of(origin), origin).get("project", {}), origin


def _others(stated: Any, origin: Path) -> list[str]:
    """All but telo-abi, whose runtime is copied in from this installation."""
    if not isinstance(stated, list) or not all(isinstance(each, str) for each in stated):
        raise BundleError(f"{origin}: `dependencies` must be a list of strings")
    try:
        return [it for it in stated if canonicalize_name(Requirement(it).name) != "telo-abi"]
    except InvalidRequirement as error:
        raise BundleError(f"{origin}: a dependency cannot be read: {error}") from None


def _check_python(table: dict[str, Any], origin: Path) -> None:
    wanted = str(table.get("requires-python", ""))
    try:
        met = SpecifierSet(wanted).contains("{}.{}.{}".format(*sys.version_info))
    except InvalidSpecifier:
        raise BundleError(f"{origin}: `requires-python` cannot be read: {wanted!r}") from None
    if not met:
        raise BundleError(f"{origin} requires Python {wanted}, and telo-py runs on {PYTHON}")


def _find_uv() -> list[str] | None:
    if importlib.util.find_spec("uv") is not None:
        return [sys.executable, "-m", "uv"]
    return [found] if (found := shutil.which("uv")) else None


def _run(command: Iterable[str | Path], folder: Path, what: str) -> None:
    # Progress goes to stderr: stdout is for the library's path alone.
    if status := subprocess.run(list(command), cwd=folder, stdout=2, check=False).returncode:
        raise BundleError(f"{what} failed with status {status}; its own account is above")


def _filtered(file: Path, scratch: Path) -> Path:
    """A requirements file without telo-abi, or the project itself, which is copied in."""
    lines = _text_of(file).replace("\\\n", " ").splitlines()
    kept = [it for it in lines if not _OURS.match(it) and it.split() not in (["."], ["-e", "."])]
    if kept == lines:
        return file
    # What it includes is named relative to it.
    included = re.compile(r"^(\s*(?:-r|-c|--requirement|--constraint)[\s=]+)(?!/|\w+://)(\S+)")
    kept = [included.sub(lambda it: f'{it[1]}"{file.parent / it[2]}"', line) for line in kept]
    (scratch / "requirements.txt").write_text("\n".join(kept) + "\n", encoding="utf-8")
    return scratch / "requirements.txt"


def _filtered_lock(file: Path, scratch: Path) -> Path:
    """The same for a pylock.toml."""

    def is_copied_in(entry: str) -> bool:
        package = _toml(entry, file)["packages"][0]
        place = package.get("directory", {}).get("path")
        return place == "." or canonicalize_name(package.get("name", "")) == "telo-abi"

    head, *entries = re.split(r"(?m)^(?=\[\[packages\]\])", _text_of(file))
    text = head + "".join(entry for entry in entries if not is_copied_in(entry))
    # Its paths are relative to it.
    text = re.sub(
        r"""\bpath\s*=\s*(".*?"|'.*?')""",
        lambda it: (
            "path = "
            + json.dumps(str(file.parent / _toml(it[0], file)["path"]), ensure_ascii=False)
        ),
        text,
    )
    (scratch / "pylock.toml").write_text(text, encoding="utf-8")
    return scratch / "pylock.toml"


def install(source: Path, file: Path | None, into: Path, scratch: Path) -> None:
    table, origin = _declared(source)
    _check_python(table, origin)
    if file is None and source.is_dir():
        file = next(filter(Path.is_file, (source / name for name in _PINNED)), None)
    uv, folder = _find_uv(), (file or origin).parent
    if file is not None and file.name == "uv.lock":
        if uv is None:
            raise BundleError(f"{file} needs uv; install it, or pass --requirements")
        export = ["export", "--quiet", "--frozen", "--no-dev", "--no-editable", "--no-emit-project"]
        file = scratch / "locked.txt"
        _run([*uv, *export, "--no-emit-package", "telo-abi", "-o", file], folder, "uv export")
    if file is not None:
        wanted = [
            "-r",
            str((_filtered_lock if file.suffix == ".toml" else _filtered)(file, scratch)),
        ]
    elif "dependencies" in table.get("dynamic", ()):
        raise BundleError(f"{origin} has dynamic dependencies; pass them with --requirements")
    elif not (wanted := _others(table.get("dependencies", []), origin)):
        return
    if uv is not None:
        installer = [*uv, "pip", "install", "--python", sys.executable, "--link-mode", "copy"]
    elif importlib.util.find_spec("pip") is not None:
        installer = [sys.executable, "-m", "pip", "install", "--no-compile"]
        installer += ["--disable-pip-version-check", "--no-warn-conflicts"]
    else:
        raise BundleError("installing dependencies needs pip or uv, and neither was found")
    _run([*installer, "--target", into, *wanted], folder, "installing the dependencies")
