"""msgspec's `Raw`, which holds a part of a value as JSON text."""

from typing import Any

import msgspec

from telo_abi.values._codec import whole_numbers
from telo_abi.values.leaves import copied
from telo_abi.values.registrations import Registration


def registrations() -> list[Registration]:
    return [Registration(msgspec.Raw, _load, msgspec.json.decode)]


def _load(value: Any) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(whole_numbers(copied(value))))
