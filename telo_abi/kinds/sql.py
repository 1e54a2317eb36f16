"""`Sql.Connection`: a database that the application declares. Python can only call one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import telo_abi as telo


@dataclass
class Result:
    """Each row is a dict by column, in which a whole number is an `int`."""

    rows: telo.Json
    num_affected_rows: int | None = None


class Connection(telo.Interface, kind="Sql.Connection", source="oci://ghcr.io/telorun/sql@0.22.1"):
    """A statement joins the transaction that its caller has open on this connection."""

    @telo.method(context_at=3)
    async def execute(self, sql: str, params: Sequence[Any] = ()) -> Result:
        """Run one statement. Placeholders are the database's own: `?` or `$1`."""

    @telo.method(required=False, context_at=3)
    async def execute_template(self, fragments: Sequence[str], values: Sequence[Any]) -> Result:
        """Run one statement, with the database's placeholder between each two fragments."""

    @telo.method(required=False)
    async def execute_uncommitted(self, sql: str, params: Sequence[Any] = ()) -> Result:
        """Run one statement outside any transaction, so that a rollback does not undo it."""

    @telo.method(required=False)
    async def execute_script(self, sql: str) -> None:
        """Run several statements, which take no parameters."""
