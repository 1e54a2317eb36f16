"""Reading a vector file. A table or a row that we do not understand is a failure (§11)."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

Row = Any


class Mismatch(Exception):
    """A row does not hold, or cannot be read."""


class Table(NamedTuple):
    """`members` is a row's keys, with `?` after an optional one; or None if a row is a list."""

    check: Callable[[Row], object]
    members: str | None


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise Mismatch(f"{what}: expected {wanted!r}, found {found!r}")


def require_members(row: Row, members: str) -> None:
    names = members.split()
    allowed = {name.rstrip("?") for name in names}
    if not isinstance(row, dict) or not allowed.intersection(names) <= row.keys() <= allowed:
        found = sorted(row) if isinstance(row, dict) else type(row).__name__
        raise Mismatch(f"unknown row shape: expected {', '.join(names)}; found {found}")


def read_tables(path: Path, tables: Mapping[str, Table]) -> dict[str, list[Row]]:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Mismatch(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    found = document.keys() - {"$comment"} if isinstance(document, dict) else set()
    expect(sorted(found), sorted(tables), f"the tables of {path}")
    for name in tables:
        if not isinstance(document[name], list) or not document[name]:
            raise Mismatch(f"the table {name} of {path} has no rows")
    return {name: document[name] for name in tables}


def failures_of(table: Table, rows: list[Row]) -> list[str]:
    failures = []
    for index, row in enumerate(rows):
        try:
            if table.members is not None:
                require_members(row, table.members)
            table.check(row)
        except Exception as error:
            name = row.get("name", row.get("message", "")) if isinstance(row, dict) else ""
            why = error if isinstance(error, Mismatch) else repr(error)
            failures.append(f"row {index} ({name}): {why}")
    return failures
