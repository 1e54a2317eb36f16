"""`breakpoint()` in a process that has no standard input: the bridge's, or a replica.

The prompt goes to the kernel's terminal, or to whoever has attached by running this file. So it
imports only the standard library.
"""

import contextlib
import logging
import os
import select
import socket
import sys
import threading
from typing import Any

# Set by the bridge if someone can type at the terminal that its output goes to.
_AT_A_TERMINAL = "TELO_PY_TERMINAL"
_POLL_SECONDS = 0.1

_one_prompt = threading.RLock()
_stopping = threading.Event()


def install() -> None:
    """Only in a Python that we started."""
    sys.breakpointhook = _breakpoint


def release() -> None:
    """Continue from every prompt, now and later, since the process is stopping."""
    _stopping.set()


def _breakpoint(*args: Any, header: str | None = None, **options: Any) -> Any:
    # Python itself ignores this variable, since it runs isolated.
    chosen = os.environ.get("PYTHONBREAKPOINT") or "pdb.set_trace"
    if chosen == "0" or _stopping.is_set():
        return None
    if chosen != "pdb.set_trace":
        import pkgutil

        return pkgutil.resolve_name(chosen)(*args, **options)
    frame = sys._getframe(1)
    if (console := _Console.open()) is None:
        import shlex

        # Waiting would let a forgotten line hang a server.
        return logging.getLogger(frame.f_globals.get("__name__")).warning(
            "breakpoint() at %s:%d was skipped, since there is no terminal. To stop there, attach"
            " with `%s` and repeat the call",
            frame.f_code.co_filename,
            frame.f_lineno,
            shlex.join([sys.executable, "-I", __file__, str(os.getppid())]),
        )
    import pdb

    class Debugger(pdb.Pdb):
        def interaction(self, *arguments: Any) -> None:
            with _one_prompt:
                super().interaction(*arguments)

    debugger = Debugger(stdin=console, stdout=console, nosigint=True)  # type: ignore[arg-type]
    if header is not None:
        debugger.message(header)
    return debugger.set_trace(frame)


def _address(kernel: int) -> str:
    return f"/tmp/telo-py-debugger-{kernel}.sock"


class _Console:
    """What pdb reads and writes. A user who has left is taken to say `continue`."""

    _current: "_Console | None" = None

    def __init__(self, descriptor: int) -> None:
        self._file = open(descriptor, "r+b", buffering=0)  # noqa: SIM115

    @classmethod
    def open(cls) -> "_Console | None":
        with _one_prompt, contextlib.suppress(OSError):
            if cls._current is None or cls._current._has_left():
                cls._current = None
                cls._current = cls(_connect())
        return cls._current

    def _has_left(self) -> bool:
        poller = select.poll()
        poller.register(self._file, select.POLLHUP)
        return bool(poller.poll(0))

    def readline(self) -> str:
        with contextlib.suppress(OSError):
            while not _stopping.is_set():
                if select.select([self._file], [], [], _POLL_SECONDS)[0]:
                    return self._file.readline().decode(errors="replace") or "continue\n"
        return "continue\n"

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._file.write(text.encode(errors="backslashreplace"))

    def flush(self) -> None:
        return


def _connect() -> int:
    if _AT_A_TERMINAL in os.environ and (outputs := list(filter(os.isatty, (2, 1)))):
        # A descriptor of our own, since Node may have made the inherited one non-blocking.
        return os.open(os.ttyname(outputs[0]), os.O_RDWR | os.O_NOCTTY)
    address = _address(os.getppid())
    # A prompt runs any code, so another user must not be able to offer one.
    if os.lstat(address).st_uid != os.geteuid():
        raise PermissionError(address)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        return connection.detach()


def attach(kernel: int) -> None:
    """Be the terminal of each breakpoint that is reached, until Ctrl-C or the end of input."""
    address = _address(kernel)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(address)
    os.umask(0o077)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        print("Waiting for a breakpoint. Ctrl-C detaches.", flush=True)
        try:
            while _relay(listener.accept()[0]):
                pass
        except KeyboardInterrupt:
            print()
        except BrokenPipeError:
            return  # Nobody is reading the prompt any more.
        finally:
            os.unlink(address)


def _relay(connection: socket.socket) -> bool:
    """False once the input has ended."""
    with connection, contextlib.suppress(ConnectionResetError):
        while True:
            if connection in select.select([connection, sys.stdin], [], [])[0]:
                if not os.write(1, connection.recv(4096)):
                    break
            elif typed := os.read(0, 4096):
                with contextlib.suppress(BrokenPipeError):  # The next read finds the end.
                    connection.sendall(typed)
            else:
                return False
    return True


if __name__ == "__main__":
    attach(int(sys.argv[1]))
