"""Running uv, which resolves, builds and installs for a bundle."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import tomlkit
from uv import find_uv_bin

from telo_abi.interpreter.bundles.settings import PYTHON
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.indexes import pip_environment
from telo_abi.tools.bundle.targets import Target

# These would make uv skip checking a lock, or change what the bundle holds.
_IGNORED_VARIABLES = (
    "UV_FROZEN",
    "UV_LOCKED",
    "UV_COMPILE_BYTECODE",
    "UV_NO_SOURCES",
    "UV_WORKING_DIR",
)


def announce(step: str) -> None:
    """Say what is taking the time, if someone is watching."""
    if sys.stderr.isatty():
        print(f"{step}...", file=sys.stderr, flush=True)


class Installer:
    """uv, for one target, with the configuration that it finds from the project's folder."""

    def __init__(self, target: Target, folder: Path, scratch: Path, links: Iterable[str]) -> None:
        self.target = target
        self.folder = folder
        self.links: list[str] = [f"--find-links={each}" for each in links]
        self._scratch = scratch

    def new_folder(self) -> Path:
        """An empty folder, which lasts until the bundle is made."""
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def listing(self, lines: Iterable[str]) -> Path:
        """A requirements file that holds these lines."""
        path = self.new_folder() / "requirements.txt"
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    @cached_property
    def pip_environment(self) -> dict[str, str]:
        """The variables that give uv the indexes which pip is set to use."""
        return pip_environment(self.new_folder())

    def attempt(
        self,
        *words: str | Path,
        folder: Path | None = None,
        variables: Mapping[str, str] | None = None,
        shown: bool = False,
    ) -> subprocess.CompletedProcess[str]:
        """Run uv. If it is `shown`, a terminal gets its progress and its errors as they come."""
        kept = {name: value for name, value in os.environ.items() if name not in _IGNORED_VARIABLES}
        # A lock names its own indexes, and uv would call it stale if told of others.
        fetches = words[0] in ("pip", "build")
        return subprocess.run(
            [find_uv_bin(), *words],
            cwd=folder or self.folder,
            env={**kept, **(self.pip_environment if fetches else {}), **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if shown and sys.stderr.isatty() else subprocess.PIPE,
            encoding="utf-8",
            errors="surrogateescape",
        )

    def run(self, what: str, *words: str | Path, folder: Path | None = None) -> str:
        """uv's output. `what` names the step, should it fail."""
        done = self.attempt(*words, folder=folder, shown=True)
        if done.returncode:
            cause = (done.stderr or "uv printed the cause above.").strip()
            raise BundleError(f"{what} failed for {self.target}:\n{cause}")
        return done.stdout

    @cached_property
    def python(self) -> str | None:
        """An interpreter of the target's version that runs on this machine, if there is one."""
        if self.target.python == PYTHON:
            return sys.executable
        request = f"cpython{self.target.python}"
        found = self.attempt("python", "find", "--no-project", "--no-python-downloads", request)
        return found.stdout.strip() if found.returncode == 0 else None

    @cached_property
    def options(self) -> list[str]:
        """What tells `uv pip` of the target, and of where wheels are."""
        target, python = self.target, sys.executable
        options = ["--no-python-downloads", *self.links]
        if target.python.endswith("t") != ("t" in sys.abiflags):
            # uv takes the threading model from an interpreter, and from no option.
            if self.python is None:
                raise BundleError(
                    f"bundling for CPython {target.python} needs one on this machine;"
                    f" install it with `uv python install {target.python}`"
                )
            python = self.python
        if target.wheels_only:
            options.append(f"--python-platform={target.platform}")
            options.append(f"--python-version={target.markers['python_full_version']}")
        return [*options, "--python", python]

    def install(
        self, what: str, into: Path, *words: str | Path, folder: Path | None = None
    ) -> None:
        """Copy packages into a folder."""
        place: list[str | Path] = ["--target", into, "--link-mode=copy", "--no-editable"]
        self.run(what, "pip", "install", *self.options, *place, *words, folder=folder)
        (into / ".lock").unlink(missing_ok=True)

    def install_pinned(
        self, what: str, into: Path, packages: list[dict[str, Any]], *words: str | Path
    ) -> None:
        """Copy exactly these entries of a pylock.toml, whose paths are absolute."""
        file = self.new_folder() / "pylock.toml"
        lock = {"lock-version": "1.0", "created-by": "telo-py", "packages": packages}
        file.write_text(tomlkit.dumps(lock), encoding="utf-8")
        self.install(what, into, *words, "--preview-features=pylock", "-r", file)
