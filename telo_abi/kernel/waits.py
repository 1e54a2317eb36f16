"""A kernel's waits, which its timeout bounds unless someone is debugging."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

__tracebackhide__ = True


class Waits:
    """`timeout` gives the limit in seconds, if there is one.

    `is_debugging` says whether a controller has stopped at a prompt.
    """

    def __init__(self, timeout: Callable[[], float | None] = lambda: None) -> None:
        self.is_debugging: Callable[[], bool] = lambda: False
        self._timeout = timeout
        # Guards no data. Whoever changes what `until` may be watching notifies it afterwards.
        self._changed = threading.Condition()

    def require(self, attempt: Callable[[float | None], object], complaint: str) -> None:
        """`attempt` waits for at most that many seconds, and says whether it got its wish."""
        timeout = self._timeout()
        if not attempt(timeout) and not (self.is_debugging() and attempt(None)):
            raise TimeoutError(f"{complaint} {timeout} s")

    def result(self, answer: "Future[Any]", what: str) -> Any:
        """Its value. Its error is raised with no frame of `concurrent.futures` in the way."""
        self.require(lambda seconds: wait([answer], seconds).done, f"no answer to {what} within")
        if (error := answer.exception()) is not None:
            raise error
        return answer.result()

    def until(self, condition: Callable[[], object], seconds: float | None) -> None:
        """Look again whenever a handle is released, a channel closes or the carrier ends."""
        with self._changed:
            self._changed.wait_for(condition, seconds)

    def wake(self) -> None:
        """Make each `until` look again."""
        with self._changed:
            self._changed.notify_all()
