import socket
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from asgi_service.server import Server

import telo_abi as telo
from telo_abi.testing import Kernel

EFFECTS = ["serving HTTP", "bound the port", "started uvicorn"]


@telo.controller
class Stuck:
    def invoke(self, inputs, ctx):
        if ctx.token.wait(30):
            ctx.log.info("the handler was cancelled")


def prices(kernel):
    return kernel.stub(lambda inputs: {"price": 2.5} if inputs["item"] == "thé" else {})


def get(server, path, **headers):
    url = f"http://127.0.0.1:{server.status['port']}{path}"
    return httpx.get(url, headers=headers, timeout=30, trust_env=False, verify=False)


def listening(server):
    with socket.socket() as probe:
        probe.settimeout(30)
        return probe.connect_ex(("127.0.0.1", server.status["port"])) == 0


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_it_holds_the_application_and_reports_its_port(kernel):
    with Kernel(kernel.carrier, source=Path(__file__).parents[1]) as project:
        with project.start("Server", port=0, handler=prices(project)) as server:
            assert project.holds == ["serving HTTP"]
            assert get(server, "/health").text == "ok"
        assert project.reverted == EFFECTS[::-1]
        assert not listening(server)
        project.assert_clean()


def test_a_request_is_dispatched_to_the_handler(kernel):
    handler = prices(kernel)
    with kernel.start(Server, port=0, handler=handler) as server:
        assert get(server, "/prices/thé").json() == {"item": "thé", "price": 2.5}
        assert get(server, "/prices/gold").status_code == 404
    assert handler.calls == [{"item": "thé"}, {"item": "gold"}]


def test_each_request_has_a_span_that_continues_its_trace(kernel):
    trace = "ab" * 16
    with kernel.start(Server, port=0, handler=prices(kernel)) as server:
        get(server, "/prices/thé", traceparent=f"00-{trace}-{'cd' * 8}-01")
        get(server, "/health")
    kernel.assert_clean()
    first, second = kernel.spans
    assert first == {
        "label": "GET",
        "traceId": trace,
        "outcome": "ok",
        "attributes": {"url.path": "/prices/thé", "http.response.status_code": 200},
    }
    assert second["traceId"] != trace


def test_a_failing_handler_fails_one_request(kernel):
    def closed(inputs):
        raise telo.Error("ERR_CLOSED", "the market is closed")

    with kernel.start(Server, port=0, handler=kernel.stub(closed)) as server:
        assert get(server, "/prices/thé").status_code == 500
        assert get(server, "/health").status_code == 200
    kernel.assert_clean()
    assert [span["outcome"] for span in kernel.spans] == ["rejected", "ok"]


def test_the_deadline_answers_504_and_cancels_the_handler(kernel):
    with kernel.start(Server, port=0, handler=kernel.start(Stuck), timeoutSeconds=0.5) as server:
        assert get(server, "/prices/thé").status_code == 504
        eventually(lambda: "the handler was cancelled" in [log["message"] for log in kernel.logs])
    kernel.assert_clean()


def test_stopping_refuses_new_requests_and_finishes_those_in_flight(kernel):
    reached, answer = threading.Event(), Future()
    handler = kernel.stub(lambda inputs: reached.set() or answer)
    server = kernel.start(Server, port=0, handler=handler, drainSeconds=25)
    with ThreadPoolExecutor() as pool:
        request = pool.submit(get, server, "/prices/thé")
        assert reached.wait(30)
        stopping = pool.submit(server.stop)
        eventually(lambda: not listening(server))
        assert not stopping.done()
        assert kernel.holds == ["serving HTTP"]
        answer.set_result({"price": 3})
        assert request.result(30).json()["price"] == 3
        stopping.result(30)
    kernel.assert_clean()


def test_a_request_that_outlasts_the_drain_is_cancelled(kernel):
    reached = threading.Event()
    handler = kernel.stub(lambda inputs: reached.set() or Future())
    server = kernel.start(Server, port=0, handler=handler, drainSeconds=0)
    with ThreadPoolExecutor() as pool:
        request = pool.submit(get, server, "/prices/thé")
        assert reached.wait(30)
        server.stop()
        assert request.result(30).is_server_error
    kernel.assert_clean()
    assert [span["outcome"] for span in kernel.spans] == ["cancelled"]


def test_a_busy_port_fails_that_resource_alone(kernel):
    with kernel.start(Server, port=0, handler=prices(kernel)) as first:
        with pytest.raises(telo.Error, match="in use") as raised:
            kernel.start(Server, port=first.status["port"], handler=prices(kernel))
        assert raised.value.code == "ERR_CANNOT_LISTEN"
        assert kernel.holds == ["serving HTTP"]
        assert get(first, "/prices/thé").status_code == 200
    kernel.assert_clean()


@pytest.mark.parametrize("effect", [1, 2, 3])
def test_a_start_that_fails_undoes_what_it_had_done(kernel, effect):
    kernel.fail_at_effect = effect
    with pytest.raises(telo.Error, match=EFFECTS[effect - 1]):
        kernel.start(Server, port=0, handler=prices(kernel))
    assert kernel.reverted == EFFECTS[: effect - 1][::-1]
    kernel.assert_clean()
