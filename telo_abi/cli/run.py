"""`telo-py run`."""

import json
import signal
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click

from telo_abi.bundle.layout import BundleError, artifact_in
from telo_abi.carriers.settings import read_settings
from telo_abi.cli.console import Console
from telo_abi.cli.documents import read_document
from telo_abi.cli.life import Life
from telo_abi.cli.trace import Trace
from telo_abi.errors import CANCELLED, Error
from telo_abi.loading.sources import SourceError, load_source
from telo_abi.testing.standins import as_manifest


def _check_source(source: Path, carrier: str) -> None:
    if artifact_in(source) is None:
        load_source(source)
    elif carrier != "abi":
        raise BundleError(f"{source} is a bundle, which runs on the abi carrier only")
    elif (abi := read_settings(str(source)).abi) != "telo-6":
        raise BundleError(f"{source} is a {abi} bundle; run its source, or a telo-6 bundle")


def _report(kernel: Console, error: Exception) -> None:
    data = error.data if isinstance(error, Error) else None
    if isinstance(data, dict) and isinstance(data.get("traceback"), str):
        kernel.say(data["traceback"])
    elif data is not None:
        kernel.say(json.dumps(kernel.censor.value(data), ensure_ascii=False))
    kernel.say(f"Error: {error}")


def _live(kernel: Console, name: str | None, config: Any, inputs: Any) -> int:
    """The exit status."""
    life, status = Life(kernel), 0
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, life.on_signal)
    for step in (partial(life.live, name, config, inputs), kernel.close):
        try:
            step()
        except BrokenPipeError:
            status = 128 + signal.SIGPIPE
        except (Error, BundleError, OSError, RuntimeError, UnicodeError) as error:
            if not (life.signal and getattr(error, "code", None) == CANCELLED):
                _report(kernel, error)
            status = 1
    return 128 + life.signal if life.signal else status


@click.command(
    epilog="""\b
Examples:
  telo-py run greeter.py --input '{"name": "Ada"}'
  telo-py run . Greeter --config config.yaml --input - < request.json
  telo-py run native/linux-amd64 --trace --diagram exchange.mmd"""
)
@click.argument("source", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("name", required=False)
@click.option("--config", metavar="FILE|JSON|-", help="The resource's configuration.")
@click.option("--input", "inputs", metavar="FILE|JSON|-", help="What to invoke or call it with.")
@click.option(
    "--carrier",
    type=click.Choice(["abi", "framed"]),
    default="abi",
    show_default=True,
    help="Inside the native relay's process, or in a host across a socket.",
)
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
    carrier: str,
    trace: bool,
    diagram: Path | None,
) -> None:
    """Take one resource through its whole life.

    SOURCE is a .py file, a project or a bundle, and NAME picks one of its controllers. Files are
    JSON or YAML. The result goes to stdout and logs to stderr. Ctrl-C cancels and unwinds.
    """
    if config == inputs == "-":
        raise click.UsageError("only one of --config and --input can be read from stdin")
    kernel = Console(carrier, source)
    manifest = {} if config is None else read_document("--config", config, kernel.need)
    if not isinstance(manifest, dict):
        raise click.BadParameter("it must be a map of the resource's fields", param_hint="--config")
    given = None if inputs is None else read_document("--input", inputs)
    with ExitStack() as stack:
        try:
            _check_source(source, carrier)
            given = as_manifest(given)
            file = stack.enter_context(diagram.open("w", encoding="utf-8")) if diagram else None
        except (SourceError, BundleError, OSError, ValueError) as error:
            raise click.ClickException(str(error)) from None
        except RecursionError:
            raise click.BadParameter("it is nested too deeply", param_hint="--input") from None
        if trace or file:
            kernel._state.endpoint.tap = Trace(kernel.censor, sys.stderr if trace else None, file)
        sys.exit(_live(kernel, name, manifest, given))
