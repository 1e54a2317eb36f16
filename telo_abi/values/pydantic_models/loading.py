"""Arriving values, validated by pydantic as it would validate the same JSON."""

import functools
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn, get_args

from pydantic_core import PydanticCustomError, PydanticKnownError, SchemaValidator, ValidationError
from pydantic_core import core_schema as core

from telo_abi import codes
from telo_abi.values import forms
from telo_abi.values._codec import may_be_rounded
from telo_abi.values.errors import FrameError
from telo_abi.values.hint_errors import Load, Place, fail, pointer_to, unquoted
from telo_abi.values.hint_parser import read
from telo_abi.values.leaves import copied, unrounded, whole
from telo_abi.values.maps import Map
from telo_abi.values.pydantic_models.schemas import (
    AS_GIVEN,
    FIELDS,
    Node,
    Rewriter,
    core_schema_of,
    fields_in,
    name_inputs,
)
from telo_abi.values.records import camel
from telo_abi.values.time_text import DURATION, to_duration
from telo_abi.values.times import Duration, Timestamp
from telo_abi.values.urls import Url

Loader = Callable[[forms.Form], Load]

# JSON has no other way to write these, so pydantic takes them from it even in strict mode.
_FROM_JSON = (
    *("tuple", "set", "frozenset", "deque", "ordered-dict", "counter", "named-tuple", "dataclass"),
    *("enum", "uuid", "decimal", "fraction", "complex", "bytes", "url", "multi-host-url"),
)
_TIMES = ("datetime", "timedelta", "date", "time")
_OURS = "telo_value"


class _Arrival:
    """Finds where a part of the value is, which pydantic does not tell a validator."""

    def __init__(self, value: Any, place: Place) -> None:
        self._waiting = [(value, place)]
        self._places: dict[int, Place] = {}

    def place_of(self, part: Any) -> Place:
        while self._waiting:
            value, place = self._waiting.pop()
            self._places[id(value)] = place
            if type(value) is dict or type(value) is list:
                inside = value.items() if type(value) is dict else enumerate(value)
                self._waiting += [(each, (place, step)) for step, each in inside]
        return self._places.get(id(part))


_ARRIVAL: ContextVar[_Arrival] = ContextVar("arrival")


def model_loader(hint: Any, loader: Loader | None, **options: Any) -> Load:
    """`loader` is for the classes that pydantic cannot make. The options are pydantic's."""
    validate = _Validation(loader).validator(hint, options)
    # It costs a call for each int, so it is only for a value that needs it.
    exact = functools.cache(lambda: _Exact(loader).validator(hint, options))

    def load(value: Any, place: Place = None) -> Any:
        try:
            return (exact() if may_be_rounded(value) else validate)(value, place)
        except ValidationError as error:
            _refuse(error, value, place)

    return load


def ignored_keys(hint: Any, loader: Loader, value: Any) -> set[object]:
    """The keys, at any depth, that neither a field nor a validator of the author's takes."""
    try:
        # A validator may change what it is given.
        _Forbidding(loader).validator(hint, {})(copied(value), None)
    except ValidationError as error:
        kinds = ("extra_forbidden", "unexpected_keyword_argument")
        return {each["loc"][-1] for each in error.errors() if each["type"] in kinds}
    return set()


def _before(function: Callable[[Any], Any], node: Node) -> Node:
    return dict(core.no_info_before_validator_function(function, node))


class _Validation(Rewriter):
    def __init__(self, loader: Loader | None) -> None:
        super().__init__()
        self._loader = loader
        self._python_names: dict[str, str] = {}
        self.needs_places = False

    def validator(self, hint: Any, options: dict[str, Any]) -> Load:
        """It raises pydantic's own error."""
        validate = SchemaValidator(self.copy(core_schema_of(hint)), **AS_GIVEN).validate_python

        def validate_with_places(value: Any, place: Place) -> Any:
            outer = _ARRIVAL.set(_Arrival(value, place))
            try:
                return validate(value, **options)
            finally:
                _ARRIVAL.reset(outer)

        return validate_with_places if self.needs_places else lambda it, _: validate(it, **options)

    def rewrite(self, node: Node) -> Node:
        kind = node["type"]
        is_strict = bool(node.get("strict", self.config.get("strict")))
        name_inputs(node)
        self._python_names |= _python_names(node)
        if kind in _FROM_JSON and is_strict:
            node["strict"] = False
        coerces = node.get("coerce_numbers_to_str", self.config.get("coerce_numbers_to_str"))
        if kind == "decimal" or (kind == "int" and is_strict) or (kind == "str" and coerces):
            return _before(whole, node)
        if kind in ("literal", "enum"):
            options = [
                getattr(each, "value", each) for each in node.get("expected") or node["members"]
            ]
            return _before(whole, node) if any(type(each) is int for each in options) else node
        if kind in _TIMES:
            return _before(_time_reader(kind, is_strict), node | {"strict": False})
        if kind in ("url", "multi-host-url"):
            return _before(lambda value: value.reveal() if type(value) is Url else value, node)
        if kind == "union":
            node["choices"] = [_exact_integers(each) for each in node["choices"]]
            node |= {"strict": False} if is_strict else {}  # Each member is as strict as it says.
        elif kind == "dict" and (key := node.get("keys_schema", {}).get("schema", {})):
            if key["type"] == "int":
                key["strict"] = False  # JSON has only text for keys.
        elif kind == "json-or-python" and is_strict:
            choices = [node["python_schema"], node["json_schema"]]
            node["python_schema"] = core.union_schema(choices, mode="left_to_right")
        elif kind == "is-instance":
            return self._foreign(node)
        elif kind == "tagged-union" and callable(choose := node["discriminator"]):
            node["discriminator"] = self._with_python_names(choose)
        elif kind in ("function-before", "function-wrap") and (names := _python_names(node)):
            # The author's validator sees the keys that it would see without us.
            return _before(lambda value: _renamed(value, names), node)
        elif kind == "model" and hasattr(node["cls"], "__mapper__"):
            return _as_row(node)
        elif kind in FIELDS and self.keeps_extras(node) and (names := _python_names(node)):
            return _before(lambda value: _spelt_once(value, names), node)
        elif kind == "model" and node.get("custom_init") and not node.get("root_model"):
            return _before(self._for_own_init(node), node)
        return node

    def _with_python_names(self, choose: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def discriminator(value: Any) -> Any:
            is_map = type(value) is dict
            return choose(value | _renamed(value, self._python_names) if is_map else value)

        discriminator.__name__ = getattr(choose, "__name__", "discriminator")
        return discriminator

    def _foreign(self, node: Node) -> Node:
        """A class that pydantic can only check for, and that we may know how to make."""
        form = read(self.hint_of(node))
        if isinstance(form, forms.Items | forms.Unknown) or node["cls"].__module__.startswith(
            "pydantic"
        ):
            return node
        if isinstance(form, forms.Model) and form.library == "pydantic":
            return node
        if isinstance(form, forms.Registered) and form.registration.needs_hint:
            return node
        if self._loader is None:
            return node
        try:
            load = self._loader(form)
        except TypeError:
            return node
        self.needs_places = True

        def make(value: Any) -> Any:
            # A stream arrives as one already, and its hint has yet to say what its items are.
            if isinstance(value, node["cls"]) and not hasattr(value, "_load_items"):
                return value
            return _attempt(load, value, _ARRIVAL.get().place_of(value))

        return _before(make, node)

    def _for_own_init(self, node: Node) -> Callable[[Any], Any]:
        """An `__init__` of the author's validates with the class's own validator, which knows
        nothing of Telo, so each field that it would refuse is made ready for it."""
        names, kind = _python_names(node), node["cls"]
        loads: dict[str, Load] = {}
        self.needs_places = True

        def prepare(value: Any) -> Any:
            if type(value) is not dict:
                return value
            ready = _renamed(value, names)
            for name, info in kind.__pydantic_fields__.items():
                key = info.validation_alias if isinstance(info.validation_alias, str) else name
                if type(ready.get(key)) in (dict, list, Map, Timestamp, Duration) or (
                    key in ready and hasattr(info.annotation, "_from_telo")
                ):
                    if name not in loads:
                        loads[name] = model_loader(info.annotation, self._loader)
                    try:
                        ready[key] = loads[name](ready[key], _ARRIVAL.get().place_of(ready[key]))
                    except FrameError:
                        continue  # The class's own validators may yet take it.
            return ready

        return prepare


class _Exact(_Validation):
    """pydantic would take any whole double for an int."""

    def rewrite(self, node: Node) -> Node:
        rewritten = super().rewrite(node)
        return _before(_exact_integer, node) if node["type"] == "int" else rewritten


def _exact_integer(value: Any) -> Any:
    return whole(unrounded(value))


class _Forbidding(_Validation):
    def rewrite(self, node: Node) -> Node:
        if node["type"] in FIELDS and not self.keeps_extras(node):
            node["extra_behavior"] = "forbid"
        # It would validate with the class's own validator.
        node.pop("custom_init", None)
        return super().rewrite(node)


def _as_row(node: Node) -> Node:
    """An SQLModel table's `__init__` validates nothing, so it is given what has been validated."""

    def construct(checked: Any) -> Any:
        return node["cls"](**{name: vars(checked)[name] for name in checked.model_fields_set})

    bare = {key: each for key, each in node.items() if key not in ("custom_init", "post_init")}
    return dict(core.no_info_after_validator_function(construct, bare))


def _spelt_once(value: Any, names: dict[str, str]) -> Any:
    """The second spelling would be kept as an extra, unchecked, and hide the field in a dump."""
    for key, name in names.items() if type(value) is dict else ():
        if key in value and name in value:
            raise ValueError(f"{key} and {name} are the same field; give one")
    return value


def _attempt(load: Load, value: Any, place: Place) -> Any:
    try:
        return load(value, place)
    except FrameError as error:
        context = {"reason": error.reason, "inside": error.path.removeprefix(pointer_to(place))}
        raise PydanticCustomError(_OURS, "{reason}", context) from None


def _python_names(node: Node) -> dict[str, str]:
    return {
        camel(name): name
        for name, field in fields_in(node).items()
        if field.get("validation_alias") == [[camel(name)], [name]]
    }


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if type(value) is not dict:
        return value
    return {names.get(key, key): each for key, each in value.items()}


def _exact_integers(choice: Any) -> Any:
    """Among a union's members, 1.0 is as good an int as JSON's 1 is."""
    if isinstance(choice, tuple):
        return (_exact_integers(choice[0]), *choice[1:])
    return _before(whole, choice) if choice["type"] == "int" else choice


def _time_reader(kind: Any, is_strict: bool) -> Callable[[Any], Any]:
    def read_time(value: Any) -> Any:
        if type(value) is Timestamp:
            return value.to_datetime()
        if type(value) is Duration:
            return value.to_timedelta()
        if kind == "timedelta" and type(value) is str and "P" not in value:
            return to_duration(value).to_timedelta() if re.fullmatch(DURATION, value) else value
        if is_strict and isinstance(value, int | float):
            raise PydanticKnownError("time_delta_type" if kind == "timedelta" else f"{kind}_type")  # type: ignore[arg-type]
        return value

    return read_time


def _refuse(error: ValidationError, value: Any, place: Place) -> NoReturn:
    """The first error, or for a union the one that got furthest into the value."""
    located = [(_steps(each, value), each) for each in error.errors(include_url=False)]
    steps, first = located[0]
    if len(steps) < len(first["loc"]) - (first["type"] == "missing"):
        shared = _shared_prefix(steps, first["loc"])
        rivals = [pair for pair in located if pair[0][:shared] == steps[:shared]]
        steps, first = max(rivals, key=lambda pair: len(pair[0]))
    for step in steps:
        place = (place, step)
    if first["type"] == _OURS:
        context = first["ctx"]
        raise FrameError(
            codes.ERR_INPUT_INVALID, context["reason"], pointer_to(place) + context["inside"]
        ) from None
    fail(_reason(first), place)


def _shared_prefix(steps: list[Any], loc: tuple[Any, ...]) -> int:
    pairs = zip(steps, loc, strict=False)
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(steps))


def _steps(error: Any, value: Any) -> list[Any]:
    """A location also names union members and tags, which are not steps into the value."""
    steps = []
    loc = error["loc"][:-1] if error["type"] == "missing" else error["loc"]
    for index, step in enumerate(loc):
        if type(value) is dict and step not in value and isinstance(step, str):
            step = camel(step)
        is_key = type(value) is dict and step in value
        # A tag may be spelt like one of its member's keys.
        if is_key and step in value.values() and not _leads_on(value[step], loc[index + 1 :]):
            continue
        if is_key or (type(value) is list and type(step) is int and step < len(value)):
            steps.append(step)
            value = value[step]
    return steps


def _leads_on(value: Any, rest: tuple[Any, ...]) -> bool:
    return not rest or type(value) in (dict, list)


def _reason(error: Any) -> str:
    kind, context = error["type"], error.get("ctx", {})
    if kind == "missing" and error["loc"]:
        return f"the field {error['loc'][-1]!r} is missing"
    if kind == "union_tag_invalid":
        return f"expected {context['discriminator']} to be one of {context['expected_tags']}"
    if isinstance(error["input"], dict) and "$teloCompiled" in error["input"]:
        return f"{error['msg']}, not an expression; hint this field as telo.Expr"
    if kind in ("uuid_parsing", "timezone_offset", "bytes_invalid_encoding", "byte_size_unit"):
        return str(re.split("[,:]", error["msg"])[0])
    is_authors = kind in ("value_error", "assertion_error") or kind not in get_args(core.ErrorType)
    return unquoted(error["msg"], error["input"]) if is_authors else str(error["msg"])
