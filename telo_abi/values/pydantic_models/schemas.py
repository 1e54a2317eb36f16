"""A model's core schema, copied with Telo's additions. pydantic builds its own validator,
serializer or JSON Schema from the copy, and the author's classes keep theirs.
"""

import typing
from collections.abc import Callable
from typing import Any

import pydantic

from telo_abi.values.annotations import is_alias, substitute, variables_of
from telo_abi.values.records import camel, clashing_names

Node = dict[str, Any]

_NESTING = (
    *("schema", "items_schema", "keys_schema", "values_schema", "choices", "steps", "definitions"),
    *("fields", "computed_fields", "extras_schema", "extras_keys_schema", "arguments_schema"),
    *("lax_schema", "strict_schema", "json_schema", "python_schema", "return_schema"),
    "json_schema_input_schema",
)
FIELDS = ("model-fields", "typed-dict", "dataclass-args")
_CLASSES = ("model", "dataclass")
_AROUND_FIELDS = (*_CLASSES, "function-before", "function-after", "function-wrap")
# Without it pydantic-core would use a finished class's own validator in place of our copy.
AS_GIVEN: Node = {"_use_prebuilt": False}


def core_schema_of(hint: Any) -> Node:
    """Raises TypeError if pydantic cannot build it."""
    if tuple(map(int, pydantic.version.version_short().split("."))) < (2, 13):
        raise TypeError(f"a model needs pydantic 2.13 or later, and this is {pydantic.VERSION}")
    try:
        try:
            adapter = pydantic.TypeAdapter(hint, config={"arbitrary_types_allowed": True})
        except pydantic.PydanticUserError as error:
            if error.code != "type-adapter-config-unused":
                raise
            if hasattr(hint, "model_rebuild"):
                hint.model_rebuild()
            adapter = pydantic.TypeAdapter(hint)
        adapter.rebuild()
        return dict(adapter.core_schema)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        raise TypeError(error.message) from None


def fields_in(node: Node) -> dict[str, Node]:
    """The fields of a model, a dataclass or a TypedDict, looking through its validators."""
    while node["type"] in _AROUND_FIELDS and not node.get("root_model"):
        node = node["schema"]
    fields = node.get("fields", {})
    return fields if isinstance(fields, dict) else {each["name"]: each for each in fields}


class Rewriter:
    """Copies a schema from the leaves up. Subclasses change each node in `rewrite`."""

    def __init__(self) -> None:
        self.config: Node = {}
        self.classes: set[Any] = set()
        self._owner: Any = None
        self._annotation: Any = None
        # For each shared definition, the annotation of a field that refers to it.
        self._referrers: dict[str, Any] = {}

    def rewrite(self, node: Node) -> Node:
        """The node to use in place of this copy, whose own nodes have been rewritten."""
        return node

    def copy(self, node: Node) -> Node:
        """The rewritten schema."""
        outer = self.config, self._owner, self._annotation
        node = {"type": "parameter", **node}  # Only a function's parameter has no type.
        self.config = node.get("config", self.config)
        self._annotation = self._referrers.get(node.get("ref", ""), self._annotation)
        if node["type"] == "definition-ref":
            self._referrers[node["schema_ref"]] = self._annotation
        elif node["type"] == "definitions" and type(self) is not Rewriter:
            (statistics := Rewriter()).copy(node)
            self._referrers = statistics._referrers
        elif node["type"] in _CLASSES:
            self._owner = node["cls"]
            self.classes.add(node["cls"])
        for key in node.keys() & _NESTING:
            node[key] = self._copy_inside(node[key], is_map=key in ("fields", "choices"))
        if "serialization" in node:
            stated = node["serialization"]
            inside = stated.keys() & {"schema", "return_schema"}
            node["serialization"] = stated | {key: self.copy(stated[key]) for key in inside}
        # A reference must reach whatever now stands around the node.
        ref = node.pop("ref", None)
        node = self.rewrite(node)
        self.config, self._owner, self._annotation = outer
        return node if ref is None else node | {"ref": ref}

    def _copy_inside(self, inside: Any, *, is_map: bool = False) -> Any:
        if isinstance(inside, dict) and is_map:
            return {name: self._copy_field(name, each) for name, each in inside.items()}
        if isinstance(inside, dict):
            return (
                self._copy_field(inside["name"], inside) if "name" in inside else self.copy(inside)
            )
        if isinstance(inside, list | tuple):
            return type(inside)(map(self._copy_inside, inside))
        return inside

    def _copy_field(self, name: Any, field: Any) -> Any:
        info = getattr(self._owner, "__pydantic_fields__", {}).get(name)
        if info is not None:
            self._annotation = info.annotation
        return self.copy(field) if isinstance(field, dict) else field

    def keeps_extras(self, node: Node) -> bool:
        """Whether a node of fields keeps the keys that are none of them."""
        return bool(node.get("extra_behavior", self.config.get("extra_fields_behavior")) == "allow")

    def hint_of(self, node: Node) -> Any:
        """An `is-instance` node has only the class, where `NDArray[float32]` said more."""
        waiting = [node.get("metadata", {}).get("telo_hint", self._annotation)]
        for hint in waiting:
            if (origin := typing.get_origin(hint)) is node["cls"]:
                return hint
            if origin is not None and is_alias(origin):
                variables = variables_of(origin, typing.get_args(hint))
                waiting.append(substitute(origin.__value__, variables))
            waiting += typing.get_args(hint)
        return node["cls"]


def name_inputs(node: Node) -> None:
    """Each field with no name of its own is read by its camelCase, or by its Python name."""
    if "config" in node:
        node["config"] = node["config"] | {"loc_by_alias": True, "validate_by_alias": True}
    if "fields" in node and node["type"] not in _CLASSES:
        clashing = clashing_names(fields_in(node))
        for name, field in fields_in(node).items():
            if "validation_alias" not in field and camel(name) != name and name not in clashing:
                field["validation_alias"] = [[camel(name)], [name]]
    elif node["type"] == "parameter" and camel(node["name"]) != node["name"]:
        node.setdefault("alias", [[camel(node["name"])], [node["name"]]])
    elif node["type"] == "tagged-union" and isinstance(name := node["discriminator"], str):
        node["discriminator"] = name if camel(name) == name else [[camel(name)], [name]]


def name_outputs(node: Node, spell: Callable[[str], str] = camel) -> None:
    """Each field with no name of its own is written by its camelCase."""
    if "fields" in node and node["type"] not in (*_CLASSES, "named-tuple"):
        clashing = clashing_names(fields_in(node))
        for name, field in fields_in(node).items():
            field.setdefault("serialization_alias", name if name in clashing else spell(name))
        for field in node.get("computed_fields", ()):
            field.setdefault("alias", spell(field["property_name"]))
