"""What frames, tables and rows share: they cross as lists of records.

Column names are data, and are never renamed. A column's type is as good as a hint, so a date, a
decimal or a UUID in a cell is sent as its text.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from telo_abi.values.hint_errors import fail, mismatch
from telo_abi.values.leaves import SCALARS
from telo_abi.values.libraries import standard
from telo_abi.values.scalars import UInt
from telo_abi.values.urls import Url

SCHEMA: dict[str, Any] = {"type": "array", "items": {"type": "object"}}
NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_PLAIN = {type(None), bool, float, str, bytes}


def cell(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if type(value) is int:
        return value if value < 2**63 or value >= 2**64 else UInt(value)
    if type(value) is list or type(value) is tuple:
        return [cell(each) for each in value]
    if type(value) is dict:
        return {key: cell(each) for key, each in value.items()}
    return standard.text_of(value)


def cells(values: list[Any]) -> list[Any]:
    kinds = set(map(type, values))
    if kinds <= _PLAIN or (kinds == {int} and max(values) < 2**63):
        return values
    return [cell(each) for each in values]


def check_names(names: Sequence[Any]) -> None:
    for index, name in enumerate(names if len(set(names)) < len(names) else ()):
        if name in names[:index]:
            raise ValueError(f"two columns are named {name!r}; rename one")


def records(names: Sequence[str], columns: Iterable[list[Any]]) -> list[dict[str, Any]]:
    check_names(names)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def columns(value: Any) -> dict[str, list[Any]]:
    """Every key of any record is a column, which is null where a record lacks it."""
    if type(value) is not list:
        mismatch("a list of records", value)
    for index, record in enumerate(value):
        if type(record) is not dict:
            mismatch("a map", record, (None, index))
    names = dict.fromkeys(key for record in value for key in record)
    if not all(type(name) is str for name in names):
        fail("expected strings as the names of columns")
    return {name: [row.get(name) for row in value] for name in names}


def with_like_numbers(name: str, values: list[Any]) -> list[Any]:
    """A column's values, with its numbers all floats or all plain ints."""
    kinds = set(map(type, values)) - {type(None)}
    if Url in kinds:
        fail(f"the column {name!r} holds a URL; send its text")
    if UInt in kinds or (int in kinds and float in kinds):
        load = SCALARS[float if float in kinds else int]
        return [
            load(each, ((None, index), name)) if type(each) in (int, UInt) else each
            for index, each in enumerate(values)
        ]
    return values


def only_type(values: list[Any]) -> type | None:
    """The type of every value that is not null, if they have one."""
    kinds = set(map(type, values)) - {type(None)}
    return kinds.pop() if len(kinds) == 1 else None


def counted_times(values: list[Any]) -> tuple[list[int | None], Any]:
    """Timestamps or durations as counts of a unit, which is "ns" only if one needs it."""
    nanos = [None if each is None else each.total_nanos for each in values]
    unit = "ns" if any(each and each % 1000 for each in nanos) else "us"
    return [each and each // NANOS[unit] for each in nanos], unit


def time_of_day(nanos: int) -> str:
    """As `time.isoformat` gives it, with three more digits if it needs them."""
    clock = (datetime.min + timedelta(microseconds=nanos // 1000)).time()
    return f"{clock:%H:%M:%S.%f}{nanos % 1000:03}" if nanos % 1000 else clock.isoformat()
