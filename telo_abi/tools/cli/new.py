"""`telo-py new`."""

import keyword
import os
import re
import shlex
import sys
import unicodedata
from pathlib import Path
from string import Template

import click

from telo_abi.tools.cli.manifest import run_apart

_TEMPLATES = Path(__file__).with_name("template")
_FILES = {
    "pyproject.toml": "pyproject.toml.in",
    "telo.yaml": "telo.yaml.in",
    "app.yaml": "app.yaml.in",
    "src/{package}/__init__.py": "controller.py.in",
    "tests/test_greeter.py": "test.py.in",
    ".gitignore": "gitignore.in",
}
_TAKEN = {*sys.stdlib_module_names, *keyword.kwlist, "telo_abi", "cffi", "pytest", "test", "tests"}


def _names(folder: str) -> dict[str, str]:
    """Only ASCII letters and digits of the folder's name reach the generated files."""
    plain = unicodedata.normalize("NFKD", folder).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", plain.lower())
    if not words or words[0][0].isdigit():
        words.insert(0, "controller")
    if "_".join(words) in _TAKEN:
        words.append("controller")
    return {
        "project": "-".join(words),
        "package": "_".join(words),
        # The kernel refuses a library that has the name of one of its definitions.
        "module": "".join(map(str.capitalize, [*words, "module"])),
    }


@click.command(
    epilog="""\b
Examples:
  telo-py new greeter
  telo-py new shop --web
  telo-py new ."""
)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--web", is_flag=True, help="Make the controller a FastAPI application.")
def command(folder: Path, web: bool) -> None:
    """Start a project in FOLDER, with one controller, its test and an application that uses it.

    No file is overwritten.
    """
    names = _names(folder.resolve().name)
    bundle = f"native/{names['package']}"
    files = {folder / name.format_map(names): template for name, template in _FILES.items()}
    try:
        if (folder / ".gitignore").exists():
            del files[folder / ".gitignore"]
        if present := next(filter(os.path.lexists, files), None):
            raise click.ClickException(f"{present} exists already; choose another folder")
        for path, template in files.items():
            variant = _TEMPLATES / "web" / template
            chosen = variant if web and variant.exists() else _TEMPLATES / template
            text = Template(chosen.read_text(encoding="utf-8")).substitute(names)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise click.ClickException(str(error)) from None
    # FastAPI may not be installed yet, and `telo-py dev` derives the manifest once it is.
    if (done := run_apart(folder.resolve())).returncode and not web:
        raise click.ClickException(f"telo.yaml could not be derived: {done.stderr.strip()}")
    first = "That installs FastAPI and fills telo.yaml in, so run it before those below.\n"
    click.echo(
        f"Made {names['project']}. Next:\n"
        f"  cd {shlex.quote(str(folder))}\n"
        f"  telo-py dev    # run it under Telo, with the current code after each save\n"
        f"{first if done.returncode else ''}"
        "Test it with:\n"
        "  pytest\n"
        "Make the folder to ship with:\n"
        f"  telo-py bundle . -o {bundle}"
    )
