"""Which member of a union a result is meant as."""

import functools
from collections.abc import AsyncIterable, Callable, Iterator, Mapping
from typing import Any

from telo_abi.values import forms
from telo_abi.values.forms import Dump, Form, bare, holds_fields
from telo_abi.values.hint_errors import NAMES
from telo_abi.values.leaves import is_option
from telo_abi.values.placeholders import COLLECTIONS
from telo_abi.values.plain_json import JsonHint
from telo_abi.values.records import is_typed_dict
from telo_abi.values.registry import opened

_CONTAINERS = (forms.Items, forms.Entries, forms.Record)
# Above a container whose items do not fit, and below a record that leaves something out.
_DOUBTFUL = 0.3


def by_member(union: forms.Union, compile: Callable[[Form], Dump]) -> Dump:
    """Applies the function of the member that the value is most like.

    Each function must leave a scalar as it is.
    """
    members = [each for each in union.members if not isinstance(each, forms.Scalar | forms.Choice)]
    members = _with_one_stream(members)
    if len(members) == 1:
        return compile(members[0])
    made, merit = {member: compile(member) for member in members}, merit_among(members)
    by_class = {it.hint: made[it] for it in reversed(members) if _is_record_class(it)}

    def dump(value: Any) -> Any:
        exact = by_class.get(type(value))
        return (exact or made[max(members, key=functools.partial(merit, value))])(value)

    return dump


def merit_among(members: list[Form]) -> Callable[[Any, Form], tuple[float, bool]]:
    """How like a member a value is. Where it fits none, a tie goes to one that limits it."""
    limiting = set(filter(holds_fields, members))

    def merit(value: Any, member: Form) -> tuple[float, bool]:
        likeness = _likeness(member, value)
        return likeness, likeness < 1 and member in limiting and not isinstance(value, str | bytes)

    return merit


def _is_record_class(form: Form) -> bool:
    return isinstance(form, forms.Record | forms.Model) and isinstance(form.hint, type)


def _with_one_stream(members: list[Form]) -> list[Form]:
    """A stream cannot be looked into, so the choice between streams is made for each item."""
    hooked = [shape for shape in map(bare, members) if isinstance(shape, forms.Hooked)]
    streams = [each for each in hooked if hasattr(each.kind, "_dump_items")]
    if len(streams) < 2:
        return members
    items = forms.Union(Any, [item for each in streams for item in each.parts()])
    others = [each for each in members if bare(each) not in streams]
    return [forms.Streamed(Any, streams[0].kind, items), *others]


def _likeness(form: Form, value: Any, depth: int = 3) -> float:
    """From 0, if the value is not of this form, to 2. It looks only a little way in."""
    if form.outline is not None and not _is_instance(value, form.hint):
        return _likeness(form.outline, value, depth)
    may_open = type(value) not in NAMES and type(form) in _CONTAINERS
    if may_open and not _is_instance(value, form.hint) and (plain := opened(value)) is not value:
        # A row is no more a `dict` than it is a record, and the record shows less.
        return min(_likeness(form, plain, depth), 2 if holds_fields(form) else _DOUBTFUL)
    if isinstance(form, forms.Model) and _is_instance(value, form.hint):
        return _class_closeness(value, form.hint)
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
        case forms.Items() if isinstance(value, COLLECTIONS):
            inside = [(form.item, each) for each in value]
        case forms.Positions() if isinstance(value, list | tuple) and len(value) == len(form.items):
            inside = list(zip(form.items, value, strict=True))
        case forms.Entries() if isinstance(value, Mapping):
            inside = [(form.value, each) for each in value.values()]
        case forms.Record() if _is_instance(value, form.kind):
            return _class_closeness(value, form.kind)
        case forms.Record():
            return _likeness_to_record(form, value, depth)
        case forms.Streamed() if isinstance(value, COLLECTIONS):
            return 0.9 * min(_worst([(form.item, each) for each in value], depth), 1)
        case forms.Streamed() if isinstance(value, Iterator | AsyncIterable):
            return 2 if isinstance(value, form.kind) else _DOUBTFUL
        case forms.Items() if isinstance(value, AsyncIterable):
            return _DOUBTFUL
        case forms.Unresolved():
            return 2 if form.stands_for(value) else _DOUBTFUL
        case forms.Hooked():
            return 2 * _is_instance(value, form.kind) or form.kind is JsonHint
        case forms.Unknown():
            return _class_closeness(value, form.hint) if _is_instance(value, form.hint) else 0.1
        case _:
            return isinstance(form, forms.Anything)
    return _worst(inside, depth)


def _worst(inside: list[tuple[Form, Any]], depth: int) -> float:
    if not depth:
        return 2
    worst = min((_likeness(part, each, depth - 1) for part, each in inside), default=2)
    return worst if worst > 1 else 2 if worst == 1 else 0.25 + worst / 2


def _is_instance(value: Any, kind: Any) -> bool:
    """`isinstance` refuses a TypedDict, most protocols and anything that is not a class."""
    return kind in type(value).__mro__


def _class_closeness(value: Any, kind: type) -> float:
    """2 for its own class, and less for each step to a base."""
    return 1.5 + 0.5 / (1 + type(value).__mro__.index(kind))


def _likeness_to_record(record: forms.Record, value: Any, depth: int) -> float:
    """For a map, or an object of another class."""
    inside = []
    for field, part in record.fields:
        if isinstance(value, Mapping):
            found = [value[key] for key in (field.name, field.key) if key in value]
        else:
            found = [getattr(value, field.name)] if hasattr(value, field.name) else []
        if not found and field.required:
            return 0
        inside += [(part, each) for each in found[:1]]
    fit = _worst(inside, depth)
    if not isinstance(value, Mapping) or len(inside) < len(value):
        # Something is left out, so the more that it takes the better.
        return fit / 4 - 0.1 / (1 + len(inside))
    return fit if is_typed_dict(record.kind) else min(fit, 1.4)
