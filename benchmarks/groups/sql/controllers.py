"""Reads rows through the application's connection, or from the same file with `sqlite3`."""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import telo_abi as telo
from telo_abi.kinds import sql

QUERY = "select * from orders limit ?"


@dataclass
class Config:
    database: sql.Connection


@dataclass
class Reading:
    path: str
    way: str
    count: int


@telo.controller
def read(inputs: Reading, config: Config) -> dict[str, Any]:
    with closing(sqlite3.connect(inputs.path)) as direct:
        began = time.perf_counter_ns()
        if inputs.way == "sqlite3":
            rows: list[Any] = direct.execute(QUERY, [inputs.count]).fetchall()
        else:
            rows = config.database.sync.execute(QUERY, [inputs.count]).rows
        elapsed = time.perf_counter_ns() - began
    last = rows[-1] if inputs.way == "sqlite3" else tuple(rows[-1].values())
    return {"nanoseconds": elapsed, "rows": [len(rows), repr(last)]}
