"""What the code says of each controller's Telo.Definition."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from telo_abi.authoring.definitions import Declared, declared_of
from telo_abi.authoring.json_schemas import keywords, schemas
from telo_abi.authoring.json_schemas.docstrings import description_of
from telo_abi.authoring.json_schemas.keywords import GUESS, Schema
from telo_abi.authoring.json_schemas.schemas import SlotOf
from telo_abi.runtime.loading.descriptions import ControllerDescription
from telo_abi.runtime.loading.interfaces import InterfaceDescription
from telo_abi.runtime.loading.signatures import Signature
from telo_abi.testing.schemas import issues_of
from telo_abi.tools.manifest.errors import ManifestError
from telo_abi.values.annotations import Namespace
from telo_abi.values.forms import Form
from telo_abi.values.hint_parser import read
from telo_abi.values.records import camel

schema_of: Callable[..., Schema] = functools.partial(schemas.schema_of, issues_of=issues_of)

_MAY_THROW = ("Telo.Invocable", "Telo.Runnable", "Telo.Callable")
_REF = "x-telo-ref"
_ABOUT_THE_FIELD = ("description", "title", "default", "writeOnly", "x-", f"{GUESS}x-")
_BEYOND_A_STAND_IN = {"const", "pattern", "format", "not", "$ref", "multipleOf", "minProperties"}


def as_kind(name: str) -> str:
    """`word_count` is `WordCount`."""
    words = "".join(word[:1].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", name))
    return words if words[:1].isalpha() else f"Kind{words}"


class Controller:
    """One controller, under the name by which its source lists it."""

    def __init__(self, name: str, target: Any) -> None:
        self.name = name
        self.target = target
        self.declared: Declared = declared_of(target)
        self.notes: list[str] = []
        self._description = ControllerDescription(target)
        self.interfaces: tuple[Any, ...] = self._description.interfaces

    @property
    def kind(self) -> str:
        """The name of a new definition for it."""
        return self.declared.name or as_kind(self.name)

    def capabilities(self) -> list[str]:
        """Those that it could serve, the likeliest first."""
        if self.declared.capabilities:
            return list(self.declared.capabilities)
        if self.interfaces:
            return [self.interfaces[0].capability]
        methods, found = self._description.methods, []
        if "sink.write" in self._description.entry_points():
            return ["Telo.Sink"]
        if "run" in methods and methods["run"].signature.is_generator:
            found += ["Telo.Service"]  # What follows its `yield` runs when the application stops.
        found += ["Telo.Invocable", "Telo.Mount"] if "invoke" in methods else []
        found += ["Telo.Runnable", "Telo.Service"] if "run" in methods else []
        found += ["Telo.Provider"] if "provide" in methods else []
        found += ["Telo.Callable"] if "call" in methods else []
        return found or ["Telo.Provider", "Telo.Service", "Telo.Type"]

    def derive(self, capability: str, slot_of: SlotOf) -> dict[str, Any]:
        """What the code says, by the key of the definition that it belongs under."""
        methods = self._description.methods
        derived: dict[str, Any] = {"metadata": _inert_prose(description_of(self.target))}
        config = _config(self.name, self._description.config_forms(), slot_of)
        derived["schema"] = keywords.everywhere(config, self._without_open_need)
        required: Mapping[Any, Sequence[str]] = self.declared.required or {}
        for key in required.get(capability, ()):
            if key not in derived["schema"].get("properties", ()):
                raise ManifestError(f"{self.name} requires `{key}`, which its configuration lacks")
            if key not in derived["schema"].setdefault("required", []):
                derived["schema"]["required"].append(key)
        if capability == "Telo.Invocable" and "invoke" in methods:
            method = methods["invoke"]
            signature, result = method.signature, method.signature.result_form()
            taken = signature.form(signature.values[0]) if signature.values else read(Any)
            if method.batching is not None:
                taken, result = signature.element_forms()
            # A kernel gives an empty map where there are no inputs, and nothing for no result.
            for key, schema in (
                ("inputType", _for_mapped_inputs(schema_of(taken, "inputs", slot_of))),
                ("outputType", schema_of(result, "result", slot_of)),
            ):
                derived[key] = {} if schema == {"type": "null"} else _as_a_root(schema)
        if capability == "Telo.Callable" and "call" in methods:
            derived |= _function(methods["call"].signature)
        if self.declared.status is not None and capability in ("Telo.Service", "Telo.Runnable"):
            status = schema_of(read(self.declared.status, Namespace.of(self.target)), "result")
            status = {key: status[key] for key in status if key not in ("required", "description")}
            derived["status"] = keywords.everywhere(status, _inert_prose)
        if self.declared.throws and capability not in _MAY_THROW:
            raise ManifestError(f"{self.name} is a {capability}, which may not declare `throws`")
        derived["throws"] = dict(self.declared.throws or {})
        return derived

    def _without_open_need(self, node: Schema) -> Schema:
        slot = node.get(GUESS + _REF, {}) | node.get(_REF, {})
        if not slot or "kind" in slot:
            return node
        self.notes.append(
            f"{self.name} has a telo.Need of no stated kind; hint it as"
            ' Annotated[telo.Need, telo.Slot("Module.Kind")]'
        )
        return {key: each for key, each in node.items() if key.lstrip(GUESS) != _REF}


def derive_abstract(interface: InterfaceDescription, slot_of: SlotOf) -> dict[str, Any]:
    """What an interface says of its Telo.Abstract."""
    forms = [interface.config_form] if interface.config else []
    return {
        "metadata": _inert_prose(description_of(interface.target)),
        "schema": _config(interface.kind, forms, slot_of),
        "throws": {},
    }


def _config(owner: str, forms: Sequence[Form], slot_of: SlotOf) -> Schema:
    """Every hint on a `config` must be met."""
    schema: Schema = {}
    for form in forms:
        each = schema_of(form, "config", slot_of)
        each = keywords.with_parts(each, lambda it: keywords.everywhere(it, _for_expressions))
        if "object" not in each.get("type", "object"):
            raise ManifestError(f"the configuration of {owner} must be hinted as a map")
        for key in ("properties", "$defs"):
            each |= {key: schema[key] | each.get(key, {})} if key in schema else {}
        required = list(dict.fromkeys(schema.get("required", []) + each.get("required", [])))
        schema |= each | ({"required": required} if required else {})
    schema.pop("description", None)
    if shared := _fields_of_members(schema):
        schema["properties"] = shared | schema.get("properties", {})
    for name, field in schema.get("properties", {}).items():
        if name in ("kind", "metadata"):
            raise ManifestError(f"the kernel keeps the key `{name}`; rename it in {owner}")
        if not any(map(keywords.is_slot, keywords.nodes_of(field))) and "$ref" not in field:
            field.setdefault(f"{GUESS}x-telo-eval", "compile")
    return {"type": "object"} | keywords.everywhere(schema, _inert_prose) | {"type": "object"}


def _fields_of_members(union: Schema) -> dict[str, Schema]:
    """The kernel allows an expression only in one of the root's own properties."""
    stated: dict[str, list[Schema]] = {}
    for member in union.get("anyOf", ()):
        for name, field in member.get("properties", {}).items():
            stated.setdefault(name, []).append(field)
    return {
        name: dict(first)
        for name, (first, *others) in stated.items()
        if all(each == first for each in others)
        and not any(map(keywords.is_slot, keywords.nodes_of(first)))
    }


def _for_expressions(node: Schema) -> Schema:
    """Telo 0.81 checks a configuration with a stand-in where an expression is. It picks one by a
    single `type` and a `minimum`, or by the first branch of an `anyOf`."""
    types = node.get("type")
    if isinstance(types, list):
        outer = {key: each for key, each in node.items() if key.startswith(_ABOUT_THE_FIELD)}
        inner = {key: each for key, each in node.items() if key not in outer}
        branches = [
            {"type": name} if name == "null" else _for_expressions(inner | {"type": name})
            for name in sorted(types, key=lambda name: (name == "null", name == "string"))
        ]
        return {"anyOf": branches} | outer
    if types == "integer" and type(node.get("exclusiveMinimum")) is int and "minimum" not in node:
        node["minimum"] = node.pop("exclusiveMinimum") + 1
    return node


def _for_mapped_inputs(root: Schema) -> Schema:
    """`telo check` 0.81 makes up a map or a list where an input is an expression, and then finds
    fault with the members that it made up. It makes none for a `type` that is written as a list."""

    def refuses_stand_in(node: Any) -> bool:
        if not isinstance(node, dict):
            return isinstance(node, list)  # A tuple's members, which it fills with nulls.
        if node.keys() & {"default", "enum"}:
            return False
        types = node.get("type")
        return (
            bool(node.keys() & _BEYOND_A_STAND_IN)
            or (isinstance(types, list) and "null" not in types)
            or any(map(refuses_stand_in, node.get("anyOf", ())))
        )

    def change(node: Schema) -> Schema:
        members = [node.get("properties", {}).get(name) for name in node.get("required", ())]
        members += [node.get("items")] if node.get("minItems") else []
        if node.get("type") in ("object", "array") and any(map(refuses_stand_in, members)):
            return node | {"type": [node["type"]]}
        return node

    return keywords.with_parts(root, lambda part: keywords.everywhere(part, change))


def _as_a_root(schema: Schema) -> Schema:
    """Telo 0.81 takes a schema with none of these keywords for a map of fields' schemas."""
    if not schema or isinstance(schema.get("type"), str) or schema.keys() & {"anyOf", "$ref"}:
        return schema
    outer = {key: schema[key] for key in schema if key in ("description", "$defs", "x-telo-type")}
    return {"anyOf": [{key: schema[key] for key in schema if key not in outer}]} | outer


def _inert_prose(node: Schema) -> Schema:
    """Where `telo check` refuses `!literal`, a space of no width keeps `${{` from being read."""
    prose = node.keys() & {"description", "title"}
    return node | {key: str(node[key]).replace("${{", "$\u200b{{") for key in prose}


def _function(signature: Signature) -> dict[str, Any]:
    parameters = [
        {"name": camel(each.name), "schema": schema_of(signature.form(each), "inputs")}
        | ({} if each.default is each.empty else {"optional": True})
        for each in signature.values
    ]
    return {"params": parameters, "returns": schema_of(signature.result_form(), "result")}
