"""One-way byte channels under credit (§8). The writer opens, and states the first credit."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from telo_abi.protocol.attachments import MAX_INLINE_BODY
from telo_abi.protocol.credit import ReaderCredit, WriterCredit
from telo_abi.protocol.link import Chunk
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.scopes import Owner, Scope
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.concurrency.waiting import Changes, Waiter, cancellation
from telo_abi.runtime.errors import TRUNCATED, Body, Error, Violation
from telo_abi.runtime.exchange.channels import ChannelClient
from telo_abi.runtime.streams.uploads import waiting_for_bytes

# A code, a message, and perhaps data.
Fault = tuple[str, str] | tuple[str, str, Any]

FIRST_CREDIT = 2 * 1024 * 1024
# A session id of this length may be a secret, and then makes the ids of our channels secret too.
_UNGUESSABLE = 16
# How many closed channels are remembered, for the messages that cross a close.
_REMEMBERED = 4096
# While calls wait for its place, a stream is closed after this long unread, or stalled.
UNREAD_SECONDS = 10.0
STALLED_SECONDS = 60.0


class Channel:
    """What both directions share: the credit, the sequence and the close."""

    # The scope whose place it keeps while it is open.
    origin: Scope | None = None

    def __init__(self, channels: "Channels", id: str = "") -> None:
        self.channels = channels
        self.id: str = id
        self.opened: bool = False
        self.closed: bool = False
        # Why it closed, unless that was its natural end.
        self.error: Fault | None = None
        # Invariant: credit is never overdrawn, and our Channel.Close is the last message. Nothing
        # is sent under it; instead the Close waits until `_sending` is back at zero.
        self._lock = threading.Lock()
        self._sending = 0
        self._close_owed = False
        self._close_error: Body | None = None
        self._changes = Changes()

    def _send(self, send: Callable[..., None], *arguments: Any) -> None:
        """The caller has counted it in `_sending`, having seen the channel open."""
        try:
            send(self.id, *arguments)
        finally:
            with self._lock:
                self._sending -= 1
            if self._close_owed:
                self._send_close()

    def _send_close(self) -> None:
        with self._lock:
            if self._sending or not self._close_owed:
                return
            self._close_owed = False
        try:
            self.channels.client.close(self.id, self._close_error)
        except Error:
            return  # The session or the carrier has ended, which closes the channel too.

    def close_if_overdue(self) -> None:
        """Called while other calls wait for its origin's place."""

    def end(
        self, error: Fault | None = None, *, tell: bool = False, told: Body | None = None
    ) -> None:
        """Close it here, with the `error` that our side sees. The kernel is `told` its own."""
        with self._lock:
            if self.closed:
                return
            self.closed, self.error = True, error
            self._close_owed, self._close_error = tell and self.opened, told
            self._changes.announce()
        self.channels.retire(self, crossable=tell)
        self._send_close()


class Inbound(Channel):
    """A channel that the kernel writes."""

    id: str
    opened: bool
    error: Fault | None
    text: bool = False
    # Whether it opened with no credit, so that nothing is written until it is read.
    is_on_demand: bool = False
    # Told the size of each chunk that arrives, and 0 at the end, while its call waits to start.
    on_arrival: Callable[[int], object] | None = None
    _waiting_since: float | None = None

    def __init__(self, channels: "Channels") -> None:
        super().__init__(channels)
        # Each chunk, and whether it is part of a stream of values.
        self._chunks: deque[tuple[Chunk, bool]] = deque()
        self._credit = ReaderCredit(0)

    @classmethod
    def ended(cls, channels: "Channels", content: bytes, text: bool) -> "Inbound":
        """For a short body, which came in its message."""
        channel = cls(channels)
        channel.closed, channel.text = True, text
        if content:
            channel._chunks.append((content, False))
        return channel

    def open(self, body: Body) -> None:
        """Apply the kernel's Channel.Open."""
        credit = ReaderCredit(body["credit"], prompt=self.channels.client.is_extended)
        with self._lock:
            if self.opened:
                raise Violation(f"its {body['purpose']} channel was opened already")
            self.id, self.text = body["channelId"], body.get("encoding") == "utf-8"
            self.channels.add(self)
            self.opened, self._credit = True, credit
            self.is_on_demand = not body["credit"]
            left = self.closed
            self._changes.announce()
        if left:
            self._close_owed = True
            self.channels.retire(self, crossable=True)
            self._send_close()

    def receive(self, seq: int, chunk: Chunk, is_values: bool) -> None:
        """Keep a chunk for the reader, if it is in sequence and within the credit."""
        with self._lock:
            self._credit.receive(seq, len(chunk))
            if chunk and not self.closed:
                self._chunks.append((chunk, is_values))
                self._changes.announce()
            on_arrival = self.on_arrival
        if on_arrival is not None:
            on_arrival(len(chunk))

    def watch(self, on_arrival: Callable[[int], object]) -> int:
        """Set `on_arrival`, and return how many bytes have come before it."""
        with self._lock:
            self.on_arrival = on_arrival
            return sum(len(chunk) for chunk, _ in self._chunks)

    @property
    def is_ready(self) -> bool:
        """Whether all has come that can come before some of it is read."""
        return self.closed or self._credit.is_spent

    def poll(self) -> tuple[Chunk, bool] | None:
        """`take`, if a chunk is there already."""
        with self._lock:
            return self._chunks.popleft() if self._chunks else None

    def whole(self) -> bytes | None:
        """All that is unread, if it has ended well and that is one short piece."""
        with self._lock:
            if not self.closed or self.error is not None or len(self._chunks) > 1:
                return None
            chunk, is_values = self._chunks[0] if self._chunks else (b"", False)
        return None if is_values or len(chunk) > MAX_INLINE_BODY else bytes(chunk)

    def raise_if_cancelled(self, token: Token) -> None:
        """Once the carrier has ended, the reader is to see that error instead."""
        if token.cancelled and not self.channels.client.is_terminated:
            raise cancellation(token)

    def take(self) -> tuple[Chunk, bool] | Waiter | None:
        """The next chunk and whether it holds values, or what to wait for, or None at the end."""
        with self._lock:
            if self._chunks:
                return self._chunks.popleft()
            if not self.closed:
                return self._changes.next()
        if self.error is not None:
            raise Error(*self.error)
        return None

    async def wait(self, change: Waiter, token: Token, owner: Owner) -> None:
        """Wait for what `take` gave, having told the writer that all it sent has been read."""
        # In a forked child, nothing would ever end the channel.
        self.channels.client.check_carrier()
        self.consume(0, waiting=True)
        self._waiting_since = time.monotonic()
        try:
            with waiting_for_bytes(owner, self):
                await change.wait(token)
        finally:
            self._waiting_since = None

    def consume(self, size: int, *, waiting: bool = False) -> None:
        """Count bytes as read, and give the writer the credit that is due."""
        with self._lock:
            if self.closed or not self.opened:
                return
            if not (grant := self._credit.consume(size, waiting=waiting)):
                return
            self._sending += 1
        try:
            self._send(self.channels.client.credit, grant)
        except Error as error:
            self.end((error.code, error.message))

    def close_if_overdue(self) -> None:
        since = self._waiting_since
        if since is not None and time.monotonic() - since >= STALLED_SECONDS:
            self.leave(
                f"the stream was closed, since nothing came for {STALLED_SECONDS:g} s"
                " and other calls were waiting for its place"
            )

    def leave(self, why: str, code: str = TRUNCATED, *, is_unread: bool = False) -> None:
        """Stop reading. Whatever was unread is lost, so a later read raises."""
        self.end((code, why), tell=True)
        with self._lock:
            if self._chunks or is_unread:
                self._chunks.clear()
                self.error = self.error or (code, why)

    def end(
        self, error: Fault | None = None, *, tell: bool = False, told: Body | None = None
    ) -> None:
        """Close it, and tell a call that is waiting to start."""
        super().end(error, tell=tell, told=told)
        on_arrival, self.on_arrival = self.on_arrival, None
        if on_arrival is not None:
            on_arrival(0)


class Outbound(Channel):
    """A channel that we write."""

    opened: bool

    def __init__(self, channels: "Channels", id: str, opening: Body) -> None:
        super().__init__(channels, id)
        # Trips when the channel closes, so that its producer stops.
        self.gone: Token = Token()
        self._opening = opening
        self._credit = WriterCredit(0)
        # Since when it has had bytes out and no credit back, and whether any ever came.
        self._unread_since: float | None = None
        self._was_read = False
        # Writers take turns, so that one write is never interleaved with another.
        self._writing = False
        self._turns: deque[Waiter] = deque()

    def open(self) -> None:
        """Send Channel.Open, unless it has been sent or the channel has closed."""
        with self._lock:
            if self.opened or self.closed:
                return
            self.channels.add(self)
            credit = self._opening.get("credit", FIRST_CREDIT)
            self.opened, self._credit = True, WriterCredit(credit)
            self._sending += 1
        try:
            self._send(self.channels.client.open, credit, self._opening)
        except Error as error:
            self.end((error.code, error.message))
            raise

    def grant(self, amount: int) -> None:
        """Add the reader's credit."""
        with self._lock:
            self._credit.grant(amount)
            is_all_read = self._credit.available >= self._opening.get("credit", FIRST_CREDIT)
            self._was_read, self._unread_since = True, None if is_all_read else time.monotonic()
            self._changes.announce()

    def close_if_overdue(self) -> None:
        since, limit = self._unread_since, STALLED_SECONDS if self._was_read else UNREAD_SECONDS
        # Without the extension, a reader may keep credit back until the writer has run out.
        is_known = self.channels.client.is_extended or not self._credit.available
        if since is not None and is_known and time.monotonic() - since >= limit:
            assert self.origin is not None
            why = (
                f"a stream of {self.origin.owner.label} was closed, since nobody read it for"
                f" {limit:g} s and other calls were waiting for its place"
            )
            self.origin.owner.report(why)
            self.finish({"code": TRUNCATED, "message": why})

    def offer(self, view: memoryview, is_values: bool = False) -> tuple[memoryview, Waiter | None]:
        """Send what the credit allows. Returns the rest, and what to wait for before it."""
        while view:
            with self._lock:
                if self.closed:
                    raise self._broken()
                seq, size = self._credit.spend(len(view))
                if not size:
                    return view, self._changes.next()
                self._sending += 1
                self._unread_since = self._unread_since or time.monotonic()
            self._send(self.channels.client.data, seq, view[:size], is_values)
            view = view[size:]
        return view, None

    async def wait_for_credit(self, amount: int, token: Token) -> None:
        """Until there is that much, or the channel has closed."""
        while True:
            with self._lock:
                if self._credit.available >= amount or self.closed:
                    return
                change = self._changes.next()
            await change.wait(token)

    async def write(self, data: Any, token: Token) -> None:
        """Send all of it, waiting for this writer's turn and for credit."""
        view = bytes_of(data)
        await self._take_turn(token)
        try:
            self.open()
            while view:
                view, change = self.offer(view)
                if change is not None:
                    await change.wait(token)
        finally:
            self._pass_turn()

    def _broken(self) -> Exception:
        if self.error is not None:
            return Error(*self.error)
        return BrokenPipeError("the channel is closed: nobody is reading it any more")

    async def _take_turn(self, token: Token) -> None:
        with self._lock:
            if not self._writing:
                self._writing = True
                return
            self._turns.append(turn := Waiter())
        try:
            await turn.wait(token)
        except BaseException:
            if turn.abandon():
                self._pass_turn()
            raise

    def _pass_turn(self) -> None:
        with self._lock:
            while self._turns:
                if self._turns.popleft().settle():
                    return
            self._writing = False

    def finish(self, failure: Body | None = None) -> None:
        """End of input or, with a failure, a truncation that the reader will see (§8)."""
        self.end(tell=True, told=failure)

    def end(
        self, error: Fault | None = None, *, tell: bool = False, told: Body | None = None
    ) -> None:
        """Close it, and stop its producer."""
        super().end(error, tell=tell, told=told)
        self.gone.cancel("the stream's reader has left")


def bytes_of(data: Any) -> memoryview:
    """Text as UTF-8, or any buffer as flat bytes, copied only if it has gaps."""
    view = memoryview(data.encode() if isinstance(data, str) else data)
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


class Channels:
    """One session's open channels, and streams that have arrived but are not yet claimed."""

    def __init__(self, client: ChannelClient) -> None:
        self.client = client
        self.open: dict[str, Channel] = {}
        self.unclaimed: dict[str, Inbound] = {}
        self._crossable: dict[str, None] = {}
        self._minted = 0
        # A kernel takes any string that equals an open channel's id for that stream, so text that
        # a client has echoed in an answer must not be able to name one.
        session = client.session
        self.prefix: str = f"py:{session}:" if len(session) >= _UNGUESSABLE else "py:"

    def mint(self) -> str:
        """An id for a channel of ours."""
        while True:
            with STATE:
                number = self._minted = self._minted + 1
            if (id := f"{self.prefix}{number}") not in self.open:
                return id

    def add(self, channel: Channel) -> None:
        """List one that is opening."""
        if self.open.setdefault(channel.id, channel) is not channel:
            raise Violation(f"channel {channel.id!r} is open already")

    def retire(self, channel: Channel, *, crossable: bool) -> None:
        """Unlist one that has closed. `crossable` says that the kernel may not know yet."""
        if self.open.get(channel.id) is not channel:
            return
        with STATE:
            # The kernel's credit can cross either end's close of a channel that we write.
            if crossable or isinstance(channel, Outbound):
                self._crossable[channel.id] = None
            if len(self._crossable) > _REMEMBERED:
                del self._crossable[next(iter(self._crossable))]
        self.open.pop(channel.id, None)

    def named(self, id: str) -> Channel | None:
        """The open channel, or None for one whose close this message has crossed."""
        channel = self.open.get(id)
        if channel is not None or id in self._crossable:
            return channel
        # A replica's ids begin with one that we minted for it, and a colon.
        number = id[len(self.prefix) :].partition(":")[0] if id.startswith(self.prefix) else ""
        if number.isdecimal() and len(number) < 20 and int(number) <= self._minted:
            return None
        raise Violation(f"no channel {id!r} is open")

    def end_all(self, code: str, message: str) -> None:
        """End every channel with that error, without telling the kernel."""
        for channel in self.open.copy().values():
            channel.end((code, message))
        self.unclaimed.clear()
