"""From a form to the JSON Schema of the values that it takes, or gives."""

import enum
import json
import re
import typing
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from telo_abi.authoring.definitions import Keywords
from telo_abi.authoring.fields import Accessor, Expr
from telo_abi.authoring.json_schemas import keywords
from telo_abi.authoring.json_schemas.docstrings import description_of, field_docstrings
from telo_abi.authoring.json_schemas.keywords import DEFINED, GUESS, Role, Schema, as_json
from telo_abi.authoring.needs import Need
from telo_abi.authoring.references import Ref
from telo_abi.runtime.streams.stream import Stream
from telo_abi.values import Duration, Timestamp, UInt, Url, forms
from telo_abi.values.constraints import constraints_in
from telo_abi.values.forms import Field, Form, bare
from telo_abi.values.loaders import has_integer_keys
from telo_abi.values.records import Constant

SlotOf = Callable[[Any], Schema | None]

_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
_SCALARS: dict[Any, Schema] = {
    **{kind: {"type": name} for kind, name in _TYPES.items()},
    **dict.fromkeys((bytes, bytearray), keywords.BYTES),
    UInt: {"type": "integer", "minimum": 0},
    Timestamp: keywords.TIMESTAMP,
    Duration: keywords.LENGTH_OF_TIME,
    Url: keywords.TEXT_OR_OBJECT,
}
_ANY_NAMES = {"type": "object", "properties": {"inputs": {}}}
_HOOKED: dict[Any, Schema] = {
    Ref: {f"{GUESS}x-telo-ref": {"kind": "Telo.Invocable", "use": "call"}},
    Need: {f"{GUESS}x-telo-ref": {"use": "dependency"}},
    Expr: {f"{GUESS}x-telo-context": _ANY_NAMES},
    Accessor: {"x-telo-eval": "accessor", f"{GUESS}x-telo-context": _ANY_NAMES},
    Stream: {"x-telo-type": "Telo.Stream"},
}
_BOUNDS = {
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
    "multiple_of": "multipleOf",
}
# What we take from msgspec is all but these, since the values inside may be Telo's own.
_SHAPE = {"type", "anyOf", "$ref", "$defs", "items", "prefixItems", "additionalProperties"}
_SHAPE |= {"enum", "format", "contentEncoding", "propertyNames", "patternProperties"}


def schema_of(
    form: Form,
    role: Role,
    slot_of: SlotOf = lambda target: None,
    issues_of: keywords.Validate = lambda value, schema: None,
) -> Schema:
    """`slot_of` gives the `x-telo-ref` for an interface, or a controller that a `Ref[...]` names.

    A default for which `issues_of` finds anything is left out.
    """
    writer = _Writer(role, slot_of)
    schema = keywords.finish(writer.write(form), writer.defined, issues_of)

    def is_kept(key: str, value: Any) -> bool:
        # Telo 0.81's validator strips the braces from a string that is one template, tagged or not.
        is_mangled = re.search(r'"\s*\$\{\{[^}]+\}\}\s*"', json.dumps(value, default=str))
        if key == "multipleOf":
            # The kernel divides exactly, and finds 0.3 no multiple of 0.1.
            return bool(value == int(value))
        if key != "default":
            return not (is_mangled and key in ("enum", "const"))
        # A null filled in would hide from a model that the field was not set.
        return value is not None and (role == "config" or (role == "inputs" and not is_mangled))

    schema = keywords.everywhere(
        schema, lambda node: {k: v for k, v in node.items() if is_kept(k, v)}
    )
    return _with_one_spelling(schema, form) if role == "inputs" else schema


def _with_one_spelling(schema: Schema, form: Form) -> Schema:
    """The kernel would fill a default in beside a value that came under its Python name."""
    records = [each for each in forms.reachable(form) if isinstance(each, forms.Record)]
    spellings = {(field.key, field.keys[-1]) for each in records for field, _ in each.fields}

    def refusing(node: Schema) -> Schema:
        fields = node.get("properties", {})
        filled = [key for key, it in fields.items() if isinstance(it, dict) and "default" in it]
        names = {name for key, name in spellings if key in filled and name not in fields}
        return node | {"propertyNames": {"not": {"enum": sorted(names)}}} | node if names else node

    return keywords.everywhere(schema, refusing)


class _Writer:
    def __init__(self, role: Role, slot_of: SlotOf) -> None:
        self.defined: dict[str, Schema] = {}
        self._names: dict[Form, str] = {}
        self._role = role
        self._is_result = role == "result"
        self._slot_of = slot_of
        self._in_struct = False

    def define(self, name: str) -> str:
        """Takes a name that is free."""
        name = "".join(each for each in name if each.isascii() and each.isalnum()) or "Type"
        numbered = (f"{name}{number if number > 1 else ''}" for number in range(1, 1 << 20))
        name = next(each for each in numbered if each not in self.defined)
        self.defined[name] = {}
        return name

    def write(self, form: Form) -> Schema:
        """Its schema, in which each class and alias is a reference into `defined`."""
        match form:
            case forms.Scalar():
                return dict(_SCALARS[form.hint])
            case forms.Choice():
                return _choice(form)
            case forms.Registered():
                return self._registered(form)
            case forms.Hooked():
                return self._hooked(form)
            case forms.Model(library="pydantic"):
                from telo_abi.authoring.json_schemas.pydantic_models import model_schema

                return model_schema(form.hint, self._role, self)
            case forms.Model(inner=forms.Noted()):
                theirs = _ask_msgspec(form.hint)[0]
                return self.write(form.inner) | _beside_shape(theirs)
            case forms.Noted():
                return self._noted(form)
            case forms.Sensitive():
                return self.write(form.inner) | {"writeOnly": True}
            case forms.Alias() | forms.Record():
                return self._named(form)
            case forms.Wrapper():
                return self.write(form.inner)
            case forms.Union():
                return {"anyOf": [self.write(member) for member in form.members]}
            case forms.Items():
                return {"type": "array"} | _unless_empty("items", self.write(form.item))
            case forms.Positions():
                items = [self.write(item) for item in form.items]
                return {
                    "type": "array",
                    "items": items,
                    "minItems": len(items),
                    "maxItems": len(items),
                }
            case forms.Entries():
                return self._entries(form)
        return {}

    def _hooked(self, form: forms.Hooked) -> Schema:
        target = next(iter(typing.get_args(form.hint)), None) if form.kind is Ref else form.kind
        if slot := self._slot_of(target):
            return {f"{GUESS}x-telo-ref": slot, "x-telo-ref": {"kind": slot["kind"]}}
        if form.kind is Stream and form.parts() and (item := self.write(form.parts()[0])):
            return {"x-telo-type": {"name": "Telo.Stream", "of": item}}
        return dict(_HOOKED.get(form.kind, {}))

    def _registered(self, form: forms.Registered) -> Schema:
        kind, stated = form.registration.kind, form.registration.schema
        if stated is None and issubclass(kind, datetime):
            return dict(keywords.ANY_DATETIME if self._in_struct else keywords.TIMESTAMP)
        if stated is None and issubclass(kind, timedelta):
            return dict(keywords.LENGTH_OF_TIME)
        return dict(stated or {})

    def _noted(self, form: forms.Noted) -> Schema:
        schema, shape = self.write(form.inner), bare(form.inner)
        shapes = (
            [bare(each) for each in shape.members] if isinstance(shape, forms.Union) else [shape]
        )
        for name, bound in constraints_in(form.notes):
            if name in _BOUNDS and type(bound) in (int, float):
                schema[_BOUNDS[name]] = bound
            for each in shapes if name.endswith("_length") else ():
                counted = {forms.Items: "Items", forms.Entries: "Properties"}.get(type(each))
                if counted or each.hint is str:
                    schema[name[:3] + (counted or "Length")] = bound
        for note in form.notes:
            if isinstance(note, Keywords):
                slot = schema.get("x-telo-ref", {}) | note.keywords.get("x-telo-ref", {})
                schema |= note.keywords | _unless_empty("x-telo-ref", slot)
            elif isinstance(text := getattr(note, "documentation", None), str):
                schema["description"] = text
        return schema

    def _entries(self, form: forms.Entries) -> Schema:
        keys = self.write(form.key)
        if has_integer_keys(form):
            keys = {} if self._is_result or "enum" in keys else {"pattern": "^(0|-?[1-9][0-9]*)$"}
        elif keys.pop("type", None) != "string":
            keys = {}
        values = _unless_empty("additionalProperties", self.write(form.value))
        return {"type": "object"} | _unless_empty("propertyNames", keys) | values

    def _named(self, form: forms.Alias | forms.Record) -> Schema:
        if form not in self._names:
            is_alias = isinstance(form, forms.Alias)
            name = self.define(form.name if isinstance(form, forms.Alias) else form.kind.__name__)
            self._names[form] = name
            if isinstance(form, forms.Record) and hasattr(form.kind, "__struct_fields__"):
                self.defined[name] = self._struct(form)
            else:
                self.defined[name] = self.write(form.parts()[0]) if is_alias else self._record(form)
        return {"$ref": DEFINED + self._names[form]}

    def _record(self, record: Any) -> Schema:
        fields = [
            (field, form)
            for field, form in record.fields
            if (field.sent if self._is_result else field.parameter)
        ]
        required = [field.key for field, _ in fields if field.required]
        properties = {
            field.key: _described(field) | self.write(form) | _default(field)
            for field, form in fields
        }
        schema = description_of(record.kind) | {"type": "object", "properties": properties}
        return schema | _unless_empty("required", required)

    def _struct(self, record: forms.Record) -> Schema:
        outer, self._in_struct = self._in_struct, True
        try:
            reference, components = _ask_msgspec(record.hint)
            if "$ref" not in reference:
                return self._record(record)
            schema = components[reference["$ref"].removeprefix(DEFINED)]
            ours = [(field, _described(field) | self.write(form)) for field, form in record.fields]
        finally:
            self._in_struct = outer
        del schema["title"]
        if "prefixItems" in schema:
            first = record.tag is not None
            for index, (_, each) in enumerate(ours, first):
                schema["prefixItems"][index] = each
            return schema
        properties = schema["properties"]
        for field, each in ours:
            del properties[field.parameter]
            properties[field.key] = each | _default(field)
        keys = {field.parameter: field.key for field, _ in ours}
        return schema | {"required": [keys.get(name, name) for name in schema["required"]]}


def _ask_msgspec(hint: Any) -> tuple[Schema, dict[str, Schema]]:
    """Nothing, for a hint that msgspec refuses to read."""
    import msgspec

    try:
        (schema,), components = msgspec.json.schema_components(
            [hint], schema_hook=lambda kind: {"$comment": "ours"}, ref_template=DEFINED + "{name}"
        )
    except (TypeError, NameError):
        return {}, {}
    return schema, components


def _beside_shape(schema: Schema) -> Schema:
    return {key: each for key, each in schema.items() if key not in _SHAPE and key != "$comment"}


def _unless_empty(key: str, value: Any) -> Schema:
    return {key: value} if value else {}


def _choice(form: forms.Choice) -> Schema:
    if isinstance(form.hint, type) and issubclass(form.hint, enum.Flag):
        return {"type": "integer"}  # Its members can be combined.
    try:
        options = [as_json(option) for option, _ in form.options]
    except ValueError:
        return {}
    names = {_TYPES.get(type(option)) for option in options}
    return _unless_empty("type", names.pop() if len(names) == 1 else None) | {"enum": options}


def _described(field: Field) -> Schema:
    return _unless_empty("description", field_docstrings(field.owner).get(field.name))


def _default(field: Field) -> Schema:
    """A factory of the author's may give another value each time, or do more than that."""
    is_fixed = isinstance(field.default, Constant) or field.default in (list, dict, set, tuple)
    try:
        return (
            {} if field.default is None or not is_fixed else {"default": as_json(field.default())}
        )
    except ValueError:
        return {}
