"""Arrow. Times go as integers, since its own lists hold nanoseconds only by importing pandas."""

from typing import Any

import pyarrow

from telo_abi.values.hint_errors import fail
from telo_abi.values.libraries import tables
from telo_abi.values.registrations import Registration
from telo_abi.values.times import Duration, Timestamp


def registrations() -> list[Registration]:
    return [
        *(_table(kind) for kind in (pyarrow.Table, pyarrow.RecordBatch)),
        Registration(pyarrow.Array, None, _values, {"type": "array"}),
        Registration(pyarrow.ChunkedArray, None, _values, {"type": "array"}),
        Registration(pyarrow.Scalar, None, _cell),
    ]


def _table(kind: Any) -> Registration:
    def load(value: Any) -> Any:
        columns = tables.columns(value).items()
        return kind.from_pydict({name: _load_column(name, values) for name, values in columns})

    def dump(table: Any) -> list[dict[str, Any]]:
        return tables.records(table.column_names, map(_values, table.columns))

    return Registration(kind, load, dump, tables.SCHEMA)


def _load_column(name: str, values: list[Any]) -> Any:
    values = tables.with_like_numbers(name, values)
    kind = tables.only_type(values)
    try:
        if kind is Timestamp or kind is Duration:
            counts, unit = tables.counted_times(values)
            dtype = pyarrow.timestamp(unit, "UTC") if kind is Timestamp else pyarrow.duration(unit)
            return pyarrow.array(counts, dtype)
        if kind is None and any(each is not None for each in values):
            raise TypeError
        return pyarrow.array(values)
    except (TypeError, ValueError, OverflowError, pyarrow.ArrowException):
        fail(f"the values of the column {name!r} fit no one type")


def _values(column: Any) -> list[Any]:
    has_nanoseconds = "[ns" in str(column.type)
    return list(map(_cell, column)) if has_nanoseconds else tables.cells(column.to_pylist())


def _cell(scalar: Any) -> Any:
    if not scalar.is_valid:
        return None
    if isinstance(scalar, pyarrow.ListScalar):
        items = _values(scalar.values)
        is_map = isinstance(scalar, pyarrow.MapScalar)
        return [list(pair.values()) for pair in items] if is_map else items
    if isinstance(scalar, pyarrow.StructScalar):
        tables.check_names(list(scalar))
        return {name: _cell(each) for name, each in scalar.items()}
    if isinstance(scalar, pyarrow.DictionaryScalar):
        return _cell(scalar.value)
    if getattr(scalar.type, "unit", None) == "ns":
        if isinstance(scalar, pyarrow.Time64Scalar):
            return tables.time_of_day(scalar.value)
        if isinstance(scalar, pyarrow.DurationScalar):
            return Duration(0, scalar.value)
        if scalar.type.tz is not None:
            return Timestamp(0, scalar.value)
    return tables.cell(scalar.as_py())
