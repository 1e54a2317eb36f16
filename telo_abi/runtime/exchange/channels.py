"""The notifications of a session's channels, typed (§8)."""

from telo_abi.protocol.link import Chunk
from telo_abi.protocol.messages import EXTENDED
from telo_abi.runtime.errors import SCOPE_CLOSED, Body, Error
from telo_abi.runtime.exchange.exchange import Exchange
from telo_abi.runtime.exchange.handle_guard import HandleGuard


class ChannelClient:
    def __init__(self, exchange: Exchange, session: str) -> None:
        self.guard: HandleGuard = HandleGuard()
        self._exchange = exchange
        self.session = session

    @property
    def is_terminated(self) -> bool:
        return self._exchange.cause is not None

    def check_carrier(self) -> None:
        if self._exchange.cause is not None:
            raise self._exchange.lost()

    @property
    def is_extended(self) -> bool:
        return bool(self._exchange.extended)

    def _tell(self, type: str, channel: str, body: Body, chunk: Chunk | None = None) -> None:
        body["session"], body["channelId"] = self.session, channel
        payload = EXTENDED[type].request.encode(body)
        try:
            if not self.guard.enter():
                raise Error(SCOPE_CLOSED, f"session {self.session!r} has closed")
            self._exchange.send_notification(type, self.session, payload, chunk)
        finally:
            self.guard.leave()

    def open(self, channel: str, credit: int, opening: Body) -> None:
        """`opening` has the purpose, and perhaps the instance and the encoding."""
        self._tell("Channel.Open", channel, {**opening, "credit": credit})

    def data(self, channel: str, seq: int, chunk: Chunk, is_values: bool) -> None:
        body: Body = {"seq": seq, "byteLength": len(chunk)}
        self._tell("Channel.Data", channel, {**body, "values": True} if is_values else body, chunk)

    def credit(self, channel: str, amount: int) -> None:
        self._tell("Channel.Credit", channel, {"bytes": amount})

    def close(self, channel: str, error: Body | None) -> None:
        """`error` has a code and a message, and data that the codec takes as it is."""
        if error is not None and not self.is_extended:
            error = {"code": error["code"], "message": error["message"]}
        self._tell("Channel.Close", channel, {} if error is None else {"error": error})
