"""One resource from creation to teardown, which an interruption cancels and unwinds."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from telo_abi.kernel.channels import Reader
from telo_abi.runtime.errors import CANCELLED, Body, Error
from telo_abi.runtime.streams.stream import Stream
from telo_abi.testing import Invocation, Resource
from telo_abi.testing.bindings import Process
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.running.console import ConsoleKernel
from telo_abi.tools.running.results import print_result
from telo_abi.values.errors import INPUT_INVALID

# What stands for inputs that were not given, since `null` is an input like any other.
NO_INPUTS: Any = object()
BROKEN_PIPE = 141

_REASON = "interrupted"
_CALLS = ("Controller.Run", "Controller.Invoke", "Controller.Provide", "Callable.Call")


def _stdin() -> Iterator[bytes]:
    """Unbuffered, since a thread that waits in `sys.stdin` holds a lock that exit needs."""
    with suppress(OSError):
        while chunk := os.read(0, 64 * 1024):
            yield chunk


def _repeats_the_path(data: Any, error: Exception) -> bool:
    return isinstance(data, dict) and [*data] == ["path"] and str(data["path"]) in str(error)


class Lifecycle:
    """`play` drives the resource. Other threads may `cancel`, `abandon` or `kill` it meanwhile."""

    def __init__(self, kernel: ConsoleKernel, name: str | None, config: Body, inputs: Any) -> None:
        self._kernel = kernel
        self._name = name
        self._config = config
        self._inputs = inputs
        self._cancelled = threading.Event()
        # Nothing is signalled once the kernel has begun to close, since its session may be gone.
        self._signalling = threading.Lock()
        self._is_closing = False

    def cancel(self) -> None:
        """Cancel whatever is under way, so that `play` goes on to unwind."""
        state = self._kernel._state
        with self._signalling:
            self._cancelled.set()
            state.waits.wake()
            if self._is_closing:
                return
            # Unlike `values`, this is safe while another thread adds one.
            for reference in state.sources.valuerefs():
                if (source := reference()) is not None:
                    source.cancel(_REASON)
            for channel in state.channels.open.copy().values():
                if isinstance(channel, Reader) and channel.consume is None:
                    channel.close()

    def _close(self) -> None:
        with self._signalling:
            self._is_closing = True
        self._kernel.close()

    def abandon(self) -> None:
        """Unwind without waiting any longer for a call that ignores its cancellation."""
        self._kernel._state.endpoint.abandon(_CALLS, Error(CANCELLED, _REASON))

    def kill(self) -> None:
        """End the controller's process, with no unwinding."""
        if isinstance(binding := self._kernel._binding, Process):
            binding.process.kill()

    def play(self) -> int:
        """Create, start, use and unwind it, report what fails, and return the exit status."""
        status = 0
        for step in (self._live, self._close):
            try:
                step()
            except BrokenPipeError:
                status = BROKEN_PIPE
            except (Error, BundleError, OSError, RuntimeError, UnicodeError) as error:
                if not (self._cancelled.is_set() and getattr(error, "code", None) == CANCELLED):
                    self._report(error)
                status = 1
        return status

    def _report(self, error: Exception) -> None:
        kernel, data = self._kernel, error.data if isinstance(error, Error) else None
        if isinstance(data, dict) and isinstance(data.get("traceback"), str):
            if "reference" not in data:  # Then the log has shown it.
                kernel.say(data["traceback"])
        elif data is not None and not _repeats_the_path(data, error):
            kernel.say(json.dumps(kernel.redactor.value(data), ensure_ascii=False))
        kernel.say(f"Error: {error}")

    def _raise_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Error(CANCELLED, _REASON)

    def _live(self) -> None:
        kind, metadata = self._config.get("kind"), self._config.get("metadata")
        resource = self._kernel.create(
            self._name or ("" if kind else "default"),
            self._config,
            kind=None if kind is None else str(kind),
            name=str(metadata.get("name", "resource")) if isinstance(metadata, dict) else None,
        )
        self._raise_if_cancelled()
        if self._inputs is not NO_INPUTS and not {"invoke", "call"} & {*resource._entry_points}:
            raise Error(INPUT_INVALID, "this controller has no `invoke` or `call` to take --input")
        # Until the controller asks for it, stdin is left to a debugger's prompt.
        resource._feed_stdin(Stream(_stdin()), on_demand=True)
        resource.start()
        self._raise_if_cancelled()
        self._use(resource)
        state = self._kernel._state
        state.waits.until(
            lambda: not self._kernel.holds or state.endpoint.cause or self._cancelled.is_set(), None
        )
        self._raise_if_cancelled()
        if state.endpoint.cause is not None:
            raise state.endpoint.cause_as_error()

    def _use(self, resource: Resource) -> None:
        inputs = resource._contract.decoded({} if self._inputs is NO_INPUTS else self._inputs)
        if "invoke" in resource._entry_points:
            invocation = Invocation(resource, inputs)
            if self._cancelled.is_set():
                invocation.cancel(_REASON)
            result = invocation.result()
            self._raise_if_cancelled()
            print_result(result)
        elif "call" in resource._entry_points:
            if not isinstance(inputs, dict):
                raise Error(INPUT_INVALID, "a function's --input is a map of its arguments")
            print_result(resource.call(**inputs))
        elif "provide" in resource._entry_points:
            print_result(resource.provide())
