"""The return hints of a model's computed fields and serializers."""

import inspect
from typing import Any

from pydantic_core import PydanticUndefined

from telo_abi.values.annotations import Namespace, return_annotation, variables_of
from telo_abi.values.forms import Form
from telo_abi.values.hint_parser import read


def returned_form(owner: Any, function: Any, stated: Any = PydanticUndefined) -> Form:
    """`owner` is the class that has the function, if any does. `stated` overrides its hint."""
    generic = getattr(owner, "__pydantic_generic_metadata__", {})
    variables = variables_of(generic.get("origin"), map(read, generic.get("args", ())))
    module = Namespace.of(inspect.unwrap(function)).module
    names = Namespace(module, Namespace.of(owner).near, variables)
    return read(return_annotation(function) if stated is PydanticUndefined else stated, names)


def computed_form(owner: Any, name: str) -> Form:
    decorators = getattr(owner, "__pydantic_decorators__", None)
    if decorators is None or (field := decorators.computed_fields.get(name)) is None:
        return returned_form(owner, getattr(getattr(owner, name, None), "fget", None))
    return returned_form(owner, field.func, field.info.return_type)
