"""How a stream in a payload crosses: as a channel named at its slot, pulled under credit (§8)."""

import contextvars
import functools
import inspect
from collections.abc import Callable
from typing import Any

from telo_abi.runtime.concurrency import workers
from telo_abi.runtime.concurrency.scopes import Owner, Scope, live_scope
from telo_abi.runtime.concurrency.waiting import Waiter, cancellation
from telo_abi.runtime.concurrency.work import PAUSED, Work
from telo_abi.runtime.errors import (
    Body,
    Cancelled,
    Suspended,
    coded_failure,
    failure,
    is_a,
    is_cancellation,
    public_failure,
)
from telo_abi.runtime.streams.channels import Channels, Outbound, bytes_of
from telo_abi.runtime.streams.stream import Arrivals, Piece, Stream, lower_plain
from telo_abi.values.errors import Unencodable


class Outgoing:
    """The streams in one payload. None opens until the whole payload has encoded."""

    def __init__(self, channels: Channels, owner: Owner, allowed: bool = True) -> None:
        self._channels = channels
        self._owner = owner
        self._allowed = allowed
        self._streams: dict[Stream, Outbound] = {}

    def lower(self, value: Any) -> Any:
        """For the encoder: a stream becomes the id of its channel."""
        if not (self._allowed and isinstance(value, Stream)):
            return lower_plain(value)
        if value._sent or value in self._streams:
            raise Unencodable("this stream has been sent already, and can be read only once")
        opening: Body = {"purpose": "stream"}
        if value._text is not None or value._channel is not None:
            opening["encoding"] = "utf-8" if value.text else "bytes"
        self._streams[value] = Outbound(self._channels, self._channels.mint(), opening)
        return self._streams[value].id

    def send_with(self, send_payload: Callable[[], None]) -> None:
        """Open them, have the payload sent, and start pulling them in the current scope."""
        try:
            for stream, channel in self._streams.items():
                stream._sent = True
                channel.open()
            send_payload()
        except Exception as error:
            for channel in self._streams.values():
                channel.finish(failure(error))
            raise
        for stream, channel in self._streams.items():
            _Producer(self._owner, live_scope(self._owner), stream, channel).start()


class _Producer(Work):
    """Pulls one stream into its channel, in the context of the call that sent it.

    A sync source stays on one thread, as a cursor needs, but frees it while it has no credit.
    """

    def __init__(self, owner: Owner, origin: Scope, stream: Stream, channel: Outbound) -> None:
        super().__init__(owner, origin.context, origin)
        self.variables = contextvars.copy_context()
        self._origin = origin
        self._stream = stream
        self._channel = channel
        self._unsent = memoryview(b"")
        self._worker: workers.Worker | None = None
        if not origin.is_root:
            origin.keep()
            self.on_end(origin.end)

    def describe(self) -> str:
        return f"a stream of {self.owner.label}"

    def start(self) -> None:
        # Its reader has been told of it, so a stop gives it the grace of running work.
        self.started = True
        exempt = self.owner.activity.exempt
        self.enlist(any(scope in exempt for scope in self._origin.lineage()))  # type: ignore[comparison-overlap]
        self._channel.gone.subscribe(self.token.cancel)
        self.token.subscribe(self._on_cancelled)
        if self._stream._pieces is None:
            if inspect.isasyncgen(self._stream._async_pieces):
                self.awaiting = self._stream._async_pieces
            self.spawn(self._pull_in_task, None)
        else:
            self.submit(self.owner.streams, self._pull, None)

    def _on_cancelled(self, reason: str | None) -> None:
        # At its call's timeout the reader is told at once, even if the source takes no notice.
        if self._origin.verdict is not None:
            self.owner.scheduler.soon(self.abandon)

    def _pull(self, _: None) -> Any:
        paused = False
        try:
            change = self._pull_until_stalled()
            paused = change is not None
        finally:
            if not paused:
                self._close_source()
        if change is None:
            return None
        if self._worker is None:
            self._worker = workers.here.worker
            assert self._worker is not None
            self._worker.pool.pin(self._worker)
            self.on_end(functools.partial(self._worker.pool.unpin, self._worker))
        self.token.subscribe(change.interrupt)
        change.then(functools.partial(self._resume, self._worker, change))
        return PAUSED

    def _close_source(self) -> None:
        try:
            # A source's `__iter__` may be a generator, with a `finally` of its own.
            if inspect.isgenerator(pieces := self._stream._pieces):
                pieces.close()
        finally:
            self._stream.close()

    def _resume(self, worker: workers.Worker, change: Waiter) -> None:
        self.token.unsubscribe(change.interrupt)
        worker.pool.submit_to(worker, functools.partial(self.run_and_report, self._pull, None))

    def _pull_until_stalled(self) -> Waiter | None:
        worker = workers.here.worker
        while True:
            self._raise_if_cancelled()
            self._unsent, change = self._channel.offer(self._unsent)
            if change is not None:
                return change
            try:
                piece = next(self._stream)
            except StopIteration:
                return None
            self._unsent = bytes_of(_checked(piece))
            if worker is not None and not worker.inbox.empty():
                # The streams that share this thread take turns.
                self._raise_if_cancelled()
                self._unsent, change = self._channel.offer(self._unsent)
                if change is None:
                    (change := Waiter()).settle()
                return change

    async def _pull_in_task(self, _: None) -> None:
        import asyncio

        source, pieces = self._stream._source, self._stream._async_pieces
        try:
            async for piece in pieces:  # type: ignore[union-attr]
                self._raise_if_cancelled()
                await self._channel.write(_checked(piece), self.token)
                # A reader that keeps up would otherwise never let another task run.
                await asyncio.sleep(0)
        finally:
            self.stop_interrupting()
            if inspect.isasyncgen(pieces):
                await pieces.aclose()
            if hasattr(source, "aclose"):
                await source.aclose()
            elif isinstance(source, Arrivals | Stream):
                self._stream.close()

    def _raise_if_cancelled(self) -> None:
        if self.token.cancelled:
            raise cancellation(self.token)

    def succeed(self, result: Any) -> None:
        if self.token.told:
            raise Cancelled(self.token.account)  # A swallowed signal must not read as the end.
        if self.suspension is not None:
            raise self.suspension
        self._finish(None)

    def fail(self, error: BaseException) -> None:
        reader_left = self._channel.closed and (
            is_a(error, BrokenPipeError) or self._channel.error is not None
        )
        cause = self.suspension or self._origin.verdict or error
        if reader_left:
            return self._finish(failure(cause))
        # A panic is logged below. The rest are too, since a stream's reader may say nothing.
        if coded_failure(cause) and not (is_cancellation(error) or is_a(error, Suspended)):
            self.owner.report(f"{self.describe()} failed", error)
        self._finish(public_failure(cause, self.describe(), self.owner.report))

    def _finish(self, failure: Body | None) -> None:
        # The inputs that fed this stream close first, so that its end is the last word.
        self.end()
        self._channel.finish(failure)
        self.retire()

    def abandon(self) -> None:
        if self.owner.activity.claim_early(self):
            self._channel.finish(failure(self._origin.verdict or Cancelled(self.token.account)))


def _checked(piece: Any) -> Piece:
    if not isinstance(piece, Piece):
        raise TypeError(f"a stream carries bytes or text, not {type(piece).__name__}")
    return piece
