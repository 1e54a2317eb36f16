"""SQLAlchemy's rows, and instances of its mapped classes."""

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


def dump_entity(entity: Any) -> dict[str, Any]:
    """Its columns. Following a relationship would run queries, and may lead back here."""
    names = [each.key for each in entity.__mapper__.column_attrs if not each.deferred]
    return _dump([camel(name) for name in names], [getattr(entity, name) for name in names])
