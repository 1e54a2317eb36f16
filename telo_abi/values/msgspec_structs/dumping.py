"""Results, taken apart by msgspec. Each struct's keys are then given Telo's names."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from telo_abi.values import forms
from telo_abi.values._codec import rename
from telo_abi.values.dumpers import dumper
from telo_abi.values.forms import Dump
from telo_abi.values.hint_parser import read
from telo_abi.values.libraries.standard import decimal_text
from telo_abi.values.placeholders import Refused, Renamed, Replaced, Sealed, in_order
from telo_abi.values.records import fields_of, holds_typed_dict, is_array_like, library_of
from telo_abi.values.registry import registration_for
from telo_abi.values.scalars import UInt

# Takes an object, and what msgspec made of it, which it may change.
_Finish = Callable[[Any, Any], Any]

_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_BATCH = 100
_KEPT = (bytes, bytearray, memoryview, datetime, timedelta, Sealed, Replaced, Refused, UInt)


def dump_struct(struct: Any) -> Any:
    """A long list is taken apart in batches, whose dicts are gone before they can set the garbage
    collector off. On CPython 3.11 that would cost as much as all the rest."""
    finish = _finisher(type(struct))  # type: ignore[arg-type]
    for _, name, _ in finish.nested if isinstance(finish, _RecordFinisher) else ():
        items = getattr(struct, name)
        if type(items) is list and len(items) > _BATCH and (names := _flat_names(items)):
            struct = copy.copy(struct)
            msgspec.structs.force_setattr(struct, name, Sealed(Renamed(names, _batches(items))))
    return finish(struct, _to_builtins(struct))


def _to_builtins(value: Any) -> Any:
    return msgspec.to_builtins(value, builtin_types=_KEPT, enc_hook=_foreign)


def _batches(items: list[Any]) -> Iterator[list[Any]]:
    for start in range(0, len(items), _BATCH):
        yield _to_builtins(items[start : start + _BATCH])


def _flat_names(items: list[Any]) -> dict[str, str] | None:
    """Telo's names, if these are records of one class that need nothing but those."""
    kinds = set(map(type, items))
    finish = _finisher(kinds.pop()) if len(kinds) == 1 else None
    return finish.flat_names if isinstance(finish, _RecordFinisher) else None


def _foreign(value: Any) -> Any:
    registration = registration_for(type(value))
    return registration.dump(value) if registration and registration.needs_hint else Sealed(value)


def _finish(value: Any, dumped: Any) -> Any:
    return _finisher(type(value))(value, dumped)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def _finisher(kind: type) -> _Finish:
    if library_of(kind) == "pydantic":
        return lambda value, dumped: value
    if issubclass(kind, datetime):
        return lambda value, dumped: (
            dumped if value.utcoffset() is not None else msgspec.to_builtins(value)
        )
    if issubclass(kind, Decimal):
        return lambda value, dumped: decimal_text(value)
    if issubclass(kind, set | frozenset):
        return lambda value, dumped: in_order(_finish_items(value, dumped))
    if issubclass(kind, list | tuple):
        return _finish_items
    if issubclass(kind, Mapping):
        return _finish_entries
    if fields_of(kind) is not None and isinstance(record := forms.bare(read(kind)), forms.Record):
        return _RecordFinisher(record)
    return lambda value, dumped: dumped


def _finish_items(value: Any, dumped: Any) -> Any:
    if set(map(type, value)) <= _PLAIN or isinstance(dumped, Sealed):
        return dumped
    if type(value) is list and (names := _flat_names(value)):
        return Renamed(names, [dumped])
    return list(map(_finish, value, dumped))


def _finish_entries(value: Any, dumped: Any) -> Any:
    if type(dumped) is not dict or len(dumped) != len(value):
        return dumped
    pairs = zip(value.items(), dumped.items(), strict=True)
    return {_finish_key(key, text): _finish(each, item) for (key, each), (text, item) in pairs}


def _finish_key(key: Any, dumped: Any) -> Any:
    if isinstance(key, Decimal):
        return decimal_text(key)
    return msgspec.to_builtins(key) if isinstance(key, datetime | timedelta) else dumped


def _holds_only_plain(form: forms.Form) -> bool:
    return all(
        isinstance(
            each, forms.Scalar | forms.Choice | forms.Union | forms.Positions | forms.Wrapper
        )
        or (isinstance(each, forms.Items) and each.kind in (list, tuple))
        for each in forms.reachable(form)
    )


class _RecordFinisher:
    def __init__(self, record: forms.Record) -> None:
        config = getattr(record.kind, "__struct_config__", None)
        self._is_array = is_array_like(record.kind)
        self.plan: dict[str, tuple[str, bool]] = {}
        self.nested: list[tuple[Any, str, Dump | None]] = []
        sent = [each for each in record.fields if each[0].sent]
        for index, (field, form) in enumerate(sent, record.tag is not None):
            name = (config and field.parameter) or field.name
            if not self._is_array:
                self.plan[name] = (field.key, False)
            if not _holds_only_plain(form):
                # Only the hint tells a TypedDict from a dict.
                dump = dumper(form) if holds_typed_dict(form) else None
                self.nested.append((index if self._is_array else name, field.name, dump))
        names = {name: key for name, (key, _) in self.plan.items()}
        keys = [*names.values(), *(record.tag[:1] if record.tag else ())]
        is_flat = not self.nested and len(set(keys)) == len(keys)
        self.flat_names = names if is_flat else None

    def __call__(self, value: Any, dumped: Any) -> Any:
        if self._is_array:
            dumped = list(dumped)
        for slot, name, dump in self.nested:
            if slot < len(dumped) if self._is_array else slot in dumped:
                finished = _finish(getattr(value, name), dumped[slot])
                dumped[slot] = finished if dump is None else dump(finished)
        return dumped if self._is_array else rename(self.plan, dumped)
