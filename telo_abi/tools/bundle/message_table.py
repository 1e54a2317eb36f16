"""The protocol's message table as JSON, from which the bridge compiles its validators."""

import json

from telo_abi.protocol import messages
from telo_abi.protocol.shapes import Description


def _described(part: Description | object) -> object:
    """A description becomes its class's name and then its fields, as shapes.mjs reads it."""
    if isinstance(part, Description):
        return [type(part).__name__, *map(_described, part)]
    if isinstance(part, dict):
        return {name: _described(member) for name, member in part.items()}
    return part


def message_table() -> str:
    """Each message that a kernel may receive, and the answer to each that it may ask."""
    rows = messages.EXTENDED.values()
    table = {
        "generation": messages.GENERATION,
        "extension": messages.EXTENSION_VERSION,
        "failure": _described(messages.FAILURE),
        "received": {
            row.name: {
                "body": _described(row.body),
                "answered": row.answer is not None,
                "synchronous": row.synchronous,
            }
            for row in rows
            if row.direction != messages.KERNEL
        },
        "answers": {
            row.name: _described(row.answer)
            for row in rows
            if row.direction == messages.KERNEL and row.answer is not None
        },
    }
    return json.dumps(table, separators=(",", ":"))
