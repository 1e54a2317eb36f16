"""What a hint adds to a value on its way out: text for a standard type, a list for a set, and
camelCase for a TypedDict. It never validates: a value of another type is left as it is.
"""

import keyword
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from telo_abi.values import forms
from telo_abi.values.constructing import define
from telo_abi.values.forms import Form
from telo_abi.values.leaves import is_option, keep
from telo_abi.values.records import is_typed_dict
from telo_abi.values.stand_ins import in_order

Dump = Callable[[Any], Any]


def dumper(form: Form) -> Dump | None:
    """None if lowering each value by its class gives the same."""
    return _Compiler().compile(form)


def field_dumpers(record: forms.Record) -> list[tuple[str, str, Dump | None]]:
    """The key, the attribute and the dumper of each field that is sent."""
    return _Compiler().fields(record)


def _lowers_itself(form: Form) -> bool:
    """An instance's class says all that the hint does."""
    if isinstance(form, forms.Record):
        return form.hint is form.kind and not is_typed_dict(form.kind)
    return isinstance(form, forms.Sensitive | forms.Model)


def _adds(form: Form) -> bool:
    match form:
        case forms.Registered():
            return form.registration.needs_hint
        case forms.Streamed():
            return True
        case forms.Items():
            return form.kind in (set, frozenset, deque)
        case forms.Record():
            return is_typed_dict(form.kind)
        case forms.Model():
            is_needed_inside = not _is_class(form) and _is_needed(form.inner)
            return _serializes(form) or _narrows(form) or is_needed_inside
    return False


def _is_class(form: forms.Model) -> bool:
    return not isinstance(form.inner, forms.Noted | forms.Union) or isinstance(form.hint, type)


def _serializes(form: forms.Model) -> bool:
    """Only the hint knows how: it has pydantic's annotations, or is a type that is no model."""
    is_model = hasattr(form.hint, "__pydantic_validator__")
    return form.library == "pydantic" and not is_model and not isinstance(form.inner, forms.Union)


def _narrows(form: forms.Model) -> bool:
    """pydantic sends a subclass's instance with the hinted class's fields, if that has any."""
    return isinstance(form.hint, type) and bool(getattr(form.hint, "__pydantic_fields__", None))


def _is_needed(form: Form) -> bool:
    return any(map(_adds, forms.reachable(form, lambda each: not _lowers_itself(each))))


class _Compiler:
    def __init__(self) -> None:
        self._begun: dict[Form, list[Dump]] = {}

    def compile(self, form: Form) -> Dump | None:
        return self._dump(form) if _is_needed(form) else None

    def fields(self, record: forms.Record) -> list[tuple[str, str, Dump | None]]:
        return [
            (field.key, field.name, self.compile(form))
            for field, form in record.fields
            if field.sent
        ]

    def _dump(self, form: Form) -> Dump:
        if form not in self._begun:
            self._begun[form] = []
            self._begun[form].append(self._compile(form) if _is_needed(form) else keep)
        made = self._begun[form]
        return made[0] if made else lambda value: made[0](value)

    def _compile(self, form: Form) -> Dump:
        match form:
            case forms.Registered(registration=how):
                return lambda value: how.dump(value) if isinstance(value, how.kind) else value
            case forms.Model() if _serializes(form):
                from telo_abi.values.models.dumping import model_dumper

                return model_dumper(form.hint)
            case forms.Model() if _narrows(form):
                from telo_abi.values.models.dumping import subclass_dumper

                return subclass_dumper(form.hint)
            case forms.Wrapper():
                return self._dump(form.inner)
            case forms.Streamed():
                item = self.compile(form.item)
                return lambda value: form.kind._dump_items(item, form.item_hint, value)
            case forms.Items():
                return _items(self._dump(form.item))
            case forms.Positions():
                return _positions([self._dump(item) for item in form.items])
            case forms.Entries():
                return _entries(self._dump(form.key), self._dump(form.value))
            case forms.Record() if is_typed_dict(form.kind):
                return _typed_dict(self.fields(form))
            case forms.Record():
                lower = record_dumper(self.fields(form))
                return lambda value: lower(value) if type(value) is form.kind else value
            case forms.Union():
                return self._union(form)
        return keep

    def _union(self, form: forms.Union) -> Dump:
        members = [(member, self._dump(member)) for member in form.members]

        def dump(value: Any) -> Any:
            return max(members, key=lambda pair: _likeness(pair[0], value))[1](value)

        return dump


def _likeness(form: Form, value: Any, depth: int = 3) -> float:
    """From 0, if the value is not of this form, to 2. It looks only a little way in."""
    if isinstance(form, forms.Model) and isinstance(form.hint, type):
        return 2 if type(value) is form.hint else 1.5 * isinstance(value, form.hint)
    match form:
        case forms.Wrapper():
            return _likeness(form.inner, value, depth)
        case forms.Union():
            return max(_likeness(member, value, depth) for member in form.members)
        case forms.Registered():
            return 2 * isinstance(value, form.registration.kind)
        case forms.Scalar():
            return 2 * isinstance(value, int | float if form.hint is float else form.hint)
        case forms.Choice():
            return 2 * any(
                type(value) is type(each) and is_option(each, value) for _, each in form.options
            )
        case forms.Items() if isinstance(value, list | tuple | set | frozenset | deque):
            inside = [(form.item, each) for each in value]
        case forms.Positions() if isinstance(value, list | tuple) and len(value) == len(form.items):
            inside = list(zip(form.items, value, strict=True))
        case forms.Entries() if isinstance(value, Mapping):
            inside = [(form.value, each) for each in value.values()]
        case forms.Record() if is_typed_dict(form.kind):
            if not isinstance(value, Mapping) or any(
                field.required and field.name not in value for field, _ in form.fields
            ):
                return 0
            inside = [
                (part, value[field.name]) for field, part in form.fields if field.name in value
            ]
            if len(inside) < len(value):
                return 0.5
        case forms.Record():
            return 2 * isinstance(value, form.kind)
        case _:
            return 1 if isinstance(form, forms.Anything | forms.Hooked | forms.Unknown) else 0
    if not depth:
        return 2
    worst = min((_likeness(part, each, depth - 1) for part, each in inside), default=2)
    return worst if worst > 1 else 2 if worst == 1 else 0.25 + worst / 2


def _items(item: Dump) -> Dump:
    def dump(value: Any) -> Any:
        if isinstance(value, set | frozenset):
            value = in_order(value)
        return list(map(item, value)) if type(value) in (list, tuple, deque) else value

    return dump


def _positions(items: list[Dump]) -> Dump:
    def dump(value: Any) -> Any:
        if type(value) not in (list, tuple) or len(value) != len(items):
            return value
        return [item(each) for item, each in zip(items, value, strict=True)]

    return dump


def _entries(key: Dump, item: Dump) -> Dump:
    def dump(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key(name): item(each) for name, each in value.items()}

    return dump


def _typed_dict(fields: list[tuple[str, str, Dump | None]]) -> Dump:
    by_name = {name: (key, dump) for key, name, dump in fields}
    by_name |= {key: (key, dump) for key, _, dump in fields}

    def dump(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        dumped = {}
        for name, each in value.items():
            key, member = by_name.get(name) or (name, None)
            dumped[key if key == name or key not in value else name] = (
                each if member is None else member(each)
            )
        return dumped

    return dump


def record_dumper(fields: list[tuple[str, str, Dump | None]]) -> Dump:
    """Written out as source, since a result may hold thousands of records."""
    names: dict[str, Any] = {f"dump{index}": field[2] for index, field in enumerate(fields)}
    members = []
    for index, (key, name, dump) in enumerate(fields):
        member = f"getattr(record, {name!r})" if not _is_attribute(name) else f"record.{name}"
        members.append(f"{key!r}: {member if dump is None else f'dump{index}({member})'}")
    made: Dump = define("dump a record", "record", ["return {" + ", ".join(members) + "}"], names)
    return made


def _is_attribute(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
