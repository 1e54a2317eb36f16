"""Python as, and beside, the standard kinds: the manifest is generated, and the kernel is real."""

import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from tests.bridge.real.support import serving, telo, telo_py, use_local_modules


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds") / "kinds"
    shutil.copytree(Path(__file__).with_name("kinds"), folder)
    telo_py("manifest", ".", cwd=folder)
    telo_py("bundle", ".", "-o", "native/kinds", "--editable", cwd=folder, timeout=600)
    manifests = [use_local_modules(folder / name) for name in ("telo.yaml", "app.yaml")]
    assert "No issues" in telo("check", *manifests).stdout
    with serving(manifests[1]) as running:
        assert run(running, "/sql", sql="create table t (n)")[0] == 200
        yield running


def run(server, path, **statement):
    return server.post(path, {"params": [], "how": "execute", "thenFail": False, **statement})


def count(server, n):
    return run(server, "/sql", sql="select * from t where n = ?", params=[n])[1]["count"]


@pytest.mark.parametrize(("n", "how"), [(1, "execute"), (2, "script")])
def test_a_statement_rolls_back_and_commits_with_its_callers_transaction(server, n, how):
    insert = {"sql": f"insert into t values ({n})", "how": how}
    status, answer = run(server, "/transaction", **insert, thenFail=True)
    assert (status, answer["code"], count(server, n)) == (409, "ERR_AFTER_WRITING", 0)
    assert run(server, "/transaction", **insert)[0] == 200
    assert count(server, n) == 1


def test_a_thread_of_ones_own_cannot_write_outside_an_open_transaction(server):
    insert = {"sql": "insert into t values (3)", "how": "thread"}
    status, answer = run(server, "/transaction", **insert)
    assert (status, answer["code"], count(server, 3)) == (409, "ERR_ZONE_REQUIRED", 0)
    assert run(server, "/sql", **insert)[0] == 200
    assert count(server, 3) == 1


def test_a_script_does_not_roll_back_with_another_callers_transaction(server, tmp_path):
    doomed = {"sql": str(tmp_path / "go on"), "how": "until a file exists", "thenFail": True}
    with ThreadPoolExecutor() as pool:
        transaction = pool.submit(run, server, "/transaction", **doomed)
        server.node.wait_for("holding the transaction")
        script = pool.submit(run, server, "/sql", sql="insert into t values (4)", how="script")
        wait([script], timeout=1)  # Time for it to run, if it did not wait.
        (tmp_path / "go on").touch()
        assert (transaction.result(60)[0], script.result(60)[0]) == (409, 200)
    assert count(server, 4) == 1


def test_a_write_that_would_wait_for_its_own_transaction_is_refused(server):
    insert = {"sql": "insert into t values (5)", "how": "uncommitted"}
    assert run(server, "/transaction", **insert)[0] != 200
    server.node.wait_for("use ctx.detach")
    assert run(server, "/sql", **insert)[0] == 200
    assert count(server, 5) == 1


def test_an_integer_that_the_driver_rounds_is_refused(server):
    assert run(server, "/sql", sql=f"select {2**53 - 1} as id")[1]["last"] == repr(
        [{"id": 2**53 - 1}]
    )
    status, answer = run(server, "/sql", sql=f"select {2**53 + 1} as id")
    assert status == 500 and "/rows/0/id" in str(answer)
    as_text = run(server, "/sql", sql=f"select cast({2**53 + 1} as text) as id, 6e23 as mole")[1]
    assert as_text["last"] == repr([{"id": str(2**53 + 1), "mole": 6e23}])


def test_a_databases_complaint_goes_to_the_log_and_not_to_the_client(server):
    status, answer = run(server, "/sql", sql="select * from salaries")
    assert (status, answer["error"]["code"]) == (500, "ERR_CONTROLLER_PANIC")
    assert "salaries" not in str(answer)
    server.node.wait_for("no such table: salaries")


def test_a_million_rows_arrive_with_whole_numbers_as_ints(server):
    numbers = "with recursive c(n) as (select 1 union all select n + 1 from c where n < 1000000)"
    query = f"{numbers} select n, n + 0.5 as half, 'row ' || n as name from c"
    answer = run(server, "/sql", sql=query)[1]
    assert answer["count"] == 1_000_000
    assert answer["last"] == "[{'n': 1000000, 'half': 1000000.5, 'name': 'row 1000000'}]"


@pytest.mark.parametrize("path", ["/python-stores", "/javascript-stores"])
def test_python_calls_stores_and_a_model(server, path):
    stored = [("big", 2**60), ("double", 1.0), ("raw", b"\0")]
    parts = ["text-delta", "text-delta", "finish"]
    seen = repr([stored, [2, 4], [{"n": 1}, {"n": 2}], "hi", parts])
    assert server.post(path, {}) == (200, {"seen": seen})


def test_an_agent_runs_a_python_tool_that_a_python_model_asks_for(server):
    status, answer = server.post("/agent", {"prompt": "add"})
    assert (status, answer["text"], answer["finishReason"]) == (200, "42", "stop")
