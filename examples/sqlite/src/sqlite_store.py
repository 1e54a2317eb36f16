"""SQLite behind a need, with queries that share its connection and transactions as zones."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import telo_abi as telo

T = TypeVar("T")
Row = dict[str, Any]


@dataclass
class DatabaseConfig:
    path: str = ":memory:"
    storage: telo.Need | None = None


@telo.controller
@dataclass
class Database:
    config: DatabaseConfig
    ctx: telo.Context

    async def init(self) -> None:
        self.path = self.config.path
        if (storage := self.config.storage) is not None:
            storage.verify(version=sqlite3.sqlite_version)
            self.path = storage["path"]
        # A statement outside a transaction must not land in someone else's, so each takes a turn.
        self._turn = asyncio.Lock()
        # A connection belongs to one thread, which also keeps its work off the event loop.
        self._thread = await self.ctx.enter(ThreadPoolExecutor(1), "started the database's thread")
        self._connection = await self._on_thread(
            lambda: sqlite3.connect(self.path, isolation_level=None)
        )
        await self.ctx.defer(self._close, "opened the database")

    def provide(self) -> dict[str, str]:
        return {"path": self.path, "version": sqlite3.sqlite_version}

    async def execute(self, sql: str, parameters: Sequence[Any], *, joined: bool) -> list[Row]:
        """`joined` says that the caller is inside the open transaction, which has the turn."""

        def rows() -> list[Row]:
            if joined and not self._connection.in_transaction:
                raise telo.Error("ERR_TRANSACTION_ENDED", "the transaction has already ended")
            cursor = self._connection.execute(sql, parameters)
            names = [column[0] for column in cursor.description or ()]
            return [dict(zip(names, row, strict=True)) for row in cursor]

        if joined:
            return await self._on_thread(rows)
        async with self._turn:
            return await self._on_thread(rows)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        async with self._turn:
            try:
                await self._on_thread(lambda: self._connection.execute("BEGIN IMMEDIATE"))
                yield
                await self._on_thread(lambda: self._connection.execute("COMMIT"))
            except BaseException:
                # Not awaited, so cancellation cannot withdraw it. The thread works in order.
                self._thread.submit(self._connection.rollback)
                raise

    async def _close(self) -> None:
        await self._on_thread(self._connection.close)

    async def _on_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        except sqlite3.Error as error:
            raise telo.Error("ERR_SQL", str(error)) from error


@dataclass
class QueryConfig:
    database: telo.Ref[Database]
    sql: str


@dataclass
class QueryInputs:
    parameters: list[Any] = field(default_factory=list)


@telo.controller
@dataclass
class Query:
    config: QueryConfig
    ctx: telo.Context

    async def invoke(self, inputs: QueryInputs) -> dict[str, list[Row]]:
        database = self.config.database.local
        joined = bool(self.ctx.zones_on(self.config.database))
        return {"rows": await database.execute(self.config.sql, inputs.parameters, joined=joined)}


@dataclass
class TransactionConfig:
    database: telo.Ref[Database]
    steps: list[telo.Ref]


@telo.controller
@dataclass
class Transaction:
    config: TransactionConfig
    ctx: telo.Context

    async def invoke(self, inputs: Any) -> dict[str, list[Any]]:
        # Inside another transaction on this database, waiting for a turn would never end.
        if self.ctx.zones_on(self.config.database):
            return await self._steps(inputs)
        database = self.config.database.local
        async with database.transaction(), self.ctx.zone("steps"):
            return await self._steps(inputs)

    async def _steps(self, inputs: Any) -> dict[str, list[Any]]:
        return {"results": [await step.invoke(inputs) for step in self.config.steps]}
