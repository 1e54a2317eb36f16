"""A whole application, run from its manifest by Telo's own kernel."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from telo_abi.runtime.loading.static_analysis import MANIFEST
from telo_abi.testing.yaml_documents import read_yaml

NO_TELO = (
    "there is no `telo` command: install it with `npm install -g @telorun/cli`,"
    " or set TELO_CLI to its path"
)
# Longer than the bridge gives calls and inverses together.
STOP_SECONDS = 45
_HOST = "127.0.0.1"
_POLL_SECONDS = 0.02


def find_telo() -> str | None:
    """The one that TELO_CLI names, or else the one on PATH."""
    found = shutil.which(os.environ.get("TELO_CLI") or "telo")
    return found and os.path.abspath(found)


def _declared_ports(manifest: Path) -> dict[str, Any]:
    """A fault in the manifest is left for the kernel to report."""
    with suppress(ValueError, AttributeError, StopIteration):
        documents = read_yaml(manifest.read_bytes(), lambda tag, value, line: value)
        root = next(it for it in documents if it and it.get("kind") == "Telo.Application")
        return {name: port for name, port in root.get("ports", {}).items() if port.get("env")}
    return {}


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((_HOST, port)) == 0


class Application:
    """Starts `telo run`, with a free port for each one under the manifest's `ports:`.

    It returns once they are all listening on 127.0.0.1. `env` adds to the environment.
    """

    def __init__(
        self,
        manifest: str | os.PathLike[str],
        *,
        env: Mapping[str, str] | None = None,
        timeout: float = 60,
    ) -> None:
        path = Path(manifest).resolve()
        self.manifest: Path = path / MANIFEST if path.is_dir() else path
        if (telo := find_telo()) is None:
            raise RuntimeError(NO_TELO)
        declared = _declared_ports(self.manifest)
        self._timeout = timeout
        self._write_bundles()
        with ExitStack() as held:  # All at once, so that they differ.
            free = {it: held.enter_context(socket.create_server((_HOST, 0))) for it in declared}
            chosen = {declared[it]["env"]: str(free[it].getsockname()[1]) for it in declared}
        variables = {**os.environ, "HOST": _HOST, **chosen, **(env or {})}
        self.ports: dict[str, int] = {it: int(variables[declared[it]["env"]]) for it in declared}
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._text = ""
        self._process = subprocess.Popen(
            [telo, "run", str(self.manifest)],
            cwd=self.manifest.parent,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )
        try:
            self._await([it for it in declared if declared[it].get("protocol") != "udp"])
        except BaseException:
            self.stop()
            raise

    def _write_bundles(self) -> None:
        """In another process, since the bundler is no part of what a test imports."""
        program = "telo_abi.tools.development.bundles"
        command = [sys.executable, "-P", "-m", program, str(self.manifest)]
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=self._timeout)
        if done.returncode:
            raise RuntimeError(f"{self.manifest} cannot be run: {done.stderr.strip()}")

    def _await(self, names: list[str]) -> None:
        deadline = time.monotonic() + self._timeout
        for name in names:
            while not _is_listening(self.ports[name]):
                if (status := self._process.poll()) is not None:
                    raise RuntimeError(self._account(f"exited with status {status}"))
                if time.monotonic() > deadline:
                    raise TimeoutError(self._account(f"is not listening on its port `{name}`"))
                time.sleep(_POLL_SECONDS)

    def _account(self, what: str) -> str:
        return f"{self.manifest.name} {what}. It printed:\n{self.output}"

    @property
    def url(self) -> str:
        """Of its first port, such as `http://127.0.0.1:49152`."""
        if not self.ports:
            raise LookupError(
                f"{self.manifest.name} declares no port; add `ports: {{http: {{env: PORT}}}}` to"
                " the application, and give its server `port: !cel ports.http`"
            )
        return f"http://{_HOST}:{next(iter(self.ports.values()))}"

    @property
    def output(self) -> str:
        """All that it has printed and logged so far."""
        if not self._log.closed:
            self._log.seek(0)
            self._text = self._log.read().decode(errors="replace")
        return self._text

    def wait(self) -> int:
        """The exit status, once it has ended by itself."""
        try:
            return self._process.wait(self._timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(self._account(f"is running after {self._timeout} s")) from None

    def stop(self) -> int:
        """Send SIGTERM, as a supervisor would, and give the exit status."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        self._process.kill()
        status = self._process.wait()
        self._text = self.output
        self._log.close()
        return status

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
