"""`telo-py conform`."""

from pathlib import Path

import click

from telo_abi.tools.conformance import bodies, exchanges, frames, values
from telo_abi.tools.conformance.rows import Mismatch, failures_of, read_tables

_FILES = {
    "typed-frame.json": values.TABLES,
    "messages.json": bodies.TABLES,
    "framing.json": frames.TABLES,
    "sequences.json": exchanges.SEQUENCES,
    "carrier-equivalence.json": exchanges.EQUIVALENCE,
}


@click.command(epilog="\b\nExample:\n  telo-py conform path/to/vectors")
@click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
def command(folder: Path) -> None:
    """Run upstream's five vector files, which are in DIR or in DIR/vectors."""
    folder = folder / "vectors" if (folder / "vectors").is_dir() else folder
    try:
        rows = {name: read_tables(folder / name, tables) for name, tables in _FILES.items()}
    except Mismatch as error:
        raise click.ClickException(str(error)) from None
    failed = 0
    for name, tables in _FILES.items():
        failures = [
            f"  {key}, {each}"
            for key, table in tables.items()
            for each in failures_of(table, rows[name][key])
        ]
        total = sum(map(len, rows[name].values()))
        parts = ", ".join(f"{len(each)} {key}" for key, each in rows[name].items())
        click.echo(f"{name}: {total - len(failures)} of {total} rows pass ({parts})")
        for each in failures:
            click.echo(each, err=True)
        failed += len(failures)
    if failed:
        raise click.ClickException(f"{failed} row(s) failed")
