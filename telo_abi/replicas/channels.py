"""The channels between the kernel and one replica. No chunk is decoded on its way."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from telo_abi.protocol.credit import WriterCredit
from telo_abi.protocol.link import EXITED
from telo_abi.runtime.errors import Body
from telo_abi.runtime.streams.channels import FIRST_CREDIT, Channels, Fault, Inbound, Outbound

# Sends the replica a notification with that type, channel, chunk and other members. Never waits.
Tell = Callable[..., None]


def _closing(error: Fault | None) -> Body:
    members = ("code", "message", "data")
    return {} if error is None else {"error": dict(zip(members, error, strict=False))}


class _Feed:
    """A channel that the kernel writes. We are its reader, and the replica's writer.

    It may have opened long before its call was given a replica, so its credit is ours to count.
    """

    def __init__(self, channel: Inbound, tell: Tell, on_end: Callable[[str], object]) -> None:
        self.channel = channel
        self._tell = tell
        self._on_end = on_end
        # Invariant: chunks reach the replica in order and within its credit, and the close last.
        self._lock = threading.Lock()
        self._rest: tuple[memoryview, bool] | None = None
        self._ended = False
        # No first credit, if the kernel writes this channel only when it is read.
        first = 0 if channel.is_on_demand else FIRST_CREDIT
        self._credit = WriterCredit(first)
        encoding = "utf-8" if channel.text else "bytes"
        tell("Channel.Open", channel.id, purpose="stream", credit=first, encoding=encoding)

    def grant(self, amount: int) -> None:
        with self._lock:
            self._credit.grant(amount)
        self.pump()

    def pump(self, _: int = 0) -> None:
        channel, sent = self.channel, 0
        with self._lock:
            while not self._ended:
                # Read first, since a last chunk may come just before the close.
                is_closed = channel.closed
                if self._rest is None and (piece := channel.poll()) is not None:
                    self._rest = memoryview(piece[0]), piece[1]
                if self._rest is None:
                    if is_closed:
                        self._end()
                        self._tell("Channel.Close", channel.id, **_closing(channel.error))
                    break
                if not self._credit.available:
                    break
                view, is_values = self._rest
                seq, size = self._credit.spend(len(view))
                marks = {"values": True} if is_values else {}
                self._tell(
                    "Channel.Data", channel.id, view[:size], seq=seq, byteLength=size, **marks
                )
                self._rest = (view[size:], is_values) if size < len(view) else None
                sent += size
            is_waiting = self._rest is None and self._credit.available > 0
        channel.consume(sent, waiting=is_waiting)

    def _end(self) -> None:
        self._ended = True
        self._on_end(self.channel.id)

    def leave(self, why: str) -> None:
        with self._lock:
            self._end()
        self.channel.leave(why)


class _Relayed(Outbound):
    """A channel that the replica writes. Its credit is between the replica and the kernel."""

    def __init__(
        self, channels: Channels, opening: Body, tell: Tell, on_end: Callable[[str], object]
    ) -> None:
        super().__init__(channels, opening["channelId"], opening)
        self.is_stream: bool = opening["purpose"] == "stream"
        self._tell = tell
        self._on_end = on_end
        self.opened = True
        channels.add(self)

    def grant(self, amount: int) -> None:
        self._tell("Channel.Credit", self.id, bytes=amount)

    def end(
        self, error: Fault | None = None, *, tell: bool = False, told: Body | None = None
    ) -> None:
        if not self.closed and not tell:
            self._tell("Channel.Close", self.id, **_closing(error))
        super().end(error, tell=tell, told=told)
        self._on_end(self.id)


class ReplicaChannels:
    """Those that are open."""

    def __init__(self, channels: Channels, tell: Tell) -> None:
        self._channels = channels
        self._tell = tell
        self._open: dict[str, _Feed | _Relayed] = {}
        self._cause: str | None = None

    def _forget(self, id: str) -> None:
        self._open.pop(id, None)

    @property
    def has_streams(self) -> bool:
        """Whether the replica may be writing any."""
        opened = self._open
        # Its stdout and stderr are the only others that it writes.
        return len(opened) > 2 or any(
            isinstance(each, _Relayed) and each.is_stream for each in opened.copy().values()
        )

    def feed(self, channels: Iterable[Inbound]) -> None:
        """Open these, which a payload names, before that payload is passed on."""
        for channel in channels:
            if not channel.opened:
                continue  # A short body, which is in the payload itself.
            self._open[channel.id] = feed = _Feed(channel, self._tell, self._forget)
            self.resume([channel])
            # Read after listing it, so that either `end_all` finds it or we find the cause.
            if self._cause is not None:
                feed.leave(self._cause)

    def resume(self, channels: Iterable[Inbound]) -> None:
        """Send what has arrived on those that are being fed, and whatever arrives later."""
        for channel in channels:
            if isinstance(feed := self._open.get(channel.id), _Feed):
                channel.watch(feed.pump)
                feed.pump()

    def receive(self, type: str, body: Body) -> bool:
        """Take one of the replica's messages. True if it is to be passed on to the kernel."""
        id = body["channelId"]
        if type == "Channel.Open":
            self._open[id] = _Relayed(self._channels, body, self._tell, self._forget)
            return True
        channel: Any = self._open.get(id)
        if channel is None:
            return False  # It has crossed a close.
        if type == "Channel.Credit":
            channel.grant(body["bytes"])
        elif type == "Channel.Close" and isinstance(channel, _Feed):
            channel.leave("the replica has stopped reading")
        elif type == "Channel.Close":
            channel.finish(body.get("error"))
        return type == "Channel.Data"

    def end_all(self, cause: str) -> None:
        """The replica has ended, so the kernel must not take any stream for whole."""
        self._cause = cause
        for channel in self._open.copy().values():
            if isinstance(channel, _Feed):
                channel.leave(cause)
            else:
                channel.finish({"code": EXITED, "message": cause})
