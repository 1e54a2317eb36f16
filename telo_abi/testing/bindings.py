"""The ways to reach a controller: in this process, or in a child that serves a real carrier."""

import functools
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from telo_abi.carriers.artifacts import NATIVE, RELAY, artifact_in, editable_settings, write_loader
from telo_abi.carriers.connection import KERNEL_END, Connection
from telo_abi.carriers.dispatchers import serve
from telo_abi.kernel.endpoint import Endpoint
from telo_abi.protocol.link import (
    EXITED,
    INCOMPATIBLE,
    VIOLATION,
    CarrierEnded,
    End,
    Link,
)
from telo_abi.runtime.dispatch.dispatcher import Dispatcher
from telo_abi.runtime.errors import FAILURE_OBSERVERS
from telo_abi.runtime.loading.sources import load_source
from telo_abi.testing.catalog import JOURNAL, PROMPTED, ObjectCatalog, write_binding, write_catalog
from telo_abi.testing.telo3 import SlotCalls
from telo_abi.testing.tracebacks import Tracebacks

CARRIERS = ("direct", "framed", "abi", "telo3")
CLOSED = CarrierEnded(EXITED, "the kernel closed the carrier instance")

_EXIT_SECONDS = 15


class Binding(Protocol):
    """One carrier instance, as the kernel holds it."""

    tracebacks: Tracebacks

    @property
    def link(self) -> Link:
        """Where the kernel's messages go."""

    def has_prompted(self) -> bool:
        """Whether a controller in another process has stopped at a `breakpoint()`."""

    def close(self) -> list[str]:
        """End the carrier instance, wait for the unwinding, and say what went wrong with it."""


def bind(carrier: str, source: Path | None, end: Endpoint, **options: Any) -> Binding:
    """With no `source`, a controller is named by `purl_of`. The options are those of `Process`."""
    return Direct(source, end) if carrier == "direct" else Process(carrier, source, end, **options)


class Direct:
    """The real dispatcher in this process, so a debugger and coverage see the controller."""

    def __init__(self, source: Path | None, end: Endpoint) -> None:
        self._end = end
        catalog = ObjectCatalog() if source is None else load_source(source)
        self.dispatcher: Dispatcher = serve(catalog, end, guest=True)
        self.link: Dispatcher = self.dispatcher
        self.tracebacks: Tracebacks = Tracebacks()
        FAILURE_OBSERVERS.append(self.tracebacks.record)

    def has_prompted(self) -> bool:
        """Never, since there is no other process."""
        return False

    def close(self) -> list[str]:
        """End it, and name what did not stop in time."""
        self._end.terminate(CLOSED)
        with suppress(ValueError):
            FAILURE_OBSERVERS.remove(self.tracebacks.record)
        return [
            f"did not stop in time: {each}" for each in self.dispatcher.close(10, self._end.cause)
        ]


class _RelayConnection(Connection):
    """The relay reports a refusal before it closes, so the cause is there to be read."""

    reports: Path

    def events(self) -> list[dict[str, str]]:
        return [json.loads(line) for line in self.reports.read_bytes().split(b"\n")[:-1]]

    def describe_end(self) -> CarrierEnded:
        codes = {"refuse": VIOLATION, "open": INCOMPATIBLE}
        for event in self.events():
            if event["event"] in codes:
                return CarrierEnded(codes[event["event"]], event["text"])
        return super().describe_end()


def _artifact_for(source: Path, abi: str, folder: Path) -> Path:
    (bundle := folder / "bundle").mkdir()
    return artifact_in(source) or write_loader(bundle, editable_settings(source, abi))


class Process:
    """A real child process: `telo-py host`, or a native host with a bundle loaded in it.

    With `lend` the relay lends its threads. `terminal` is the descriptors on which a test's
    `breakpoint()` is to read and write.
    """

    def __init__(
        self,
        carrier: str,
        source: Path | None,
        end: End,
        *,
        lend: bool = True,
        stdin: int | None = subprocess.DEVNULL,
        stdout: int | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="telo-kernel-")
        folder = Path(self._folder.name)
        self.tracebacks: Tracebacks = Tracebacks(folder / JOURNAL)
        ours, theirs = socket.socketpair()
        self.socket: socket.socket = ours
        self.link: Connection | SlotCalls
        inherited = [theirs.fileno(), *(terminal if terminal and source is None else ())]
        source = source or write_catalog(folder, terminal)
        with theirs, (folder / "reports").open("wb") as reports:
            descriptor = str(theirs.fileno())
            if carrier == "framed":
                self.link = Connection(self.socket, KERNEL_END)
                command = [sys.executable, "-P", "-m", "telo_abi.tools.cli", "host", str(source)]
                command += ["--fd", descriptor]
            elif carrier == "telo3":
                self.link = SlotCalls(self.socket, functools.partial(write_binding, folder))
                artifact = _artifact_for(source, "telo-3", folder)
                command = [str(NATIVE / "telo3-host"), str(artifact), descriptor]
            else:
                self.link = relayed = _RelayConnection(self.socket, KERNEL_END)
                relayed.reports = folder / "reports"
                artifact = _artifact_for(source, "telo-6", folder)
                command = [str(RELAY), str(artifact), "--report-fd", str(reports.fileno())]
                command += ["--fd", descriptor, *(["--lend"] if lend else [])]
                inherited.append(reports.fileno())
            # In a session of its own, so that Ctrl-C reaches the kernel alone.
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                command,
                pass_fds=inherited,
                stdin=stdin,
                stdout=stdout,
                start_new_session=True,
                env={**os.environ, "PYTHONUNBUFFERED": "1"},
            )
        self._reader = threading.Thread(
            target=self.link.read_until_terminated, args=[end], name="kernel-reader", daemon=True
        )
        self._reader.start()

    def has_prompted(self) -> bool:
        """Whether a controller has stopped at a `breakpoint()`."""
        return Path(self._folder.name, PROMPTED).exists()

    def close(self) -> list[str]:
        """Hang up, wait for the process to exit, and say what went wrong with that."""
        ours = self.link.terminate(CLOSED).message == CLOSED.message
        try:
            status = self.process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            status = self.process.wait()
        self._reader.join(_EXIT_SECONDS)
        self.socket.close()
        late = []
        if isinstance(self.link, _RelayConnection) and self.link.reports.exists():
            late = [each["text"] for each in self.link.events() if each["event"] == "close"]
        self._folder.cleanup()
        return late or ([f"the host exited with status {status}"] if status and ours else [])
