"""`telo-py manifest`."""

import contextlib
import difflib
import os
import subprocess
import sys
from pathlib import Path

import click

from telo_abi.runtime.errors import Error, author_traceback
from telo_abi.runtime.loading.sources import SourceError
from telo_abi.tools.manifest.entry_points import unlisted
from telo_abi.tools.manifest.errors import ManifestError
from telo_abi.tools.manifest.updating import Update, controllers_of, manifest_path_for, plan

_PATIENCE = 60


def _plan(source: Path, bundle: Path | None, functions: bool) -> Update:
    folder = None
    if bundle is not None:
        if not bundle.is_relative_to(root := manifest_path_for(source).parent) or bundle == root:
            raise click.BadParameter(f"it must be a folder inside {root}", param_hint="--bundle")
        folder = f"./{bundle.relative_to(root)}"
    try:
        # What the author's modules print must not be taken for the difference.
        with contextlib.redirect_stdout(sys.stderr):
            return plan(source, controllers_of(source), folder, functions)
    except (SourceError, ManifestError, OSError) as error:
        raise click.ClickException(str(error)) from None
    except Error as error:
        raise click.ClickException(error.message) from None
    except (Exception, SystemExit) as error:
        raise click.ClickException(f"{source} cannot be read:\n{author_traceback(error)}") from None


def _difference(update: Update) -> str:
    lines = difflib.unified_diff(
        update.before.splitlines(), update.after.splitlines(), "telo.yaml", "the code", lineterm=""
    )
    orphans = (
        f"The controller of the kind {kind} is gone; remove its definition and its export."
        for kind in update.orphans
    )
    return "\n".join([*lines, *orphans])


def _write(update: Update) -> None:
    """The old text stays whole until the new one is."""
    path = update.path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(update.after.encode())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def run_apart(source: Path, *options: str) -> "subprocess.CompletedProcess[str]":
    """This command, in a process of its own, since it runs the source's modules."""
    command = [
        sys.executable,
        "-B",
        "-P",
        "-m",
        "telo_abi.tools.cli",
        "manifest",
        str(source),
        *options,
    ]
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_PATIENCE,
    )


def name_unlisted(source: Path) -> None:
    for each in unlisted(source):
        click.echo(f"Warning: {each}", err=True)


def drift_warning(source: Path) -> str | None:
    """For `bundle`, which must go on even if the source cannot be imported here."""
    if not manifest_path_for(source).is_file():
        return None
    try:
        done = run_apart(source, "--check")
    except subprocess.TimeoutExpired:
        return f"telo.yaml was not compared with the code, which took over {_PATIENCE} s to load."
    if done.returncode == 0:
        return None
    if not done.stdout:
        cause = done.stderr.strip().rpartition("\n")[2]
        return f"telo.yaml was not compared with the code: {cause}"
    return f"Warning: telo.yaml and the code disagree; run `telo-py manifest`.\n{done.stdout}"


@click.command(
    epilog="""\b
Examples:
  telo-py manifest .
  telo-py manifest greeter.py --bundle native/greeter
  telo-py manifest . --check"""
)
@click.argument("source", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--check", is_flag=True, help="Write nothing. Show any difference, and exit with 1.")
@click.option(
    "--bundle",
    metavar="DIR",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="The bundle's folder.  [default: the one that telo.yaml names, or native/NAME]",
)
@click.option("--functions", is_flag=True, help="Define callables too, which Telo 0.81 refuses.")
@click.option("-q", "--quiet", is_flag=True, help="Say nothing if the two agree.")
def command(source: Path, check: bool, bundle: Path | None, functions: bool, quiet: bool) -> None:
    """Write or update telo.yaml beside SOURCE, from its controllers' hints and docstrings.

    Comments, and whatever the code does not say, are kept.
    """
    name_unlisted(source)
    update = _plan(source, bundle, functions)
    difference = _difference(update)
    for note in update.notes:
        click.echo(f"Note: {note}.", err=True)
    if check and difference:
        click.echo(difference)
        advice = "edit it" if update.after == update.before else "run `telo-py manifest`"
        raise click.ClickException(f"{update.path} and the code disagree; {advice}")
    if difference and update.before:
        click.echo(difference)
    if update.after != update.before:
        _write(update)
        click.echo(f"Wrote {update.path}.", err=True)
    elif not (difference or quiet):
        click.echo(f"{update.path} agrees with the code.", err=True)
