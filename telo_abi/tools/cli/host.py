"""`telo-py host`."""

import json
from pathlib import Path

import click

from telo_abi.carriers import framed, transports
from telo_abi.carriers.connection import STALL_SECONDS
from telo_abi.runtime.loading.sources import SourceError, load_source

_SECONDS = click.FloatRange(0, 86_400, min_open=True)


def _announce(address: str, port: int, token: str) -> None:
    click.echo(json.dumps({"address": address, "port": port, "token": token}))


@click.command(
    epilog="""\b
Examples:
  telo-py host greeter.py --fd 3
  telo-py host . --connect /run/kernel.sock
  telo-py host . --listen"""
)
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--fd", type=int, metavar="N", help="Serve an inherited, connected stream socket.")
@click.option("--connect", metavar="PATH", help="Connect to a kernel's Unix socket.")
@click.option(
    "--listen",
    is_flag=True,
    help="Wait for one kernel on an ephemeral TCP port. The port and a token go to stdout.",
)
@click.option("--address", default="127.0.0.1", show_default=True, help="Where --listen binds.")
@click.option("--wait", type=_SECONDS, default=60, help="How long --listen waits.  [default: 60]")
@click.option(
    "--stall",
    type=_SECONDS,
    default=STALL_SECONDS,
    help=f"How long the kernel may read nothing that we write.  [default: {STALL_SECONDS:g}]",
)
@click.option(
    "--unwind",
    type=_SECONDS,
    default=framed.UNWIND_SECONDS,
    help=f"How long resources get to stop at the end.  [default: {framed.UNWIND_SECONDS:g}]",
)
def command(
    source: Path,
    fd: int | None,
    connect: str | None,
    listen: bool,
    address: str,
    wait: float,
    stall: float,
    unwind: float,
) -> None:
    """Serve SOURCE's controllers to one kernel, on the framed carrier."""
    if (fd is not None) + (connect is not None) + listen != 1:
        raise click.UsageError("give exactly one of --fd, --connect and --listen")
    try:
        sock = None if fd is None else transports.inherited(fd)
        framed.prepare(sock, unwind)
        catalog = load_source(source)
        if connect is not None:
            sock = transports.connect(connect)
        elif sock is None:
            sock = transports.listen(address, _announce, wait)
    except (SourceError, transports.TransportError) as error:
        raise click.ClickException(str(error)) from None
    framed.host(catalog, sock, stall, unwind)
