"""Reads rows through the application's connection, or from the same file with `sqlite3`."""

import os
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from telo_abi.kinds import sql

import telo_abi as telo

QUERY = "select * from orders limit ?"


@dataclass
class Config:
    database: sql.Connection


@dataclass
class Reading:
    way: str
    count: int


@telo.controller
async def read(inputs: Reading, config: Config) -> dict[str, Any]:
    with closing(sqlite3.connect(os.environ["DATABASE"])) as direct:
        began = time.perf_counter_ns()
        if inputs.way == "sqlite3":
            rows: list[Any] = direct.execute(QUERY, [inputs.count]).fetchall()
        else:
            rows = (await config.database.execute(QUERY, [inputs.count])).rows
        elapsed = time.perf_counter_ns() - began
    last = rows[-1] if inputs.way == "sqlite3" else tuple(rows[-1].values())
    return {"nanoseconds": elapsed, "rows": [len(rows), repr(last)]}
