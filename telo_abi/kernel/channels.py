"""The kernel's ends of channels, which hold a controller to its credit (§8)."""

import itertools
import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any

from telo_abi.kernel.endpoint import Endpoint
from telo_abi.kernel.waits import Waits
from telo_abi.protocol.attachments import Referenced, attach_body
from telo_abi.protocol.credit import ReaderCredit, WriterCredit
from telo_abi.protocol.link import Chunk, Violation
from telo_abi.protocol.units import ItemReader
from telo_abi.runtime.errors import TRUNCATED, Body, Error, failure
from telo_abi.runtime.streams.channels import bytes_of
from telo_abi.runtime.streams.outgoing import sendable_failure
from telo_abi.runtime.streams.reader import error_for
from telo_abi.runtime.streams.stream import Stream
from telo_abi.runtime.streams.writer import StreamWriter
from telo_abi.values.placeholders import Attached

__tracebackhide__ = True

# Without the extension, no text in a payload may equal the id of a stream's channel.
_UNGUESSABLE = f"-{secrets.token_hex(8)}"


class _Channel:
    def __init__(self, channels: "Channels", session: str, id: str) -> None:
        self.channels = channels
        self.session = session
        self.id = id
        self.closed: bool = False
        self.error: Error | None = None
        self.changed: threading.Condition = threading.Condition()  # guards those two and the credit

    def tell(self, type: str, chunk: Chunk | None = None, **body: Any) -> None:
        """Send a message about it, if its session is still open."""
        body |= {"session": self.session, "channelId": self.id}
        if self.session in self.channels.endpoint.sessions:
            self.channels.endpoint.tell(type, self.session, body, chunk)

    def end(self, error: Error | None = None) -> bool:
        """False if it had ended already."""
        with self.changed:
            if self.closed:
                return False
            self.closed, self.error = True, error
            self.changed.notify_all()
        self.channels.retire(self)
        return True


class Reader(_Channel):
    """Iterating it grants credit. A standard channel is given to `consume` as it arrives."""

    text = False
    consume: Callable[[bytes], object] | None = None

    def __init__(self, channels: "Channels", session: str, id: str) -> None:
        super().__init__(channels, session, id)
        self.credit: ReaderCredit = ReaderCredit(0)
        self._chunks: deque[tuple[bytes, bool]] = deque()

    def receive(self, body: Body, chunk: Chunk) -> None:
        """Take the next chunk."""
        with self.changed:
            self.credit.receive(body["seq"], len(chunk))
            if self.consume is None:
                self._chunks.append((bytes(chunk), body.get("values", False)))
                self.changed.notify_all()
                return
        self.consume(bytes(chunk))
        self._grant(len(chunk), waiting=True)

    def _grant(self, read: int, *, waiting: bool) -> None:
        with self.changed:
            amount = self.credit.consume(read, waiting=waiting)
        if amount and not self.closed:
            self.tell("Channel.Credit", bytes=amount)

    def _await_chunk(self, seconds: float | None) -> object:
        return self.changed.wait_for(lambda: self._chunks or self.closed, seconds)

    def _next_chunk(self) -> tuple[bytes, bool] | None:
        if not self._chunks:
            self._grant(0, waiting=True)
        with self.changed:
            self.channels.waits.require(self._await_chunk, f"the stream {self.id} was silent for")
            if not self._chunks and self.error is not None:
                raise self.error
            return self._chunks.popleft() if self._chunks else None

    def __iter__(self) -> Iterator[Any]:
        try:
            chunk = self._next_chunk()
            reader = ItemReader(self.text)
            while chunk is not None:
                reader.add(*chunk)
                while True:
                    items, read = reader.take()
                    self._grant(read, waiting=not chunk[1])  # Raw bytes go back as each is read.
                    if not items:
                        break
                    yield from items
                chunk = self._next_chunk()
            reader.finish()
        except Violation as fault:
            self.close()
            raise error_for(fault) from None

    def close(self) -> None:
        """Stop reading, and tell the controller."""
        if self.end(Error(TRUNCATED, "the stream was closed before its end")):
            self.tell("Channel.Close")


class _Received(Stream):
    """A test reads with no event loop, so `read` is a plain call."""

    def read(self) -> Any:
        """All that is left, in one piece."""
        return self._joined(list(self))


def as_stream(reader: Reader) -> Stream:
    """As a test receives it."""
    return _Received(reader, text=reader.text or None)


class Writer(_Channel):
    """A channel from the kernel to a controller."""

    def __init__(self, channels: "Channels", session: str, id: str) -> None:
        super().__init__(channels, session, id)
        self.credit: WriterCredit = WriterCredit(0)

    def open(self, purpose: str, *, on_demand: bool = False, **members: Any) -> "Writer":
        """One that is `on_demand` starts with no credit, and gets some when it is first read."""
        self.credit = WriterCredit(first := 0 if on_demand else self.channels.window())
        self.channels.open[self.session, self.id] = self
        try:
            self.tell("Channel.Open", purpose=purpose, credit=first, **members)
        except Error:
            self.end()
            raise
        return self

    def grant(self, amount: int) -> None:
        """Add to its credit."""
        with self.changed:
            self.credit.grant(amount)
            self.changed.notify_all()

    def write(self, data: bytes | str) -> None:
        """Waits for credit. Raises `BrokenPipeError` once the reader has left."""
        self._send(bytes_of(data), False)

    def _await_credit(self) -> None:
        self.changed.wait_for(lambda: self.credit.available or self.closed)
        if self.closed:
            raise BrokenPipeError("the controller has stopped reading")

    def _send(self, rest: memoryview, is_values: bool) -> tuple[memoryview, None]:
        marks = {"values": True} if is_values else {}
        while rest:
            with self.changed:
                self._await_credit()
                seq, size = self.credit.spend(min(len(rest), self.channels.window()))
            self.tell("Channel.Data", bytes(rest[:size]), seq=seq, byteLength=size, **marks)
            rest = rest[size:]
        return rest, None

    def close(self, error: BaseException | None = None) -> None:
        """End it, abnormally if there is an `error`."""
        if not self.end():
            return
        if error is None:
            return self.tell("Channel.Close")
        why = sendable_failure(failure(error))
        if not self.channels.endpoint.extended:
            why.pop("data", None)
        self.tell("Channel.Close", error=why)

    def pump(self, stream: Stream) -> None:
        """Write the whole stream, of which nothing is read before there is credit."""
        flusher = _Flusher()
        writer = StreamWriter(stream, self._send, flusher.soon, self.channels.endpoint.extended)

        async def pump_async() -> None:
            async for item in stream:
                if writer.add(item):
                    writer.flush()

        try:
            with self.changed:
                self._await_credit()
            try:
                if stream._pieces is None:
                    import asyncio

                    asyncio.run(pump_async())
                for item in stream if stream._pieces is not None else ():
                    if writer.add(item):
                        writer.flush()
            finally:
                writer.flush()
        except BaseException as error:
            self.close(error)
        finally:
            self.close()
            flusher.stop()
            stream.close()


class _Flusher:
    """Sends the items that are ready while a pump is inside its source. It starts on first use."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._has_started = False

    def soon(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)
        if not self._has_started:
            self._has_started = True
            threading.Thread(target=self._serve, name="telo-kernel-items", daemon=True).start()

    def _serve(self) -> None:
        for job in iter(self._jobs.get, None):
            job()

    def stop(self) -> None:
        self._jobs.put(None)


class Channels:
    """Every channel of one carrier instance. `window` gives a new one's credit."""

    def __init__(self, endpoint: Endpoint, window: Callable[[], int], waits: Waits) -> None:
        self.endpoint = endpoint
        self.window = window
        self.waits = waits
        # What takes the bytes of an instance's "stdout" or "stderr".
        self.consumers: dict[tuple[str, str], Callable[[bytes], object]] = {}
        self.open: dict[tuple[str, str], _Channel] = {}
        # Streams that no value has named yet, and children's stdin that is not yet opened.
        self.unclaimed: dict[str, Reader] = {}
        self.awaited: dict[tuple[str, str], Reader] = {}
        self._closed: set[tuple[str, str]] = set()
        self._numbers = itertools.count(1)
        endpoint.claim = self._claim

    def writer(self, session: str) -> Writer:
        """A new channel, not yet opened."""
        return Writer(self, session, f"channel{next(self._numbers)}")

    def send(self, session: str, stream: Stream, run: Callable[..., object]) -> Attached | str:
        """What stands for a stream in a payload. `run` is given the function that writes it."""
        is_extended = self.endpoint.extended
        if is_extended and (whole := stream._whole()) is not None and len(whole) <= self.window():
            return attach_body(whole)
        writer = self.writer(session)
        if not is_extended:
            writer.id += _UNGUESSABLE
        writer.open("stream", encoding="utf-8" if stream.text else "bytes")
        run(writer.pump, stream)
        return Attached({"stream": writer.id}) if is_extended else writer.id

    def _claim(self, session: str, entry: Body, data: bytes | None) -> Any:
        if "resource" in entry:
            return Referenced(entry["resource"])
        if "body" in entry:
            try:
                whole = data.decode() if data and entry["body"] == "utf-8" else data
            except UnicodeDecodeError:
                raise Violation("a body is not UTF-8") from None
            return _Received(whole or [], text=entry["body"] == "utf-8")
        reader = self.unclaimed.pop(entry["stream"], None)
        if reader is None or reader.session != session:
            raise Violation(f"no unclaimed stream has the channel {entry['stream']!r}")
        return as_stream(reader)

    def retire(self, channel: _Channel) -> None:
        """Forget one that has ended. Messages that crossed its end are ignored."""
        self._closed.add((channel.session, channel.id))
        self.open.pop((channel.session, channel.id), None)
        self.waits.wake()

    def serve(self, type: str, session: str, body: Body, chunk: Chunk | None) -> None:
        """Apply one of the four channel messages."""
        key = (session, body["channelId"])
        if type == "Channel.Open":
            return self._open(key, body)
        channel = self.open.get(key)
        if len(chunk or b"") != body.get("byteLength", 0):
            raise Violation("its chunk is not byteLength long")
        if channel is None:
            if key not in self._closed:
                raise Violation(f"no channel {key[1]!r} is open")
        elif type == "Channel.Close":
            channel.end(self.endpoint.explain(Error(**body["error"])) if "error" in body else None)
        elif type == "Channel.Data" and isinstance(channel, Reader):
            channel.receive(body, chunk or b"")
        elif type == "Channel.Credit" and isinstance(channel, Writer):
            channel.grant(body["bytes"])
        else:
            raise Violation(f"channel {key[1]!r} flows the other way")

    def _open(self, key: tuple[str, str], body: Body) -> None:
        purpose = body["purpose"]
        credit = ReaderCredit(body["credit"], prompt=self.endpoint.extended)
        if key in self.open:
            raise Violation(f"channel {key[1]!r} is open already")
        reader = Reader(self, *key)
        if purpose == "stream":
            self.unclaimed[reader.id] = reader
        elif purpose in ("stdout", "stderr"):
            reader.consume = self.consumers.get((body.get("instance", ""), purpose))
            if reader.consume is None:
                raise Violation(f"there is no instance {body.get('instance')!r}")
        elif purpose == "runtime.stdin" and key in self.awaited:
            reader = self.awaited.pop(key)
        else:
            raise Violation(f"a controller does not open a {purpose} channel here")
        reader.credit, reader.text = credit, body.get("encoding") == "utf-8"
        self.open[key] = reader
        if reader.closed:
            self.retire(reader)
            reader.tell("Channel.Close")

    def with_streams(self, value: Any) -> Any:
        """Without the extension, puts a stream in place of each id that has been opened for it."""
        if self.endpoint.extended or not self.unclaimed:
            return value
        if isinstance(value, str) and (reader := self.unclaimed.pop(value, None)) is not None:
            return as_stream(reader)
        if isinstance(value, dict):
            return {key: self.with_streams(each) for key, each in value.items()}
        return [self.with_streams(each) for each in value] if isinstance(value, list) else value

    def end_all(self, cause: Error) -> None:
        """End every channel with that error."""
        for channel in [*self.open.copy().values(), *self.awaited.copy().values()]:
            channel.end(cause)
        self.waits.wake()
