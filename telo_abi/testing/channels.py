"""The kernel's ends of channels, which hold a controller to its credit (§8)."""

import codecs
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from telo_abi.errors import TRUNCATED, Body, Error, Violation, failure
from telo_abi.protocol.link import MAX_CHUNK, MAX_FIRST_CREDIT, Chunk
from telo_abi.streams.stream import Stream

if TYPE_CHECKING:
    from telo_abi.testing.state import State


class _Channel:
    def __init__(self, state: "State", session: str, id: str) -> None:
        self.state = state
        self.session = session
        self.id = id
        self.credit = 0
        self.seq = 0
        self.closed = False
        self.error: Error | None = None
        self.changed = threading.Condition()  # guards the four above

    def tell(self, type: str, chunk: Chunk | None = None, **body: Any) -> None:
        body |= {"session": self.session, "channelId": self.id}
        if self.session in self.state.endpoint.sessions:
            self.state.endpoint.tell(type, self.session, body, chunk)

    def end(self, error: Error | None = None) -> bool:
        """False if it had ended already."""
        with self.changed:
            if self.closed:
                return False
            self.closed, self.error = True, error
            self.changed.notify_all()
        self.state.channels.retire(self)
        return True


class Reader(_Channel):
    """Iterating it grants credit. A standard channel is given to `consume` as it arrives."""

    text = False
    consume: Callable[[bytes], object] | None = None

    def __init__(self, state: "State", session: str, id: str) -> None:
        super().__init__(state, session, id)
        self._chunks: deque[bytes] = deque()

    def receive(self, body: Body, chunk: Chunk) -> None:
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

    def _pieces(self) -> Iterator[Any]:
        decoder = codecs.getincrementaldecoder("utf-8")()
        while True:
            with self.changed:
                timeout = self.state.kernel.timeout
                if not self.changed.wait_for(lambda: self._chunks or self.closed, timeout):
                    raise TimeoutError(f"the stream {self.id} was silent for {timeout} s")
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
        if self.end(Error(TRUNCATED, "the stream was closed before its end")):
            self.tell("Channel.Close")


class _Received(Stream):
    """A test reads with no event loop, so `read` is a plain call."""

    def read(self) -> Any:
        return ("" if self.text else b"").join(self)


def as_stream(reader: Reader) -> Stream:
    return _Received(reader, text=reader.text)


class Writer(_Channel):
    def open(self, purpose: str, **members: Any) -> "Writer":
        self.credit = self.state.kernel.credit
        self.state.channels.open[self.session, self.id] = self
        self.tell("Channel.Open", purpose=purpose, credit=self.credit, **members)
        return self

    def grant(self, amount: int) -> None:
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
                size, seq = min(len(rest), self.credit, self.state.kernel.credit), self.seq
                size = min(size, MAX_CHUNK)
                self.credit -= size
                self.seq += 1
            self.tell("Channel.Data", rest[:size], seq=seq, byteLength=size)
            rest = rest[size:]

    def close(self, error: BaseException | None = None) -> None:
        if self.end():
            why = error and {key: failure(error)[key] for key in ("code", "message")}
            self.tell("Channel.Close", None, **({"error": why} if why else {}))

    def pump(self, stream: Stream) -> None:
        async def pump_async() -> None:
            async for piece in stream:
                self.write(piece)

        try:
            if stream._pieces is None:
                import asyncio

                asyncio.run(pump_async())
            for piece in stream._pieces or ():
                self.write(piece)  # type: ignore[arg-type]
        except BaseException as error:
            self.close(error)
        finally:
            self.close()
            stream.close()


class Channels:
    def __init__(self, state: "State") -> None:
        self.open: dict[tuple[str, str], _Channel] = {}
        # Streams that no value has named yet, and children's stdin that is not yet opened.
        self.unclaimed: dict[str, Reader] = {}
        self.awaited: dict[tuple[str, str], Reader] = {}
        self._state = state
        self._closed: set[tuple[str, str]] = set()
        self._numbers = itertools.count(1)

    def writer(self, session: str) -> Writer:
        return Writer(self._state, session, f"channel{next(self._numbers)}")

    def retire(self, channel: _Channel) -> None:
        self._closed.add((channel.session, channel.id))
        self.open.pop((channel.session, channel.id), None)

    def serve(self, type: str, session: str, body: Body, chunk: Chunk | None) -> None:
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
            channel.end(Error(**body["error"]) if "error" in body else None)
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
        reader = Reader(self._state, *key)
        if purpose == "stream":
            self.unclaimed[reader.id] = reader
        elif purpose in ("stdout", "stderr"):
            reader.consume = self._state.resource(body)._consumer(purpose)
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

    def send_stream(self, session: str, stream: Stream) -> str:
        writer = self.writer(session).open("stream", encoding="utf-8" if stream.text else "bytes")
        self._state.pool.run(writer.pump, stream)
        return writer.id

    def end_all(self, cause: Error) -> None:
        for channel in [*self.open.copy().values(), *self.awaited.copy().values()]:
            channel.end(cause)
