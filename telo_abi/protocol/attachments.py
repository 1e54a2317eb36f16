"""The live values that ride beside a payload, as both ends see them (docs/kernels/extension.md).

The codec reads and writes the listing, and unpacks numbers and bytes by itself.
"""

import json
from typing import Any

from telo_abi.protocol.link import Violation
from telo_abi.values.stand_ins import Attached

# A stream that has already ended travels in its message, up to this size.
MAX_INLINE_BODY = 256 * 1024


class Referenced(dict[str, Any]):
    """A reference that arrived as an attachment. It reads as the resource's `kind` and `name`."""

    def __init__(self, handle: dict[str, Any]) -> None:
        super().__init__(handle["ref"])
        self._handle = handle

    def _resource(self) -> dict[str, Any]:
        """A value that has this method is sent as a reference to that resource."""
        return self._handle


def attach_resource(value: Any) -> Attached:
    """For a value that has `_resource`."""
    return Attached({"resource": value._resource()})


def attach_body(content: bytes | str) -> Attached:
    """For a stream that has already ended."""
    if isinstance(content, str):
        return Attached({"body": "utf-8"}, content.encode())
    return Attached({"body": "bytes"}, content)


def refuse_live_value(entry: dict[str, Any], data: bytes | None) -> Any:
    """The codec's `claim`, where only numbers and bytes may be attached."""
    raise Violation(f"a stream or a reference may not be attached at {entry['at']!r}")


def outline_of(payload: bytes) -> bytes:
    """The payload with no attachment but its channels, for one who only passes it on."""
    if (start := payload.find(0)) < 0:
        return payload
    try:
        listing = json.loads(payload[start + 1 : payload.index(0, start + 1)])
        channels = [entry for entry in listing if "stream" in entry]
    except (ValueError, TypeError, RecursionError):
        return payload  # Its reader says what is wrong with it.
    return payload[:start] + (b"\0%b\0" % json.dumps(channels).encode() if channels else b"")
