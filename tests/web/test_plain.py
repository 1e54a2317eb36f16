"""Applications with no framework, mistakes, and what is left alone."""

import sys

import pytest

import telo_abi as telo
from telo_abi.testing import Kernel
from tests.running import run
from tests.web.clients import said, served

SOURCE = """
import telo_abi as telo

def saying(word):
    async def app(scope, receive, send):
        assert scope["type"] == "http"
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": word})
    return app

Web = telo.asgi(saying(b"web"))
Admin = telo.asgi(saying(b"admin"))
"""
GET = {"method": "GET", "url": "/"}


@pytest.fixture
def kernel():
    with Kernel() as made:
        yield made
        made.assert_clean()


async def echo(scope, receive, send):
    assert scope["type"] == "http"
    if scope["path"] == "/silent":
        return
    await send({"type": "http.response.start", "status": 200})
    while (message := await receive())["more_body"]:
        await send({"type": "http.response.body", "body": message["body"], "more_body": True})
    await send({"type": "http.response.body"})


Echo = telo.asgi(echo)


@pytest.mark.parametrize("project", [False, True], ids=["file", "entry point"])
def test_it_is_found_under_the_name_that_it_is_given(tmp_path, project):
    (tmp_path / "site_apps.py").write_text(SOURCE)
    listed = 'Web = "site_apps:Web"\nAdmin = "site_apps:Admin"'
    (tmp_path / "pyproject.toml").write_text(f'[project.entry-points."telo.controllers"]\n{listed}')
    with Kernel(source=tmp_path if project else tmp_path / "site_apps.py") as kernel:
        for name in ("Web", "Admin"):
            assert kernel.start(name).invoke(GET)["body"].read() == name.lower().encode()


def test_the_request_is_still_read_after_the_response_has_begun(kernel):
    pieces = [bytes([number]) * 100_000 for number in range(50)]
    with kernel.start(Echo) as mount:
        answer = mount.invoke({"method": "PUT", "url": "/", "body": telo.Stream(pieces)})
        assert answer["body"].read() == b"".join(pieces)
    assert kernel.logs == []


def test_an_application_that_never_answers_gets_a_500(kernel):
    with kernel.start(Echo) as mount:
        answer = mount.invoke({"method": "GET", "url": "/silent"})
        assert (answer["status"], answer["body"].read()) == (500, b"Internal Server Error")
    assert said(kernel) == ["GET '/silent' got no response"]


@pytest.mark.parametrize(
    "config, why",
    [
        ({"host": "127.0.0.1"}, "needs a `port`"),
        ({"port": 65536}, "from 0 to 65535"),
        ({"port": "80"}, "/port"),
        ({"port": 0, "host": ""}, "`host` is empty"),
        ({"drainSeconds": -1}, "0 or more"),
    ],
)
def test_a_bad_configuration_is_named(kernel, config, why):
    with pytest.raises(telo.Error, match=why):
        kernel.start(Echo, **config)


@pytest.mark.parametrize(
    "inputs, why", [({}, "configure a `port`"), (GET | {"url": "/€"}, "Latin")]
)
def test_what_is_not_a_request_is_refused(kernel, inputs, why):
    with kernel.start(Echo) as mount, pytest.raises(telo.Error, match=why):
        mount.invoke(inputs)


@pytest.mark.parametrize("app", ["main:app", lambda: echo, lambda environ, start_response: []])
def test_what_is_not_an_application_is_refused(app):
    with pytest.raises(TypeError, match="is not an ASGI application"):
        telo.asgi(app)


def test_only_a_service_needs_uvicorn(kernel, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "telo_abi.web.server", raising=False)
    kernel.start(Echo).stop()
    with pytest.raises(telo.Error, match=r"telo-abi\[asgi\]"):
        kernel.start(Echo, port=0)


def test_it_loads_on_use_and_leaves_signals_and_logging_alone():
    script = """
import logging, signal, sys
import telo_abi as telo
assert not {"uvicorn", "telo_abi.web.controller"} & set(sys.modules)
from telo_abi.testing import Kernel

async def app(scope, receive, send): ...

def settings():
    loggers = map(logging.getLogger, ["uvicorn", "uvicorn.error", "uvicorn.access"])
    return (
        [signal.getsignal(number) for number in signal.valid_signals()],
        [(each.level, each.handlers[:], each.propagate) for each in loggers],
        logging.getLevelNamesMapping(),
    )

with Kernel() as kernel:
    before = settings()
    kernel.start(telo.asgi(app), port=0)
    assert settings() == before
    print("alike")
"""
    assert run(sys.executable, "-c", script).stdout == "alike\n"


async def whoami(scope, receive, send):
    assert scope["type"] == "http"
    await send({"type": "http.response.start", "status": 200})
    seen = f"{scope['scheme']} {scope['client'][0]} {scope['query_string'].decode()}"
    await send({"type": "http.response.body", "body": seen.encode()})


WhoAmI = telo.asgi(whoami)


@pytest.mark.parametrize(
    "config, seen", [({}, "http 127.0.0.1"), ({"trustedProxies": ["127.0.0.1"]}, "https 192.0.2.7")]
)
def test_a_service_trusts_no_proxy_unasked_and_logs_no_query(config, seen):
    forwarded = {"x-forwarded-for": "192.0.2.7", "x-forwarded-proto": "https"}
    with Kernel("framed") as kernel, served(kernel, WhoAmI, "service", **config) as client:
        assert client.get("/me?token=hunter2", headers=forwarded).text == f"{seen} token=hunter2"
    assert "GET /me " in str(said(kernel)) and "hunter2" not in str(kernel.logs)
