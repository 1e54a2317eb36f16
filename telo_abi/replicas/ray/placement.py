"""The pool's side. It never imports Ray."""

import contextlib
import importlib.util
import json
import os
import signal
import socket
import subprocess
import threading

from telo_abi.replicas.messages import Assignment
from telo_abi.replicas.processes import Exit, Process, start_python
from telo_abi.runtime.errors import INVALID, Error
from telo_abi.runtime.loading.ray_options import Ray

_EXIT_SECONDS = 10.0


class RayActors:
    """A `Placement`. One driver serves all of a pool's actors, which end when it does."""

    def __init__(self, ray: Ray, source: str) -> None:
        if importlib.util.find_spec("ray") is None:
            fix = "add `telo-abi[ray]` to the project's dependencies"
            raise Error(INVALID, f"`placement=telo.Ray(...)` needs Ray; {fix}")
        self._arguments = [ray.address, ray._demand(), source]
        # Invariant: there is at most one driver, and one thread at a time writes to it.
        self._lock = threading.Lock()
        self._driver: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self, assignment: Assignment, sock: socket.socket) -> Process:
        """Hand the socket to the driver, with another on which to be told of the actor's end."""
        ours, theirs = socket.socketpair()
        with self._lock, theirs, contextlib.ExitStack() as undo:
            undo.enter_context(ours)
            ours.sendall(json.dumps(assignment).encode() + b"\n")
            socket.send_fds(self._requests(), [b"+"], [sock.fileno(), theirs.fileno()])
            undo.pop_all()
        return _Actor(ours)

    def _requests(self) -> socket.socket:
        if self._driver is not None and self._driver[0].poll() is not None:
            self._end_driver()
        if self._driver is None:
            ours, theirs = socket.socketpair()
            with theirs, contextlib.ExitStack() as undo:
                undo.enter_context(ours)
                arguments, module = [*self._arguments, theirs.fileno()], f"{__package__}.driver"
                self._driver = start_python(module, arguments, [theirs.fileno()]), ours
                undo.pop_all()
        return self._driver[1]

    def _end_driver(self) -> None:
        if self._driver is not None:
            (process, requests), self._driver = self._driver, None
            requests.close()
            try:
                process.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def close(self) -> None:
        """Leave the cluster."""
        with self._lock:
            self._end_driver()


class _Actor:
    def __init__(self, control: socket.socket) -> None:
        self._control = control

    def wait(self) -> Exit:
        said = b""
        with self._control, contextlib.suppress(OSError), self._control.makefile("rb") as file:
            said = file.readline()
        return Exit(*json.loads(said)) if said else Exit("lost its connection to the Ray cluster")

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._control.send(b"!", socket.MSG_NOSIGNAL)
