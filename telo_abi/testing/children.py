"""A child manifest, played by a function of the test's (§9.2)."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from telo_abi.errors import Body, summary
from telo_abi.testing.channels import Reader, as_stream
from telo_abi.testing.state import State


class ChildRun:
    """What that function is given. It returns the exit code; None is 0."""

    def __init__(self, state: State, request: Body) -> None:
        self.variables: Body = request.get("inputs", {}).get("variables", {})
        self.secrets: Body = request.get("inputs", {}).get("secrets", {})
        self.ports: Body = request.get("inputs", {}).get("ports", {})
        self.env: Body | None = request.get("env")
        self.cancelled = threading.Event()
        self._state = state
        self._id = state.mint("run")
        self._session = state.mint("child")
        self._stdin = Reader(state, self._session, "stdin")
        self.stdin = as_stream(self._stdin)
        self.stdout = state.channels.writer(self._session)
        self.stderr = state.channels.writer(self._session)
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
