"""Arriving values, converted by msgspec once they have its names and Python's types."""

import contextlib
import re
import types
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NoReturn

import msgspec

from telo_abi.values import forms
from telo_abi.values._codec import rename
from telo_abi.values.forms import Form, bare
from telo_abi.values.hint_errors import NAMES, Load, Place, fail, unquoted
from telo_abi.values.input_scoring import may_take
from telo_abi.values.leaves import keep, whole
from telo_abi.values.records import is_array_like
from telo_abi.values.time_text import DURATION, to_duration
from telo_abi.values.times import Duration, Timestamp

_BATCH = 100
_NATIVE = (type(None), bool, float, str, bytes, bytearray)
_NATIVE_PACKAGES = ("datetime", "decimal", "uuid")
_STEP = re.compile(r"\[([0-9]+)\]|(\[\.\.\.\])|\.")


def struct_loader(model: forms.Model, loader_of: Callable[[Form], Load]) -> Load:
    try:
        msgspec.json.Decoder(model.hint)
    except (TypeError, NameError):
        # msgspec refuses to read it, as it does a union of structs without tags. We still can.
        return loader_of(model.inner)
    prepare = _Preparer(loader_of).needed(model)

    def load(value: Any, place: Place = None) -> Any:
        try:
            ready = value if prepare is None else prepare(value, place)
        except RecursionError:
            fail("it nests too deeply for Python to convert", place)
        try:
            return _convert(ready, model.hint)
        except msgspec.ValidationError as error:
            _refuse(error, model, ready, place)

    return load


def _convert(value: Any, hint: Any) -> Any:
    return msgspec.convert(value, hint, str_keys=True)


def _in_batches(plan: dict[str, tuple[str, bool]], records: list[Any], hint: Any) -> list[Any]:
    """Structs, which msgspec later takes as they are. The renamed dicts are gone before they can
    set the garbage collector off."""
    structs, many = [], types.GenericAlias(list, hint)
    for start in range(0, len(records), _BATCH):
        structs += _convert(rename(plan, records[start : start + _BATCH]), many)
    return structs


def _time(value: Any, place: Place) -> Any:
    if type(value) is Timestamp:
        return value.to_datetime()
    if type(value) is str and "P" not in value and re.fullmatch(DURATION, value):
        try:
            value = to_duration(value)
        except ValueError:
            return value
    return value.to_timedelta() if type(value) is Duration else value


def _is_foreign(form: Form) -> bool:
    """msgspec can only check that a value is an instance of it."""
    match form:
        case forms.Scalar():
            return form.hint not in (*_NATIVE, int)
        case forms.Registered():
            return form.registration.kind.__module__ not in _NATIVE_PACKAGES
        case forms.Model():
            return form.library == "pydantic" and not isinstance(form.inner, forms.Noted)
        case forms.Items():
            return form.kind not in (list, tuple, set, frozenset)
        case forms.Entries():
            return form.kind is not dict
    return isinstance(form, forms.Hooked | forms.Sensitive)


def _members(form: Form) -> list[Form]:
    while isinstance(form, forms.Wrapper) and not _is_foreign(form):
        form = form.inner
    if not isinstance(form, forms.Union):
        return [form]
    return [each for member in form.members for each in _members(member)]


def _has_bounded_int(union: forms.Union) -> bool:
    return any(isinstance(each, forms.Wrapper) and bare(each).hint is int for each in union.members)


def _member_for(members: list[Form], value: Any) -> Form | None:
    """msgspec allows a union one map and one list, unless they are structs with tags."""
    for member in members:
        if isinstance(member, forms.Record) and member.tag is not None:
            key, tag = member.tag[0], member.tag[1].options[0][0]
            if (
                type(value) is dict
                and value.get(key, tag) == tag
                and not is_array_like(member.kind)
            ):
                return member
            if type(value) is list and value[:1] == [tag] and is_array_like(member.kind):
                return member
        elif isinstance(member, forms.Record) and is_array_like(member.kind):
            if type(value) is list:
                return member
        elif member.parts() and may_take(member, type(value)):
            return member
    return None


def _positions(record: forms.Record) -> list[Form]:
    return [*([record.tag[1]] if record.tag else []), *record.parts()]


class _Preparer(forms.Compiler[Load]):
    """It refuses nothing of msgspec's: a value of the wrong type is left for msgspec to judge."""

    def __init__(self, loader_of: Callable[[Form], Load]) -> None:
        self._loader_of = loader_of
        super().__init__()
        # The records that need only their keys and their integers changed.
        self._flat: dict[Form, dict[str, tuple[str, bool]]] = {}

    def make(self, form: Form) -> Load:
        return self._compile(form) or keep

    def needed(self, form: Form) -> Load | None:
        """None if msgspec can take the value as it is."""
        return None if (prepare := self.compile(form)) is keep else prepare

    def _compile(self, form: Form) -> Load | None:
        if _is_foreign(form):
            return self._loader_of(form)
        match form:
            case forms.Scalar() if form.hint is int:
                return whole
            case forms.Choice() if any(type(option) is int for option, _ in form.options):
                return whole
            case forms.Registered() if form.hint in (datetime, timedelta):
                return _time
            case forms.Registered() if form.hint.__name__ == "Decimal":
                return whole
            case forms.Wrapper():
                return self.needed(form.inner)
            case forms.Union():
                return self._union(_members(form), _has_bounded_int(form))
            case forms.Items():
                return self._items(form)
            case forms.Entries() if entry := self.needed(form.value):
                return lambda value, place: (
                    {key: entry(each, (place, key)) for key, each in value.items()}
                    if type(value) is dict
                    else value
                )
            case forms.Positions():
                return self._by_position(form.items)
            case forms.Record():
                return (
                    self._by_position(_positions(form))
                    if is_array_like(form.kind)
                    else self._record(form)
                )
        return None

    def _by_position(self, parts: list[Form]) -> Load:
        items = [self.needed(part) for part in parts]

        def prepare(value: Any, place: Place) -> Any:
            if type(value) is not list:
                return value
            ready = value.copy()
            for index, item in enumerate(items[: len(value)]):
                if item is not None:
                    ready[index] = item(value[index], (place, index))
            return ready

        return prepare

    def _union(self, members: list[Form], has_bounded_int: bool) -> Load | None:
        hints = [member.hint for member in members]
        # As an int, a double that `float` takes could be refused for the int's bounds.
        members = [
            it for it in members if not (it.hint is int and has_bounded_int and float in hints)
        ]
        made = {member: self.needed(member) for member in members}
        needed = set(made.values()) - {None}
        if needed <= {whole}:
            return whole if needed else None
        foreign = next((made[member] for member in members if _is_foreign(member)), None)
        leaves = [
            load
            for member, load in made.items()
            if load and not member.parts() and not isinstance(member, forms.Record)
        ]

        def prepare(value: Any, place: Place) -> Any:
            if value is None or (type(value) is str and str in hints):
                return value
            if foreign is not None:
                return foreign(value, place)
            if type(value) is dict or type(value) is list:
                member = _member_for(members, value)
                load = None if member is None else made[member]
                return value if load is None else load(value, place)
            for load in leaves:
                value = load(value, place)
            return value

        return prepare

    def _record(self, record: forms.Record) -> Load:
        is_struct = hasattr(record.kind, "__struct_fields__")
        parts = [
            (field.key, (is_struct and field.parameter) or field.name, form)
            for field, form in record.fields
        ]
        parts += [(record.tag[0], record.tag[0], record.tag[1])] if record.tag else []
        plan, nested = {}, []
        for key, name, form in parts:
            load = self.needed(form)
            plan[key] = plan[name] = (name, load is whole)
            nested += [(key, name, load)] if load is not None and load is not whole else []
        if not nested:
            self._flat[record] = plan

        def prepare(value: Any, place: Place) -> Any:
            if type(value) is not dict:
                return value
            ready = rename(plan, value)
            for key, name, load in nested:
                if name in ready:
                    ready[name] = load(ready[name], (place, key))
            return ready

        return prepare

    def _items(self, form: forms.Items) -> Load | None:
        if (item := self.needed(form.item)) is None:
            return None
        plan = None if _is_foreign(form.item) else self._flat.get(bare(form.item))
        is_struct = isinstance(form.item, forms.Model) and isinstance(form.item.inner, forms.Record)

        def prepare(value: Any, place: Place) -> Any:
            if type(value) is not list:
                return value
            if plan is not None and len(value) > _BATCH and is_struct:
                with contextlib.suppress(msgspec.ValidationError):  # The whole will say where.
                    return _in_batches(plan, value, form.item.hint)
            if plan is not None:
                return rename(plan, value)
            return [item(each, (place, index)) for index, each in enumerate(value)]

        return prepare


def _refuse(error: Exception, form: Form, ready: Any, place: Place) -> NoReturn:
    """Follows msgspec's path, as in `$.items[0].unit_price`, to give each step Telo's name."""
    reason, *located = re.split(r" - at (?:`key` in )?`\$(.*)`$", str(error), flags=re.DOTALL)
    path = located[0] if located else ""
    while path and (step := _step(form, ready, path)) is not None:
        form, key, ready, path = step
        place = (place, key)
    record = _member_for(_members(form), ready) if type(ready) in NAMES else None
    missing = re.fullmatch("Object missing required field `(.*)`", reason)
    unknown = re.fullmatch("Object contains unknown field `(.*)`", reason)
    if missing is not None:
        fields = record.fields if isinstance(record, forms.Record) else []
        keys = {name: field.key for field, _ in fields for name in (field.name, field.parameter)}
        fail(f"the field {keys.get(missing[1], missing[1])!r} is missing", place)
    if unknown is not None:
        fail("there is no such field", (place, unknown[1]))
    if re.match("Invalid (enum )?value ", reason):
        shape = bare(form)
        options = shape.options if isinstance(shape, forms.Choice) else []
        listed = ", ".join(repr(option) for option, _ in options)
        fail(f"expected one of {listed or 'the values that the hint names'}", place)
    if isinstance(ready, dict) and "$teloCompiled" in ready:
        fail(f"{reason}, which is an expression; hint this field as telo.Expr", place)
    fail(reason if reason.startswith("Expected `") else unquoted(reason, ready), place)


def _step(form: Form, ready: Any, path: str) -> tuple[Form, Any, Any, str] | None:
    """The form, the key and the value at the path's first step, and the rest of the path."""
    members = _members(form)
    shape = _member_for(members, ready) or next(
        (each for each in members if isinstance(each, forms.Record)), None
    )
    if (step := _STEP.match(path)) is None:
        return None
    rest = path[step.end() :]
    if step[1] is not None and shape is not None:
        index = int(step[1])
        parts = _positions(shape) if isinstance(shape, forms.Record) else shape.parts()
        return parts[min(index, len(parts) - 1)], index, ready[index], rest
    if step[2] is not None and isinstance(shape, forms.Entries):
        # The path does not say which entry it was.
        for key, each in ready.items():
            try:
                _convert(each, shape.value.hint)
            except msgspec.ValidationError:
                return shape.value, key, each, rest
            except (TypeError, NameError):
                return None
    if isinstance(shape, forms.Record):
        named = {
            name: (field.key, part)
            for field, part in shape.fields
            for name in (field.name, field.parameter)
        }
        if shape.tag is not None:
            tags = [
                each.tag[1].options[0]
                for each in members
                if isinstance(each, forms.Record) and each.tag
            ]
            named[shape.tag[0]] = (shape.tag[0], forms.Choice(Any, tags))
        for name in sorted(filter(None, named), key=len, reverse=True):
            if rest.startswith(name) and name in ready:
                return named[name][1], named[name][0], ready[name], rest[len(name) :]
    return None
