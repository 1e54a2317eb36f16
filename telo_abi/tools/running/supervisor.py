"""Runs a resource once, or again after each change, and answers Ctrl-C."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

import click

from telo_abi.tools.development.watching import Watcher
from telo_abi.tools.running.lifecycle import BROKEN_PIPE, Lifecycle
from telo_abi.tools.running.trace import visible

# How long a restart waits for a cancelled call to return.
_RELOAD_GRACE_SECONDS = 2


def _say(text: str) -> None:
    with suppress(OSError):
        click.echo(visible(text), err=True)


class Supervisor:
    """`prepare` reads the arguments afresh for each run, and raises click's errors."""

    def __init__(self, prepare: Callable[[], Lifecycle]) -> None:
        self._prepare = prepare
        self._current: Lifecycle | None = None
        self._signal = 0
        self._interrupted = threading.Event()
        # Set by a change or a signal. Whoever sets it then cancels `_current`, and whoever sets
        # `_current` then looks at it, so that no run misses one.
        self._outdated = threading.Event()

    def _on_signal(self, number: int, frame: object) -> None:
        # The interrupted code may hold any lock, so the work is another thread's.
        earlier, self._signal = self._signal, self._signal or number
        is_second = earlier and number != signal.SIGHUP  # A closed terminal may send that twice.
        threading.Thread(target=self._kill if is_second else self._cancel, daemon=True).start()

    def _cancel(self) -> None:
        self._interrupted.set()
        self._outdated.set()
        if (current := self._current) is not None:
            _say("Cancelling. Press Ctrl-C again to stop without unwinding.")
            current.cancel()

    def _kill(self) -> None:
        if (current := self._current) is not None:
            current.kill()

    def _play(self) -> int:
        self._current = current = self._prepare()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._on_signal)
        try:
            return 0 if self._outdated.is_set() else current.play()
        finally:
            self._current = None

    def once(self) -> int:
        """The exit status."""
        status = self._play()
        return 128 + self._signal if self._signal else status

    def _watch(self, watcher: Watcher) -> None:
        for path, *_ in watcher.changes(self._interrupted):
            _say(f"{os.path.relpath(path)} has changed. Restarting.")
            self._outdated.set()
            if (current := self._current) is not None:
                self._outdated.set()  # Again, in case that is already the next run.
                current.cancel()
                timer = threading.Timer(_RELOAD_GRACE_SECONDS, current.abandon)
                timer.daemon = True
                timer.start()

    def reloading(self, watcher: Watcher) -> int:
        """Goes on until it is interrupted. A mistake in the arguments ends only the first run."""
        threading.Thread(target=self._watch, args=[watcher], name="watcher", daemon=True).start()
        status = self._play()
        while status != BROKEN_PIPE:
            if not self._outdated.is_set():
                _say("Waiting for a change. Press Ctrl-C to stop.")
            self._outdated.wait()
            self._outdated.clear()
            if self._signal:
                return 128 + self._signal
            try:
                status = self._play()
            except click.ClickException as error:
                _say(f"Error: {error.format_message()}")
        return status
