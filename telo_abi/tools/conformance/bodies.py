"""messages.json."""

import json
from typing import Any

from telo_abi.protocol.messages import MESSAGES
from telo_abi.tools.conformance.rows import Mismatch, Row, Table, expect
from telo_abi.values._codec import Shape, decode, encode
from telo_abi.values.errors import ShapeError


def shaped(message: str, part: str, body: Any) -> tuple[Shape, bytes, str]:
    """The shape that judges a body, the payload that carries it, and the body's pointer there."""
    shape = {"request": MESSAGES[message].request, "response": MESSAGES[message].reply}[part]
    if shape is None:
        raise Mismatch(f"{message} is a notification")
    if part == "request":
        return shape, json.dumps(body).encode(), ""
    return shape, json.dumps({"ok": body}).encode(), "/ok"


def _valid(row: Row) -> None:
    shape, payload, _ = shaped(row["message"], row["part"], row["body"])
    expect(shape.encode(shape.decode(payload)), encode(decode(payload)), "the body written back")


def _invalid(row: Row) -> None:
    shape, payload, prefix = shaped(row["message"], row["part"], row["body"])
    for direction, attempt in (
        ("reading", lambda: shape.decode(payload)),
        ("writing", lambda: shape.encode(decode(payload))),
    ):
        try:
            attempt()
        except ShapeError as error:
            expect(error.path, prefix + row["pointer"], f"the pointer on {direction}")
        else:
            raise Mismatch(f"the body was accepted on {direction}")


TABLES = {
    "valid": Table(_valid, "message part body"),
    "invalid": Table(_invalid, "name message part body pointer"),
}
