"""What a source states about itself, in pyproject.toml or in a single file's PEP 723 block."""

import os
import tokenize
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from telo_abi.runtime.loading.sources import read_entry_points
from telo_abi.tools.bundle.errors import BundleError

_SETTINGS = ("include", "exclude", "system-libraries")


def _text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise BundleError(f"{path} is not UTF-8; save it as UTF-8") from None


def read_toml(path: Path, text: str | None = None) -> dict[str, Any]:
    try:
        return tomllib.loads(_text_of(path) if text is None else text)
    except tomllib.TOMLDecodeError as error:
        raise BundleError(f"cannot read {path}: {error}") from None


def _script_block(path: Path) -> str:
    try:
        with tokenize.open(path) as file:
            lines = [line.rstrip() for line in file]
    except (SyntaxError, UnicodeError) as error:
        raise BundleError(f"cannot read {path}: {error}") from None
    if "# /// script" not in lines:
        return ""
    rest = lines[lines.index("# /// script") + 1 :]
    if "# ///" not in rest:
        raise BundleError(f"the `# /// script` block of {path} has no closing `# ///` line")
    return "\n".join(line[2:] for line in rest[: rest.index("# ///")])


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.items() if isinstance(value, dict) else value:
            yield from _strings_in(each)


class Project:
    """A project's folder, or a single file."""

    def __init__(self, source: Path) -> None:
        self.source = source
        self.is_script: bool = source.is_file()
        self.origin: Path = source if self.is_script else source / "pyproject.toml"
        self.folder: Path = self.origin.parent
        self.document: dict[str, Any] = read_toml(
            self.origin, _script_block(source) if self.is_script else None
        )
        self.table: dict[str, Any] = (
            self.document if self.is_script else self.document.get("project", {})
        )

    def tool(self, name: str) -> dict[str, Any]:
        """The table `[tool.NAME]`."""
        table = self.document.get("tool", {}).get(name, {})
        if not isinstance(table, dict):
            raise BundleError(f"{self.origin}: `tool.{name}` must be a table")
        return table

    def setting(self, name: str) -> list[str]:
        """One of the lists under `[tool.telo]`."""
        if unknown := sorted(self.tool("telo").keys() - set(_SETTINGS)):
            known = ", ".join(_SETTINGS)
            raise BundleError(f"{self.origin}: [tool.telo] has no `{unknown[0]}`; it has {known}")
        return self._strings(self.tool("telo"), name)

    def _strings(self, table: dict[str, Any], name: str) -> list[str]:
        stated = table.get(name, [])
        if not isinstance(stated, list) or not all(isinstance(each, str) for each in stated):
            raise BundleError(f"{self.origin}: `{name}` must be a list of strings")
        return stated

    @property
    def has_backend(self) -> bool:
        is_declared = "build-system" in self.document or (self.folder / "setup.py").is_file()
        return is_declared and not self.is_script

    @property
    def named_paths(self) -> set[Path]:
        """What any key or value names by a relative path, other than a folder that holds it."""
        names = (each for each in _strings_in(self.document) if not os.path.isabs(each))
        paths = {Path(os.path.normpath(self.folder / each)) for each in names}
        return {it for it in paths if os.path.exists(it) and not self.folder.is_relative_to(it)}

    @property
    def dependencies(self) -> list[Requirement]:
        """Those that are written out. Dynamic ones are known to the build backend alone."""
        return self._requirements([self._strings(self.table, "dependencies")])

    @property
    def development_dependencies(self) -> list[Requirement]:
        """Those of every dependency group."""
        groups = [*self.document.get("dependency-groups", {}).values()]
        return self._requirements([*groups, self.tool("uv").get("dev-dependencies", [])])

    @property
    def optional_dependencies(self) -> list[Requirement]:
        """Those of every extra."""
        return self._requirements(self.table.get("optional-dependencies", {}).values())

    def _requirements(self, groups: Iterable[list[Any]]) -> list[Requirement]:
        # PDM writes an editable one as pip's option.
        lines = (it for group in groups for it in group if isinstance(it, str) and it[:2] != "-e")
        try:
            return list(map(Requirement, lines))
        except InvalidRequirement as error:
            raise BundleError(f"{self.origin}: a dependency cannot be read: {error}") from None

    @property
    def entry_points(self) -> dict[str, str]:
        """Each controller's `module:attribute`. A single file has none."""
        return {} if self.is_script else read_entry_points(str(self.origin))
