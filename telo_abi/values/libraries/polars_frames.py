"""polars. Its own lists hold datetimes, which would cut nanoseconds, so times go as integers."""

from itertools import islice
from typing import Any

import polars

from telo_abi.values.hint_errors import fail
from telo_abi.values.libraries import tables
from telo_abi.values.registrations import Registration
from telo_abi.values.times import Duration, Timestamp

_DTYPES: dict[Any, Any] = {
    bool: polars.Boolean,
    int: polars.Int64,
    float: polars.Float64,
    str: polars.String,
    bytes: polars.Binary,
}


def registrations() -> list[Registration]:
    return [
        Registration(polars.DataFrame, _load_frame, _dump_frame, tables.SCHEMA),
        Registration(
            polars.LazyFrame, lambda value: _load_frame(value).lazy(), _refuse_lazy, tables.SCHEMA
        ),
        Registration(polars.Series, None, _values, {"type": "array"}),
    ]


def _refuse_lazy(frame: Any) -> None:
    raise ValueError("a LazyFrame is a query; send .collect()")


def _load_column(name: str, values: list[Any]) -> Any:
    try:
        values, dtype = _with_dtype(name, values)
        return polars.Series(name, values, _with_integers(dtype)).cast(dtype)
    except (TypeError, ValueError, OverflowError, polars.exceptions.PolarsError):
        fail(f"the values of the column {name!r} fit no one type")


def _with_dtype(name: str, values: list[Any]) -> tuple[list[Any], Any]:
    """polars would take a list's or a struct's type from the first, and make the rest fit it."""
    values = tables.with_like_numbers(name, values)
    kind = tables.only_type(values)
    present = [each for each in values if each is not None]
    if kind is list:
        items, inner = _with_dtype(name, [item for each in present for item in each])
        rest = iter(items)
        return [each and list(islice(rest, len(each))) for each in values], polars.List(inner)
    if kind is dict:
        keys = dict.fromkeys(key for each in present for key in each)
        typed = {key: _with_dtype(name, [(each or {}).get(key) for each in values]) for key in keys}
        return [
            None if each is None else {key: typed[key][0][index] for key in keys}
            for index, each in enumerate(values)
        ], polars.Struct({key: typed[key][1] for key in keys})
    if kind is Timestamp or kind is Duration:
        counts, unit = tables.counted_times(values)
        return counts, polars.Datetime(unit, "UTC") if kind is Timestamp else polars.Duration(unit)
    if kind is int and max(present) >= 2**63:
        return values, polars.UInt64
    if present and kind not in _DTYPES:
        raise TypeError
    return values, _DTYPES[kind] if present else polars.Null


def _load_frame(value: Any) -> Any:
    return polars.DataFrame([_load_column(*each) for each in tables.columns(value).items()])


def _is_time(dtype: Any) -> bool:
    return dtype in (polars.Duration, polars.Time) or bool(
        dtype == polars.Datetime and dtype.time_zone
    )


def _with_integers(dtype: Any) -> Any:
    if dtype == polars.Struct:
        return polars.Struct({field.name: _with_integers(field.dtype) for field in dtype.fields})
    if dtype == polars.List:
        return polars.List(_with_integers(dtype.inner))
    if dtype == polars.Array:
        return polars.Array(_with_integers(dtype.inner), dtype.size)
    return polars.Int64 if _is_time(dtype) else dtype


def _with_times(dtype: Any, value: Any) -> Any:
    if value is None:
        return None
    if dtype == polars.Struct:
        return {field.name: _with_times(field.dtype, value[field.name]) for field in dtype.fields}
    if dtype in (polars.List, polars.Array):
        return [_with_times(dtype.inner, each) for each in value]
    if not _is_time(dtype):
        return value
    if dtype == polars.Time:
        return tables.time_of_day(value)
    kind = Duration if dtype == polars.Duration else Timestamp
    return kind(0, value * tables.NANOS[dtype.time_unit])


def _values(series: Any) -> list[Any]:
    dtype = series.dtype
    if (plain := _with_integers(dtype)) == dtype:
        return tables.cells(series.to_list())
    return tables.cells([_with_times(dtype, each) for each in series.cast(plain).to_list()])


def _dump_frame(frame: Any) -> list[dict[str, Any]]:
    return tables.records(frame.columns, map(_values, frame.get_columns()))
