"""SQLAlchemy's rows, and instances of its mapped classes."""

import dataclasses
from typing import Any

import sqlalchemy

from telo_abi.values.libraries import tables
from telo_abi.values.records import camel
from telo_abi.values.registrations import Registration


def registrations() -> list[Registration]:
    schema = {"type": "object"}
    return [
        Registration(sqlalchemy.Row, None, lambda row: _dump(row._fields, row), schema),
        Registration(
            sqlalchemy.RowMapping, None, lambda row: _dump(list(row), row.values()), schema
        ),
    ]


def _dump(names: Any, values: Any) -> dict[str, Any]:
    tables.check_names(names)
    return {str(name): tables.cell(each) for name, each in zip(names, values, strict=True)}


def dump_entity(entity: Any, kind: Any) -> dict[str, Any]:
    """The columns that `kind` has. Following a relationship would run queries, and may loop."""
    mapper, left_out = sqlalchemy.inspect(kind), deferred_columns(entity)
    names = [each.key for each in mapper.column_attrs if each.key not in left_out]
    if dataclasses.is_dataclass(kind):
        names += [each.name for each in dataclasses.fields(kind) if each.name not in mapper.attrs]
    return _dump([camel(name) for name in names], [getattr(entity, name) for name in names])


def deferred_columns(entity: Any) -> set[str]:
    """Those that its class defers, and those that its query did, with `defer` or `load_only`."""
    state = sqlalchemy.inspect(entity)
    by_query: set[str] = set(state.callables) - state.dict.keys()
    return by_query | {each.key for each in state.mapper.column_attrs if each.deferred}
