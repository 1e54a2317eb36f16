"""Bounds the threads that a resource's `def` handlers keep while they wait for bytes.

Only so many calls start while their streams are still arriving. The others wait, with no thread,
until theirs have ended or filled their windows, or until one of the first has ended. A stream can
still stall after that, so there is also a limit past which the longest wait fails.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from telo_abi.runtime.concurrency import workers
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.scopes import Owner, Scope
from telo_abi.runtime.errors import LIMIT

MAX_STARTED_EARLY = 64
MAX_WAITING_THREADS = 128


class Upload(Protocol):
    """A channel that the kernel writes."""

    @property
    def is_ready(self) -> bool: ...

    def consume(self, size: int, *, waiting: bool) -> None: ...

    def leave(self, why: str, code: str) -> None: ...


class Uploads:
    """One resource's calls whose streams have not all arrived."""

    def __init__(self) -> None:
        # Invariant: a call is held only while `MAX_STARTED_EARLY` others have started early.
        self._started_early: set[Scope] = set()
        self._held: dict[Scope, tuple[Sequence[Upload], Callable[[], object]]] = {}
        # The channels that a worker is waiting for, longest wait first.
        self.awaited: dict[Upload, None] = {}
        self._has_warned = False

    @classmethod
    def of(cls, owner: Owner) -> "Uploads":
        """That resource's, made on first use."""
        uploads = owner.parts.get(cls) or owner.parts.setdefault(cls, cls())
        assert isinstance(uploads, cls)
        return uploads

    def hold(self, call: Scope, channels: Sequence[Upload], start: Callable[[], object]) -> bool:
        """False if the call may start now. Otherwise `start` is called when it may."""
        with STATE:
            is_held = len(self._started_early) >= MAX_STARTED_EARLY
            if is_held:
                self._held[call] = channels, start
            else:
                self._started_early.add(call)
            warn, self._has_warned = is_held and not self._has_warned, is_held or self._has_warned
        call.on_end(functools.partial(self._on_end, call))
        if warn:
            warning = (
                f"{call.owner.label} has {MAX_STARTED_EARLY} calls whose streams are still"
                " arriving, so more wait until theirs have; an `async def` has no such limit"
            )
            call.owner.scheduler.soon(functools.partial(call.owner.report, warning))
        for channel in channels if is_held else ():
            channel.consume(0, waiting=True)
        return is_held

    def withdraw(self, call: Scope) -> bool:
        """False if it was no longer held."""
        with STATE:
            return self._held.pop(call, None) is not None

    def start_if_ready(self, call: Scope) -> None:
        """Called when one of its streams has had a chunk, or has ended."""
        held = self._held.get(call)
        if held is not None and all(each.is_ready for each in held[0]) and self.withdraw(call):
            held[1]()

    def _on_end(self, call: Scope) -> None:
        with STATE:
            if call not in self._started_early:
                return
            self._started_early.remove(call)
            if not self._held:
                return
            self._started_early.add(following := next(iter(self._held)))
            _, start = self._held.pop(following)
        start()


@contextlib.contextmanager
def waiting_for_bytes(owner: Owner, channel: Upload) -> Iterator[None]:
    """Around a wait. A task, and a thread that is not ours, need not be counted."""
    if workers.here.worker is None:
        yield
        return
    awaited, limit = Uploads.of(owner).awaited, max(MAX_WAITING_THREADS, owner.calls.limit)
    with STATE:
        awaited[channel] = None
        longest = next(iter(awaited)) if len(awaited) > limit else None
        if longest is not None:
            del awaited[longest]
    if longest is not None:
        longest.leave(
            f"{limit} threads of {owner.label} were waiting for streams, and this one had waited"
            " longest; write the handler as `async def`, which waits without a thread",
            LIMIT,
        )
    try:
        yield
    finally:
        with STATE:
            awaited.pop(channel, None)
