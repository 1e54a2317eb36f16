"""A model's JSON Schema, as pydantic writes it, with Telo's names and types."""

from typing import Any, Protocol

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError

from telo_abi.authoring.json_schemas import keywords
from telo_abi.authoring.json_schemas.keywords import DEFINED, Role, Schema
from telo_abi.values.forms import Form
from telo_abi.values.hint_parser import read
from telo_abi.values.pydantic_models.schemas import (
    FIELDS,
    Node,
    Rewriter,
    core_schema_of,
    fields_in,
    name_inputs,
    name_outputs,
)
from telo_abi.values.records import camel

# pydantic follows every `$ref`, and sorts keys, so a schema of ours stays out of its sight.
_OURS = "x-ours"


class Writer(Protocol):
    """What is writing the schema around this one."""

    defined: dict[str, Schema]

    def define(self, name: str) -> str:
        """Takes a name that is free."""

    def write(self, form: Form) -> Schema:
        """The schema of a form."""


class _Naming(Rewriter):
    def __init__(self, role: Role) -> None:
        super().__init__()
        self._name = name_outputs if role == "result" else name_inputs
        self._is_filled_in = role == "inputs"

    def rewrite(self, node: Node) -> Node:
        if self._is_filled_in and node["type"] in FIELDS:
            for name, field in fields_in(node).items():
                self._drop_unfit_default(name, field)
        if node["type"] != "tagged-union":
            self._name(node)
        return node | {"telo_hint": self.hint_of(node)} if node["type"] == "is-instance" else node

    def _drop_unfit_default(self, name: str, field: Node) -> None:
        """Filled in by the kernel, it would hide a value that came under another name, or go
        through validators that pydantic spares it."""
        is_unfit = self._has_other_names(name, field) or _has_validator(field)
        if is_unfit and "default" in field["schema"]:
            del field["schema"]["default"]
            field["schema"]["default_factory"] = object

    def _has_other_names(self, name: str, field: Node) -> bool:
        alias = field.get("validation_alias")
        by_name = self.config.get("populate_by_name") or self.config.get("validate_by_name")
        return isinstance(alias, list) or bool(by_name and alias not in (None, name, camel(name)))


def _has_validator(node: Any) -> bool:
    if isinstance(node, list | tuple):
        return any(map(_has_validator, node))
    if not isinstance(node, dict) or node["type"] in ("model", "dataclass"):
        return False
    inside = [node.get(key) for key in ("schema", "items_schema", "values_schema")]
    choices = node["choices"] if node["type"] == "union" else []
    return node["type"].startswith("function-") or _has_validator([*inside, *choices])


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "skipped-discriminator", "non-serializable-default"}  # noqa: RUF012

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self.ours: list[Schema] = []
        self._writer = writer

    def is_instance_schema(self, schema: Any) -> Any:
        self.ours.append(self._writer.write(read(schema.get("telo_hint", Any))))
        return {_OURS: len(self.ours) - 1}

    def bytes_schema(self, schema: Any) -> Any:
        return dict(keywords.BYTES)

    def datetime_schema(self, schema: Any) -> Any:
        return dict(keywords.ANY_DATETIME)

    def timedelta_schema(self, schema: Any) -> Any:
        return dict(keywords.LENGTH_OF_TIME)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        try:
            return keywords.as_json(dft)
        except ValueError as error:
            raise PydanticSerializationError(str(error)) from None

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value


def model_schema(hint: Any, role: Role, writer: Writer) -> Schema:
    """The models inside it are added to `writer.defined`."""
    generator = _Generator(writer)
    core: Any = _Naming(role).copy(core_schema_of(hint))
    root = generator.generate(core, "serialization" if role == "result" else "validation")
    theirs = root.pop("$defs", {})
    names = {name: writer.define(name) for name in theirs}

    def adopt(node: Schema) -> Schema:
        if node.get("$ref", "").startswith(DEFINED):
            node["$ref"] = DEFINED + names[node["$ref"].removeprefix(DEFINED)]
        if "properties" in node or "enum" in node:
            node.pop("title", None)
        if _OURS in node:
            ours = generator.ours[node.pop(_OURS)]
            slot = ours.get("x-telo-ref", {}) | node.get("x-telo-ref", {})
            node = ours | node | ({"x-telo-ref": slot} if slot else {})
        return node

    for name, schema in theirs.items():
        writer.defined[names[name]] = keywords.everywhere(schema, adopt)
    return keywords.everywhere(root, adopt)
