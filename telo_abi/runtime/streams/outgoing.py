"""How a stream in a payload crosses: as a channel named at its slot, pulled under credit (§8)."""

import contextvars
import functools
import inspect
from collections.abc import Callable
from typing import Any

from telo_abi.protocol.attachments import attach_body, attach_resource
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
from telo_abi.runtime.streams.channels import Channels, Outbound
from telo_abi.runtime.streams.stream import Stream, lower_plain
from telo_abi.values._codec import decode, encode
from telo_abi.values.errors import FrameError, Unencodable
from telo_abi.values.placeholders import Attached

# An error's data is left out of a Channel.Close if it is larger than this.
_LARGEST_DATA = 1024 * 1024
_END = object()


@functools.lru_cache(maxsize=1024)
def is_live(kind: type) -> bool:
    """Whether it is a class of streams or references, which only `Outgoing` can send as such."""
    return issubclass(kind, Stream) or hasattr(kind, "_resource")


class Outgoing:
    """The streams and references in one payload. No stream opens until all of it has encoded."""

    def __init__(self, channels: Channels, owner: Owner) -> None:
        self._channels = channels
        self._owner = owner
        # A short body has no channel.
        self._streams: dict[Stream, Outbound | None] = {}

    def lower(self, value: Any) -> Any:
        """For the encoder. Without the extension, a stream becomes the id of its channel."""
        if not is_live(type(value)):  # type: ignore[arg-type]
            return lower_plain(value)
        is_extended = self._channels.client.is_extended
        if not isinstance(value, Stream):
            return attach_resource(value) if is_extended else lower_plain(value)
        if value._sent or value in self._streams:
            raise Unencodable("this stream has been sent already, and can be read only once")
        if is_extended and (content := value._whole()) is not None:
            try:
                attached = attach_body(content)
            except UnicodeEncodeError:
                raise Unencodable("a lone surrogate is not text; send bytes instead") from None
            self._streams[value] = None
            return attached
        opening: Body = {"purpose": "stream"}
        if value._text is not None or value._arrivals is not None:
            opening["encoding"] = "utf-8" if value.text else "bytes"
        self._streams[value] = channel = Outbound(self._channels, self._channels.mint(), opening)
        return Attached({"stream": channel.id}) if is_extended else channel.id

    def send_with(self, send_payload: Callable[[], None] | None) -> None:
        """Open them, have the payload sent, and start pulling them in the current scope."""
        for stream in self._streams:
            stream._sent = True
        opened = [(stream, channel) for stream, channel in self._streams.items() if channel]
        try:
            for _, channel in opened:
                channel.open()
            if send_payload is not None:
                send_payload()
        except Exception as error:
            for _, channel in opened:
                channel.finish(sendable_failure(failure(error)))
            raise
        for stream, channel in opened:
            _Producer(self._owner, live_scope(self._owner), stream, channel).start()


def sendable_failure(error: Body) -> Body:
    """The code and the message must arrive, whatever is wrong with the data."""
    if "data" not in error:
        return error
    try:
        if len(data := encode(error["data"], lower_plain)) <= _LARGEST_DATA:
            return {**error, "data": decode(data)}
        why = f"it takes {len(data):,} bytes"
    except Exception as fault:
        why = str(fault) if is_a(fault, FrameError) else type(fault).__name__
    return {"code": error["code"], "message": f"{error['message']} (its data was left out: {why})"}


class _Producer(Work):
    """Pulls one stream into its channel, in the context of the call that sent it.

    A sync source stays on one thread, as a cursor needs, but frees it while it has no credit.
    """

    def __init__(self, owner: Owner, origin: Scope, stream: Stream, channel: Outbound) -> None:
        # Many processes never send a stream, and start in less memory without this.
        from telo_abi.runtime.streams.writer import StreamWriter

        super().__init__(owner, origin.context, origin)
        self.variables = contextvars.copy_context()
        self._origin = origin
        self._stream = stream
        self._channel = channel
        self._writer = StreamWriter(
            stream, channel.offer, owner.scheduler.soon, channel.channels.client.is_extended
        )
        # Set once the source has ended, though items may still be waiting for credit.
        self._is_exhausted = False
        self._source_error: Exception | None = None
        channel.origin = origin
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
            if (change := self._writer.flush()) is not None:
                return change
            if self._is_exhausted:
                if self._source_error is not None:
                    raise self._source_error
                return None
            try:
                self._is_exhausted = not self._pull_some()
            except Exception as error:
                self._is_exhausted, self._source_error = True, error
            if worker is not None and not worker.inbox.empty():
                # The streams that share this thread take turns.
                self._raise_if_cancelled()
                if (change := self._writer.flush()) is None:
                    (change := Waiter()).settle()
                return change

    def _pull_some(self) -> bool:
        """Until it is time to send. False at the source's end."""
        stream, add, token = self._stream, self._writer.add, self.token
        items = stream._pieces if stream._load is None else stream
        assert items is not None
        # Not `for`, which would call `__iter__` again, and some iterators then start over.
        while (item := next(items, _END)) is not _END:
            if token.cancelled or add(item):
                return True
        return False

    async def _pull_in_task(self, _: None) -> None:
        import asyncio

        stream, writer, token = self._stream, self._writer, self.token
        source, pieces = stream._source, stream._async_pieces
        try:
            try:
                async for item in stream if pieces is None or stream._load else pieces:
                    if token.cancelled:
                        raise cancellation(token)
                    if writer.add(item):
                        await writer.drain(token)
                        # A reader that keeps up would otherwise never let another task run.
                        await asyncio.sleep(0)
            except Exception:
                await writer.drain(token)  # The items before a failure arrive before it.
                raise
            await writer.drain(token)
        finally:
            self.stop_interrupting()
            if inspect.isasyncgen(pieces):
                await pieces.aclose()
            if hasattr(source, "aclose"):
                await source.aclose()
            elif stream._arrivals is not None or isinstance(source, Stream):
                stream.close()

    def _raise_if_cancelled(self) -> None:
        if self.token.cancelled:
            raise cancellation(self.token)

    def succeed(self, result: Any) -> None:
        if self.token.told:
            raise Cancelled(self.token.explanation)  # A swallowed signal must not read as the end.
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
        self._channel.finish(failure and sendable_failure(failure))
        self.retire()

    def abandon(self) -> None:
        if self.owner.activity.claim_early(self):
            error = self._origin.verdict or Cancelled(self.token.explanation)
            self._channel.finish(sendable_failure(failure(error)))
