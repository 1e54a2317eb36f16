"""The payload of an answer that is a failure."""

from collections.abc import Callable

from telo_abi.protocol.messages import Message
from telo_abi.runtime.concurrency.scopes import Owner
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.errors import (
    CANCELLED,
    FUNCTION_FAILED,
    SUSPENDED,
    Body,
    public_failure,
    refusal_of,
)
from telo_abi.runtime.streams.stream import lower_plain
from telo_abi.values.errors import INPUT_INVALID, FrameError

CheckSize = Callable[[bytes], None]

_LEAVE_A_CALLABLE_UNCHANGED = {CANCELLED, SUSPENDED, FUNCTION_FAILED, INPUT_INVALID}


def failure_payload(message: Message, body: Body, owner: Owner, check_size: CheckSize) -> bytes:
    """An `error` reply. Data that cannot cross is left out, and the message says why."""
    assert message.reply is not None
    if message.name == "Callable.Call" and isinstance(owner, Instance):
        body = _as_function_failure(body, owner.handle["ref"]["name"])
    try:
        payload = message.reply.encode({"error": body}, lower_plain)
        check_size(payload)
        return payload
    except BaseException as fault:
        # The code and the message must arrive, whatever is wrong with the data.
        if isinstance(fault, FrameError):
            fault = refusal_of(fault, "its data was left out", "/error/data")
        why = public_failure(fault, f"sending an error's data from {owner.label}", owner.report)
        text = f"{body['message']} ({why['message']})"
        return message.reply.encode({"error": {"code": body["code"], "message": text}}, None)


def _as_function_failure(body: Body, name: str) -> Body:
    if body["code"] in _LEAVE_A_CALLABLE_UNCHANGED:
        return body
    detail = body.get("data", {})
    if type(detail) is not dict:
        detail = {"data": detail}
    data = {**detail, "function": name, "code": body["code"], "message": body["message"]}
    return {"code": FUNCTION_FAILED, "message": body["message"], "data": data}
