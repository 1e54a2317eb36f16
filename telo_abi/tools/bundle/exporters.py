"""Asking Poetry, PDM or Pipenv what its own lock holds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.installer import Installer, announce


class Exporter(NamedTuple):
    tool: str
    # What uv installs to run it, on a machine that lacks it.
    packages: tuple[str, ...]
    # A command that fails if the lock is stale, and one that prints it.
    check: str | None
    export: str
    output: str = "requirements.txt"


EXPORTERS = {
    "poetry.lock": Exporter(
        "poetry", ("poetry", "poetry-plugin-export"), None, "export --only main --with-credentials"
    ),
    "pdm.lock": Exporter(
        "pdm", ("pdm[locked]",), "lock --check", "export --prod --format pylock", "pylock.toml"
    ),
    "Pipfile.lock": Exporter("pipenv", ("pipenv",), "verify", "requirements --hash"),
}
# Reading a lock must leave no virtual environment in the project.
_SETTINGS = {
    "POETRY_VIRTUALENVS_CREATE": "false",
    "PDM_USE_VENV": "false",
    "PDM_PYTHON": sys.executable,
    "PDM_CHECK_UPDATE": "false",
    "PDM_NON_INTERACTIVE": "true",
}


def export(lock: Path, installer: Installer) -> Path:
    """A file in a standard format, whose relative paths start at the lock's folder."""
    exporter = EXPORTERS[lock.name]
    announce(f"Asking {exporter.tool} to export {lock.name}")
    variables = {**os.environ, **installer.pip_environment, **_SETTINGS}

    def run(*command: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            command, cwd=lock.parent, env=variables, stdin=subprocess.DEVNULL, capture_output=True
        )

    program = [exporter.tool]
    # Poetry 2 exports only with a plugin.
    if (
        not shutil.which(exporter.tool)
        or run(*program, exporter.export.split()[0], "-h").returncode
    ):
        first, *plugins = exporter.packages
        program = [find_uv_bin(), "tool", "run", "--quiet", f"--from={first}"]
        program += [*(f"--with={each}" for each in plugins), exporter.tool]
    for words in filter(None, (exporter.check, exporter.export)):
        if (done := run(*program, *words.split())).returncode:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()
            raise BundleError(
                f"{lock} is stale or cannot be used; run `{exporter.tool} lock`."
                f" `{exporter.tool} {words}` says:\n{said}"
            )
    output = installer.new_folder() / exporter.output
    output.write_bytes(done.stdout)
    return output
