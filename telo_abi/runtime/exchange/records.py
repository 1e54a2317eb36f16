"""The records that the kernel's answers hold, as the message table has validated them."""

from typing import Any, NotRequired, TypedDict

from telo_abi.runtime.errors import Body


class Identity(TypedDict):
    kind: str
    name: str


class Handle(TypedDict):
    id: str
    ref: Identity


class Resolution(TypedDict):
    target: Handle
    entryPoints: list[str]
    local: bool


class ZoneEntry(TypedDict):
    kind: str
    provider: Handle
    key: NotRequired[Handle]


class Fulfilment(TypedDict):
    fields: dict[str, Any]
    sensitive: list[str]
    constraints: Body
    parameters: NotRequired[Body]
    port: NotRequired[int]
