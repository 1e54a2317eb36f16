"""`telo-py bundle`."""

import os
import time
from pathlib import Path

import click

from telo_abi.carriers.artifacts import artifact_in
from telo_abi.interpreter.bundles.settings import PYTHON
from telo_abi.runtime.loading.sources import SourceError
from telo_abi.tools.bundle.carried_python import versions_at
from telo_abi.tools.bundle.editable import write_editable
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.report import describe, manifest_lines
from telo_abi.tools.bundle.standalone import Options, make_bundle
from telo_abi.tools.bundle.targets import GLIBC, Target, read_target
from telo_abi.tools.cli.manifest import drift_warning, name_unlisted
from telo_abi.tools.development.origins import record_origin

_ABIS = ("telo-6", "telo-3")
_MANAGED = "uv"


def _folders(targets: list[Target], output: Path) -> list[Path]:
    """Several targets get a folder each."""
    if len(targets) == 1:
        return [output]
    if artifact_in(output):
        raise BundleError(f"{output} is one bundle, and is to hold several; remove it first")
    return [output / f"{each.os}-{each.arch}" for each in targets]


def _pythons(words: tuple[str, ...]) -> list[Path] | None:
    paths = [Path(each).expanduser().absolute() for each in words if each != _MANAGED]
    for path in paths:
        if not versions_at(path):
            raise click.BadParameter(
                f"{path} is not a CPython, or its folder. Put SOURCE before this option",
                param_hint="--with-python",
            )
    return paths if words else None


@click.command(
    epilog="""\b
Examples:
  telo-py bundle . -o native/greeter
  telo-py bundle . -o native/greeter --with-python
  telo-py bundle . -o native --platform linux/amd64 --platform linux/arm64 --python 3.13 -f wheels
  telo-py bundle greeter.py -o native/greeter --abi telo-3
  telo-py bundle . -o build/dev --editable"""
)
@click.argument("source", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="DIR",
    type=click.Path(resolve_path=True, path_type=Path),
    help="The bundle's folder. A previous bundle there is replaced.",
)
@click.option(
    "--abi",
    type=click.Choice(_ABIS),
    default=_ABIS[0],
    show_default=True,
    help="The Rust kernel loads telo-3. The Node kernel takes either bundle.",
)
@click.option("--editable", is_flag=True, help="Use SOURCE and this environment in place.")
@click.option(
    "-r",
    "--requirements",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="Take the dependencies from this requirements or lock file.",
)
@click.option(
    "--platform",
    "platforms",
    multiple=True,
    metavar="OS/ARCH",
    help="Bundle for linux or darwin, on amd64 or arm64, from wheels alone. Repeatable.",
)
@click.option("--python", metavar="3.X", help="The target's CPython.  [default: this one]")
@click.option("--glibc", metavar="2.X", help=f"The target's glibc.  [default: wheels for {GLIBC}]")
@click.option(
    "-f",
    "--find-links",
    "links",
    multiple=True,
    metavar="DIR|URL",
    help="Look here too for wheels, such as telo-abi's for the target. Repeatable.",
)
@click.option(
    "--with-python",
    multiple=True,
    is_flag=False,
    flag_value=_MANAGED,
    metavar="[PATH]",
    help="Carry an interpreter: uv's, or the movable one at PATH. Give one for each platform.",
)
@click.option(
    "--native-candidate",
    is_flag=True,
    help="Also print the `abi=telo-6` line, which released kernels refuse.",
)
def command(
    source: Path,
    output: Path,
    abi: str,
    editable: bool,
    requirements: Path | None,
    platforms: tuple[str, ...],
    python: str | None,
    glibc: str | None,
    links: tuple[str, ...],
    with_python: tuple[str, ...],
    native_candidate: bool,
) -> None:
    """Make SOURCE, a .py file or a project, into a folder that a kernel loads.

    The path of each bundle's library goes to stdout, and everything else to stderr.
    """
    if editable and any((requirements, platforms, python, glibc, links, with_python)):
        raise click.UsageError(
            "--editable installs nothing, so it takes no --requirements, --platform, --python,"
            " --glibc, --find-links or --with-python"
        )
    name_unlisted(source)
    try:
        if editable:
            artifact = write_editable(source, output, abi)
            if warning := drift_warning(source):
                click.echo(warning, err=True)
            click.echo(f"This bundle uses {source} in place, so it is not for shipping.", err=True)
            return click.echo(artifact)
        pythons = _pythons(with_python)
        if pythons and python is None and PYTHON not in (offered := versions_at(pythons[0])):
            python = offered[-1]
        named = (read_target(each, python, glibc) for each in platforms or [None])
        targets = list(dict.fromkeys(named))
        places = [each if "://" in each else os.path.abspath(each) for each in links]
        if missing := [each for each in places if "://" not in each and not os.path.exists(each)]:
            raise BundleError(f"--find-links: there is no {missing[0]}")
        options, bundles = Options(source, abi, requirements, places, pythons, glibc), []
        for target, folder in zip(targets, _folders(targets, output), strict=True):
            began = time.time_ns()
            bundles.append(make_bundle(options, target, folder))
            record_origin(bundles[-1], source, began)
            click.echo(describe(bundles[-1]), err=True)
    except (SourceError, BundleError, OSError) as error:
        raise click.ClickException(str(error)) from None
    if warning := drift_warning(source):
        click.echo(warning, err=True)
    click.echo(manifest_lines(bundles, source, output, abi, native_candidate), err=True)
    for each in bundles:
        click.echo(each.artifact)
