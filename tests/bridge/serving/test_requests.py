"""What one running application does with each kind of request."""

import json
import os
import socket
import sys
from contextlib import suppress

import pytest

from tests.polling import until
from tests.running import run


@pytest.fixture(scope="module")
def server(shared_project):
    return shared_project.start()


def raw(server, method, path):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(
            f"{method} {path} HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n".encode()
        )
        return connection.makefile("rb").read()


def test_a_panic_gives_the_client_only_a_reference_to_the_log(server):
    status, answer = server.post("/api/work", {"op": "panic"})
    assert status == 500 and "ValueError" in str(answer) and "hunter2" not in str(answer)
    logged = server.node.wait_for(answer["error"]["data"]["reference"])
    assert "hunter2" in logged and "in do" in logged


def test_a_call_has_a_trace_id_that_its_log_and_its_dispatches_share(server):
    outer, inner = server.post("/api/work", {"op": "trace"})[1]["value"]
    assert outer == inner == json.loads(server.node.wait_for("tracing"))["attributes"]["trace_id"]
    assert len(outer) == 32 and outer not in str(server.post("/api/work", {"op": "trace"}))
    inbound = {"traceparent": f"00-{'b' * 32}-{'c' * 16}-01"}
    assert server.send("/web/trace", headers=inbound).getresponse().read() == b"b" * 32


@pytest.mark.parametrize("method", ["GET", "HEAD"])
@pytest.mark.parametrize("body", ["whole", "pieces"])
@pytest.mark.parametrize("name", ["café".encode(), b"caf\xe9", "a\u010d\u010aevil: 1".encode()])
def test_a_headers_bytes_arrive_as_they_were_given(server, method, body, name):
    value = b"attachment; filename=" + name
    lines = raw(server, method, f"/web/{body}/{value.hex()}").split(b"\r\n")
    assert b"content-disposition: " + value in lines and b"content-length: 2" in lines


def test_a_header_with_a_line_break_is_refused(server):
    answer = raw(server, "GET", "/web/whole/" + b"a\r\nevil: 1".hex())
    assert answer.startswith(b"HTTP/1.1 500") and b"evil" not in answer


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    "mount, size, status",
    [("web", 5, 200), ("web", 2**20, 200), ("web", 2**20 + 1, 413), ("narrow", 2**21, 200)],
)
def test_a_body_is_held_to_the_servers_limit_or_the_mounts(server, chunked, mount, size, status):
    response = server.send(f"/{mount}/size", iter([b"x" * size]) if chunked else b"x" * size)
    response = response.getresponse()
    assert (response.status, response.read()) == (status, b"%d" % size if status == 200 else b"")
    if chunked and status == 413:
        server.node.wait_for("http.disconnect")


def test_a_mount_with_no_room_answers_503(server):
    waiting = server.send("/narrow/sleep")
    server.node.wait_for("began sleep")
    assert server.send("/narrow/word").getresponse().status == 503
    waiting.close()
    until(lambda: server.send("/narrow/word").getresponse().status == 200)


def test_stalled_uploads_take_no_threads_and_hold_up_nothing(server):
    pid = server.post("/api/work", {"op": "pid"})[1]["value"]
    stalled = [server.send("/web/size", headers={"content-length": "9"}) for _ in range(100)]
    assert server.send("/web/word").getresponse().read() == b"old"
    assert (
        len(run("ps", "-M" if sys.platform == "darwin" else "-L", "-p", pid).stdout.splitlines())
        < 30
    )
    for connection in stalled:
        connection.send(b"123456789")
        assert connection.getresponse().read() == b"9"


@pytest.mark.parametrize("op", ["hold", "block"])
def test_a_timeout_holds_though_python_is_stuck(server, op, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")

    def times_out_while_stuck():
        status, answer = server.post("/api/timed", {"op": op, "fifo": str(fifo)})
        assert (status, answer["error"]["code"]) == (500, "ERR_CONTROLLER_TIMEOUT")
        # This opens only if the handler is there, and frees it. It may not have started in time.
        with suppress(OSError):
            os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))
            return True

    until(times_out_while_stuck)
    assert server.post("/api/work", {"op": "word"}) == (200, {"value": "old"})
