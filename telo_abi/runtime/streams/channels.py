"""One-way byte channels under credit (§8). The writer opens, and states the first credit."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from telo_abi.protocol.credit import ReaderCredit, WriterCredit
from telo_abi.protocol.link import Chunk
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.concurrency.waiting import Changes, Waiter, cancellation
from telo_abi.runtime.errors import TRUNCATED, Body, Error, Violation
from telo_abi.runtime.exchange.channels import ChannelClient
from telo_abi.values import Map

# A code and a message.
Fault = tuple[str, str]

FIRST_CREDIT = 2 * 1024 * 1024
# A session id of this length may be a secret, and then makes the ids of our channels secret too.
_UNGUESSABLE = 16
# How many closed channels are remembered, for the messages that cross a close.
_REMEMBERED = 4096


class Channel:
    """What both directions share: the credit, the sequence and the close."""

    def __init__(self, channels: "Channels", id: str = "") -> None:
        self.channels = channels
        self.id = id
        self.opened = False
        self.closed = False
        # Why it closed, unless that was its natural end.
        self.error: Fault | None = None
        # Invariant: credit is never overdrawn, and our Channel.Close is the last message. Nothing
        # is sent under it; instead the Close waits until `_sending` is back at zero.
        self._lock = threading.Lock()
        self._sending = 0
        self._close_owed = False
        self._close_error: Fault | None = None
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

    def end(
        self, error: Fault | None = None, *, tell: bool = False, told: Fault | None = None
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

    text = False

    def __init__(self, channels: "Channels") -> None:
        super().__init__(channels)
        self._chunks: deque[Chunk] = deque()
        self._credit = ReaderCredit(0)
        # While it is unclaimed: how many payloads in hand have a string equal to its id.
        self.mentions = 0

    def open(self, body: Body) -> None:
        """Apply the kernel's Channel.Open."""
        credit = ReaderCredit(body["credit"])
        with self._lock:
            if self.opened:
                raise Violation(f"its {body['purpose']} channel was opened already")
            self.id, self.text = body["channelId"], body.get("encoding") == "utf-8"
            self.channels.add(self)
            self.opened, self._credit = True, credit
            left = self.closed
            self._changes.announce()
        if left:
            self._close_owed = True
            self.channels.retire(self, crossable=True)
            self._send_close()

    def receive(self, seq: int, chunk: Chunk) -> None:
        """Keep a chunk for the reader, if it is in sequence and within the credit."""
        with self._lock:
            self._credit.receive(seq, len(chunk))
            if chunk and not self.closed:
                self._chunks.append(chunk)
                self._changes.announce()

    async def take(self, token: Token) -> Chunk | None:
        """The next chunk, or None at the end."""
        while True:
            if token.cancelled and not self.channels.client.is_severed:
                raise cancellation(token)
            with self._lock:
                chunk = self._chunks.popleft() if self._chunks else None
                if chunk is None and self.closed:
                    if self.error is not None:
                        raise Error(*self.error)
                    return None
                grant = 0
                if self.opened and not self.closed:
                    grant = self._credit.consume(len(chunk or b""), waiting=chunk is None)
                if grant:
                    self._sending += 1
                change = self._changes.next() if chunk is None else None
            if grant:
                self._grant(grant)
            if change is None:
                return chunk
            await change.wait(token)

    def _grant(self, amount: int) -> None:
        try:
            self._send(self.channels.client.credit, amount)
        except Error as error:
            self.end((error.code, error.message))

    def leave(self, why: str) -> None:
        """Stop reading. Whatever was unread is lost, so a later read raises."""
        self.end((TRUNCATED, why), tell=True)
        with self._lock:
            if self._chunks:
                self._chunks.clear()
                self.error = self.error or (TRUNCATED, why)


class Outbound(Channel):
    """A channel that we write."""

    def __init__(self, channels: "Channels", id: str, opening: Body) -> None:
        super().__init__(channels, id)
        # Trips when the channel closes, so that its producer stops.
        self.gone = Token()
        self._opening = opening
        self._credit = WriterCredit(0)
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
            self._changes.announce()

    def offer(self, view: memoryview) -> tuple[memoryview, Waiter | None]:
        """Send what the credit allows. Returns the rest, and what to wait for before it."""
        while view:
            with self._lock:
                if self.closed:
                    raise self._broken()
                seq, size = self._credit.spend(len(view))
                if not size:
                    return view, self._changes.next()
                self._sending += 1
            self._send(self.channels.client.data, seq, view[:size])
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
        self.end(tell=True, told=(failure["code"], failure["message"]) if failure else None)

    def end(
        self, error: Fault | None = None, *, tell: bool = False, told: Fault | None = None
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
        self._prefix = f"py:{session}:" if len(session) >= _UNGUESSABLE else "py:"

    def mint(self) -> str:
        """An id for a channel of ours."""
        while True:
            with STATE:
                number = self._minted = self._minted + 1
            if (id := f"{self._prefix}{number}") not in self.open:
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
        number = id.removeprefix(self._prefix)
        if number != id and number.isdecimal() and len(number) < 20 and int(number) <= self._minted:
            return None
        raise Violation(f"no channel {id!r} is open")

    def claim(self, id: str) -> Inbound | None:
        """The stream of that id, for its one reader."""
        return self.unclaimed.pop(id, None)

    def mentioned_in(self, value: Any) -> list[Inbound]:
        """The unclaimed streams that a payload may name. Pass them to `release` afterwards."""
        found: dict[Inbound, None] = {}
        unvisited = [value] if self.unclaimed else []
        while unvisited:
            each = unvisited.pop()
            if type(each) is str and (channel := self.unclaimed.get(each)) is not None:
                found[channel] = None
            elif isinstance(each, list):
                unvisited += each
            elif isinstance(each, dict | Map):
                unvisited += each.values()
        with STATE:
            for channel in found:
                channel.mentions += 1
        return list(found)

    def release(self, mentioned: list[Inbound]) -> None:
        """Tell the writers of those that no hint has claimed, and that nothing else may."""
        for channel in mentioned:
            with STATE:
                channel.mentions -= 1
                is_last = not channel.mentions and self.unclaimed.get(channel.id) is channel
            if is_last and self.claim(channel.id) is not None:
                channel.leave("no type hint claimed this stream")

    def end_all(self, code: str, message: str) -> None:
        """End every channel with that error, without telling the kernel."""
        for channel in self.open.copy().values():
            channel.end((code, message))
        self.unclaimed.clear()
