"""Where replicas run, and the usual place: child processes on this machine."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from telo_abi.interpreter.bundles.settings import PYTHON
from telo_abi.replicas.messages import Assignment

# On this signal a replica prints every thread's stack and dies, with or without the GIL.
STACKS_AND_DIE = signal.SIGVTALRM

_LAUNCHER = os.path.join(os.path.dirname(__file__), "launch.py")
_STACKS_SECONDS = 1.0
_LONGEST_REPORT = 32 * 1024


class Exit(NamedTuple):
    """How a replica's process ended."""

    # Completes "The replica ...".
    cause: str
    # Python's traceback, if it left one.
    report: str = ""


class Process(Protocol):
    """The process of one replica."""

    def wait(self) -> Exit:
        """Block until it has ended. Called once."""

    def kill(self) -> None:
        """End it, whatever it is doing. This may block for a moment."""


class Placement(Protocol):
    """Starts the processes of one pool."""

    def start(self, assignment: Assignment, sock: socket.socket) -> Process:
        """The process serves the framed carrier on that socket, which the caller then closes."""

    def close(self) -> None:
        """Called once every process has ended."""


def _interpreter() -> str:
    """A kernel that started Python itself may have left its own program in `sys.executable`."""
    if os.path.basename(sys.executable or "").lower().startswith("python"):
        return sys.executable
    return os.path.join(sys.base_exec_prefix, "bin", f"python{PYTHON}")


def start_python(
    module: str, arguments: Sequence[Any], descriptors: Sequence[int]
) -> subprocess.Popen[bytes]:
    """Call that module's `main` with the arguments, in an interpreter that is set up like ours."""
    flags = ["-I" if sys.flags.ignore_environment else "-P", "-u", f"-Xutf8={sys.flags.utf8_mode}"]
    setup = json.dumps([list(map(os.fspath, sys.path)), sys.prefix, arguments])
    # In a session of its own, so that Ctrl-C reaches the kernel alone.
    return subprocess.Popen(
        [_interpreter(), *flags, _LAUNCHER, module, setup],
        stdin=subprocess.DEVNULL,
        pass_fds=descriptors,
        env=os.environ,
        start_new_session=True,
    )


def cause_of(status: int) -> str:
    """Completes "The process ...", given its `returncode`."""
    if status >= 0:
        return f"exited with status {status}"
    names = {each.value: each.name for each in signal.Signals}
    hint = ", which is how the system ends a process when memory runs out"
    name = names.get(-status, f"signal {-status}")
    return f"was killed by {name}{hint if -status == signal.SIGKILL else ''}"


class ChildProcesses:
    """A `Placement`."""

    def start(self, assignment: Assignment, sock: socket.socket) -> Process:
        """Start a fresh interpreter."""
        return _ChildProcess(assignment, sock)

    def close(self) -> None:
        """It holds nothing."""


class _ChildProcess:
    def __init__(self, assignment: Assignment, sock: socket.socket) -> None:
        # Taken once and never released.
        self._first_kill = threading.Lock()
        with contextlib.ExitStack() as stack:
            # A file, since a process that is crashing must never wait for room in a pipe.
            self._report = stack.enter_context(tempfile.TemporaryFile())
            descriptors = [sock.fileno(), self._report.fileno()]
            arguments = [assignment, *descriptors]
            self._process = start_python("telo_abi.replicas.host", arguments, descriptors)
            stack.pop_all()

    def wait(self) -> Exit:
        status = self._process.wait()
        # Whatever it started would otherwise be left with no parent.
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        with self._report as report:
            report.seek(0)
            return Exit(cause_of(status), report.read(_LONGEST_REPORT).decode(errors="replace"))

    def kill(self) -> None:
        # A second signal would end it while it was printing its stacks.
        if self._first_kill.acquire(blocking=False):
            self._process.send_signal(STACKS_AND_DIE)
        try:
            self._process.wait(_STACKS_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
