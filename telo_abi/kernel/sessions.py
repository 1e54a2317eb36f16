"""The handshake, and a session as its kernel drives it (§4)."""

import re
import sys
from concurrent.futures import Future
from typing import Any

from telo_abi.kernel.endpoint import Endpoint
from telo_abi.kernel.waits import Waits
from telo_abi.protocol.messages import EXTEND, EXTENSION_VERSION, GENERATION
from telo_abi.protocol.version import VERSION
from telo_abi.runtime.errors import Body
from telo_abi.runtime.streams.stream import lower_plain
from telo_abi.values.lowering import Lower

__tracebackhide__ = True

# An earlier release would refuse Session.Extend.
_FIRST_TO_EXTEND = (0, 3, 0)


def shake_hands(endpoint: Endpoint, waits: Waits, *, extend: bool = False) -> Body:
    """Say hello, and return the controller's identity. With `extend`, offer the extension."""
    runtime = {"name": "python", "version": ".".join(map(str, sys.version_info[:3]))}
    hello = {"generation": GENERATION, "kernel": {"telo": VERSION, "runtime": runtime}}
    answer = waits.result(endpoint.ask("Session.Hello", None, hello), "the handshake")
    identity: Body = answer["controller"]
    version = tuple(map(int, re.findall("[0-9]+", identity["telo"])[:3]))
    if extend and identity["runtime"]["name"] == "python" and version >= _FIRST_TO_EXTEND:
        waits.result(endpoint.ask(EXTEND, None, {"version": EXTENSION_VERSION}), "the handshake")
        endpoint.extended = True
    return identity


class Session:
    """Sends in one session. `lower` gives what stands for a live value in a request."""

    def __init__(
        self, endpoint: Endpoint, id: str, waits: Waits, lower: Lower = lower_plain
    ) -> None:
        self.endpoint = endpoint
        self.id = id
        self.waits = waits
        self._lower = lower

    def ask(self, type: str, /, **body: Any) -> "Future[Body]":
        """Send a request."""
        return self.endpoint.ask(type, self.id, body, self._lower)

    def call(self, type: str, /, **body: Any) -> Body:
        """Send a request, and wait for its `ok` body."""
        answer: Body = self.waits.result(self.ask(type, **body), type)
        return answer

    def tell(self, type: str, /, **body: Any) -> None:
        """Send a notification."""
        self.endpoint.tell(type, self.id, body)

    def open(self) -> None:
        """Open it, after the handshake."""
        self.endpoint.sessions.add(self.id)
        self.call("Session.Open", session=self.id)

    def close(self) -> None:
        """Close it, unless it never opened or the carrier has ended."""
        if self.endpoint.cause is None and self.id in self.endpoint.sessions:
            self.call("Session.Close", session=self.id)
