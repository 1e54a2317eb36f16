"""`telo-py doctor`."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from telo_abi.carriers.artifacts import HEADER, NATIVE, RELAY, write_loader
from telo_abi.interpreter.bundles.settings import PYTHON, read_settings
from telo_abi.protocol.version import VERSION
from telo_abi.runtime.errors import Error
from telo_abi.runtime.loading.sources import SourceError
from telo_abi.testing import Kernel
from telo_abi.testing.applications import find_telo
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.standalone import standalone_settings

# The bridge runs on Node 20, but the kernel refuses to start below this.
_KERNELS_NODE = 24


def _version_of(program: str) -> str:
    try:
        done = subprocess.run(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
            check=True,
            encoding="utf-8",
            errors="replace",
        )
    except (OSError, subprocess.SubprocessError):
        return "it does not run"
    found = re.search(r"\d+\.\d+\.\d+", done.stdout)
    return found[0] if found else "it states no version"


def _report_node() -> None:
    """Neither is needed to write, test or bundle a controller, so their absence is no failure."""
    need = f"`telo run` needs Node {_KERNELS_NODE} or later"
    if node := shutil.which("node"):
        version = _version_of(node)
        major = version.partition(".")[0]
        advice = "" if major.isdecimal() and int(major) >= _KERNELS_NODE else f"; {need}"
        click.echo(f"Node:        {node} ({version}){advice}")
    else:
        click.echo(f"Node:        not on PATH; {need}")
    if telo := find_telo():
        click.echo(f"telo:        {telo} ({_version_of(telo)})")
    else:
        click.echo("telo:        not on PATH; install it with `npm install -g @telorun/cli`")


def _search(bundle: Path) -> None:
    """The loader's own search, so that the two cannot disagree."""
    if subprocess.run([NATIVE / "find-python", bundle], check=False).returncode:
        click.echo("Only a native kernel needs the shared library: the Node kernel does not.")
        sys.exit(1)


def _examine(bundle: Path) -> None:
    click.echo(f"Bundle:      {bundle}")
    _search(bundle)
    settings = read_settings(str(bundle))
    click.echo(f"Bundle for:    {settings.abi}, CPython {settings.python}")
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

    Without BUNDLE, it answers for a bundle made here and now. It also reports Node and `telo`.
    """
    click.echo(f"telo-abi:    {VERSION}, on CPython {PYTHON}")
    click.echo(f"Header:      {HEADER}\nRelay:       {RELAY}")
    _report_node()
    try:
        if bundle is not None:
            return _examine(bundle if bundle.is_dir() else bundle.parent)
        with tempfile.TemporaryDirectory() as folder:
            write_loader(Path(folder), standalone_settings("telo-6", "source"))
            _search(Path(folder))
    except (Error, SourceError, BundleError, OSError, RuntimeError, ValueError) as error:
        raise click.ClickException(str(error)) from None
