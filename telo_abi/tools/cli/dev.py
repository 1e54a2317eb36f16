"""`telo-py dev`."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import click

from telo_abi.runtime.loading.sources import SourceError
from telo_abi.testing.applications import NO_TELO, STOP_SECONDS, find_telo
from telo_abi.tools.bundle.editable import write_editable
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.project import Project
from telo_abi.tools.cli.manifest import run_apart
from telo_abi.tools.development import bundles, environment
from telo_abi.tools.development.watching import Watcher
from telo_abi.tools.manifest.errors import ManifestError
from telo_abi.tools.manifest.updating import manifest_path_for

_FAULTS = (SourceError, BundleError, ManifestError, OSError, ValueError, subprocess.SubprocessError)


def _say(text: str) -> None:
    with suppress(OSError):  # The terminal may have closed.
        click.echo(f"{click.style('[dev]', fg='cyan')} {text}", err=True)


class _Kernel:
    """`telo run --watch`, which shares our terminal, so that a `breakpoint()` can use it."""

    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Unless it is running."""
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(self._command)
            threading.Thread(target=self._report_exit, args=[self._process], daemon=True).start()

    def _report_exit(self, process: "subprocess.Popen[bytes]") -> None:
        status = process.wait()
        if process is self._process:
            _say(f"telo exited with status {status}. Waiting for a change.")

    def ask_to_stop(self, number: int = signal.SIGTERM) -> "subprocess.Popen[bytes] | None":
        process, self._process = self._process, None
        if process is not None:
            process.send_signal(number)
        return process


def _wait_for(process: "subprocess.Popen[bytes] | None") -> None:
    if process is not None:
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            _say(f"telo did not stop within {STOP_SECONDS} s, and was killed.")
            process.kill()
            process.wait()


class _Session:
    """The bridge restarts Python after an edit, and the kernel reloads a changed manifest.

    What is left to do here is to start `telo` again for a new environment or a new controller.
    """

    def __init__(self, source: Path, kernel: _Kernel, installs: bool) -> None:
        self._source = source
        self._kernel = kernel
        self._installs = installs
        self._stated: object = None
        self._said = ""
        self._code_is_unread = True
        self._stop = threading.Event()
        self._stopping: subprocess.Popen[bytes] | None = None
        self._signal = 0

    def _update_environment(self) -> None:
        files = filter(Path.is_file, environment.files_that_state(self._source))
        stated = (Project(self._source).document, [each.read_bytes() for each in files])
        if not self._installs or stated == self._stated:
            return
        before = environment.installed()
        environment.install_dependencies(self._source)
        self._stated = stated
        if added := sorted(environment.installed() - before):
            _say(f"Installed into {sys.prefix}: {', '.join(added)}")
            _wait_for(self._kernel.ask_to_stop())

    def _update_bundles(self) -> None:
        manifest = manifest_path_for(self._source)
        for bundle in bundles.bundles_of(manifest):
            # Files beside each other may each have a bundle in one module.
            other = bundles.source_of(bundle, manifest.parent)
            source = other if self._source.is_file() and other.is_file() else self._source
            if not bundles.is_current(bundle, source):
                _wait_for(self._kernel.ask_to_stop())
                write_editable(source, bundle)
                _say(
                    f"{os.path.relpath(bundle)} now runs the source in place."
                    " Before you ship it, make it again with `telo-py bundle`."
                )

    def _update_manifest(self) -> None:
        done = run_apart(self._source, "--quiet")
        if done.returncode:
            raise ManifestError(done.stderr.strip().removeprefix("Error: "))
        said = (done.stdout + done.stderr).strip()
        if said and said != self._said:
            _say(said)
        self._said = said

    def _update(self) -> None:
        try:
            self._update_environment()
            # Before the manifest too, or the kernel would reload it and miss a new controller.
            if self._source.is_dir():
                self._update_bundles()
            if self._code_is_unread:
                self._update_manifest()
                self._code_is_unread = False
            self._update_bundles()
            if not self._stop.is_set():
                self._kernel.start()
        except _FAULTS as error:
            if not self._stop.is_set():
                _say(f"{error}\nWaiting for a change.")

    def _on_signal(self, number: int, frame: object) -> None:
        self._signal = self._signal or number
        self._stop.set()
        # It may have had this signal too, as one of our group, and a repeat would kill it outright.
        other = signal.SIGINT if number == signal.SIGTERM else signal.SIGTERM
        self._stopping = self._kernel.ask_to_stop(other) or self._stopping

    def run(self, watcher: Watcher) -> int:
        """Goes on until it is interrupted, and gives the exit status."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._on_signal)
        try:
            self._update()
            for changed in watcher.changes(self._stop):
                # A manifest is not rewritten while its author is editing it.
                self._code_is_unread |= not all(it.endswith((".yaml", ".yml")) for it in changed)
                self._update()
        finally:
            _wait_for(self._stopping or self._kernel.ask_to_stop())
        return 128 + self._signal


@click.command(
    epilog="""\b
Examples:
  telo-py dev
  telo-py dev greeter
  telo-py dev greeter.py --app server.yaml
  telo-py dev . -- --debug"""
)
@click.argument(
    "source", default=".", type=click.Path(exists=True, resolve_path=True, path_type=Path)
)
@click.argument("options", nargs=-1, metavar="[-- TELO_OPTIONS]")
@click.option(
    "--app",
    metavar="FILE",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="The application's manifest.  [default: app.yaml, beside telo.yaml]",
)
@click.option("--no-install", is_flag=True, help="Leave this Python's packages as they are.")
def command(source: Path, options: tuple[str, ...], app: Path | None, no_install: bool) -> None:
    """Run the application under `telo`, with the current code after each save.

    It installs the dependencies of SOURCE, updates telo.yaml and writes an editable bundle.
    """
    manifest = manifest_path_for(source)
    app = app or manifest.with_name("app.yaml")
    if source.is_dir() and not (source / "pyproject.toml").is_file():
        raise click.ClickException(
            f"{source} has no pyproject.toml; name a project or a .py file, or start one with"
            " `telo-py new`"
        )
    if not app.exists():
        raise click.ClickException(f"there is no {app}; name the application with --app")
    if (telo := find_telo()) is None:
        raise click.ClickException(NO_TELO)
    if not no_install and not environment.is_virtual():
        _say(f"{sys.prefix} is not a virtual environment, so no dependency is installed there.")
    kernel = _Kernel([telo, "run", str(app), "--watch", *options])
    watcher = Watcher(source, [manifest, app, *environment.files_that_state(source)])
    sys.exit(_Session(source, kernel, not no_install and environment.is_virtual()).run(watcher))
