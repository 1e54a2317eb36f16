"""The `telo-py` command. Each subcommand is the `command` of the module of its name."""

from importlib import import_module

import click

from telo_abi.protocol.version import VERSION

_COMMANDS = ["new", "dev", "run", "manifest", "bundle", "host", "doctor", "conform"]


class _LazyGroup(click.Group):
    """Imports only the command that runs, so that `host` starts quickly and stays small."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="telo-py")
def main() -> None:
    """Write, run and ship Telo controllers in plain Python."""
