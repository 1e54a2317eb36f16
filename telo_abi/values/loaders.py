"""From a form to the function that converts an arriving value."""

import re
from typing import Any

from telo_abi.values import forms, leaves
from telo_abi.values._codec import whole_numbers
from telo_abi.values.constructing import record_loader, unchanged_type
from telo_abi.values.forms import Form
from telo_abi.values.hint_errors import Load, Place, fail, mismatch
from telo_abi.values.leaves import keep, through
from telo_abi.values.maps import Map
from telo_abi.values.scalars import Secret, UInt

# From this length it is quicker to check a list's types all at once.
_LONG = 16


def loader(form: Form) -> Load:
    """Raises TypeError if no value can meet a part of the form."""
    compiler = _Compiler()
    load = compiler.compile(form)
    if not compiler.is_recursive:
        return load

    def load_recursive(value: Any, place: Place = None) -> Any:
        try:
            return load(value, place)
        except RecursionError:
            fail("it nests too deeply for Python to convert", place)

    return load_recursive


class _Compiler(forms.Compiler[Load]):
    def make(self, form: Form) -> Load:
        match form:
            case forms.Unknown():
                raise TypeError(form.why)
            case forms.Scalar():
                return leaves.SCALARS[form.hint]
            case forms.Choice():
                return leaves.one_of(form)
            case forms.Streamed():
                return _streamed(form, self.compile(form.item))
            case forms.Hooked():
                return leaves.by_hook(form)
            case forms.Registered():
                if form.registration.load is None:
                    raise TypeError(f"a {form.registration.kind.__name__} can only be a result")
                return through(keep, form.registration.load)
            case forms.Model():
                return self._model(form)
            case forms.Sensitive():
                return _secret(self.compile(form.inner))
            case forms.Noted():
                from telo_abi.values.constraints import constrained, constraints_in

                load, constraints = self.compile(form.inner), list(constraints_in(form.notes))
                return constrained(load, constraints) if constraints else load
            case forms.Wrapper():
                return self.compile(form.inner)
            case forms.Union():
                from telo_abi.values.unions import union_loader

                return union_loader(form, self.compile)
            case forms.Items():
                load = _items(self.compile(form.item), unchanged_type(form.item))
                return load if form.kind is list else through(load, form.kind)
            case forms.Positions():
                return _positions([(self.compile(it), unchanged_type(it)) for it in form.items])
            case forms.Entries():
                return _entries(form, self.compile(form.key), self.compile(form.value))
            case forms.Record():
                return record_loader(form, self.compile)
        return keep

    def _model(self, form: forms.Model) -> Load:
        if form.library == "pydantic":
            from telo_abi.values.pydantic_models.loading import model_loader

            return model_loader(form.hint, loader)
        from telo_abi.values.msgspec_structs.loading import struct_loader

        return struct_loader(form, self.compile)


def _streamed(form: forms.Streamed, item: Load) -> Load:
    take = leaves.by_hook(form)

    def load(value: Any, place: Place = None) -> Any:
        return take(value, place)._load_items(None if item is keep else item, form.item_hint, place)

    return load


def _secret(inner: Load) -> Load:
    def load(value: Any, place: Place = None) -> Any:
        return value if isinstance(value, Secret) else Secret(inner(value, place))

    return load


def _items(item: Load, same: type | None) -> Load:
    def load(value: Any, place: Place = None) -> Any:
        if type(value) is not list:
            mismatch("a list", value, place)
        if item is keep:
            return value
        loaded = value.copy()
        if len(value) >= _LONG and same is not None:
            kinds = set(map(type, value))
            if same is int and kinds == {float}:
                kinds = set(map(type, whole_numbers(loaded)))
            if kinds == {same}:
                return loaded
        for index, each in enumerate(value):
            if type(each) is not same:
                loaded[index] = item(each, (place, index))
        return loaded

    return load


def _positions(items: list[tuple[Load, type | None]]) -> Load:
    def load(value: Any, place: Place = None) -> Any:
        if type(value) is not list:
            mismatch("a list", value, place)
        if len(value) != len(items):
            fail(f"expected {len(items)} items, not {len(value)}", place)
        loaded = value.copy()
        for index, (item, same) in enumerate(items):
            if type(loaded[index]) is not same:
                loaded[index] = item(loaded[index], (place, index))
        return tuple(loaded)

    return load


def has_integer_keys(form: forms.Entries) -> bool:
    """JSON has only text for keys, so these are read from their digits too."""
    key = forms.bare(form.key)
    if isinstance(key, forms.Choice):
        return all(type(option) is int for option, _ in key.options)
    return key.hint in (int, UInt)


def _entries(form: forms.Entries, key: Load, item: Load) -> Load:
    digits = re.compile("0|-?[1-9][0-9]{0,19}").fullmatch if has_integer_keys(form) else None

    def load(value: Any, place: Place = None) -> Any:
        if type(value) is not dict and type(value) is not Map:
            mismatch("a map", value, place)
        if key is item is keep and form.kind is dict:
            return value
        loaded = Map() if type(value) is Map else form.kind()
        for name, each in value.items():
            inside = (place, name)
            name = int(name) if digits and type(name) is str and digits(name) else name
            loaded[key(name, inside)] = item(each, inside)
        if len(loaded) < len(value):
            fail("two of this map's keys mean the same", place)
        return loaded

    return load
