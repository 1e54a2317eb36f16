"""One-way byte channels under credit (§8). The writer opens, and states the first credit."""

import itertools
import threading
from collections import deque
from typing import TYPE_CHECKING, Any

from telo_abi.concurrency.tokens import Token
from telo_abi.concurrency.waiting import Waiter, cancellation
from telo_abi.errors import TRUNCATED, Body, Error, Violation
from telo_abi.protocol.link import INCOMPATIBLE, MAX_CHUNK, MAX_FIRST_CREDIT, Chunk

if TYPE_CHECKING:
    from telo_abi.dispatch.sessions import Session

FIRST_CREDIT = 2 * 1024 * 1024
# What we grant a writer that opened with no credit.
_WINDOW = 256 * 1024
_OURS = "py:"
# How many closed channels are remembered, for the messages that cross a close.
_REMEMBERED = 4096


class Channel:
    def __init__(self, session: "Session", id: str = "") -> None:
        if not session.dispatcher.carries_channels:
            raise Error(INCOMPATIBLE, "generation 3 has no Channel.Open, and so no streams")
        self.session = session
        self.id = id
        self.credit = 0
        self.seq = 0
        self.opened = False
        self.closed = False
        # Why it closed, unless that was its natural end.
        self.error: tuple[str, str] | None = None
        # Guards all of the above. Nothing is sent under it; instead our Channel.Close waits in
        # `_farewell` for the messages that are being sent, so that it is always the last.
        self._lock = threading.Lock()
        self._sending = 0
        self._farewell: Body | None = None
        self._waiters: list[Waiter] = []

    def _next_change(self) -> Waiter:
        self._waiters = [waiter for waiter in self._waiters if not waiter.done]
        self._waiters.append(waiter := Waiter())
        return waiter

    def _changed(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            waiter.settle()

    def _send(self, type: str, body: Body, chunk: Chunk | None = None) -> None:
        """The caller has counted it in `_sending`, having seen the channel open."""
        try:
            self.session.tell(type, {**body, "channelId": self.id}, chunk)
        finally:
            with self._lock:
                self._sending -= 1
            self._say_farewell()

    def _say_farewell(self) -> None:
        with self._lock:
            if self._sending or self._farewell is None:
                return
            farewell, self._farewell = self._farewell, None
        try:
            self.session.tell("Channel.Close", {**farewell, "channelId": self.id})
        except Error:
            return  # The session or the carrier has ended, which closes the channel too.

    def end(self, error: tuple[str, str] | None = None, farewell: Body | None = None) -> None:
        """Close it here, and with `farewell` tell the kernel."""
        with self._lock:
            if self.closed:
                return
            self.closed, self.error = True, error
            self._farewell = farewell if self.opened else None
            self._changed()
        self.session.channels.retire(self, crossable=farewell is not None)
        self._say_farewell()


class Inbound(Channel):
    text = False

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._chunks: deque[Chunk] = deque()
        self._window = 0
        self._owed = 0

    def open(self, body: Body) -> None:
        if body["credit"] > MAX_FIRST_CREDIT:
            raise Violation(f"a first credit of {body['credit']} is above the limit of 64 MiB")
        with self._lock:
            if self.opened:
                raise Violation(f"its {body['purpose']} channel was opened already")
            self.id, self.text = body["channelId"], body.get("encoding") == "utf-8"
            self.session.channels.add(self)
            self.opened, self.credit = True, body["credit"]
            self._window = self.credit or _WINDOW
            self._owed = self._window - self.credit
            left = self.closed
            self._changed()
        if left:
            self._farewell = {}
            self.session.channels.retire(self, crossable=True)
            self._say_farewell()

    def receive(self, seq: int, chunk: Chunk) -> None:
        with self._lock:
            if seq != self.seq:
                raise Violation(f"channel {self.id!r} expects seq {self.seq}, not {seq}")
            if len(chunk) > self.credit:
                raise Violation(
                    f"a chunk of {len(chunk)} bytes exceeds the credit of channel {self.id!r},"
                    f" which is {self.credit}"
                )
            self.seq += 1
            self.credit -= len(chunk)
            if chunk and not self.closed:
                self._chunks.append(chunk)
                self._changed()

    async def take(self, token: Token) -> Chunk | None:
        """The next chunk, or None at the end."""
        while True:
            if token.cancelled and self.session.dispatcher.cause is None:
                raise cancellation(token)
            with self._lock:
                chunk = self._chunks.popleft() if self._chunks else None
                if chunk is None and self.closed:
                    if self.error is not None:
                        raise Error(*self.error)
                    return None
                self._owed += len(chunk or b"")
                # Credit goes back in halves, and whole before we wait for more.
                due = chunk is None or self._owed * 2 >= self._window
                grant = self._owed if due and not self.closed else 0
                if grant:
                    self._owed, self.credit = 0, self.credit + grant
                    self._sending += 1
                change = self._next_change() if chunk is None else None
            if grant:
                self._grant(grant)
            if change is None:
                return chunk
            await change.wait(token)

    def _grant(self, amount: int) -> None:
        try:
            self._send("Channel.Credit", {"bytes": amount})
        except Error as error:
            self.end((error.code, error.message))

    def leave(self, why: str) -> None:
        """Stop reading. Whatever was unread is lost, so a later read raises."""
        self.end((TRUNCATED, why), farewell={})
        with self._lock:
            if self._chunks:
                self._chunks.clear()
                self.error = self.error or (TRUNCATED, why)


class Outbound(Channel):
    def __init__(self, session: "Session", id: str, opening: Body) -> None:
        super().__init__(session, id)
        # Trips when the channel closes, so that its producer stops.
        self.gone = Token()
        self._opening = opening
        # Writers take turns, so that one write is never interleaved with another.
        self._writing = False
        self._turns: deque[Waiter] = deque()

    def open(self) -> None:
        with self._lock:
            if self.opened or self.closed:
                return
            self.session.channels.add(self)
            body = {"credit": FIRST_CREDIT, **self._opening}
            self.opened, self.credit = True, body["credit"]
            self._sending += 1
        self._send("Channel.Open", body)

    def grant(self, amount: int) -> None:
        with self._lock:
            self.credit += amount
            self._changed()

    async def write(self, data: Any, token: Token) -> None:
        view = memoryview(data.encode() if isinstance(data, str) else data)
        view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        await self._take_turn(token)
        try:
            self.open()
            while view:
                with self._lock:
                    if self.closed:
                        raise self._broken()
                    size, seq = min(len(view), self.credit, MAX_CHUNK), self.seq
                    if size:
                        self.credit -= size
                        self.seq += 1
                        self._sending += 1
                    else:
                        change = self._next_change()
                if size:
                    self._send("Channel.Data", {"seq": seq, "byteLength": size}, view[:size])
                    view = view[size:]
                else:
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
        error = failure and {"code": failure["code"], "message": failure["message"]}
        self.end(farewell={"error": error} if error else {})

    def end(self, error: tuple[str, str] | None = None, farewell: Body | None = None) -> None:
        super().end(error, farewell)
        self.gone.cancel("the stream's reader has left")


class Channels:
    """One session's open channels, and streams that have arrived but are not yet claimed."""

    def __init__(self, session: "Session") -> None:
        self.open: dict[str, Channel] = {}
        self.unclaimed: dict[str, Inbound] = {}
        self._session = session
        self._crossable: dict[str, None] = {}
        self._numbers = itertools.count(1)
        self._minted = 0
        self._lock = threading.Lock()  # guards `_crossable`

    def mint(self) -> str:
        while True:
            number = next(self._numbers)
            self._minted = max(self._minted, number)
            if f"{_OURS}{number}" not in self.open:
                return f"{_OURS}{number}"

    def add(self, channel: Channel) -> None:
        if self.open.setdefault(channel.id, channel) is not channel:
            raise Violation(f"channel {channel.id!r} is open already")

    def retire(self, channel: Channel, *, crossable: bool) -> None:
        if self.open.get(channel.id) is not channel:
            return
        with self._lock:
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
        number = id.removeprefix(_OURS)
        if number != id and number.isdecimal() and len(number) < 20 and int(number) <= self._minted:
            return None
        raise Violation(f"no channel {id!r} is open")

    def claim(self, id: str) -> Inbound | None:
        return self.unclaimed.pop(id, None)

    def end_all(self, code: str, message: str) -> None:
        for channel in self.open.copy().values():
            channel.end((code, message))
        self.unclaimed.clear()
