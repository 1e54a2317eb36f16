"""One resource from creation to teardown, which a signal cancels and unwinds."""

import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from telo_abi.cli.console import Console
from telo_abi.errors import CANCELLED, Body, Error
from telo_abi.streams.stream import Stream
from telo_abi.telo3.plain import to_plain
from telo_abi.testing import Resource
from telo_abi.testing.bindings import Process
from telo_abi.testing.channels import Reader
from telo_abi.values._codec import encode
from telo_abi.values.errors import INPUT_INVALID

_REASON = "interrupted"
_POLL_SECONDS = 0.05


def _plain(value: Any) -> Any:
    if isinstance(value, Stream):
        value = ("" if value.text else b"").join(value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return dict(zip(value, map(_plain, value.values()), strict=True))
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return int(value)
    try:
        return to_plain(value)
    except Error:
        return json.loads(encode(value))  # JSON has no word for it, and the typed frame has.


def _print(result: Any) -> None:
    pieces: Any = result
    if not isinstance(result, Stream):
        indent = 2 if sys.stdout.isatty() else None
        pieces = [json.dumps(_plain(result), ensure_ascii=False, indent=indent) + "\n"]
    for piece in pieces:
        sys.stdout.buffer.write(piece.encode() if isinstance(piece, str) else piece)
        sys.stdout.buffer.flush()


def _stdin() -> Iterator[bytes]:
    """Unbuffered, since a thread that waits in `sys.stdin` holds a lock that exit needs."""
    with suppress(OSError):
        while chunk := os.read(0, 64 * 1024):
            yield chunk


class Life:
    def __init__(self, kernel: Console) -> None:
        self.signal = 0
        self._kernel = kernel
        self._cancelled = threading.Event()

    def on_signal(self, number: int, frame: object) -> None:
        # The interrupted code may hold any lock, so the work is another thread's.
        earlier, self.signal = self.signal, self.signal or number
        threading.Thread(target=self._kill if earlier else self._cancel, daemon=True).start()

    def _cancel(self) -> None:
        state = self._kernel._state
        self._kernel.say("Cancelling. Press Ctrl-C again to stop without unwinding.")
        self._cancelled.set()
        for source in list(state.sources.values()):
            source.cancel(_REASON)
        for channel in state.channels.open.copy().values():
            if isinstance(channel, Reader) and channel.consume is None:
                channel.close()

    def _kill(self) -> None:
        if isinstance(binding := self._kernel._binding, Process):
            binding.process.send_signal(signal.SIGKILL)

    def _go_on(self) -> None:
        if self._cancelled.is_set():
            raise Error(CANCELLED, _REASON)

    def live(self, name: str | None, config: Body, inputs: Any) -> None:
        """The caller closes the kernel, which is what unwinds the resource."""
        kind, metadata = config.get("kind"), config.get("metadata")
        resource = self._kernel.create(
            name or ("" if kind else "default"),
            config,
            kind=None if kind is None else str(kind),
            name=str(metadata.get("name", "resource")) if isinstance(metadata, dict) else None,
        )
        self._go_on()
        if inputs is not None and not {"invoke", "call"} & {*resource._entry_points}:
            raise Error(INPUT_INVALID, "this controller has no `invoke` or `call` to take --input")
        resource.feed_stdin(_stdin())
        resource.start()
        self._go_on()
        self._use(resource, {} if inputs is None else inputs)
        endpoint = self._kernel._state.endpoint
        while self._kernel.holds and endpoint.cause is None:
            self._cancelled.wait(_POLL_SECONDS)
            self._go_on()
        if endpoint.cause is not None:
            raise endpoint.lost()

    def _use(self, resource: Resource, inputs: Any) -> None:
        if "invoke" in resource._entry_points:
            invocation = resource.begin(inputs)
            if self._cancelled.is_set():
                invocation.cancel(_REASON)
            result = invocation.result()
            self._go_on()
            _print(result)
        elif "call" in resource._entry_points:
            if not isinstance(inputs, dict):
                raise Error(INPUT_INVALID, "a function's --input is a map of its arguments")
            _print(resource.call(**inputs))
        elif "provide" in resource._entry_points:
            _print(resource.provide())
