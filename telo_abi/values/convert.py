"""Conversion of arriving values by type hints. A mismatch is `ERR_INPUT_INVALID`, with its pointer.

A converter is made once for a hint. It takes a value and its place: a chain of parents that costs
a tuple a level, and is spelt out only for an error or for a class that asks for its pointer.
"""

import collections.abc as abc
import enum
import pathlib
import types
import typing
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NoReturn

from telo_abi.values.errors import INPUT_INVALID, FrameError, pointer_of
from telo_abi.values.maps import Map
from telo_abi.values.records import Field, camel, fields_of, is_pydantic, is_typed_dict
from telo_abi.values.scalars import UInt
from telo_abi.values.times import Duration, Timestamp
from telo_abi.values.urls import Url

__all__ = ["camel", "converter", "mismatch", "to_int"]

Place = tuple[Any, object] | None
Convert = Callable[[Any, Place], Any]

_NAMES: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "an int",
    float: "a number",
    bytes: "bytes",
    list: "a list",
    dict: "a map",
    Map: "a map",
    types.NoneType: "null",
    UInt: "a uint",
    Timestamp: "a timestamp",
    Duration: "a duration",
    Url: "a URL",
}
_EXACT = (str, bool, bytes, types.NoneType, Timestamp, Duration)
_WRAPPERS = (typing.Annotated, typing.Required, typing.NotRequired, typing.Final)
_COLLECTIONS = {abc.Set: frozenset, abc.MutableSet: set, set: set, frozenset: frozenset}
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_MAPS = (dict, abc.Mapping, abc.MutableMapping)


def converter(hint: Any) -> Callable[[Any], Any] | None:
    """None if there is nothing to convert. Raises TypeError for a hint that no value can meet."""
    convert = _Compiler().compile(hint)
    return None if convert is _keep else typing.cast(Callable[[Any], Any], convert)


def _pointer(place: Place) -> str:
    steps = []
    while place is not None:
        place, step = place
        steps.append(step)
    return pointer_of(reversed(steps))


def _fail(reason: str, place: Place) -> NoReturn:
    raise FrameError(INPUT_INVALID, reason, _pointer(place)) from None


def mismatch(expected: str, value: Any, place: Place) -> NoReturn:
    """Names the kind of value that came, never the value, which may be a secret."""
    found = _NAMES.get(type(value), type(value).__name__)
    if isinstance(value, dict) and "$teloCompiled" in value:
        found = "an expression; hint this field as telo.Expr"
    _fail(f"expected {expected}, not {found}", place)


def _keep(value: Any, place: Place = None) -> Any:
    return value


def to_int(value: Any, place: Place = None) -> int:
    if type(value) is int:
        return value
    if type(value) is UInt or (type(value) is float and value.is_integer()):
        return int(value)
    if type(value) is float:
        _fail("expected an integer, not a number with a fraction", place)
    mismatch("an integer", value, place)


def _to_float(value: Any, place: Place = None) -> float:
    if type(value) is float:
        return value
    if type(value) not in (int, UInt):
        mismatch("a number", value, place)
    if float(value) != value:
        _fail("this int is too large to be a float exactly", place)
    return float(value)


def _exactly(kind: type) -> Convert:
    def convert(value: Any, place: Place = None) -> Any:
        return value if type(value) is kind else mismatch(_NAMES[kind], value, place)

    return convert


def _through(first: Convert, make: Callable[[Any], Any]) -> Convert:
    def convert(value: Any, place: Place = None) -> Any:
        value = first(value, place)
        try:
            return make(value)
        except (TypeError, ValueError, OverflowError) as error:
            _fail(str(error), place)

    return convert


def _to_url(value: Any) -> Url:
    if not isinstance(value, Url | str):
        raise ValueError("expected a URL")
    return value if isinstance(value, Url) else Url.parse(value)


_SCALARS: dict[Any, Convert] = {
    **{kind: _exactly(kind) for kind in _EXACT},
    Any: _keep,
    object: _keep,
    int: to_int,
    float: _to_float,
    UInt: _through(to_int, UInt),
    Url: _through(_keep, _to_url),
    bytearray: _through(_exactly(bytes), bytearray),
    datetime: _through(_exactly(Timestamp), Timestamp.to_datetime),
    timedelta: _through(_exactly(Duration), Duration.to_timedelta),
}


def _one_of(options: list[tuple[Any, Any]]) -> Convert:
    """Each option is a Telo value, and what it becomes."""
    expected = "expected one of " + ", ".join(repr(option) for option, _ in options)

    def convert(value: Any, place: Place = None) -> Any:
        for option, result in options:
            if option == value and isinstance(option, bool) == isinstance(value, bool):
                return result
        _fail(expected, place)

    return convert


def _by_hook(kind: Any) -> Convert:
    def convert(value: Any, place: Place = None) -> Any:
        try:
            return kind._from_telo(value, _pointer(place))
        except (TypeError, ValueError) as error:
            _fail(str(error), place)

    return convert


class _Compiler:
    def __init__(self) -> None:
        # A class or alias that contains itself finds its own converter here.
        self._begun: dict[Any, list[Convert]] = {}

    def compile(self, hint: Any) -> Convert:
        hint = types.NoneType if hint is None else hint
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin in _WRAPPERS or getattr(origin, "_name", None) == "ReadOnly":
            return self.compile(arguments[0]) if arguments else _keep
        if isinstance(hint, typing.TypeVar):
            return _keep
        if isinstance(hint, typing.NewType):
            return self.compile(hint.__supertype__)
        if origin in (typing.Union, types.UnionType):
            return self._union(arguments)
        if origin is typing.Literal:
            return _one_of([(getattr(each, "value", each), each) for each in arguments])
        if origin in _SCALARS:
            return _SCALARS[origin]
        if origin in _LISTS or origin in _COLLECTIONS or origin is tuple:
            return self._collection(origin, arguments)
        if origin in _MAPS or origin is Map:
            return self._map(Map if origin is Map else dict, *(arguments or (Any, Any)))
        if origin in self._begun:
            made = self._begun[origin]
            return lambda value, place: made[0](value, place)
        made = self._begun[origin] = []
        made.append(self._named(origin))
        return made[0]

    def _named(self, kind: Any) -> Convert:
        if type(kind).__name__ == "TypeAliasType":
            return self.compile(kind.__value__)
        if hasattr(kind, "_from_telo"):
            return _by_hook(kind)
        if isinstance(kind, type):
            if issubclass(kind, enum.Enum):
                return _one_of([(member.value, member) for member in kind])
            if issubclass(kind, pathlib.PurePath):
                return _through(_SCALARS[str], kind)
            if (fields := fields_of(kind)) is not None:
                return self._record(kind, [field for field in fields if field.settable])
        raise TypeError(f"no Telo value converts to {getattr(kind, '__name__', kind)}")

    def _union(self, hints: tuple[Any, ...]) -> Convert:
        members = [self.compile(hint) for hint in hints if hint is not types.NoneType]
        # A value that is already one of the plain types stays as it is.
        plain = {hint for hint in hints if hint in (*_EXACT, int, float, UInt)}

        def convert(value: Any, place: Place = None) -> Any:
            if type(value) in plain and not (type(value) is float and int in plain):
                return value
            refusals = []
            for member in members:
                try:
                    return member(value, place)
                except FrameError as refusal:
                    refusals.append(refusal)
            # The member that got furthest into the value is the one that was meant.
            deepest = max(refusals, key=lambda refusal: len(refusal.path))
            if len(refusals) == 1 or deepest.path != _pointer(place):
                raise deepest
            _fail("; or ".join(dict.fromkeys(refusal.reason for refusal in refusals)), place)

        return convert

    def _collection(self, kind: Any, hints: tuple[Any, ...]) -> Convert:
        fixed = kind is tuple and hints and hints[-1] is not Ellipsis
        items = [self.compile(hint) for hint in (hints if fixed else hints[:1] or [Any])]
        item = items[0]

        def convert(value: Any, place: Place = None) -> Any:
            if type(value) is not list:
                mismatch("a list", value, place)
            if not fixed:
                if item is _keep:
                    return value
                return [item(each, (place, index)) for index, each in enumerate(value)]
            if len(value) != len(items):
                _fail(f"expected {len(items)} items, not {len(value)}", place)
            return [items[index](each, (place, index)) for index, each in enumerate(value)]

        return convert if kind in _LISTS else _through(convert, _COLLECTIONS.get(kind, tuple))

    def _map(self, kind: Any, key_hint: Any, value_hint: Any) -> Convert:
        key, item = self.compile(key_hint), self.compile(value_hint)

        def convert(value: Any, place: Place = None) -> Any:
            if type(value) is not dict and type(value) is not Map:
                mismatch("a map", value, place)
            if key is item is _keep and kind is dict:
                return value
            pairs = [(key(k, (place, k)), item(v, (place, k))) for k, v in value.items()]
            return (Map if type(value) is Map else kind)(pairs)

        return convert

    def _record(self, kind: Any, fields: list[Field]) -> Convert:
        model = is_pydantic(kind)
        if model:
            hints = {name: info.annotation for name, info in kind.model_fields.items()}
        else:
            hints = typing.get_type_hints(kind, localns={kind.__name__: kind})
        plan = []
        for field in fields:
            hint = hints.get(field.name, Any)
            try:
                member = self.compile(hint)
            except TypeError:
                if not model:
                    raise
                member = _keep  # pydantic has its own reading of this type.
            name = (kind.model_fields[field.name].alias if model else None) or field.name
            # A value of this very type needs no call.
            as_it_is = hint if hint in (*_EXACT, int, float) else None
            plan.append((field.key, name, as_it_is, member, field))
        keys = {name for field in fields for name in (field.key, field.name)}
        keeps_others = is_typed_dict(kind) or model

        def convert(value: Any, place: Place = None) -> Any:
            if type(value) is not dict:
                mismatch("a map", value, place)
            members = {}
            for key, name, as_it_is, member, field in plan:
                if key not in value:
                    if field.name in value:
                        key = field.name
                    elif field.required:
                        _fail(f"the field {key!r} is missing", place)
                    else:
                        continue
                each = value[key]
                members[name] = each if type(each) is as_it_is else member(each, (place, key))
            if keeps_others:
                members |= {key: each for key, each in value.items() if key not in keys}
            try:
                return kind(**members)
            except (TypeError, ValueError) as error:
                _refuse_record(error, fields if model else None, place)

        return convert


def _refuse_record(error: Any, model_fields: list[Field] | None, place: Place) -> NoReturn:
    """A class's own validation has spoken. pydantic's text would quote the input."""
    if model_fields is None or not hasattr(error, "errors"):
        _fail(str(error), place)
    first = error.errors()[0]
    keys = {field.name: field.key for field in model_fields}
    for step in first["loc"]:
        place = (place, keys.get(step, step))
    _fail(first["msg"], place)
