"""`telo-py doctor`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import click

from telo_abi.bundle.layout import HEADER, NATIVE, RELAY, BundleError, write_loader
from telo_abi.bundle.sealed import sealed_settings
from telo_abi.carriers.settings import PYTHON, read_settings
from telo_abi.errors import Error
from telo_abi.protocol.version import VERSION
from telo_abi.testing import Kernel


def _search(bundle: Path) -> None:
    """The loader's own search, so that the two cannot disagree."""
    if subprocess.run([NATIVE / "find-python", bundle], check=False).returncode:
        sys.exit(1)


def _examine(bundle: Path) -> None:
    click.echo(f"Bundle:      {bundle}")
    _search(bundle)
    settings = read_settings(str(bundle))
    click.echo(f"Made for:    {settings.abi}, CPython {settings.python}")
    if settings.abi == "telo-6":
        with Kernel("abi", bundle) as kernel:
            kernel._connect()
        click.echo("It opens under the native relay.")


@click.command(
    epilog="""\b
Examples:
  telo-py doctor
  telo-py doctor native/linux-amd64
  TELO_PYTHON=/usr/bin/python3 telo-py doctor native/linux-amd64"""
)
@click.argument(
    "bundle", required=False, type=click.Path(exists=True, resolve_path=True, path_type=Path)
)
def command(bundle: Path | None) -> None:
    """Show the Python that BUNDLE would use, what else was tried, and how to fix a failure.

    Without BUNDLE, it answers for a bundle made here and now.
    """
    click.echo(f"telo-abi:    {VERSION}, on CPython {PYTHON}")
    click.echo(f"Header:      {HEADER}\nRelay:       {RELAY}")
    try:
        if bundle is not None:
            return _examine(bundle if bundle.is_dir() else bundle.parent)
        with tempfile.TemporaryDirectory() as folder:
            write_loader(Path(folder), sealed_settings("telo-6", "source"))
            _search(Path(folder))
    except (Error, BundleError, OSError, RuntimeError, ValueError) as error:
        raise click.ClickException(str(error)) from None
