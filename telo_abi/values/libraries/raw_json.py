"""msgspec's `Raw`, which holds a part of a value as JSON text."""

from typing import Any

import msgspec

from telo_abi.values.registrations import Registration


def registrations() -> list[Registration]:
    return [Registration(msgspec.Raw, _load, msgspec.json.decode)]


def _load(value: Any) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(_with_integers(value)))


def _with_integers(value: Any) -> Any:
    """A whole number in JSON or YAML arrives as a double."""
    if type(value) is dict:
        return {key: _with_integers(each) for key, each in value.items()}
    if type(value) is list:
        return [_with_integers(each) for each in value]
    is_whole = type(value) is float and value.is_integer() and abs(value) <= 2**53
    return int(value) if is_whole else value
