"""Stand-ins for the objects that the codec does not know. Nothing is ever turned into text."""

import enum
import functools
import sys
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from telo_abi.values.errors import Unencodable
from telo_abi.values.maps import Map
from telo_abi.values.records import fields_of
from telo_abi.values.scalars import Secret, UInt
from telo_abi.values.times import Duration, Timestamp

Lower = Callable[[Any], Any]

_FIXES = {
    "set": "send sorted(...) or list(...)",
    "frozenset": "send sorted(...) or list(...)",
    "Decimal": "send str(...) to keep every digit, or float(...)",
    "Fraction": "send str(...) or float(...)",
    "UUID": "send str(...)",
    "PosixPath": "send str(...)",
    "date": "send .isoformat(), or a datetime with a tzinfo",
    "time": "send .isoformat()",
    "coroutine": "await it first",
}
_BY_BASE: list[tuple[Any, Lower]] = [
    (enum.Enum, lambda member: member.value),
    (str, str.__str__),
    (UInt, UInt),
    (int, int.__int__),
    (float, float.__float__),
    (datetime, Timestamp.from_datetime),
    (timedelta, Duration.from_timedelta),
    (Map, Map),
    (Mapping, dict),
    (list | tuple, list),
]


def lower(value: Any) -> Any:
    return lowering_for(type(value))(value)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def lowering_for(kind: type) -> Lower:
    if (fields := fields_of(kind)) is not None:
        names = [(field.key, field.name) for field in fields]
        unset = getattr(sys.modules.get("msgspec"), "UNSET", None)
        if unset is None or not hasattr(kind, "__struct_fields__"):
            return lambda record: {key: getattr(record, name) for key, name in names}
        return lambda record: {
            key: value for key, name in names if (value := getattr(record, name)) is not unset
        }
    for base, convert in _BY_BASE:
        if issubclass(kind, base):
            return functools.partial(_checked, convert)
    return _lower_numpy if kind.__module__ == "numpy" else _lower_other


def _checked(convert: Lower, value: Any) -> Any:
    try:
        return convert(value)
    except ValueError as error:
        raise Unencodable(str(error)) from None


def _lower_numpy(value: Any) -> Any:
    """Scalars and arrays become numbers and lists, never their memory."""
    dtype = getattr(value, "dtype", None)
    if dtype is None or dtype.kind not in "biufUSO":
        raise Unencodable(f"numpy's {dtype} has no Telo value; convert it first")
    if dtype.kind == "f" and dtype.itemsize > 8:
        value = value.astype("float64")
    plain = value.tolist()
    return UInt(plain) if type(plain) is int and plain >= 2**63 else plain


def _lower_other(value: Any) -> Any:
    if isinstance(value, Secret):
        raise Unencodable("a secret does not leave by accident; send .reveal() if you mean it")
    try:
        view = memoryview(value)
    except (TypeError, ValueError):
        name = type(value).__name__
        fix = _FIXES.get(name, "send a dataclass, a dict or a list of plain values")
        raise Unencodable(f"a {name} is not a Telo value; {fix}") from None
    with view:
        # An `array("d")` holds numbers, and a `bytearray` bytes.
        return view.tolist() if view.format in tuple("hHiIlLqQfd") else view.tobytes()
