"""How well a value fits a form, judged without building anything."""

import functools
from collections.abc import Iterator
from typing import Any

from telo_abi.values import forms
from telo_abi.values.forms import Form, bare
from telo_abi.values.hint_errors import NAMES
from telo_abi.values.leaves import is_option
from telo_abi.values.maps import Map
from telo_abi.values.scalars import UInt
from telo_abi.values.times import Duration, Timestamp
from telo_abi.values.urls import Url

# A key that is lost costs 1. Each of these outweighs any number of the one before.
_MISMATCH = 1 << 32
WRONG_TAG = 1 << 64

_NUMBERS = (int, UInt, float)
_TAKEN_BY_SCALAR: dict[type, tuple[type, ...]] = {
    **dict.fromkeys(_NUMBERS, _NUMBERS),
    **{kind: (kind, str) for kind in (Timestamp, Duration, Url)},
    bytearray: (bytes,),
}


def may_take(form: Form, kind: type) -> bool:
    """False if no value of this type can meet the form."""
    if isinstance(form, forms.Model):
        return True  # Its library may coerce, or ask the author's validator.
    if isinstance(form, forms.Wrapper):
        return may_take(form.inner, kind)
    if isinstance(form, forms.Union):
        return any(may_take(member, kind) for member in form.members)
    if isinstance(form, forms.Scalar):
        return kind in _TAKEN_BY_SCALAR.get(form.hint, (form.hint,))
    if isinstance(form, forms.Items | forms.Positions):
        return kind is list
    if isinstance(form, forms.Entries):
        return kind is dict or kind is Map
    if isinstance(form, forms.Choice) and kind in (dict, list):
        return any(type(option) is kind for option, _ in form.options)
    return kind is dict or not isinstance(form, forms.Record)


def tags_of(record: forms.Record) -> dict[str, forms.Choice]:
    """The keys whose values say which member of a union is meant."""
    tags = {
        field.key: shape
        for field, form in record.fields
        if field.parameter and isinstance(shape := bare(form), forms.Choice)
        if not isinstance(shape.hint, type)
    }
    return tags | dict([record.tag] if record.tag else [])


def inside(form: Form, value: Any) -> Iterator[tuple[object, Form | None, Any]]:
    """Each step into a value of the right type, with the form that takes what is there, if any."""
    if isinstance(form, forms.Items):
        yield from ((index, form.item, each) for index, each in enumerate(value))
    elif isinstance(form, forms.Positions):
        yield from zip(range(len(value)), form.items, value, strict=False)
    elif isinstance(form, forms.Entries):
        yield from ((key, form.value, each) for key, each in value.items())
    elif isinstance(form, forms.Record):
        takers = _takers(form)
        for key, each in value.items():
            if key in takers or not form.wants_other_keys:
                yield key, takers.get(key), each


@functools.lru_cache(maxsize=1024)
def _takers(record: forms.Record) -> dict[str, Form]:
    takers: dict[str, Form] = dict([record.tag] if record.tag else [])
    for field, form in record.fields:
        takers |= dict.fromkeys(field.keys, form if field.parameter else forms.Anything(Any))
    return takers


class Scorer:
    """It remembers each verdict, which keeps nested unions linear in the value's size."""

    def __init__(self) -> None:
        # Each entry keeps its value alive, and so keeps its id to itself.
        self._costs: dict[tuple[int, Form], tuple[int, Any]] = {}

    def cost(self, form: Form, value: Any) -> int:
        """0 if the form seems to take the whole value."""
        form = bare(form)
        if type(value) in NAMES and not may_take(form, type(value)):
            return _MISMATCH
        if isinstance(form, forms.Choice):
            return 0 if any(is_option(option, value) for option, _ in form.options) else _MISMATCH
        if isinstance(form, forms.Union):
            return min(min(self.cost(member, value), WRONG_TAG - 1) for member in form.members)
        if type(value) not in (dict, list, Map):
            return 0
        if (known := self._costs.get((id(value), form))) is not None:
            return known[0]
        total = self._own_cost(form, value)
        if total < WRONG_TAG:
            for _, part, each in inside(form, value):
                total += 1 if part is None else min(self.cost(part, each), _MISMATCH)
        self._costs[id(value), form] = (total, value)
        return total

    def _own_cost(self, form: Form, value: Any) -> int:
        if isinstance(form, forms.Positions):
            return 0 if len(value) == len(form.items) else _MISMATCH
        if not isinstance(form, forms.Record):
            return 0
        if any(self.cost(tag, value[key]) for key, tag in tags_of(form).items() if key in value):
            return WRONG_TAG
        needed = [field for field, _ in form.fields if field.required and field.parameter]
        return _MISMATCH * sum(value.keys().isdisjoint(field.keys) for field in needed)
