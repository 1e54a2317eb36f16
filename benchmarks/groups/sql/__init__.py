"""Rows from Telo's SQLite connection, under the real Node kernel."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.rows import Measure, Row, compare
from benchmarks.under_telo import Server, application, has_kernel, with_cpu

FILL = """
create table orders (id integer, customer text, price real, quantity integer, note text);
with recursive counted(n) as (select 1 union all select n + 1 from counted limit 1000000)
insert into orders
select n, 'customer ' || n % 5000, n % 10000 + 0.25, n % 7, iif(n % 3, 'leave at the door', null)
from counted;
"""


def _reading(kernel: Server, way: str, count: int) -> Measure:
    def run() -> tuple[int, float, float]:
        answer = kernel.get(f"/read?way={way}&count={count}")
        assert answer["rows"][0] == count
        return 1, answer["nanoseconds"], 0

    return with_cpu(kernel.kernel_and_child(), run)


def rows() -> Iterator[Row]:
    if not has_kernel():
        return
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/orders.db"
        with closing(sqlite3.connect(path)) as database:
            database.executescript(FILL)
        with application(Path(__file__).parent, DATABASE=path) as kernel:
            mine, theirs = (kernel.get(f"/read?way={way}&count=7") for way in ("telo", "sqlite3"))
            assert mine["rows"] == theirs["rows"]
            usual, direct = _reading(kernel, "telo", 100_000), _reading(kernel, "sqlite3", 100_000)
            yield compare(
                "100,000 rows of 5 columns", usual, "`sqlite3`", direct, at_most=3, rounds=9
            )
            large = _reading(kernel, "telo", 1_000_000)
            yield compare("A million rows", large, "100,000", usual, at_most=12, rounds=3)
