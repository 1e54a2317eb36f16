"""What sits inside a model or a struct, made to match its hints before the library writes it.

A library writes whatever it finds in a field: all of a dict's keys, and for msgspec all of a
subclass's fields. Each such part is replaced, in a copy, by what its hint lets it show.
"""

import copy
import operator
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_origin

from telo_abi.values import forms
from telo_abi.values.forms import Dump, Form, Library, holds_fields
from telo_abi.values.leaves import keep
from telo_abi.values.placeholders import COLLECTIONS, Replaced
from telo_abi.values.records import (
    holds_typed_dict,
    is_named_tuple,
    is_typed_dict,
    library_of,
    shows_less,
)
from telo_abi.values.result_scoring import by_member


class Conformer(forms.Compiler[Dump]):
    """Each of its functions gives back the very value, unless something in it must change."""

    def __init__(self, library: Library, dumper_of: Callable[[Form], Dump]) -> None:
        super().__init__()
        self._library = library
        self._dumper_of = dumper_of
        # For a function that leaves every instance of one class as it is, that class.
        self._kept_by: dict[Dump, type] = {}

    def inside(self, model: forms.Model) -> Dump:
        """For an instance of the model's class, or for any value of a hint with its notes."""
        if isinstance(model.inner, forms.Record) and not _is_root_model(model):
            return self._fields(model.inner)
        if _is_root_model(model):
            return _attributes({"root": self.compile(model.inner)})
        return self.compile(model.inner)

    def make(self, form: Form) -> Dump:
        if not holds_fields(form):
            return keep
        match form:
            # Of the hints that have an outline, pydantic follows only this one.
            case Form(outline=Form() as outline) if get_origin(form.hint) is defaultdict:
                return self.compile(outline)
            case forms.Noted() if _shows_subclasses(form.notes):
                return keep
            case forms.Model() if _is_root_model(form):
                return self._instance(form, form.hint, self.inside(form))
            case forms.Model(inner=forms.Record() as record):
                return self._instance(form, record.kind, self._fields(record))
            case forms.Record() if is_typed_dict(form.kind):
                fields = {field.name: self.compile(part) for field, part in form.fields}
                return self._typed_dict(form, fields)
            case forms.Record():
                return self._instance(form, form.kind, self._fields(form))
            case forms.Wrapper():
                return self.compile(form.inner)
            case forms.Union():
                return by_member(form, self.compile)
            case forms.Items():
                return self._items(form, self.compile(form.item))
            case forms.Positions():
                items = list(map(self.compile, form.items))
                return self._collection(form, lambda value: list(map(operator.call, items, value)))
            case forms.Entries():
                return self._entries(form, self.compile(form.value))
        return self._replacing(form)

    def _replacing(self, form: Form) -> Dump:
        shape = forms.result_shape(form)
        item = (
            shape.item if self._library == "pydantic" and isinstance(shape, forms.Items) else None
        )

        def replace(value: Any) -> Any:
            if item and isinstance(value, Iterator) and not hasattr(value, "_dump_items"):
                # pydantic writes an iterator as a list.
                each_of = self._replacing(item)
                return (each_of(each) for each in value)
            dumped = self._dumper_of(form)(value)
            return value if dumped is value else Replaced(dumped, value)

        return replace

    def _fields(self, record: forms.Record) -> Dump:
        # An instance does not know its class's arguments, and only a hint can name a TypedDict.
        is_erased = self._library == "msgspec" and record.hint is not record.kind
        fields = {
            field.name: (self._replacing if is_erased and holds_typed_dict(part) else self.compile)(
                part
            )
            for field, part in record.fields
            if field.sent
        }
        return _attributes({name: each for name, each in fields.items() if each is not keep})

    def _instance(self, form: Form, kind: Any, inside: Dump) -> Dump:
        if hasattr(kind, "__mapper__") and library_of(kind) is None:
            return self._replacing(form)
        conform = self._by_class(form, kind, inside)
        if inside is keep:
            self._kept_by[conform] = kind
        return conform

    def _by_class(self, form: Form, kind: Any, inside: Dump) -> Dump:
        replace = self._replacing(form)
        is_dataclass = library_of(kind) is None and hasattr(kind, "__dataclass_fields__")
        if self._library == "pydantic" and (library_of(kind) == "pydantic" or is_dataclass):
            # pydantic itself leaves out the fields that a subclass adds.
            base = getattr(kind, "__pydantic_generic_metadata__", {}).get("origin") or kind
            return lambda value: (
                inside(value)
                if type(value) is kind
                or (isinstance(value, base) and not shows_less(value.__class__, kind))
                else replace(value)
            )
        return lambda value: inside(value) if type(value) is kind else replace(value)

    def _typed_dict(self, form: Form, fields: dict[str, Dump]) -> Dump:
        replace = self._replacing(form)

        def conform(value: Any) -> Any:
            if type(value) is not dict:
                return replace(value)
            made = {key: fields.get(key, keep)(each) for key, each in value.items()}
            return value if all(map(operator.is_, made.values(), value.values())) else made

        return conform

    def _items(self, form: forms.Items, item: Dump) -> Dump:
        conform = self._collection(form, lambda value: list(map(item, value)))
        if form.kind is not list or (kind := self._kept_by.get(item)) is None:
            return conform
        # A long list of plain records then costs no call for each.
        return lambda value: (
            value
            if type(value) is list and operator.countOf(map(type, value), kind) == len(value)
            else conform(value)
        )

    def _collection(self, form: Form, each_of: Callable[[Any], list[Any]]) -> Dump:
        replace = self._replacing(form)

        def conform(value: Any) -> Any:
            if not isinstance(value, COLLECTIONS) or len(made := each_of(value)) < len(value):
                return replace(value)
            # pydantic would take another kind of collection for a mistake, and ignore its hint.
            kind = form.kind if isinstance(form, forms.Items) else tuple
            if isinstance(value, kind) and all(map(operator.is_, made, value)):
                return value
            return kind(made) if kind in (list, tuple) else replace(value)

        return conform

    def _entries(self, form: Form, item: Dump) -> Dump:
        replace = self._replacing(form)

        def conform(value: Any) -> Any:
            if not isinstance(value, Mapping):
                return replace(value)
            made = {key: item(each) for key, each in value.items()}
            is_same = all(map(operator.is_, made.values(), value.values()))
            return value if is_same and isinstance(value, dict) else made

        return conform


def _is_root_model(model: forms.Model) -> bool:
    return isinstance(model.hint, type) and getattr(model.hint, "__pydantic_root_model__", False)


def _shows_subclasses(notes: tuple[Any, ...]) -> bool:
    stated = [each for note in notes for each in getattr(note, "metadata", [note])]
    return any(type(each).__name__ == "SerializeAsAny" for each in stated)


def _attributes(fields: dict[str, Dump]) -> Dump:
    def conform(value: Any) -> Any:
        changed = {}
        for name, field in fields.items():
            held = getattr(value, name, None)
            if (made := field(held)) is not held:
                changed[name] = made
        return _copy_with(value, changed) if changed else value

    return conform if fields else keep


def _copy_with(value: Any, changed: dict[str, Any]) -> Any:
    """No validator of the author's runs."""
    if is_named_tuple(type(value)):
        return value._replace(**changed)
    made = copy.copy(value)
    for name, each in changed.items():
        if library_of(type(value)) == "msgspec":
            sys.modules["msgspec"].structs.force_setattr(made, name, each)
        elif name in getattr(made, "__dict__", ()):
            vars(made)[name] = each
        else:
            object.__setattr__(made, name, each)
    return made
