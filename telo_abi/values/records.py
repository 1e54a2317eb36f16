"""Classes with declared fields, seen alike: dataclasses, named tuples, TypedDicts and models.

No library is imported here: if a class comes from one, it has been imported already.
"""

import sys
import typing
from typing import Any, NamedTuple


class Field(NamedTuple):
    name: str
    key: str  # its name in Telo
    required: bool
    settable: bool = True


def camel(name: str) -> str:
    """`max_rows` is `maxRows`, and `from_` is `from`."""
    stem = name.lstrip("_")
    first, *rest = stem.split("_")
    return name[: len(name) - len(stem)] + first + "".join(w[:1].upper() + w[1:] for w in rest)


def is_typed_dict(kind: type) -> bool:
    return issubclass(kind, dict) and hasattr(kind, "__required_keys__")


def is_pydantic(kind: type) -> bool:
    base = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    return base is not None and issubclass(kind, base)


def fields_of(kind: Any) -> list[Field] | None:
    """None if the class declares no fields."""
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import MISSING, fields

        return [
            Field(f.name, camel(f.name), f.default is f.default_factory is MISSING, f.init)
            for f in fields(kind)
        ]
    if is_typed_dict(kind):
        # With postponed annotations, `__required_keys__` cannot see these two.
        hints = typing.get_type_hints(kind, include_extras=True)
        stated = {typing.Required: True, typing.NotRequired: False}
        return [
            Field(name, camel(name), stated.get(marker, name in kind.__required_keys__))
            for name, hint in hints.items()
            for marker in [typing.get_origin(hint)]
        ]
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        defaults = getattr(kind, "_field_defaults", {})
        return [Field(name, camel(name), name not in defaults) for name in kind._fields]
    if hasattr(kind, "__struct_fields__"):
        return [
            Field(f.name, camel(f.name) if f.encode_name == f.name else f.encode_name, f.required)
            for f in sys.modules["msgspec"].structs.fields(kind)
        ]
    if is_pydantic(kind):
        return [
            Field(name, info.alias or camel(name), info.is_required())
            for name, info in kind.model_fields.items()
        ]
    return None
