"""A result that is no instance of its hint's model, validated as one, as FastAPI does."""

from collections.abc import Callable, Mapping
from typing import Any, get_origin

from pydantic_core import ValidationError

from telo_abi.values.errors import FrameError
from telo_abi.values.placeholders import Refused
from telo_abi.values.pydantic_models.loading import model_loader
from telo_abi.values.records import camel

# pydantic's errors that quote an exception.
_QUOTING = (
    *("value_error", "assertion_error", "get_attribute_error"),
    *("iteration_error", "mapping_type", "datetime_object_invalid"),
)


def result_validator(hint: Any) -> Callable[[Any], Any]:
    """It gives an instance, or a `Refused`. What the author's own code raised is raised again."""
    kind = get_origin(hint) or hint
    load = model_loader(hint, None, from_attributes=True, by_name=True)

    def validate(value: Any) -> Any:
        try:
            return load(_as_input(value, kind), None)
        except FrameError as error:
            refusal = error
        if isinstance(refusal.__context__, ValidationError):
            _raise_authors(refusal.__context__)
        return Refused(f"it does not fit its hint, {kind.__name__}: {refusal}")

    return validate


def _as_input(value: Any, kind: Any) -> Any:
    """pydantic reads attributes for a model, but for a dataclass it takes only a dict."""
    if isinstance(value, Mapping):
        return dict(value)
    if not hasattr(kind, "__dataclass_fields__"):
        return value
    return {name: getattr(value, name) for name in kind.__pydantic_fields__ if hasattr(value, name)}


def _raise_authors(error: ValidationError) -> None:
    for each in error.errors():
        if each["type"] == "get_attribute_error":
            # pydantic keeps only the text of a property's exception, so it is read once more.
            for name in dir(each["input"]):
                if each["loc"][-1] in (name, camel(name)):
                    getattr(each["input"], name, None)
        # Only the errors that pydantic itself has worded have a page in its manual.
        if each["type"] in _QUOTING or "url" not in each:
            raised = each.get("ctx", {}).get("error")
            raise raised if isinstance(raised, Exception) else error
