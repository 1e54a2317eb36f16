"""Arrow. Times go as integers, since its own lists hold nanoseconds only by importing pandas."""

from typing import Any

import pyarrow

from telo_abi.values.libraries import tables
from telo_abi.values.refusals import fail
from telo_abi.values.registrations import Registration
from telo_abi.values.times import Duration, Timestamp

_NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def registrations() -> list[Registration]:
    return [
        *(_table(kind) for kind in (pyarrow.Table, pyarrow.RecordBatch)),
        Registration(pyarrow.Array, None, _values, {"type": "array"}),
        Registration(pyarrow.ChunkedArray, None, _values, {"type": "array"}),
        Registration(pyarrow.Scalar, None, lambda scalar: _values(pyarrow.repeat(scalar, 1))[0]),
    ]


def _table(kind: Any) -> Registration:
    def load(value: Any) -> Any:
        columns = tables.columns(value).items()
        return kind.from_pydict({name: _load_column(name, values) for name, values in columns})

    def dump(table: Any) -> list[dict[str, Any]]:
        return tables.records(table.column_names, map(_values, table.columns))

    return Registration(kind, load, dump, tables.SCHEMA)


def _load_column(name: str, values: list[Any]) -> Any:
    kind = tables.only_type(values)
    try:
        if kind is Timestamp or kind is Duration:
            nanos = tables.nanoseconds(values)
            unit = "ns" if any(each and each % 1000 for each in nanos) else "us"
            dtype = pyarrow.timestamp(unit, "UTC") if kind is Timestamp else pyarrow.duration(unit)
            return pyarrow.array([each and each // _NANOS[unit] for each in nanos], dtype)
        if kind is None and any(each is not None for each in values):
            raise TypeError
        return pyarrow.array(values)
    except (TypeError, ValueError, OverflowError, pyarrow.ArrowException):
        fail(f"the values of the column {name!r} fit no one type")


def _values(column: Any) -> list[Any]:
    dtype = column.type
    is_instant = pyarrow.types.is_timestamp(dtype) and dtype.tz is not None
    if not (is_instant or pyarrow.types.is_duration(dtype)):
        return tables.cells(column.to_pylist())
    kind, scale = Timestamp if is_instant else Duration, _NANOS[dtype.unit]
    counts = column.cast(pyarrow.int64()).to_pylist()
    return [None if each is None else kind(0, each * scale) for each in counts]
