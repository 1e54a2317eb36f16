"""Installing a project's dependencies, and no others, into a bundle."""

from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from telo_abi.tools.bundle import dist_info
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.installer import Installer, announce
from telo_abi.tools.bundle.locks import OURS, Lock
from telo_abi.tools.bundle.project import Project

_INSTALLING = "installing the dependencies"


def install_locked(project: Project, lock: Lock, lib: Path, installer: Installer) -> None:
    """All but the author's own folders, which are built apart."""
    packages = [each for each in lock.packages if "directory" not in each]
    if not packages:
        return
    announce(f"Installing {len(packages)} packages")
    words: list[str | Path] = []
    if installer.target.wheels_only:
        words += [f"--only-binary={it['name']}" for it in packages if "sdist" in it]
    if lock.hashed:
        file, start = lock.hashed
        folders = [each["name"] for each in lock.packages if "directory" in each]
        folders += [project.table["name"]] if "name" in project.table else []
        pins = [f"{it['name']}=={it['version']}" for it in packages if "version" in it]
        listed: list[str | Path] = ["--no-deps", "-r", file, "-c", installer.listing(pins)]
        listed += ["--excludes", installer.listing([OURS, *folders])]
        installer.install(_INSTALLING, lib, *words, *listed, folder=start)
        # A file that has hashes for only some lines need not list what the others require.
        installed = dist_info.distributions(lib)
        packages = [each for each in packages if each["name"] not in installed]
    if packages:
        installer.install_pinned(_INSTALLING, lib, packages, *words)


def _ours(extras: set[str], markers: dict[str, str]) -> list[Requirement]:
    stated = map(Requirement, metadata.requires(OURS) or ())
    return list(dist_info.applying(stated, markers, extras))


def _names(requirements: list[Requirement]) -> set[str]:
    return {canonicalize_name(each.name) for each in requirements}


def reconcile(
    project: Project, stated: list[Requirement], lock: Lock, lib: Path, installer: Installer
) -> None:
    """Compare what is installed with what the project has `stated` that it needs."""
    markers = installer.target.markers
    needed = dist_info.reached_from(stated, lib, markers)
    extras = {it for each in needed if canonicalize_name(each.name) == OURS for it in each.extras}
    for_the_command_line = _ours(set(), markers)
    added = [each for each in _ours(extras, markers) if each not in for_the_command_line]
    if lock.unchecked:
        _refuse_if_stale(project, needed, lock, lib)
    if lock.lists_tools and stated:
        spare = [*project.development_dependencies, *for_the_command_line]
        used = _names(dist_info.reached_from([*stated, *added], lib, markers))
        installed = dist_info.distributions(lib)
        for name in (_names(dist_info.reached_from(spare, lib, markers)) - used) & installed.keys():
            dist_info.remove(installed[name])
    if added:
        present = {n: metadata.PathDistribution(i) for n, i in dist_info.distributions(lib).items()}
        pins = [pin for pin in lock.pins if pin.partition("==")[0] not in present]
        pins += [f"{name}=={each.version}" for name, each in present.items()]
        wanted = [f"{each.name}{each.specifier}" for each in added]
        binary = ["--only-binary=:all:"] if installer.target.wheels_only else []
        installer.install(_INSTALLING, lib, *binary, "-c", installer.listing(pins), *wanted)


def _refuse_if_stale(project: Project, needed: list[Requirement], lock: Lock, lib: Path) -> None:
    installed = dist_info.distributions(lib)
    direct = _names(project.dependencies)
    indexed = {it["name"] for it in lock.packages if it.keys() & {"wheels", "sdist"}}
    sources = {canonicalize_name(k): v for k, v in project.tool("uv").get("sources", {}).items()}
    for each in needed:
        name = canonicalize_name(each.name)
        if name == OURS or name not in direct:
            continue
        source = sources.get(name)
        if name not in installed:
            why = "lacks it"
        elif name in indexed and (each.url or (isinstance(source, dict) and "index" not in source)):
            why = "takes it from an index, where the project gives it another origin"
        elif each.specifier.contains(
            version := metadata.PathDistribution(installed[name]).version, prereleases=True
        ):
            continue
        else:
            why = f"has {version}"
        raise BundleError(
            f"{lock.unchecked} is stale: the project needs {each}, and it {why}. Write it again"
            " with the command that made it, such as `uv export -o FILE`"
        )
