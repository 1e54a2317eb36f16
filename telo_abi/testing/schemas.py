"""JSON Schema for the development kernel, by the `jsonschema` library."""

import base64
from collections.abc import Callable
from datetime import datetime
from typing import Any

from telo_abi.errors import Body, Error
from telo_abi.streams.stream import Stream
from telo_abi.values import Duration, Timestamp, Url
from telo_abi.values.errors import INPUT_INVALID, pointer_of

_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "Telo.Bytes": lambda text: base64.b64decode(text + "=" * (-len(text) % 4), b"-_", True),
    "Telo.Timestamp": lambda text: Timestamp.from_datetime(datetime.fromisoformat(text)),
    "Telo.Duration": Duration._from_frame,
    "Telo.Url": Url.parse,
}


def issues_of(value: Any, schema: Any) -> list[Body]:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft7Validator)
    try:
        kind.check_schema(schema)
        # With a registry of its own, a `$ref` is never fetched from the network.
        errors = list(kind(schema, registry=Registry()).iter_errors(value))
    except (jsonschema.SchemaError, Unresolvable) as error:
        raise Error("ERR_CONTRACT_UNRESOLVABLE", str(error).partition("\n")[0]) from None
    return [
        {"path": pointer_of(error.absolute_path), "message": error.message}
        for error in errors
        if not isinstance(error.instance, Stream)
    ]


def require_valid(value: Any, schema: Any, code: str = INPUT_INVALID) -> None:
    if schema is not None and (issues := issues_of(value, schema)):
        path, message = issues[0]["path"], issues[0]["message"]
        raise Error(code, f"{message} (at {path})" if path else message, {"path": path})


def decoded(value: Any, schema: Any, path: tuple[object, ...] = ()) -> Any:
    """A value from outside Telo, as its schema declares it (§7.3)."""
    if not isinstance(schema, dict):
        return value
    declared = schema.get("x-telo-type")
    if isinstance(value, str) and isinstance(declared, str) and declared in _FROM_TEXT:
        try:
            return _FROM_TEXT[declared](value)
        except ValueError:
            pointer = pointer_of(path)
            message = f"the text at {pointer or 'the top'} is not a {declared}"
            raise Error(INPUT_INVALID, message, {"path": pointer}) from None
    if isinstance(value, dict):
        members = schema.get("properties", {})
        return {key: decoded(each, members.get(key), (*path, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [decoded(each, schema.get("items"), (*path, i)) for i, each in enumerate(value)]
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and schema.get("type") == "integer" else value
