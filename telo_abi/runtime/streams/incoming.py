"""The streams and references that arrive in one payload. A stream belongs to that message alone."""

from typing import Any

from telo_abi.protocol.attachments import Referenced
from telo_abi.protocol.link import Violation
from telo_abi.runtime.concurrency.scheduler import Scheduler
from telo_abi.runtime.concurrency.scopes import Scope
from telo_abi.runtime.errors import Body
from telo_abi.runtime.streams import channels as channel_rules
from telo_abi.runtime.streams.channels import Channels, Inbound
from telo_abi.runtime.streams.stream import Stream, arriving
from telo_abi.values import Map
from telo_abi.values._codec import Shape

# The members of a body that hold an author's values.
_VALUES = ("inputs", "args", "manifest", "input", "result")


class Incoming:
    """It claims the streams as their message is read, so no later message can name them."""

    def __init__(self, channels: Channels, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.streams: list[Stream] = []
        self.channels: list[Inbound] = []
        self._session = channels

    def decode(self, shape: Shape, payload: bytes) -> Body:
        """The body, with each live value in its place."""
        is_extended = self._session.client.is_extended
        body: Body = shape.decode(payload, self._claim if is_extended else None)
        if self._session.unclaimed and not is_extended:
            self._replace_ids(body.get("ok", body))
        return body

    def _claim(self, entry: Body, data: bytes | None) -> Any:
        if "resource" in entry:
            return Referenced(entry["resource"])
        if "body" in entry:
            return self._add(Inbound.ended(self._session, data or b"", entry["body"] == "utf-8"))
        channel = self._session.unclaimed.pop(entry["stream"], None)
        if channel is None:
            raise Violation(f"no unclaimed stream has the channel {entry['stream']!r}")
        return self._add(channel)

    def _add(self, channel: Inbound) -> Stream:
        self.channels.append(channel)
        self.streams.append(stream := arriving(channel, None))
        return stream

    def _replace_ids(self, body: Body) -> None:
        """Without the extension, a stream's slot holds the id of its channel (§8)."""
        unclaimed, claimed = self._session.unclaimed, dict[str, Stream]()
        slots: list[tuple[Any, Any]] = [(body, key) for key in _VALUES if key in body]
        while slots:
            container, key = slots.pop()
            value = container[key]
            if type(value) is str:
                if (channel := unclaimed.pop(value, None)) is not None:
                    claimed[value] = self._add(channel)
                container[key] = claimed.get(value, value)
            elif type(value) is list:
                slots += ((value, index) for index in range(len(value)))
            elif isinstance(value, dict | Map):
                slots += ((value, key) for key in value)

    def hand_to(self, scope: Scope) -> None:
        """They are read in this scope, and their waits are cancelled with it."""
        for stream, channel in zip(self.streams, self.channels, strict=True):
            stream._source.scope = channel.origin = scope

    def hand_to_caller(self, scope: Scope) -> None:
        """They came in an answer, and end with the call that asked. Outside a call none does."""
        self.hand_to(scope)
        call = next((each for each in scope.lineage() if each.owns_streams), None)
        if call is not None:
            call.on_end(self.close)
        elif self.streams:
            self._scheduler.later(channel_rules.UNREAD_SECONDS, self.close_unwanted)

    def discard(self) -> None:
        """Nobody is waiting for their answer any more. This thread may be a reader's."""
        if self.streams:
            self._scheduler.soon(self.close_unwanted)

    def close(self) -> None:
        """Their call is over."""
        for stream in self.streams:
            stream._close("the stream was closed when the call that received it was answered")

    def forget(self) -> None:
        """Their call points here, and its inputs must not wait for the collector."""
        self.streams = []
        for channel in self.channels:
            channel.on_arrival = channel.origin = None

    def close_unwanted(self) -> None:
        """Close those that no hint has taken and that nobody has read."""
        for stream in self.streams:
            if not stream._source.is_wanted:
                stream._close("the stream was closed, since nothing read it")
