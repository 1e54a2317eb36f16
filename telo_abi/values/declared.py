"""Sending a value as an interface declares it.

The other end may be JavaScript, which checks nothing, so the value is checked here. An `int`
becomes a plain number, and a field that is None by default, and is None, is left out.
"""

import numbers
from collections.abc import Callable, Iterable, Mapping
from types import NoneType
from typing import Any

from telo_abi import codes
from telo_abi.values import forms
from telo_abi.values.dumpers import dumper
from telo_abi.values.errors import FrameError
from telo_abi.values.forms import Form
from telo_abi.values.hint_errors import NAMES, Place, fail, mismatch, pointer_to
from telo_abi.values.leaves import is_option, keep
from telo_abi.values.lowering import lower
from telo_abi.values.placeholders import in_order
from telo_abi.values.plain_json import LARGEST_EXACT, JsonHint, as_received, with_doubles
from telo_abi.values.records import is_typed_dict
from telo_abi.values.registry import opened
from telo_abi.values.result_scoring import merit_among

Dump = Callable[[Any, Place], Any]
# Gives the dumper for a form that only the runtime knows, such as a stream's.
Special = Callable[[Form, Callable[[Form], Dump]], Dump | None]

_ABSENT = object()


def declared_dumper(form: Form, special: Special, *, trims: bool) -> Dump:
    """It refuses with a FrameError that has the pointer of the offending part.

    If it `trims`, as for a result, a record is taken from whatever has its fields, and more.
    """
    return _Compiler(special, is_strict=True, trims=trims).compile(form)


class _Compiler(forms.Compiler[Dump]):
    def __init__(self, special: Special, *, is_strict: bool, trims: bool = False) -> None:
        super().__init__()
        self._trims = trims
        self._special = special
        # What a library has dumped may have any shape, since its serializers are the author's.
        self._is_strict = is_strict
        self._outlines = _Compiler(special, is_strict=False) if is_strict else self

    def make(self, form: Form) -> Dump:
        dump = self._special(form, self.compile) or self._compile(form)
        return dump if self._is_strict else _lenient(dump)

    def _compile(self, form: Form) -> Dump:
        match form:
            case forms.Scalar() if form.hint in _SCALARS:
                return _SCALARS[form.hint]
            case forms.Hooked() if form.kind is JsonHint:
                return _json
            case forms.Choice():
                return _choice(form)
            case forms.Model():
                return _model(dumper(form) or keep, self._outlines.compile(form.inner))
            case forms.Alias() | forms.Noted():
                return self.compile(form.inner)
            case forms.Items():
                return _items(self.compile(form.item))
            case forms.Positions():
                return _positions([self.compile(each) for each in form.items])
            case forms.Entries():
                return _entries(dumper(form.key) or keep, self.compile(form.value))
            case forms.Record():
                return self._record(form)
            case forms.Union():
                return _union({each: self.compile(each) for each in form.members}, self._trims)
        dump = dumper(form) if self._is_strict else None
        return keep if dump is None else lambda value, place: dump(value)

    def _record(self, form: forms.Record) -> Dump:
        kind, is_open = form.kind, is_typed_dict(form.kind) or not self._is_strict
        fields = [(field, self.compile(each)) for field, each in form.fields if field.sent]
        known = {key for field, _ in form.fields for key in (field.key, field.name)}
        trims = self._trims and bool(fields) and not form.wants_other_keys

        # With each field, the class of the values that need no check.
        attributes = [
            (it.name, it.key, _UNCHANGED.get(member), it, member) for it, member in fields
        ]

        def dump(value: Any, place: Place) -> Any:
            if type(value) is not kind or is_open:
                if isinstance(value, Mapping):
                    return dump_map(value, place)
                if is_open or not isinstance(value, kind):
                    if not (trims and (held := _held(value, form))):
                        mismatch(f"a {kind.__name__} or a dict", value, place)
                    return dump_map(held, place)
            dumped = {}
            for name, key, unchanged, field, member in attributes:
                if type(each := getattr(value, name)) is unchanged:
                    dumped[key] = each
                elif each is not None or not _defaults_to_none(kind, field):
                    dumped[key] = member(each, (place, key))
            return dumped

        def dump_map(value: Mapping[Any, Any], place: Place) -> Any:
            dumped = {key: each for key, each in value.items() if key not in known}
            if trims and len(dumped) < len(value):
                dumped = {}
            elif dumped and (trims or not is_open):
                fail(f"{kind.__name__} has no such field", (place, next(iter(dumped))))
            for field, member in fields:
                each = value.get(field.name, value.get(field.key, _ABSENT))
                if each is _ABSENT:
                    if field.required and self._is_strict:
                        fail(f"the field {field.key!r} is missing", place)
                    if field.default is None:
                        continue
                    each = field.default()
                if each is not None or not _defaults_to_none(kind, field):
                    dumped[field.key] = member(each, (place, field.key))
            return dumped

        return dump


def _held(value: Any, record: forms.Record) -> Mapping[Any, Any]:
    """What a row, or an object of another class, has for the record's fields."""
    if (plain := opened(value)) is not value:
        return plain if isinstance(plain, Mapping) else {}
    if type(value) in NAMES:
        return {}
    held = ((field.name, getattr(value, field.name, _ABSENT)) for field, _ in record.fields)
    return {name: each for name, each in held if each is not _ABSENT}


def _defaults_to_none(kind: Any, field: forms.Field) -> bool:
    if field.default is not None:
        return field.default() is None
    stated = getattr(kind, "__pydantic_fields__", {}).get(field.name)
    return stated is not None and stated.default is None


class _Inexact(FrameError):
    """A refusal that no other reading of the value may cover up."""


def _lenient(strict: Dump) -> Dump:
    def dump(value: Any, place: Place) -> Any:
        try:
            return strict(value, place)
        except _Inexact:
            raise
        except FrameError:
            return value

    return dump


def _exact_double(value: Any, place: Place) -> float:
    if (size := abs(int(value))) > LARGEST_EXACT:
        why = "this integer is past 2^53, so a JavaScript number cannot hold it exactly"
        raise _Inexact(codes.ERR_INPUT_INVALID, why, pointer_to(place))
    # 2^53 + 1 rounds to 2^53, so the other end would refuse that as a double.
    return float(value) if size < LARGEST_EXACT else int(value)


def _int(value: Any, place: Place) -> float:
    if type(value) is not bool and isinstance(value, int | numbers.Integral):
        return _exact_double(value, place)
    if isinstance(value, float) and value.is_integer():
        return _exact_double(value, place)
    mismatch("an integer", value, place)


def _float(value: Any, place: Place) -> float:
    if type(value) is float:
        return value
    if type(value) is bool or not isinstance(value, numbers.Real):
        mismatch("a number", value, place)
    return _exact_double(value, place) if isinstance(value, numbers.Integral) else float(value)


def _bool(value: Any, place: Place) -> bool:
    if type(value) is bool or (_array_kind(value) == "b" and value.ndim == 0):
        return bool(value)
    mismatch(NAMES[bool], value, place)


def _instance_of(kind: type, *others: type) -> Dump:
    kinds = (kind, *others)
    return lambda it, place: it if isinstance(it, kinds) else mismatch(NAMES[kind], it, place)


_SCALARS: dict[Any, Dump] = {
    int: _int,
    float: _float,
    bool: _bool,
    str: _instance_of(str),
    bytes: _instance_of(bytes, bytearray, memoryview),
    NoneType: _instance_of(NoneType),
}
_UNCHANGED = {_SCALARS[kind]: kind for kind in (float, bool, str, bytes)}


def _json(value: Any, place: Place) -> Any:
    try:
        return with_doubles(as_received(value, lower))
    except FrameError as error:
        raise FrameError(error.code, error.reason, pointer_to(place) + error.path) from None


def _choice(form: forms.Choice) -> Dump:
    def dump(value: Any, place: Place) -> Any:
        for option, member in form.options:
            if value is member or is_option(option, value):
                return _exact_double(option, place) if type(option) is int else option
        fail("expected one of " + ", ".join(repr(option) for option, _ in form.options), place)

    return dump


def _model(by_hint: Callable[[Any], Any], outline: Dump) -> Dump:
    def dump(value: Any, place: Place) -> Any:
        value = by_hint(value)
        if hasattr(value, "__pydantic_fields__") or hasattr(value, "__struct_fields__"):
            value = lower(value)
        return outline(value, place)

    return dump


def _array_kind(value: Any) -> str | None:
    """NumPy's letter for the type of its elements, if it is one of NumPy's."""
    return getattr(getattr(value, "dtype", None), "kind", None)


class _Doubles:
    """`list[float]` at some depth. An array of that shape goes as it is, and so is packed."""

    def __init__(self, otherwise: Dump, depth: int) -> None:
        self._otherwise = otherwise
        self.depth = depth

    def __call__(self, value: Any, place: Place) -> Any:
        if type(value) is list:
            if self.depth == 1 and set(map(type, value)) <= {float}:
                return value
        elif _array_kind(value) == "f" and value.ndim == self.depth:
            return value
        return self._otherwise(value, place)


def _items(item: Dump) -> Dump:
    def dump(value: Any, place: Place) -> Any:
        if type(value) is not list:
            if hasattr(value, "tolist"):
                value = value.tolist()
            elif hasattr(value, "columns"):
                value = opened(value)
            if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
                mismatch("a list", value, place)
            value = in_order(value) if isinstance(value, set | frozenset) else list(value)
        return value if item is keep else [item(it, (place, n)) for n, it in enumerate(value)]

    if item is _float or isinstance(item, _Doubles):
        return _Doubles(dump, 1 + getattr(item, "depth", 0))
    return dump


def _positions(items: list[Dump]) -> Dump:
    def dump(value: Any, place: Place) -> Any:
        if not isinstance(value, list | tuple) or len(value) != len(items):
            mismatch(f"{len(items)} items", value, place)
        return [item(value[index], (place, index)) for index, item in enumerate(items)]

    return dump


def _entries(key: Callable[[Any], Any], item: Dump) -> Dump:
    def dump(value: Any, place: Place) -> Any:
        if not isinstance(value, Mapping):
            mismatch("a map", value, place)
        if key is keep and item is keep:
            return value
        return {key(name): item(each, (place, name)) for name, each in value.items()}

    return dump


def _union(members: dict[Form, Dump], trims: bool) -> Dump:
    by_class = {getattr(it, "kind", it.hint): members[it] for it in members if _is_class(it)}
    # A member that trims would also take a value that is meant as a later one.
    has_rivals = sum(not isinstance(each, forms.Scalar | forms.Choice) for each in members) > 1
    is_ranked = trims and has_rivals and any(map(forms.holds_fields, members))
    merit = merit_among(list(members))

    def likest_first(value: Any) -> list[Form]:
        return sorted(members, key=lambda member: merit(value, member), reverse=True)

    def dump(value: Any, place: Place) -> Any:
        if (exact := by_class.get(type(value))) is not None:
            return exact(value, place)
        refusals = []
        for member in likest_first(value) if is_ranked else members:
            try:
                return members[member](value, place)
            except _Inexact:
                raise
            except FrameError as refusal:
                refusals.append(refusal)
        raise max(refusals, key=lambda refusal: len(refusal.path))

    return dump


def _is_class(form: Form) -> bool:
    is_model = isinstance(form, forms.Model) and isinstance(form.hint, type)
    return is_model or isinstance(form, forms.Record | forms.Scalar)
