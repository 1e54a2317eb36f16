"""Results, serialized by pydantic as it would write JSON, but with Telo's bytes and times.

Only pydantic's Python mode lets those through. So that mode is used, on a schema in which all
that is meant for JSON applies.
"""

import copy
import enum
import functools
from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, get_origin

from pydantic_core import PydanticSerializationError, SchemaSerializer, to_jsonable_python
from pydantic_core import core_schema as core

from telo_abi.values.forms import Dump, Form
from telo_abi.values.leaves import keep
from telo_abi.values.libraries.standard import decimal_text
from telo_abi.values.placeholders import Refused, Replaced, Sealed, in_order
from telo_abi.values.pydantic_models.methods import computed_form, returned_form
from telo_abi.values.pydantic_models.schemas import (
    AS_GIVEN,
    Node,
    Rewriter,
    core_schema_of,
    fields_in,
    name_outputs,
)
from telo_abi.values.pydantic_models.wrapping import Shown, as_sent, is_authors, marked, showing
from telo_abi.values.records import camel, fields_of, library_of, shows_less
from telo_abi.values.registry import registration_for
from telo_abi.values.scalars import Hintable, UInt

# Gives what makes a value match that form, before pydantic writes it.
Conforming = Callable[[Form], Dump]

_PLAIN = {type(None), bool, int, float, str, bytes, UInt, Sealed, Replaced, Shown}
# Python mode leaves these as objects that the codec would refuse.
_UNSETTLED = (
    *(
        "uuid",
        "decimal",
        "fraction",
        "complex",
        "date",
        "time",
        "datetime",
        "url",
        "multi-host-url",
    ),
    *("set", "frozenset", "deque", "generator", "enum"),
)
_UNTYPED = ("any", "is-instance", "is-subclass", "callable", "function-plain", "call")
_ENDLESS = ("`: RecursionError", "detected (id repeated)", "detected (depth exceeded)")
_ALWAYS = {"json": "always", "json-unless-none": "unless-none"}


def model_dumper(hint: Any, conforming: Conforming) -> Callable[[Any], Any]:
    """Raises TypeError if pydantic cannot build it."""
    serialize = _serializer(hint, conforming)
    kind = get_origin(hint) or hint
    if not isinstance(kind, type) or library_of(kind) != "pydantic":
        return serialize

    def dump(value: Any) -> Any:
        own: Any = type(value)
        if own is kind or library_of(own) != "pydantic" or not (changed := shows_less(own, kind)):
            return serialize(value)
        parts = (
            serialize(value, exclude=changed),
            _class_serializer(own, conforming)(value, include=changed),
        )
        if all(type(each) is dict for each in parts):
            return parts[0] | parts[1]
        return Refused(f"{own.__name__} hides what its hint would show; hint {own.__name__} itself")

    return dump


def _serializer(hint: Any, conforming: Conforming) -> Callable[..., Any]:
    rewriter = _Serialization(camel, conforming)
    dump = rewriter.dumper(hint)
    if not rewriter.has_authors_wrap:
        return dump
    dump_marked = _Serialization(marked, conforming).dumper(hint)
    return lambda value, **options: as_sent(dump_marked(value, **options))


_class_serializer = functools.lru_cache(maxsize=1024)(_serializer)


@functools.lru_cache(maxsize=1024)
def _marked_dumper(kind: type, conforming: Conforming) -> Callable[[Any], Any] | None:
    if library_of(kind) != "pydantic" and not hasattr(kind, "__dataclass_fields__"):
        return None
    try:
        return _Serialization(marked, conforming).dumper(kind)
    except TypeError:
        return None


def _opened(conforming: Conforming, sealed: Sealed) -> Any:
    """A model that no field's type names, as pydantic would show it to a wrap serializer."""
    dump = _marked_dumper(type(sealed.sealed), conforming)  # type: ignore[arg-type]
    return sealed if dump is None else dump(sealed.sealed)


def _may_be_a_row(node: Node) -> bool:
    return node["type"] == "model" and hasattr(node["cls"], "__sqlmodel_relationships__")


def _refreshed(model: Any) -> Any:
    """An SQLModel row without its deferred columns, and with the others, which a commit empties."""
    if not hasattr(model, "_sa_instance_state"):
        return model
    from telo_abi.values.libraries.sql_rows import deferred_columns

    left_out = deferred_columns(model)
    for column in model.__mapper__.column_attrs:
        if column.key not in left_out:
            getattr(model, column.key)
    if left_out.isdisjoint(vars(model)):
        return model
    model = copy.copy(model)
    for name in left_out:
        vars(model).pop(name, None)
    return model


def _settle(value: Any) -> Any:
    """What JSON mode would make of a value of any type, unless Telo has a better form for it."""
    kind: Any = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, Hintable) or hasattr(kind, "_from_telo") or _is_record(kind):
        return Sealed(value)
    if isinstance(value, enum.Enum):
        return _settle(value.value)
    if isinstance(value, datetime) and value.utcoffset() is None and value == value:
        return to_jsonable_python(value)
    if isinstance(value, datetime | timedelta):
        return value
    if isinstance(value, Decimal):
        return decimal_text(value)
    if isinstance(value, Mapping):
        return {_settle_key(key): _settle(each) for key, each in value.items()}
    if isinstance(value, set | frozenset):
        return [_settle(each) for each in in_order(value)]
    if isinstance(value, list | tuple | deque) or kind.__name__ in (
        "SerializationIterator",
        "generator",
    ):
        return [_settle(each) for each in value]
    registration = registration_for(kind)
    if isinstance(value, bytes | bytearray) or (registration and not registration.needs_hint):
        return Sealed(value)
    try:
        return to_jsonable_python(value)
    except PydanticSerializationError:
        return Sealed(value)


@functools.lru_cache(maxsize=1024)
def _is_record(kind: type) -> bool:
    """pydantic writes a named tuple as a list."""
    return not issubclass(kind, tuple) and fields_of(kind) is not None


def _settle_key(key: Any) -> Any:
    if isinstance(key, str | int):
        return key
    return (
        decimal_text(key)
        if isinstance(key, Decimal)
        else next(iter(to_jsonable_python({key: None})))
    )


class _AsJson:
    """A serializer's `info`, which says that JSON is being written."""

    mode = "json"

    def __init__(self, info: Any) -> None:
        self._info = info

    def mode_is_json(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._info, name)


def _settling(node: Node) -> Node:
    """Going through the node's own serializer keeps its check of the type, which unions need."""
    serializer = core.wrap_serializer_function_ser_schema(lambda value, own: _settle(own(value)))
    return node | {"serialization": serializer}


def _after(conform: Dump, node: Node) -> Node:
    serializer = core.plain_serializer_function_ser_schema(conform, return_schema=node)
    return {"type": "any", "serialization": serializer}


class _Serialization(Rewriter):
    def __init__(self, spell: Callable[[str], str], conforming: Conforming) -> None:
        super().__init__()
        self._conforming = conforming
        self._spell = spell
        self.has_authors_wrap = False

    def dumper(self, hint: Any) -> Callable[..., Any]:
        schema = self.copy(core_schema_of(hint))
        serialize = SchemaSerializer(schema, **AS_GIVEN).to_python

        def dump(value: Any, **options: Any) -> Any:
            try:
                # A warning would quote the value.
                return serialize(value, by_alias=True, warnings=False, **options)
            except PydanticSerializationError as error:
                if str(error).endswith(_ENDLESS):
                    return Refused("this value contains itself, or nests too deeply to convert")
                # Its text quotes what a serializer raised.
                raised = error.__cause__ or error
            raise raised

        return dump

    def rewrite(self, node: Node) -> Node:
        kind, stated = node["type"], node.get("serialization")
        name_outputs(node, self._spell)
        for field in node.get("computed_fields", ()):
            conform = self._conforming(computed_form(self._owner, field["property_name"]))
            if conform is not keep:
                field["return_schema"] = _after(conform, field["return_schema"])
        if stated is not None and "when_used" in stated:
            stated["when_used"] = _ALWAYS.get(stated["when_used"], stated["when_used"])
        if stated is not None and stated["type"] in ("to-string", "format"):
            stated.setdefault("when_used", "unless-none")
            return node
        if stated is not None and "function" in stated:
            self._adapt(node, stated)
            return node
        if kind == "json-or-python" and stated is None:
            return node | {"python_schema": node["json_schema"]}
        if kind in _UNTYPED or (stated is not None and stated["type"] == "any"):
            return node | {"serialization": core.plain_serializer_function_ser_schema(_settle)}
        if kind == "dict" and node.get("keys_schema", {}).get("type") not in ("str", "int", "any"):
            return _settling(node)
        if kind in ("model-fields", "typed-dict") and self.keeps_extras(node):
            node.setdefault("extras_schema", self.rewrite({"type": "any"}))
            node["extra_behavior"] = "allow"
        if kind in ("model", "dataclass") and self.config.get("polymorphic_serialization"):
            return _polymorphic(
                node | {"config": self.config | {"polymorphic_serialization": False}}
            )
        if _may_be_a_row(node):
            refresh = core.wrap_serializer_function_ser_schema(lambda it, own: own(_refreshed(it)))
            return node | {"serialization": refresh}
        return _settling(node) if kind in _UNSETTLED else node

    def _adapt(self, node: Node, stated: Node) -> None:
        function, takes_info = stated["function"], stated.get("info_arg", False)
        is_typed = stated.get("return_schema", {"type": "any"})["type"] != "any"
        wraps = stated["type"] == "function-wrap" and is_authors(function)
        self.has_authors_wrap |= wraps
        if wraps and node["type"] == "any":
            stated.setdefault("schema", self.rewrite({"type": "any"}))
        conform = (
            self._conforming(returned_form(self._owner, function))
            if is_typed and not wraps
            else keep
        )
        opened = functools.partial(_opened, self._conforming)
        may_be_a_row = _may_be_a_row(node)
        # A model's serializer may also write one of its fields' keys itself.
        keys = _marked_keys(node) if wraps else {}

        def serializer(*given: Any) -> Any:
            arguments = list(given)
            if may_be_a_row:
                arguments[0] = _refreshed(arguments[0])
            if takes_info:
                arguments[-1] = _AsJson(arguments[-1])
            if wraps:
                arguments[-1 - takes_info] = showing(arguments[-1 - takes_info], opened)
            result = function(*arguments)
            if keys and type(result) is dict:
                result = {keys.get(key, key): each for key, each in result.items()}
            return conform(result) if is_typed else _settle(result)

        serializer.__name__ = getattr(function, "__name__", "serializer")
        stated["function"] = serializer


def _marked_keys(node: Node) -> dict[str, str]:
    """Those of a class's fields that have no name of their own, by Python name."""
    if node["type"] not in ("model", "dataclass"):
        return {}
    keys = {name: field.get("serialization_alias") for name, field in fields_in(node).items()}
    while "computed_fields" not in node and "schema" in node:
        node = node["schema"]
    keys |= {each["property_name"]: each.get("alias") for each in node.get("computed_fields", ())}
    return {name: marked(name) for name, key in keys.items() if key == marked(name)}


def _polymorphic(node: Node) -> Node:
    """A subclass would otherwise go to its own serializer, which knows nothing of Telo."""

    def serializer(value: Any, own: Callable[[Any], Any]) -> Any:
        is_subclass = type(value) is not node["cls"] and isinstance(value, node["cls"])
        return Sealed(value) if is_subclass else own(value)

    return node | {"serialization": core.wrap_serializer_function_ser_schema(serializer)}
