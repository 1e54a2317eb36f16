import sqlite3
import threading
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from sqlite_store import Database, Query, Transaction

import telo_abi as telo
from telo_abi.testing import Kernel

PROJECT = Path(__file__).parents[1]
# The kernel reads a zone's marks from the schema, so the tests use the real one.
DOCUMENTS = yaml.safe_load_all((PROJECT / "telo.yaml").read_text(encoding="utf-8"))
SCHEMAS = {each["metadata"]["name"]: each.get("schema") for each in DOCUMENTS}


class Bank:
    def __init__(self, kernel, path):
        self.kernel, self.path = kernel, path
        self.database = kernel.start(Database, storage=storage(kernel, path))
        self.query("CREATE TABLE accounts (name, balance CHECK (balance >= 0))").invoke()
        self.query("INSERT INTO accounts VALUES ('ada', 100), ('bob', 0)").invoke()
        self.credit = self.query("UPDATE accounts SET balance = balance + ? WHERE name = 'bob'")
        self.debit = self.query("UPDATE accounts SET balance = balance - ? WHERE name = 'ada'")

    def query(self, sql):
        return self.kernel.start(Query, database=self.database, sql=sql)

    def transaction(self, *steps):
        config = {"database": self.database, "steps": list(steps)}
        return self.kernel.create(Transaction, config, schema=SCHEMAS["Transaction"]).start()

    def balances(self):
        rows = self.query("SELECT balance FROM accounts ORDER BY name").invoke()["rows"]
        return [row["balance"] for row in rows]


def storage(kernel, path, version=">=3.0.0"):
    return kernel.need({"path": str(path)}, version=version)


def failure(call, *arguments, **named):
    with pytest.raises(telo.Error) as raised:
        call(*arguments, **named)
    return raised.value


def pause(kernel):
    """A step that never ends, and the event that says it has been reached."""
    reached = threading.Event()
    return kernel.stub(lambda inputs: reached.set() or Future()), reached


@pytest.fixture
def bank(kernel, tmp_path):
    return Bank(kernel, tmp_path / "bank.db")


def test_the_provider_describes_what_its_need_gave_it(kernel, bank):
    assert bank.database.provide() == {"path": str(bank.path), "version": sqlite3.sqlite_version}
    bank.database.stop()
    assert kernel.reverted == ["opened the database", "started the database's thread"]
    kernel.assert_clean()


def test_an_unmet_need_fails_before_the_file_is_made(kernel, tmp_path):
    need = storage(kernel, tmp_path / "new.db", ">=99.0.0")
    assert failure(kernel.start, Database, storage=need).code == "ERR_NEED_UNMET"
    assert not (tmp_path / "new.db").exists()


def test_a_file_that_cannot_be_opened_leaves_nothing_behind(kernel, tmp_path):
    need = storage(kernel, tmp_path / "missing" / "new.db")
    assert failure(kernel.start, Database, storage=need).code == "ERR_SQL"
    assert kernel.reverted == ["started the database's thread"]
    kernel.assert_clean()


def test_a_query_uses_its_siblings_connection(kernel):
    with Kernel(kernel.carrier, source=PROJECT) as project:
        # No other connection could see a database that is in memory.
        database = project.start("Database", storage=storage(project, ":memory:"))
        project.start("Query", database=database, sql="CREATE TABLE t AS SELECT 1 AS n").invoke()
        select = project.start("Query", database=database, sql="SELECT n, ? AS raw FROM t")
        assert select.invoke({"parameters": [b"\0"]}) == {"rows": [{"n": 1, "raw": b"\0"}]}


def test_a_database_in_another_realm_is_refused(kernel):
    query = kernel.start(Query, database=kernel.stub(dict), sql="SELECT 1")
    assert failure(query.invoke).code == "ERR_REF_NOT_LOCAL"


def test_a_transaction_commits_every_step(bank):
    bank.transaction(bank.credit, bank.debit).invoke({"parameters": [30]})
    with closing(sqlite3.connect(bank.path)) as other:
        assert other.execute("SELECT balance FROM accounts").fetchall() == [(70,), (30,)]


def test_a_failing_step_undoes_the_earlier_ones(bank):
    error = failure(bank.transaction(bank.credit, bank.debit).invoke, {"parameters": [101]})
    assert (error.code, "CHECK" in error.message) == ("ERR_SQL", True)
    assert bank.balances() == [100, 0]


def test_a_nested_transaction_joins_the_outer_one(bank):
    outer = bank.transaction(bank.transaction(bank.credit), bank.debit)
    assert failure(outer.invoke, {"parameters": [101]}).code == "ERR_SQL"
    assert bank.balances() == [100, 0]


def test_a_step_never_runs_outside_its_transaction(bank):
    transaction = bank.transaction(bank.query("ROLLBACK"), bank.query("DELETE FROM accounts"))
    assert failure(transaction.invoke).code == "ERR_TRANSACTION_ENDED"
    assert bank.balances() == [100, 0]


def test_cancelling_rolls_back_and_spares_a_query_outside_the_zone(kernel, bank):
    step, reached = pause(kernel)
    inside = bank.transaction(bank.credit, step).begin({"parameters": [30]})
    assert reached.wait(30)
    outside = bank.debit.begin({"parameters": [1]})
    inside.cancel()
    assert failure(inside.result).code == "ERR_INVOKE_CANCELLED"
    outside.result()
    assert bank.balances() == [99, 0]
    bank.database.stop()
    kernel.assert_clean()


def test_overlapping_transactions_take_turns(bank):
    transfer = bank.transaction(bank.credit, bank.debit)
    calls = [transfer.begin({"parameters": [2]}) for _ in range(50)]
    for call in calls:
        call.result()
    assert bank.balances() == [0, 100]
