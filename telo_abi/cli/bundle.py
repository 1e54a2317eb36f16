"""`telo-py bundle`."""

from pathlib import Path

import click

from telo_abi.bundle.editable import write_editable
from telo_abi.bundle.layout import ABIS, BundleError
from telo_abi.bundle.report import describe
from telo_abi.bundle.sealed import write_sealed
from telo_abi.loading.sources import SourceError


@click.command(
    epilog="""\b
Examples:
  telo-py bundle greeter.py -o native/greeter
  telo-py bundle . -o native/linux-amd64 --abi telo-3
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
    type=click.Choice(ABIS),
    default=ABIS[0],
    show_default=True,
    help="Released Telo kernels load telo-3.",
)
@click.option("--editable", is_flag=True, help="Use SOURCE and this environment in place.")
@click.option(
    "-r",
    "--requirements",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="Take the dependencies from this requirements or lock file.",
)
def command(
    source: Path, output: Path, abi: str, editable: bool, requirements: Path | None
) -> None:
    """Make SOURCE, a .py file or a project, into a library that a native kernel loads.

    The library's path goes to stdout, and everything else to stderr.
    """
    if editable and requirements:
        raise click.UsageError("--editable installs nothing, so it takes no --requirements")
    try:
        if editable:
            artifact = write_editable(source, output, abi)
        else:
            artifact = write_sealed(source, output, abi, requirements)
    except (SourceError, BundleError, OSError) as error:
        raise click.ClickException(str(error)) from None
    if editable:
        click.echo(f"This bundle uses {source} in place, so it is not for shipping.", err=True)
    else:
        click.echo(describe(artifact, source, abi), err=True)
    click.echo(artifact)
