"""Turning whatever states a project's dependencies into one list of pinned packages.

uv resolves. The list is in the standard form, pylock.toml, which keeps each package's origin.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit
from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name

from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.exporters import EXPORTERS, export
from telo_abi.tools.bundle.installer import Installer, announce
from telo_abi.tools.bundle.project import Project, read_toml
from telo_abi.tools.bundle.targets import Target

OURS = "telo-abi"
_INCLUDED = re.compile(r"(?m)^\W*?(?:-[rc]|--requirement|--constraint)[ \t=]*(.+?)(?:\s#.*)?\s*$")


@dataclass
class Lock:
    """The packages that apply to the target, without the project itself or telo-abi."""

    packages: list[dict[str, Any]] = field(default_factory=list)
    # A file that was taken as it is, so that nothing has yet compared it with the project.
    unchecked: Path | None = None
    # A requirements file whose hashes the installer must check, and where its paths start.
    hashed: tuple[Path, Path] | None = None
    # Whether it may list development groups, and what telo-py itself needs, unmarked.
    lists_tools: bool = False
    # The versions to keep to, for what an extra of telo-abi adds.
    pins: list[str] = field(default_factory=list)


def workspace_of(project: Project, installer: Installer) -> list[Path]:
    """The root of the project's uv workspace, and then its members."""
    if project.is_script:
        return [project.folder]
    root = installer.attempt("workspace", "dir").stdout.splitlines() or [str(project.folder)]
    members = installer.attempt("workspace", "list", "--paths").stdout.splitlines()
    return [Path(each) for each in (*root, *members)]


def resolve(project: Project, given: Path | None, root: Path, installer: Installer) -> Lock:
    """`given` is the file that the user named, and `root` the workspace's folder."""
    file = given or _stated_in(project, root)
    if file is not None and file.name in EXPORTERS:
        return _from_another_tool(project, file, installer)
    if file is not None and file.name in ("uv.lock", f"{project.source.name}.lock"):
        return _export(project, file, installer)
    if file is not None and file.suffix == ".toml" and file.name != "pyproject.toml":
        packages = read_packages(file, project.source, installer)
        return Lock(packages) if given else Lock(packages, file, lists_tools=True)
    needed = [each for each in project.dependencies if canonicalize_name(each.name) != OURS]
    is_dynamic = "dependencies" in project.table.get("dynamic", ())
    has_origins = any(_has_sources(each) for each in (project, *_root_project(root)))
    stated, folder = project.origin, project.folder
    if project.is_script and project.tool("uv"):
        stated = _as_a_project(project, installer)
        folder = stated.parent
    elif not (has_origins or is_dynamic or project.is_script or "version" in project.table):
        stated = installer.listing(map(str, needed))  # uv reads no project that lacks a version.
    if file is None:
        files = [stated] if needed or is_dynamic else []
        return Lock(_compile(files, folder, project, installer) if files else [])
    if _may_state_hashes(file):
        packages = _compile([file], file.parent, project, installer)
        return Lock(packages, None if given else file, hashed=(file, file.parent))
    # Without the project, a name that it gives another origin would be taken from the index.
    both = has_origins or (given is None and bool(needed))
    return Lock(_compile([file, stated] if both else [file], file.parent, project, installer))


def _may_state_hashes(file: Path) -> bool:
    """Whether it or a file that it includes does. `uv pip compile` would drop them unchecked."""
    files = [file.resolve()]
    for each in files:
        if not each.is_file():
            return True  # A URL, say, which only uv reads.
        # uv reads UTF-16 too, which is how PowerShell saves `pip freeze`.
        text = os.fsdecode(each.read_bytes().replace(b"\0", b""))
        if "--hash" in text:
            return True
        names = (os.path.expandvars(it.strip("\"'")) for it in _INCLUDED.findall(text))
        files += {(each.parent / name).resolve() for name in names}.difference(files)
    return False


def _as_a_project(script: Project, installer: Installer) -> Path:
    """`uv pip` honours `[tool.uv]` in a pyproject.toml, and passes over a script's."""

    def anchored(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: anchored(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [anchored(each, key) for each in value]
        is_path = key in ("path", "url", "find-links") and "://" not in str(value)
        return str(script.folder / value) if is_path else value

    table = {"name": "script", "version": "0", "dependencies": list(map(str, script.dependencies))}
    document = {"project": table, "tool": {"uv": anchored(script.tool("uv"), "uv")}}
    file = installer.new_folder() / "pyproject.toml"
    file.write_text(tomlkit.dumps(document), encoding="utf-8")
    return file


def _root_project(root: Path) -> list[Project]:
    return [Project(root)] if (root / "pyproject.toml").is_file() else []


def _has_sources(project: Project) -> bool:
    return any(canonicalize_name(name) != OURS for name in project.tool("uv").get("sources", ()))


def _stated_in(project: Project, root: Path) -> Path | None:
    if project.is_script:
        return next(filter(Path.is_file, [Path(f"{project.source}.lock")]), None)
    folder = project.folder
    files = [folder / "pylock.toml", root / "uv.lock", *(folder / name for name in EXPORTERS)]
    if found := next(filter(Path.is_file, [*files, folder / "requirements.txt"]), None):
        return found
    for tool in (each.tool for each in EXPORTERS.values()):
        if project.tool(tool).keys() & {"dependencies", "source"}:
            raise BundleError(
                f"only {tool} can resolve the dependencies in {project.origin}; run `{tool} lock`"
            )
    return None


def _check_limits(file: Path, python: object, environments: list[str], target: Target) -> None:
    """Outside its limits a lock's markers select nothing, and nothing says so."""
    target.check_python(python, file)
    try:
        is_covered = any(Marker(each).evaluate(target.markers) for each in environments)
    except (InvalidMarker, TypeError) as error:
        raise BundleError(f"cannot read the environments of {file}: {error}") from None
    if environments and not is_covered:
        raise BundleError(
            f"{file} is only for `{'` or `'.join(environments)}`, and the bundle is for {target}."
            " Lock the project for that too, or choose another --platform"
        )


def _from_another_tool(project: Project, file: Path, installer: Installer) -> Lock:
    exported = export(file, installer)
    if file.name == "poetry.lock":
        # Its export has this limit only in each line's marker.
        python = str(read_toml(file)["metadata"]["python-versions"]).replace("^", ">=")
        if re.fullmatch(r"[<>=!~]=?[^|]+", python) and not re.search("~[^=]", python):
            installer.target.check_python(python, file)
    if exported.suffix == ".toml":
        return Lock(read_packages(exported, project.source, installer, file), lists_tools=True)
    packages = _compile([exported], file.parent, project, installer)
    return Lock(packages, hashed=(exported, file.parent), lists_tools=True)


def _export(project: Project, file: Path, installer: Installer) -> Lock:
    announce(f"Checking {file.name}")
    lock = read_toml(file)
    python, environments = lock.get("requires-python", ""), lock.get("supported-markers", [])
    _check_limits(file, python, environments, installer.target)
    words: list[str | Path] = ["export", "--locked", "--no-python-downloads"]
    words += ["--python", installer.python] if installer.python else []
    is_scripts = file.name != "uv.lock"
    words += ["--script", project.source] if is_scripts else ["--no-default-groups"]
    folder = project.folder if project.folder.is_relative_to(file.parent) else file.parent

    def exported(*more: str) -> list[dict[str, Any]]:
        output = installer.new_folder() / "pylock.toml"
        done = installer.attempt(*words, *more, "-o", output, folder=folder)
        if done.returncode:
            fix = f"uv lock --script {project.source.name}" if is_scripts else "uv lock"
            raise BundleError(
                f"{file} is stale or cannot be used; run `{fix}`. uv says:\n{done.stderr.strip()}"
            )
        return read_packages(output, project.source, installer)

    pins = [f"{it['name']}=={it['version']}" for it in exported() if "index" in it]
    return Lock(exported("--prune", OURS), pins=pins)


def _compile(
    files: list[Path], folder: Path, project: Project, installer: Installer
) -> list[dict[str, Any]]:
    announce("Resolving the dependencies")
    words = ["pip", "compile", *installer.options, "--excludes", str(installer.listing([OURS]))]
    words += map(str, files)
    # `--only-binary :all:` would forbid reading the author's own folders too, so each is named.
    refused: set[str] = set()
    while True:
        output = installer.new_folder() / "pylock.toml"
        binary = [f"--only-binary={name}" for name in sorted(refused)]
        what = "resolving the dependencies"
        installer.run(what, *words, *binary, "-o", output, folder=folder)
        packages = read_packages(output, project.source, installer)
        lacking = {each["name"] for each in packages if "sdist" in each and "wheels" not in each}
        if not installer.target.wheels_only or lacking <= refused:
            return packages
        refused |= lacking


def read_packages(
    file: Path, source: Path | None, installer: Installer, origin: Path | None = None
) -> list[dict[str, Any]]:
    """With every path made absolute, and every marker decided.

    For a `source`, it leaves out that project itself, and telo-abi. `origin` is the lock that
    the file was exported from.
    """
    lock, file = read_toml(file), origin or file
    if not str(lock.get("lock-version")).startswith("1."):
        raise BundleError(f"{file} is not a pylock.toml of version 1")
    _check_limits(
        file, lock.get("requires-python", ""), lock.get("environments", []), installer.target
    )
    # A group named `default` is how a lock that serves several uses lists the project's own needs.
    groups = frozenset(lock.get("default-groups", ())) & {"default"}
    chosen: dict[str, Any] = {"extras": frozenset(), "dependency_groups": groups}
    chosen |= installer.target.markers
    packages = []
    try:
        for package in lock.get("packages", ()):
            marker = package.pop("marker", None)
            package.pop("dependencies", None)
            package["name"] = canonicalize_name(package["name"])
            places = [package.get(key, {}) for key in ("directory", "archive", "sdist", "vcs")]
            for place in (*places, *package.get("wheels", ())):
                if "path" in place:
                    place["path"] = str((file.parent / place["path"]).resolve())
            is_own = source and (package["name"] == OURS or places[0].get("path") == str(source))
            if not is_own and (not marker or Marker(marker).evaluate(chosen, "lock_file")):
                limit = package.get("requires-python", "")
                installer.target.check_python(limit, f"{package['name']}, in {file},")
                packages.append(package)
    except (InvalidMarker, LookupError, TypeError, AttributeError) as error:
        raise BundleError(f"cannot read a package in {file}: {error!r}") from None
    return packages
