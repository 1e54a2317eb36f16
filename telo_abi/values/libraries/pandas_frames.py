"""pandas: what it calls missing is null, and an index that says something is a column."""

from typing import Any

import pandas

from telo_abi.values.libraries import tables
from telo_abi.values.registrations import Registration
from telo_abi.values.time_text import to_duration, to_timestamp
from telo_abi.values.times import Duration, Timestamp


def registrations() -> list[Registration]:
    return [
        Registration(pandas.DataFrame, _load_frame, _dump_frame, tables.SCHEMA),
        Registration(pandas.Series, None, _dump_series, {"type": "array"}),
        Registration(pandas.Index, None, _values, {"type": "array"}),
        Registration(pandas.api.extensions.ExtensionArray, None, _values, {"type": "array"}),
        Registration(type(pandas.NA), None, lambda missing: None),
        Registration(type(pandas.NaT), None, lambda missing: None),
        Registration(pandas.Timestamp, _load_timestamp, Timestamp.from_datetime),
        Registration(pandas.Timedelta, _load_timedelta, Duration.from_timedelta),
    ]


def _load_timestamp(value: Any) -> Any:
    moment = to_timestamp(value)
    if moment.nanos % 1000:
        return pandas.Timestamp(moment.total_nanos, unit="ns", tz="UTC")
    return pandas.Timestamp(moment.to_datetime())  # Microseconds reach further than 2262.


def _load_timedelta(value: Any) -> Any:
    length = to_duration(value)
    if length.nanos % 1000:
        return pandas.Timedelta(length.total_nanos, unit="ns")
    return pandas.Timedelta(length.to_timedelta())


def _load_cell(value: Any) -> Any:
    if type(value) is Timestamp:
        return _load_timestamp(value)
    return _load_timedelta(value) if type(value) is Duration else value


def _load_column(name: str, values: list[Any]) -> Any:
    values = tables.with_like_numbers(name, values)
    if tables.only_type(values) is int and None in values:
        return pandas.array(values)  # A column of floats would round them.
    return [_load_cell(each) for each in values]


def _load_frame(value: Any) -> Any:
    columns = {name: _load_column(name, values) for name, values in tables.columns(value).items()}
    return pandas.DataFrame(columns, index=pandas.RangeIndex(len(value)))


def _values(column: Any) -> list[Any]:
    values = column.tolist()
    if not isinstance(column, pandas.MultiIndex) and (missing := pandas.isna(column)).any():
        values = [None if gone else each for each, gone in zip(values, missing, strict=True)]
    return tables.cells(values)


def _only_counts(index: Any) -> bool:
    return bool(index.names == [None] and (index.dtype.kind in "iu" or index.empty))


def _dump_frame(frame: Any) -> list[dict[str, Any]]:
    if frame.columns.nlevels > 1:
        raise ValueError("its columns have several levels; give each one name")
    if not _only_counts(frame.index):
        kept = [name for name in frame.index.names if name is not None and name in frame.columns]
        # `set_index(..., drop=False)` leaves the same values in both places.
        is_copy = len(kept) == frame.index.nlevels and all(
            frame.index.get_level_values(name).equals(pandas.Index(frame[name])) for name in kept
        )
        frame = frame if is_copy else frame.reset_index(allow_duplicates=True)
    if frame.columns.empty:
        return [{} for _ in frame.index]
    names = [str(name) for name in frame.columns]
    return tables.records(names, [_values(column) for _, column in frame.items()])


def _dump_series(series: Any) -> list[Any]:
    index = series.index
    if not _only_counts(index):
        return _dump_frame(series.to_frame("value" if series.name is None else series.name))
    # `value_counts` gives these names, and puts what it counted in the index.
    if series.name in ("count", "proportion") and not isinstance(index, pandas.RangeIndex):
        return _dump_frame(series.reset_index())
    # A column's index is its frame's row numbers. Another series' may be all that labels it.
    if series.name is None and not index.sort_values().equals(pandas.RangeIndex(len(index))):
        raise ValueError(
            "this series' index may be labels or row numbers;"
            " send .reset_index() to keep it, or .reset_index(drop=True)"
        )
    return _values(series)
