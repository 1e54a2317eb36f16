"""The kernel's ends of channels, which hold a controller to its credit (§8)."""

import codecs
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from telo_abi.kernel.endpoint import Endpoint
from telo_abi.kernel.waits import Waits
from telo_abi.protocol.link import MAX_CHUNK, MAX_FIRST_CREDIT, Chunk
from telo_abi.runtime.errors import TRUNCATED, Body, Error, Violation, failure
from telo_abi.runtime.streams.stream import Stream

__tracebackhide__ = True


class _Channel:
    def __init__(self, channels: "Channels", session: str, id: str) -> None:
        self.channels = channels
        self.session = session
        self.id = id
        self.credit = 0
        self.seq = 0
        self.closed = False
        self.error: Error | None = None
        self.changed = threading.Condition()  # guards the four above, so no credit is spent twice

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
        self._chunks: deque[bytes] = deque()

    def receive(self, body: Body, chunk: Chunk) -> None:
        """Take the next chunk."""
        with self.changed:
            if body["seq"] != self.seq or len(chunk) > self.credit:
                raise Violation(f"channel {self.id!r} is out of sequence, or over its credit")
            self.seq += 1
            self.credit -= len(chunk)
            if self.consume is None:
                self._chunks.append(bytes(chunk))
                self.changed.notify_all()
                return
        self.consume(bytes(chunk))
        self._grant(len(chunk))

    def _grant(self, amount: int) -> None:
        with self.changed:
            self.credit += amount
        if amount and not self.closed:
            self.tell("Channel.Credit", bytes=amount)

    def _await_chunk(self, seconds: float | None) -> object:
        return self.changed.wait_for(lambda: self._chunks or self.closed, seconds)

    def _pieces(self) -> Iterator[Any]:
        decoder = codecs.getincrementaldecoder("utf-8")()
        while True:
            with self.changed:
                self.channels.waits.require(
                    self._await_chunk, f"the stream {self.id} was silent for"
                )
                if not self._chunks:
                    break
                chunk = self._chunks.popleft()
            self._grant(len(chunk))
            if piece := decoder.decode(chunk) if self.text else chunk:
                yield piece
        if self.error is not None:
            raise self.error

    def __iter__(self) -> Iterator[Any]:
        return self._pieces()

    def close(self) -> None:
        """Stop reading, and tell the controller."""
        if self.end(Error(TRUNCATED, "the stream was closed before its end")):
            self.tell("Channel.Close")


class _Received(Stream):
    """A test reads with no event loop, so `read` is a plain call."""

    def read(self) -> Any:
        """All that is left, in one piece."""
        return ("" if self.text else b"").join(self)


def as_stream(reader: Reader) -> Stream:
    """As a test receives it."""
    return _Received(reader, text=reader.text)


class Writer(_Channel):
    """A channel from the kernel to a controller."""

    def open(self, purpose: str, *, on_demand: bool = False, **members: Any) -> "Writer":
        """One that is `on_demand` starts with no credit, and gets some when it is first read."""
        self.credit = 0 if on_demand else self.channels.window()
        self.channels.open[self.session, self.id] = self
        try:
            self.tell("Channel.Open", purpose=purpose, credit=self.credit, **members)
        except Error:
            self.end()
            raise
        return self

    def grant(self, amount: int) -> None:
        """Add to its credit."""
        with self.changed:
            self.credit += amount
            self.changed.notify_all()

    def write(self, data: bytes | str) -> None:
        """Waits for credit. Raises `BrokenPipeError` once the reader has left."""
        rest = memoryview(data.encode() if isinstance(data, str) else data).cast("B")
        while rest:
            with self.changed:
                self.changed.wait_for(lambda: self.credit or self.closed)
                if self.closed:
                    raise BrokenPipeError("the controller has stopped reading")
                size, seq = min(len(rest), self.credit, self.channels.window()), self.seq
                size = min(size, MAX_CHUNK)
                self.credit -= size
                self.seq += 1
            self.tell("Channel.Data", bytes(rest[:size]), seq=seq, byteLength=size)
            rest = rest[size:]

    def close(self, error: BaseException | None = None) -> None:
        """End it, abnormally if there is an `error`."""
        if self.end():
            why = error and {key: failure(error)[key] for key in ("code", "message")}
            self.tell("Channel.Close", None, **({"error": why} if why else {}))

    def pump(self, stream: Stream) -> None:
        """Write the whole stream, of which nothing is read before there is credit."""

        async def pump_async() -> None:
            async for piece in stream:
                self.write(piece)

        try:
            with self.changed:
                self.changed.wait_for(lambda: self.credit or self.closed)
                if self.closed:
                    return
            if stream._pieces is None:
                import asyncio

                asyncio.run(pump_async())
            for piece in stream._pieces or ():
                self.write(piece)
        except BaseException as error:
            self.close(error)
        finally:
            self.close()
            stream.close()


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

    def writer(self, session: str) -> Writer:
        """A new channel, not yet opened."""
        return Writer(self, session, f"channel{next(self._numbers)}")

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
        if key in self.open or body["credit"] > MAX_FIRST_CREDIT:
            raise Violation(f"channel {key[1]!r} is open already, or its credit is too large")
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
        reader.credit, reader.text = body["credit"], body.get("encoding") == "utf-8"
        self.open[key] = reader
        if reader.closed:
            self.retire(reader)
            reader.tell("Channel.Close")

    def with_streams(self, value: Any) -> Any:
        """The value, with a stream in place of each id that has been opened for it."""
        if not self.unclaimed:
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
