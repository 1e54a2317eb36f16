"""The live values that ride beside a payload, as both ends see them (docs/kernels/extension.md).

The codec reads and writes the listing, and unpacks numbers and bytes by itself.
"""

import re
from typing import Any

from telo_abi.protocol.link import Violation
from telo_abi.values.placeholders import Attached

# A stream that has already ended travels in its message, up to this size.
MAX_INLINE_BODY = 256 * 1024
# The pointers into an author's values, in a request and in an answer.
_IN_A_VALUE = re.compile(r"/(inputs|args|ok/result|ok/value)(/|$)")
# Takes the place of arguments that were packed as a whole, since `args` must be a list.
_SOME_ARGUMENTS = {"at": "/args", "numbers": "i32", "shape": [1]}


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
    """For one who only passes it on: its values keep no attachment but their channels."""
    if (start := payload.find(0)) < 0:
        return payload
    import json  # Only replicas need it, and it would cost every start.

    try:
        listing = json.loads(payload[start + 1 : payload.index(0, start + 1)])
        kept, data = [entry for entry in listing if "stream" in entry], b""
        if not all(_IN_A_VALUE.match(entry["at"]) for entry in listing):
            return payload  # The message's own members may be among them.
        if any(entry["at"] == "/args" and "numbers" in entry for entry in listing):
            kept, data = [_SOME_ARGUMENTS], bytes(4)
    except (ValueError, TypeError, KeyError, RecursionError):
        return payload  # Its reader says what is wrong with it.
    return payload[:start] + (b"\0%b\0%b" % (json.dumps(kept).encode(), data) if kept else b"")
