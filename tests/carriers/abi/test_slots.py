"""The vtable, from a native process."""

import json
import os

import pytest

from telo_abi.tools.bundle.editable import write_editable
from tests.carriers.abi.hosting import ERR, HELLO, OK, PENDING, invocation
from tests.values.cases import FRAMES

INCOMPATIBLE = "ERR_CONTROLLER_HOST_INCOMPATIBLE"


@pytest.mark.parametrize("flags", [0, 1])
def test_an_echo_returns_every_kind_of_value_byte_for_byte(host, flags):
    host.create("echo")
    for frame in FRAMES:
        assert host.invoke("echo", frame, flags) == b'{"ok":{"result":%b}}' % frame


def test_a_handler_runs_on_the_callers_thread_only_when_it_is_lent(host):
    host.create("thread")
    lent = host.send("request", "Controller.Invoke", invocation("thread"), flags=1 | 1 << 20)
    assert lent.number == OK and lent.body["ok"]["result"] != "telo-worker"
    kept = host.send("request", "Controller.Invoke", invocation("thread"), id=2, flags=1 << 20)
    assert (kept.number, kept.buffers) == (PENDING, [None])
    answer = host.take("respond", 2)
    assert answer.buffers[:2] == [b"Controller.Invoke", b"s1"]
    assert answer.body == {"ok": {"result": "telo-worker"}}


def test_no_handler_runs_on_the_thread_that_other_answers_wait_for(host):
    host.create("crowd")
    host.create("thread")
    host.follow_answers_with(invocation("thread"))
    ids = range(2, 42, 2)
    for id in ids:
        host.send("request", "Controller.Invoke", invocation("crowd"), id=id)
    assert any(host.take("respond", id).body["ok"]["result"] for id in ids)
    assert {host.take("respond", 1000 + id).body["ok"]["result"] for id in ids} == {"telo-worker"}


def test_the_kernel_answers_inline_and_gets_its_buffer_back(host):
    host.create("read_env")
    host.answer_with("request", OK, {"ok": {"value": "/home/ada"}})
    assert host.invoke("read_env") == b'{"ok":{"result":"/home/ada"}}'
    asked = host.take("request")
    assert (asked.id % 2, asked.number, asked.body["name"]) == (1, 1, "HOME")
    assert [freed.id for freed in host.seen("free")] == [42]


def test_the_kernel_answers_later(host):
    host.create("emit")
    assert host.send("request", "Controller.Invoke", invocation("emit"), id=2).number == PENDING
    asked = host.take("request")
    assert asked.number == 0, "only a synchronous request lends our thread"
    assert host.send("respond", "Event.Emit", {"ok": {}}, id=asked.id).number == OK
    assert host.take("respond", 2).body == {"ok": {"result": "emitted"}}


def test_another_generation_is_answered_and_not_refused(launch):
    host = launch()
    host.open()
    error = json.loads(host.ask("Session.Hello", {**HELLO, "generation": 7}, session=None))["error"]
    assert error["code"] == INCOMPATIBLE
    assert "generation 7" in error["message"] and "generation 6" in error["message"]
    answer = json.loads(host.ask("Session.Hello", HELLO, session=None))["ok"]
    assert (answer["generation"], answer["controller"]["runtime"]["name"]) == (6, "python")
    assert not host.seen("refuse")


@pytest.mark.parametrize(
    ("table", "cause"),
    [({"version": 3}, "generation 3"), ({"short_by": 8}, "sizeof"), ({"null_slot": 1}, "`refuse`")],
)
def test_a_bad_host_table_fails_open(launch, table, cause):
    host = launch()
    opened = host.open(**table)
    assert (opened.id, opened.body["error"]["code"]) == (0, INCOMPATIBLE)
    assert cause in opened.body["error"]["message"]
    assert host.open().number == OK and not host.events


def test_a_missing_python_fails_open_with_the_remedy(launch, tmp_path):
    host = launch(env={**os.environ, "TELO_PYTHON": str(tmp_path / "python")})
    for _ in range(2):
        error = host.open().body["error"]
        assert error["code"] == INCOMPATIBLE
        assert str(tmp_path) in error["message"] and "set TELO_PYTHON" in error["message"]


@pytest.mark.parametrize("name", ["faulty", "faulty_task"])
@pytest.mark.parametrize("flags", [0, 1])
def test_each_failure_fails_one_call(host, name, flags):
    host.create(name)
    for how, code, message in [
        ("raise", "ERR_CONTROLLER_PANIC", "ValueError (reference "),
        ("exit", "ERR_CONTROLLER_PANIC", "SystemExit (reference "),
        ("import", "ERR_CONTROLLER_PANIC", "ModuleNotFoundError (reference "),
        ("return", "ERR_TYPED_FRAME_UNENCODABLE", "at /prices/0: a Decimal is not a Telo value"),
    ]:
        error = json.loads(host.invoke(name, json.dumps(how).encode(), flags))["error"]
        assert error["code"] == code and message in error["message"]
        assert how == "return" or error["data"].keys() == {"type", "reference"}
        assert host.invoke(name, b"null", flags) == b'{"ok":{"result":"fine"}}'
    assert not host.seen("refuse")


@pytest.mark.parametrize("line", ["import not_installed_anywhere", "raise SystemExit(1)", "def ("])
def test_a_source_that_does_not_import_fails_one_bind(launch, tmp_path, line):
    source = tmp_path / "broken.py"
    source.write_text(line)
    host = launch(write_editable(source, tmp_path / "bundle"))
    host.start()
    error = host.bind("echo")["error"]
    assert error["code"] == "ERR_CONTROLLER_INVALID" and "broken.py" in error["data"]["traceback"]
    source.write_text("import telo_abi\n@telo_abi.controller\ndef echo(inputs): return inputs\n")
    host.create("echo")
    assert host.invoke("echo", b"1") == b'{"ok":{"result":1}}'


def test_close_is_idempotent_and_releases_once(host):
    host.create("sleep")
    host.send("request", "Controller.Invoke", invocation("sleep"))
    assert [host.do("close", 20_000).number for _ in range(2)] == [OK, OK]
    late = host.send("request", "Controller.Invoke", invocation("sleep"))
    assert (late.number, late.body["error"]["code"]) == (ERR, "ERR_CONTROLLER_HOST_EXITED")
    assert [(event.name, event.id) for event in host.events] == [("release", 7)]


def test_carrier_instances_of_one_library_are_apart(launch):
    host = launch()
    first, second = host.start(), host.start()
    host.create("echo")
    host.do("use", first)
    assert host.send("request", "Controller.Invoke", invocation("echo")).number == ERR
    host.do("close", 20_000)
    assert host.start() not in (first, second)
    host.do("use", second)
    assert host.invoke("echo") == b'{"ok":{"result":{}}}'
