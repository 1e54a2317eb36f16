"""A child manifest, played by a function of the test's (§9.2)."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from telo_abi.kernel.channels import Reader, Writer, as_stream
from telo_abi.runtime.errors import Body, summary
from telo_abi.runtime.streams.stream import Stream
from telo_abi.testing.state import State


class ChildRun:
    """What the function that plays a child manifest is given.

    The function returns the exit code; None is 0.
    """

    def __init__(self, state: State, request: Body) -> None:
        self.variables: Body = request.get("inputs", {}).get("variables", {})
        """The variables that the controller gave it."""
        self.secrets: Body = request.get("inputs", {}).get("secrets", {})
        """The secrets that the controller gave it."""
        self.ports: Body = request.get("inputs", {}).get("ports", {})
        """The ports that the controller gave it."""
        self.env: Body | None = request.get("env")
        """Its environment, if the controller gave it one."""
        self.cancelled: threading.Event = threading.Event()
        """Set when the controller cancels it."""
        self._state = state
        self._id = state.mint("run")
        self._session = state.mint("child")
        self._stdin = Reader(state.channels, self._session, "stdin")
        self.stdin: Stream[Any] = as_stream(self._stdin)
        """A stream of what the controller writes to it."""
        self.stdout: Writer = state.channels.writer(self._session)
        """Its output. `write` takes bytes or text."""
        self.stderr: Writer = state.channels.writer(self._session)
        """Its errors. `write` takes bytes or text."""
        self._exited: Future[Any] = Future()
        state.endpoint.sessions.add(self._session)
        state.channels.awaited[self._session, "stdin"] = self._stdin

    def _answer(self) -> Body:
        channels = {"stdin": "stdin", "stdout": self.stdout.id, "stderr": self.stderr.id}
        return {"run": self._id, "session": self._session, **channels}

    def _tell(self, type: str, **body: Any) -> None:
        body |= {"session": self._session, "run": self._id}
        self._state.endpoint.tell(type, self._session, body)

    def started(self) -> None:
        """Say that its boot targets have been dispatched."""
        self._tell("Runtime.Started")

    def _play(self, function: Callable[["ChildRun"], int | None]) -> None:
        self.stdout.open("runtime.stdout", encoding="utf-8")
        self.stderr.open("runtime.stderr", encoding="utf-8")
        code = 1
        try:
            code = function(self) or 0
        except BrokenPipeError:
            pass
        except Exception as error:
            self.stderr.write(summary(error) + "\n")
        finally:
            self.stdout.close()
            self.stderr.close()
            self._stdin.end()
            self._state.release("run", self._id)
            self._tell("Runtime.Exited", exitCode=code)
            self._exited.set_result({})
