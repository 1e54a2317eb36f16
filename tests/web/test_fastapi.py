"""What holds whether an application listens on a port or is mounted, and then what differs."""

import hashlib
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import httpx
import pytest
from fastapi import FastAPI
from opentelemetry import propagate

import telo_abi as telo
from tests.polling import until
from tests.web.clients import PREFIX, said, served
from tests.web.shop import Shop


@pytest.fixture(params=["service", "mount"])
def form(request):
    return request.param


def stuck(kernel):
    backend = kernel.stub(lambda inputs: backend.reached.set() or backend.answer)
    backend.reached, backend.answer = threading.Event(), Future()
    return backend


def listening(resource):
    with socket.socket() as probe:
        probe.settimeout(30)
        return probe.connect_ex(("127.0.0.1", resource.status["port"])) == 0


def test_requests_reach_the_application_and_its_resource(kernel, form):
    with served(kernel, Shop, form, backend=kernel.stub(lambda inputs: "stock")) as client:
        response = client.get("/where/thé ?q=a%26b")
        user = f"{PREFIX}/user" if form == "mount" else "/user"
        assert response.json() == ["thé ", "a&b", user, "open", "127.0.0.1"]
        assert dict(response.cookies) == {"a": "1", "b": "2"}
        assert client.get("/ask").json() == client.get("/ask-in-thread").json()[1] == "stock"
        assert [client.get("/user").json()[0] for _ in range(2)] == [None, None]
        assert client.get("/nowhere").status_code == 404


def test_def_handlers_reuse_their_threads(kernel):
    with served(kernel, Shop, "service") as client:
        assert max(client.get("/thread").json() for _ in range(10)) > 1


def test_an_upload_is_read_as_it_arrives(kernel, form):
    piece = bytes(range(256)) * 8192

    def pieces():
        yield piece
        until(lambda: "read a piece" in said(kernel))
        yield piece

    with served(kernel, Shop, form) as client:
        digest = client.post("/upload", content=pieces()).json()
    assert digest == hashlib.sha256(piece * 2).hexdigest()


def test_an_upload_that_is_cut_off_does_not_read_as_whole(kernel, form):
    def pieces():
        yield b"half"
        until(lambda: "read a piece" in said(kernel))
        raise ConnectionResetError

    with served(kernel, Shop, form) as client:
        with pytest.raises((httpx.TransportError, OSError, telo.Error)):
            client.post("/upload", content=pieces())
        until(lambda: "the upload was cut off" in said(kernel))


def test_events_arrive_one_by_one_and_stop_when_the_client_leaves(kernel, form):
    with served(kernel, Shop, form) as client:
        with client.stream("GET", "/events") as response:
            assert next(response.iter_raw()) == b"data: first\n\n"
        until(lambda: "the events stopped" in said(kernel))
    assert [record for record in kernel.logs if record["severity"] > 9] == []


def test_a_failure_is_logged_and_tells_the_client_nothing(kernel, form):
    with served(kernel, Shop, form) as client:
        for path in ("/broken", "/broken?exit=1"):
            response = client.get(path)
            assert (response.status_code, response.text) == (500, "Internal Server Error")
        with pytest.raises(httpx.TransportError):
            client.get("/events?fail=1")
        assert client.get("/user").status_code == 200
    errors = [record["error"] for record in kernel.logs if "error" in record]
    # A client has its answer before the failure is logged, so the records come in any order.
    failures = {(error["type"], "in produce" in error["stack"]) for error in errors}
    assert failures >= {("KeyError", False), ("SystemExit", False), ("KeyError", True)}


def test_a_background_task_outlives_its_response_but_not_the_lifespan(kernel, form):
    backend = stuck(kernel)
    with served(kernel, Shop, form, backend=backend, drainSeconds=25) as client:
        assert client.post("/later").status_code == 202
        assert backend.reached.wait(30)
        threading.Timer(0.2, backend.answer.set_result, ["stock"]).start()
    assert said(kernel).index("the background task got stock") < said(kernel).index("shut down")


def test_what_outlasts_the_drain_is_named_and_cancelled_before_the_shutdown(kernel, form):
    backend = stuck(kernel)
    with served(kernel, Shop, form, backend=backend, drainSeconds=0) as client:
        client.post("/later")
        assert backend.reached.wait(30)
    backend.answer.set_result(None)
    warning, last = [each for each in said(kernel) if "outlasted" in each or each == "shut down"]
    assert "/later" in warning and last == "shut down"


@pytest.mark.parametrize("when, why", [("startup", "the database is down"), ("exit", "SystemExit")])
def test_a_failing_startup_fails_the_resource(kernel, form, when, why):
    with pytest.raises(telo.Error, match=why) as raised, served(kernel, Shop, form, failAt=when):
        pass
    assert raised.value.code == "ERR_LIFESPAN_FAILED"
    assert "Traceback" not in raised.value.message
    assert "in lifespan" in str(kernel.logs)


def test_a_failing_shutdown_is_reported(kernel):
    resource = kernel.start(Shop, failAt="shutdown")
    with pytest.raises(telo.Error, match="shutdown failed: ConnectionError: the database is down"):
        resource.stop()


def test_a_service_holds_the_application_and_traces_each_request(kernel):
    trace = "ab" * 16
    with served(kernel, Shop, "service", backend=kernel.stub(lambda inputs: 1)) as client:
        assert kernel.holds == ["serving HTTP"]
        assert client.resource.status["host"] == "127.0.0.1"
        headers = {"traceparent": f"00-{trace}-{'cd' * 8}-01"}
        assert client.get("/ask-in-thread", headers=headers).json()[0] == trace
        assert client.get("/ask-in-thread").json()[0] not in (trace, None)
    assert kernel.reverted == ["accepting requests", "started the application", "serving HTTP"]
    assert not listening(client.resource)
    attributes = {"url.path": "/ask-in-thread", "http.response.status_code": 200}
    assert (kernel.spans[0]["label"], kernel.spans[0]["attributes"]) == ("GET", attributes)


@pytest.mark.parametrize("drain, status", [(25, 200), (0, 503)])
def test_a_service_stops_listening_and_then_drains(kernel, drain, status):
    backend = stuck(kernel)
    serving = served(kernel, Shop, "service", backend=backend, drainSeconds=drain)
    with serving as client, ThreadPoolExecutor() as pool:
        request = pool.submit(client.get, "/ask")
        assert backend.reached.wait(30)
        stopping = pool.submit(client.resource.stop)
        until(lambda: not listening(client.resource))
        if drain:
            assert "shut down" not in said(kernel)
            backend.answer.set_result("stock")
        assert request.result(30).status_code == status
        stopping.result(30)


def test_a_busy_port_fails_that_resource_alone(kernel):
    with served(kernel, Shop, "service") as client:
        with pytest.raises(telo.Error, match=r"ERR_CANNOT_LISTEN.*in use"):
            kernel.start(Shop, port=client.resource.status["port"])
        assert said(kernel).count("shut down") == 1
        assert client.get("/user").status_code == 200


def test_a_cancelled_invocation_reaches_a_mount_as_a_disconnect(kernel):
    with kernel.start(Shop) as mount:
        call = mount.begin({"method": "GET", "url": "/poll"})
        until(lambda: "polling" in said(kernel))
        call.cancel("client-disconnect")
        with pytest.raises(telo.Error, match="ERR_INVOKE_CANCELLED"):
            call.result()
        until(lambda: "the client left" in said(kernel))


app = FastAPI()
app.get("/hello")(lambda: "world")
Web = telo.asgi(app)


def test_an_application_needs_no_factory(kernel):
    with served(kernel, Web, "service", host="127.0.0.1") as client:
        assert client.get("/hello").json() == "world"


@telo.controller
def traced(inputs, ctx):
    headers = {}
    propagate.inject(headers)
    return [ctx.trace_id, headers.get("traceparent")]


def test_an_outgoing_request_carries_the_kernels_trace(kernel):
    with kernel.start(traced) as resource:
        trace, header = resource.invoke()
    assert header == f"00-{trace}-{trace[16:]}-01"
