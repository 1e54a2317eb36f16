import time
from pathlib import Path

import httpx
from asgi_service import Server

import telo_abi as telo
from telo_abi.testing import Kernel


@telo.controller
class Stuck:
    def invoke(self, inputs, ctx):
        if ctx.token.wait(30):
            ctx.log.info("the handler was cancelled")


def prices(kernel):
    return kernel.stub(lambda inputs: {"price": 2.5} if inputs["item"] == "thé" else {})


def get(server, path):
    url = f"http://127.0.0.1:{server.status['port']}{path}"
    return httpx.get(url, timeout=30, trust_env=False, verify=False)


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
        project.assert_clean()


def test_a_request_is_dispatched_to_the_handler(kernel):
    handler = prices(kernel)
    with kernel.start(Server, port=0, handler=handler) as server:
        assert get(server, "/prices/thé").json() == {"item": "thé", "price": 2.5}
        assert get(server, "/prices/gold").status_code == 404
    assert handler.calls == [{"item": "thé"}, {"item": "gold"}]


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
