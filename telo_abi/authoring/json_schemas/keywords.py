"""JSON Schema as the kernels read it: draft 7, written out in place wherever it can be."""

import enum
import math
from collections.abc import Callable
from typing import Any, Literal

from telo_abi.values.placeholders import in_order
from telo_abi.values.registry import registration_for

Schema = dict[str, Any]
# Gives what is wrong with a value, by a schema.
Validate = Callable[[Any, Schema], object]
# A configuration and inputs both arrive, but the kernel fills defaults into inputs alone.
Role = Literal["config", "inputs", "result"]

# Begins a keyword that the code does not settle, which gives way to what the author wrote.
GUESS = "?"
DEFINED = "#/$defs/"
ONE_SCHEMA = ("items", "additionalItems", "additionalProperties", "propertyNames", "not")
LISTS_OF_SCHEMAS = ("anyOf", "oneOf", "allOf", "items", "prefixItems")
MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs")

# A kernel holds these as objects of its own, or as text, and has no `type` for that.
TEXT_OR_OBJECT: Schema = {"not": {"type": ["null", "boolean", "number", "array"]}}
TIMESTAMP: Schema = {"format": "date-time", **TEXT_OR_OBJECT}
# pydantic and msgspec also read and write one that has no offset.
ANY_DATETIME: Schema = {"pattern": "^[0-9]{4}-[0-9]{2}-[0-9]{2}", **TEXT_OR_OBJECT}
LENGTH_OF_TIME: Schema = {
    "pattern": "^[+-]?(P[0-9.YWDTHMS]+|([0-9.]+(h|m|s|ms|us|ns))+)$",
    **TEXT_OR_OBJECT,
}
BYTES: Schema = {"x-telo-type": "Telo.Bytes"}

# The Node kernel warns of other formats, or means something stricter by them than pydantic does.
_FORMATS = ("date", "date-time", "uuid", "ipv4", "ipv6", "email", "uri", "hostname")
SLOTS = ("x-telo-ref", "x-telo-context")


def value_type_of(schema: Schema) -> Any:
    """The name of its `x-telo-type`, which is written with its arguments or alone."""
    stated = schema.get("x-telo-type")
    return stated.get("name") if isinstance(stated, dict) else stated


def is_slot(schema: Schema) -> bool:
    """Whether the kernel fills it with something other than data."""
    return (
        any(key in schema or GUESS + key in schema for key in SLOTS)
        or value_type_of(schema) == "Telo.Stream"
        or schema.get("x-telo-eval") == "accessor"
    )


def with_parts(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy, in which each schema directly inside it has been changed."""

    def part(each: Any) -> Any:
        return change(each) if isinstance(each, dict) else each

    copy = dict(schema)
    for key, each in schema.items():
        if key in MAPS_OF_SCHEMAS:
            copy[key] = {name: part(member) for name, member in each.items()}
        elif key in LISTS_OF_SCHEMAS and isinstance(each, list):
            copy[key] = list(map(part, each))
        elif key in ONE_SCHEMA:
            copy[key] = part(each)
        elif key == "x-telo-type" and isinstance(each, dict) and "of" in each:
            copy[key] = each | {"of": part(each["of"])}
    return copy


def everywhere(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with every node changed, from the leaves up."""
    return change(with_parts(schema, lambda part: everywhere(part, change)))


def nodes_of(schema: Schema) -> list[Schema]:
    """It, and every schema inside it."""
    found: list[Schema] = []

    def note(node: Schema) -> Schema:
        found.append(node)
        return node

    everywhere(schema, note)
    return found


def as_json(value: Any) -> Any:
    """Raises ValueError unless the kernel, by filling this in, would give the same value back."""
    if isinstance(value, enum.Enum):
        return as_json(value.value)
    if value is None or type(value) in (bool, str):
        return value
    if type(value) in (int, float) and math.isfinite(value) and (abs(value) <= 2**53):
        return value
    if type(value) in (list, tuple, set, frozenset):
        return [
            as_json(each) for each in (value if type(value) in (list, tuple) else in_order(value))
        ]
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: as_json(each) for key, each in value.items()}
    registration = registration_for(type(value))
    if registration is None or registration.load is None:
        raise ValueError("it has no JSON")
    dumped = registration.dump(value)
    return str(dumped) if hasattr(dumped, "total_nanos") else as_json(dumped)


def finish(root: Schema, defined: dict[str, Schema], issues_of: Validate) -> Schema:
    """The kernel looks for its annotations in place, so only what contains itself stays named."""

    def named_in(schema: Schema) -> set[str]:
        references = [node.get("$ref", "") for node in nodes_of(schema)]
        return {each.removeprefix(DEFINED) for each in references if each.startswith(DEFINED)}

    direct = {name: named_in(schema) for name, schema in defined.items()}

    def reached(names: set[str]) -> set[str]:
        more = names.union(*(direct[name] for name in names))
        return names if more == names else reached(more)

    recursive = {name for name in defined if name in reached(direct[name])}

    def expand(node: Schema, *, always: bool = False) -> Schema:
        name = node.get("$ref", "").removeprefix(DEFINED)
        if name in defined and (always or name not in recursive):
            node = defined[name] | {key: each for key, each in node.items() if key != "$ref"}
            return expand(node, always=always)
        return _tidied(with_parts(node, expand))

    schema = expand(root, always=True)
    kept = {name: expand(defined[name]) for name in sorted(reached(named_in(root)) & recursive)}
    schema = schema | {"$defs": kept} if kept else schema

    def without_wrong_default(node: Schema) -> Schema:
        """The kernel fills a default in, and would then refuse `x: int = None`."""
        if "default" in node and (
            is_slot(node) or issues_of(node["default"], node | {"$defs": kept})
        ):
            return {key: each for key, each in node.items() if key != "default"}
        return node

    return everywhere(schema, without_wrong_default)


def _tidied(node: Schema) -> Schema:
    node = {key: each for key, each in node.items() if key != "discriminator"}
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    if "prefixItems" in node:
        rest = node.pop("items", None)
        node["items"] = node.pop("prefixItems")
        node |= {} if rest is None else {"additionalItems": rest}
    if node.get("items") == []:
        del node["items"]
    if node.get("format") not in _FORMATS:
        node.pop("format", None)
    if isinstance(node.get("pattern"), str):
        node["pattern"] = node["pattern"].replace("(?P<", "(?<")
    if "anyOf" in node:
        node = _simpler_union(node)
    if "x-telo-context" in node:
        node.pop(f"{GUESS}x-telo-context", None)
    first = [key for key in ("description", "type", "required") if key in node]
    return {key: node[key] for key in (*first, *node)}


def _simpler_union(node: Schema) -> Schema:
    branches: list[Schema] = node["anyOf"]
    others = {key: each for key, each in node.items() if key != "anyOf"}
    present = [each for each in branches if each != {"type": "null"}]
    if {} in branches:
        return others
    if len(present) == 1 and (len(branches) == 1 or is_slot(present[0])):
        return present[0] | others
    if all(each.keys() == {"type"} and isinstance(each["type"], str) for each in branches):
        return {"type": list(dict.fromkeys(each["type"] for each in branches)), **others}
    if len(present) == 1 and isinstance(present[0].get("type"), str):
        only = present[0]
        if not only.keys() & {"enum", "const"}:
            return only | {"type": [only["type"], "null"]} | others
    return node
