"""An instance's stdin, stdout and stderr, each made on first use (§3.6)."""

from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.exchange.sender import Sender
from telo_abi.runtime.streams.channels import Channels, Inbound, Outbound


class StandardChannels:
    """The three channels of one instance."""

    def __init__(self, channels: Channels, sender: Sender, instance: str) -> None:
        self._channels = channels
        self._sender = sender
        self._instance = instance
        self._input: Inbound | None = None
        self._outputs: dict[str, Outbound] = {}

    def input(self) -> Inbound:
        """Its stdin, which the kernel may open later or never."""
        with STATE:
            self._input = self._input or Inbound(self._channels)
            return self._input

    def output(self, purpose: str) -> Outbound:
        """Its stdout or its stderr."""
        with STATE:
            if self._sender.guard.closed:
                raise self._sender.gone()
            if purpose not in self._outputs:
                opening = {"purpose": purpose, "instance": self._instance}
                self._outputs[purpose] = Outbound(self._channels, self._channels.mint(), opening)
            return self._outputs[purpose]

    def close(self) -> None:
        """Close those that were used."""
        with STATE:
            input, outputs = self._input, list(self._outputs.values())
        if input is not None:
            input.leave(self._sender.gone().message)
        for channel in outputs:
            channel.finish()
