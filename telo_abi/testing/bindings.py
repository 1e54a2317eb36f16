"""Three ways to reach a controller: directly, by frames to a host, or by the ABI in the relay."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, Protocol

from telo_abi.authoring.serving import serve
from telo_abi.bundle.editable import write_editable
from telo_abi.bundle.layout import RELAY, artifact_in
from telo_abi.carriers.connection import KERNEL_END, Connection
from telo_abi.loading.sources import load_source
from telo_abi.protocol.link import (
    EXITED,
    INCOMPATIBLE,
    VIOLATION,
    Chunk,
    End,
    Link,
    Receiver,
    Severed,
)
from telo_abi.testing.catalog import ObjectCatalog, write_catalog

CARRIERS = ("direct", "framed", "abi")
CLOSED = Severed(EXITED, "the kernel closed the carrier instance")

_EXIT_SECONDS = 15


class Binding(Protocol):
    @property
    def link(self) -> Link: ...

    def close(self) -> list[str]:
        """End the carrier instance, wait for the unwinding, and say what went wrong with it."""


def bind(
    carrier: str, source: Path | None, end: End, *, lend: bool = True, stdout: Any = None
) -> Binding:
    """With no `source`, a controller is named by its module and qualified name."""
    if carrier == "direct":
        return Direct(source, end)
    return Process(carrier, source, end, lend, stdout)


class _OneWay:
    def __init__(self, wire: "Direct") -> None:
        self.wire = wire
        self.peer: Receiver

    def _open(self) -> Receiver:
        if self.wire.cause is not None:
            raise self.wire.sever(self.wire.cause)
        return self.peer

    def request(self, id: int, type: str, session: str | None, data: bytes, lent: bool, /) -> Any:
        return self._open().request(id, type, session, data, lent)

    def notify(
        self, id: int, type: str, session: str | None, data: bytes, chunk: Chunk | None, /
    ) -> None:
        self._open().notify(id, type, session, data, chunk and bytes(chunk))

    def respond(self, id: int, type: str, session: str | None, data: bytes, /) -> None:
        self._open().respond(id, type, session, data)

    def refuse(self, account: str, /) -> Severed:
        return self.wire.sever(Severed(VIOLATION, account))


class Direct:
    """The real dispatcher in this process, so a debugger and coverage see the controller."""

    def __init__(self, source: Path | None, end: End) -> None:
        self.cause: Severed | None = None
        self.link, back = _OneWay(self), _OneWay(self)
        self._lock = threading.Lock()  # guards the recording of the cause
        self._end = back.peer = end
        catalog = ObjectCatalog([]) if source is None else load_source(source)
        self.dispatcher = self.link.peer = serve(catalog, back, guest=True)

    def sever(self, cause: Severed) -> Severed:
        with self._lock:
            self.cause = first = self.cause or cause
        self._end.sever(first)
        self.dispatcher.sever(first)
        return Severed(first.code, first.message)

    def close(self) -> list[str]:
        self.sever(CLOSED)
        return [f"did not stop in time: {each}" for each in self.dispatcher.close(10)]


class _RelayConnection(Connection):
    """The relay reports a refusal before it closes, so the cause is there to be read."""

    reports: Path

    def events(self) -> list[dict[str, str]]:
        return [json.loads(line) for line in self.reports.read_bytes().split(b"\n")[:-1]]

    def describe_end(self) -> Severed:
        codes = {"refuse": VIOLATION, "open": INCOMPATIBLE}
        for event in self.events():
            if event["event"] in codes:
                return Severed(codes[event["event"]], event["text"])
        return super().describe_end()


class Process:
    """A real child process: `telo-py host`, or the native relay with a bundle loaded in it."""

    def __init__(self, carrier: str, source: Path | None, end: End, lend: bool, stdout: Any):
        self._folder = tempfile.TemporaryDirectory(prefix="telo-kernel-")
        folder = Path(self._folder.name)
        source = source or write_catalog(folder)
        ours, theirs = socket.socketpair()
        self.socket = ours
        with theirs, (folder / "reports").open("wb") as reports:
            if carrier == "framed":
                self.link = Connection(ours, KERNEL_END)
                command = [sys.executable, "-P", "-m", "telo_abi.cli", "host", str(source)]
            else:
                self.link = relayed = _RelayConnection(ours, KERNEL_END)
                relayed.reports = folder / "reports"
                artifact = artifact_in(source) or write_editable(source, folder / "bundle")
                command = [str(RELAY), str(artifact), "--report-fd", str(reports.fileno())]
                command += ["--lend"] if lend else []
            # In a session of its own, so that Ctrl-C reaches the kernel alone.
            self.process = subprocess.Popen(
                [*command, "--fd", str(theirs.fileno())],
                pass_fds=[theirs.fileno(), *([reports.fileno()] if carrier == "abi" else [])],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                start_new_session=True,
                env={**os.environ, "PYTHONUNBUFFERED": "1"},
            )
        self._reader = threading.Thread(
            target=self.link.read_until_severed, args=[end], name="kernel-reader", daemon=True
        )
        self._reader.start()

    def close(self) -> list[str]:
        ours = self.link.sever(CLOSED).message == CLOSED.message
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
