"""How the application ends when it is told to, and when Python dies or hangs."""

import json
import os
import signal
import socket

import pytest

from tests.bridge.real.support import Server
from tests.bridge.support import is_running
from tests.polling import until
from tests.running import run

CLOSING = {"content-type": "application/json", "connection": "close"}
# Holds back the thread that learns of the stop until the teardown has begun, as a busy machine may.
LATE_NEWS = """
import types, telo_abi.carriers.status as status
status.time = types.SimpleNamespace(monotonic=lambda: time.sleep(1) or time.monotonic())
"""


def begin(server, op, resource="work", **more):
    body = json.dumps({"op": op, **more})
    connection = server.send(f"/api/{resource}", body, headers=CLOSING)
    server.node.wait_for(f"began {op}")
    return connection


def python_of(server):
    return server.post("/api/work", {"op": "pid"})[1]["value"]


def ending(server):
    """The exit status, and what was printed on the way."""
    return server.node.process.wait(30), "\n".join(server.node.rest())


def test_a_crash_fails_the_calls_in_flight_and_then_the_application(project):
    server = project.start()
    waiting, mounted = begin(server, "sleep"), server.send("/web/sleep")
    server.node.wait_for("began sleep")
    for connection in (begin(server, "crash"), waiting):
        assert json.load(connection.getresponse())["error"]["code"] == "ERR_CONTROLLER_HOST_EXITED"
    assert mounted.getresponse().status == 503
    status, said = ending(server)
    assert status == 1 and "killed by SIGSEGV" in said and 'shop.py", line' in said


def test_a_signal_to_both_processes_drains_calls_and_mounted_requests(project):
    server = project.start()
    python = python_of(server)
    calls = [begin(server, "sleep", seconds=1.5) for _ in range(5)]
    mounted = server.send("/web/sleep/5.5")
    server.node.wait_for("began sleep")
    for pid in (python, server.node.process.pid):
        os.kill(pid, signal.SIGTERM)
    assert [json.load(each.getresponse()) for each in calls] == [{"value": "old"}] * 5
    assert mounted.getresponse().read() == b"old"
    status, said = ending(server)
    assert status == 0 and "undone old" in said


def test_a_services_requests_have_as_long_as_other_calls(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    text = project.manifest.read_text().replace("targets:\n", "targets:\n  - !ref site\n")
    site = f"---\n{{kind: Py.Site, metadata: {{name: site}}, port: {port}}}\n"
    project.manifest.write_text(text + site)
    project.edit("\nWORD =", f"{LATE_NEWS}WORD =")
    server = project.start(SITE_PORT=str(port))
    request = Server(server.node, port).send("/sleep/5.5")
    server.node.wait_for("began sleep")
    server.node.process.terminate()
    assert request.getresponse().read() == b"old"
    assert ending(server)[0] == 0


def test_a_signal_to_python_alone_stops_the_application_in_order(project):
    server = project.start()
    os.kill(python_of(server), signal.SIGTERM)
    status, said = ending(server)
    assert status == 1 and "got a signal" in said and "undone old" in said


def test_what_outlasts_the_drain_is_cancelled_and_named(project):
    server = project.start(TELO_PY_STOP_SECONDS="0.3")
    call, mounted = begin(server, "sleep"), server.send("/web/sleep?token=hunter2")
    server.node.wait_for("began sleep")
    server.node.process.terminate()
    assert call.getresponse().status in (499, 500) and mounted.getresponse().status == 503
    status, said = ending(server)
    assert "into the stop: work, web" in said and "cut short POST /web/sleep" in said
    assert status == 0 and "undone old" in said and "hunter2" not in said, said


def test_a_handler_that_holds_the_gil_cannot_put_off_the_stop(project):
    server = project.start(TELO_PY_STOP_SECONDS="0.1")
    python, call = python_of(server), begin(server, "hold")
    server.node.process.terminate()
    assert "held its GIL" in json.load(call.getresponse())["error"]["message"]
    status, said = ending(server)
    assert status == 1 and 'shop.py", line' in said and not is_running(python)


@pytest.mark.parametrize("op, why", [("hold", "held its GIL"), ("block", "blocked its event loop")])
def test_a_process_that_stays_stuck_after_a_timeout_is_killed(project, op, why):
    server = project.start(TELO_PY_STOP_SECONDS="0.1")
    python, call = python_of(server), begin(server, op, "timed")
    assert json.load(call.getresponse())["error"]["code"] == "ERR_CONTROLLER_TIMEOUT"
    status, said = ending(server)
    assert status == 1 and why in said and 'shop.py", line' in said
    until(lambda: not is_running(python))


@pytest.mark.parametrize("setting", ["30s", "0", "1e12"])
def test_a_bad_time_to_stop_fails_the_start(project, setting):
    command, env = project.command(TELO_PY_STOP_SECONDS=setting)
    done = run(*command, env=env, cwd=project.folder, status=1)
    assert f'TELO_PY_STOP_SECONDS is "{setting}"' in done.stdout + done.stderr
