"""Django, and the parts of FastAPI that need further packages."""
# ruff: noqa: F811

import hashlib

import pytest
from fastapi import FastAPI, Form, UploadFile, WebSocket
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import telo_abi as telo
from tests.authoring.libraries.django_site import Site
from tests.polling import until
from tests.web.clients import PREFIX, said, served
from tests.web.conftest import kernel, shared_kernel  # noqa: F401

app = FastAPI()


@app.post("/upload")
async def upload(file: UploadFile, title: str = Form()):
    return [title, hashlib.sha256(await file.read()).hexdigest()]


@app.websocket("/shout")
async def shout(socket: WebSocket):
    await socket.accept()
    async for text in socket.iter_text():
        await socket.send_text({"hello": socket.scope["telo.ctx"].name}[text])


@app.websocket("/listen")
async def listen(socket: WebSocket):
    await socket.accept()
    try:
        await socket.receive_text()
    finally:
        await socket.scope["telo.ctx"].emit("left")


@app.websocket("/broken")
async def broken(socket: WebSocket):
    raise KeyError("before accept")


Api = telo.asgi(app)


@pytest.fixture(params=["service", "mount"])
def form(request):
    return request.param


@pytest.mark.parametrize("controller", [Site, Api], ids=["django", "fastapi"])
def test_a_multipart_upload(kernel, form, controller):
    data = bytes(range(256)) * 40_000
    with served(kernel, controller, form) as client:
        response = client.post("/upload", data={"title": "thé"}, files={"file": ("a.bin", data)})
    assert response.json() == ["thé", hashlib.sha256(data).hexdigest()]


def test_a_django_view_dispatches_logs_and_knows_its_prefix(kernel, form):
    backend = kernel.stub(lambda inputs: inputs["item"].upper())
    with served(kernel, Site, form, backend=backend) as client:
        upload = f"{PREFIX}/upload" if form == "mount" else "/upload"
        assert client.get("/stock/thé").json() == {"found": "THÉ", "upload": upload}
    assert "looking for thé" in said(kernel)
    assert [record for record in kernel.logs if record["severity"] > 9] == []


def test_djangos_events_stop_when_the_client_leaves(kernel, form):
    with served(kernel, Site, form) as client:
        with client.stream("GET", "/events") as response:
            assert next(response.iter_raw()) == b"data: first\n\n"
        until(lambda: "the events stopped" in said(kernel))


def test_a_failing_django_view_fails_one_request(kernel, form):
    with served(kernel, Site, form) as client:
        response = client.get("/broken")
        assert response.status_code == 500 and "secret" not in response.text
        assert client.get("/nowhere").status_code == 404


def test_a_websocket_is_told_of_a_failure_and_of_the_end(kernel):
    with kernel.start(Api, port=0) as web:
        url = f"ws://127.0.0.1:{web.status['port']}/shout"
        with connect(url, proxy=None) as failing, connect(url, proxy=None) as lasting:
            failing.send("what?")
            with pytest.raises(ConnectionClosed, match="1011"):
                failing.recv(30)
            lasting.send("hello")
            assert lasting.recv(30) == web.name
            web.stop()
            with pytest.raises(ConnectionClosed, match="1012"):
                lasting.recv(30)
    assert [each["error"]["type"] for each in kernel.logs if "error" in each] == ["KeyError"]


def test_a_websocket_that_leaves_is_no_error_and_a_crash_before_accept_is_a_500(kernel):
    with kernel.start(Api, port=0) as web:
        url = f"ws://127.0.0.1:{web.status['port']}"
        with connect(f"{url}/listen?token=hunter2", proxy=None):
            pass
        until(lambda: kernel.events)
        with pytest.raises(InvalidStatus, match="500"), connect(f"{url}/broken", proxy=None):
            pass
    assert [each["error"]["type"] for each in kernel.logs if "error" in each] == ["KeyError"]
    assert "hunter2" not in str(kernel.logs)
