"""`telo-py run`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import click

from telo_abi.carriers.artifacts import artifact_in
from telo_abi.interpreter.bundles.settings import read_settings
from telo_abi.runtime.loading.sources import SourceError, load_source
from telo_abi.runtime.loading.static_analysis import MANIFEST
from telo_abi.testing.projects import code_of, find_manifest, folder_of
from telo_abi.testing.standins import as_manifest
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.cli.manifest import name_unlisted
from telo_abi.tools.development.watching import Watcher
from telo_abi.tools.running.console import ConsoleKernel
from telo_abi.tools.running.documents import read_document
from telo_abi.tools.running.lifecycle import NO_INPUTS, Lifecycle
from telo_abi.tools.running.supervisor import Supervisor
from telo_abi.tools.running.trace import Trace

_CARRIER_OF = {"telo-6": "abi", "telo-3": "telo3"}


def _carrier_for(source: Path, wanted: str | None) -> str:
    """Also checks that the source can be run."""
    try:
        if artifact_in(source) is None:
            load_source(source)
            return wanted or "abi"
        abi = read_settings(str(source)).abi
    except (SourceError, BundleError, OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    if abi not in _CARRIER_OF:
        raise click.ClickException(f"{source} is a {abi} bundle; run its source instead")
    if wanted not in (None, _CARRIER_OF[abi]):
        only = f"which runs on the {_CARRIER_OF[abi]} carrier only"
        raise click.ClickException(f"{source} is a {abi} bundle, {only}")
    return _CARRIER_OF[abi]


def _watcher(source: Path, *documents: str | None) -> Watcher:
    if artifact_in(source) and not read_settings(str(source)).editable:
        raise click.UsageError("--reload needs a source or an editable bundle; this one is sealed")
    code = code_of(source)
    project = [
        folder_of(code) / "pyproject.toml",
        find_manifest(source) or folder_of(code) / MANIFEST,
    ]
    return Watcher(code, [*project, *(Path(each) for each in documents if each)])


def _opened(diagram: Path) -> TextIO:
    try:
        return diagram.open("w", encoding="utf-8")
    except OSError as error:
        raise click.ClickException(str(error)) from None


@click.command(
    epilog="""\b
Examples:
  telo-py run greeter.py --input '{"name": "Ada"}'
  telo-py run . Greeter --config config.yaml --input - < request.json
  telo-py run . Server --config config.yaml --reload
  telo-py run native/linux-amd64 --trace --diagram exchange.mmd"""
)
@click.argument("source", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("name", required=False)
@click.option("--config", metavar="FILE|JSON|-", help="The resource's configuration.")
@click.option("--input", "inputs", metavar="FILE|JSON|-", help="What to invoke or call it with.")
@click.option(
    "--carrier",
    type=click.Choice(["abi", "framed", "telo3"]),
    help="Inside the native relay's process, in a host across a socket, or inside a native host"
    " of generation 3.  [default: abi, or a bundle's own]",
)
@click.option("--reload", is_flag=True, help="Unwind and start again when a source file changes.")
@click.option("--no-manifest", is_flag=True, help="Check nothing against the project's telo.yaml.")
@click.option("--trace", is_flag=True, help="Show each message on stderr, with timings.")
@click.option(
    "--diagram",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the exchange there, as a Mermaid sequence diagram.",
)
def command(
    source: Path,
    name: str | None,
    config: str | None,
    inputs: str | None,
    carrier: str | None,
    reload: bool,
    no_manifest: bool,
    trace: bool,
    diagram: Path | None,
) -> None:
    """Create one resource, use it and unwind it.

    SOURCE is a .py file, a project or a bundle, and NAME picks one of its controllers. Files are
    JSON or YAML. The result goes to stdout, and logs, status and events to stderr. What breaks
    the project's telo.yaml is an error. Ctrl-C cancels and unwinds.
    """
    if config == inputs == "-":
        raise click.UsageError("only one of --config and --input can be read from stdin")
    name_unlisted(source)
    chosen = _carrier_for(source, carrier)

    def prepare() -> Lifecycle:
        _carrier_for(source, carrier)
        kernel = ConsoleKernel(chosen, source, check_manifest=not no_manifest)
        fields = {} if config is None else read_document("--config", config, kernel.need)
        if not isinstance(fields, dict):
            raise click.BadParameter(
                "it must be a map of the resource's fields", param_hint="--config"
            )
        given = NO_INPUTS if inputs is None else read_document("--input", inputs)
        try:
            # Generation 3 alone gives a literal whole number as an integer.
            given = given if chosen == "telo3" else as_manifest(given)
        except RecursionError:
            raise click.BadParameter("it is nested too deeply", param_hint="--input") from None
        stack.close()
        file = stack.enter_context(_opened(diagram)) if diagram else None
        if trace or file:
            kernel._state.endpoint.tap = Trace(kernel.redactor, sys.stderr if trace else None, file)
        return Lifecycle(kernel, name, fields, given)

    with ExitStack() as stack:
        supervisor = Supervisor(prepare)
        if reload:
            sys.exit(supervisor.reloading(_watcher(source, config, inputs)))
        sys.exit(supervisor.once())
