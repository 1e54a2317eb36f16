"""Stand-ins for the objects that the codec does not know, chosen by their class."""

import enum
import functools
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from telo_abi.values import forms, registry
from telo_abi.values.dumpers import instance_dumper
from telo_abi.values.errors import Unencodable
from telo_abi.values.hint_parser import read
from telo_abi.values.leaves import keep
from telo_abi.values.maps import Map
from telo_abi.values.placeholders import Numbers, Refused, Sealed
from telo_abi.values.records import fields_of, is_typed_dict, library_of
from telo_abi.values.scalars import Secret, UInt

Lower = Callable[[Any], Any]

_HINT = "name its type in a hint"
_FIXES = {
    "set": f"{_HINT}, or send sorted(...)",
    "frozenset": f"{_HINT}, or send sorted(...)",
    "Decimal": f"{_HINT}, or send str(...) to keep every digit, or float(...)",
    "Fraction": "send str(...) or float(...)",
    "date": f"{_HINT}, or send .isoformat(), or a datetime with a tzinfo",
    "time": f"{_HINT}, or send .isoformat()",
    "coroutine": "await it first",
}
_OTHERWISE = "send a dataclass, a dict or a list of plain values, or use telo.register_type"


def _refuse(refused: Refused) -> NoReturn:
    raise Unencodable(refused.why)


_BY_BASE: list[tuple[Any, Lower]] = [
    (Sealed, lambda sealed: sealed.sealed),
    (Refused, _refuse),
    (enum.Enum, lambda member: member.value),
    (str, str.__str__),
    (UInt, UInt),
    (int, int.__int__),
    (float, float.__float__),
    (Map, Map),
    (Mapping, dict),
    (list | tuple, list),
]


def lower(value: Any) -> Any:
    return lowering_for(type(value))(value)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def lowering_for(kind: type) -> Lower:
    registration = registry.registration_for(kind)
    if registration is not None and registration.needs_hint:
        return functools.partial(_lower_other, fix=f"{_HINT}, or send str(...)")
    if registration is not None:
        dump = registration.dump
        return dump if registration.is_authors else functools.partial(_checked, dump)
    if hasattr(kind, "__mapper__") and library_of(kind) is None:
        from telo_abi.values.libraries.sql_rows import dump_entity

        return functools.partial(dump_entity, kind=kind)
    if library_of(kind) == "msgspec":
        from telo_abi.values.msgspec_structs.dumping import dump_struct

        conform = instance_dumper(read(kind))
        return dump_struct if conform is keep else lambda struct: dump_struct(conform(struct))
    if not is_typed_dict(kind) and fields_of(kind) is not None:
        if isinstance(form := read(kind), forms.Record | forms.Model):
            return instance_dumper(form)
        if library_of(kind) == "pydantic":
            return instance_dumper(forms.Model(kind, form, "pydantic"))
    for base, convert in _BY_BASE:
        if issubclass(kind, base):
            return convert
    return _lower_other


registry.on_change.append(lowering_for.cache_clear)


def _checked(dump: Lower, value: Any) -> Any:
    try:
        return dump(value)
    except ValueError as error:
        raise Unencodable(str(error)) from None


def _lower_other(value: Any, fix: str = _OTHERWISE) -> Any:
    if isinstance(value, Secret):
        raise Unencodable("a secret does not leave by accident; send .reveal() if you mean it")
    try:
        view = memoryview(value)
    except (TypeError, ValueError):
        name = type(value).__name__
        raise Unencodable(f"a {name} is not a Telo value; {_FIXES.get(name, fix)}") from None
    if view.format in tuple("dfilq") and view.ndim and view.c_contiguous:
        return Numbers(view)
    with view:
        # An `array("i")` holds numbers, and a `bytearray` bytes.
        return view.tolist() if view.format in tuple("hHiIlLqQfd") else view.tobytes()
