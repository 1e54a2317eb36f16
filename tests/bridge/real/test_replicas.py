"""Replicas of a sealed bundle, behind the real Http.Server."""

import json

import pytest

from tests.bridge.real.support import serving, telo_py, use_local_modules

SOURCE = """
import ctypes, os, pathlib
import telo_abi as telo

@telo.controller(replicas=1, concurrency=1)
class Fragile:
    def init(self, ctx):
        if pathlib.Path("broken").exists():
            raise telo.Error("ERR_NO_MODEL", "the model is missing")
        ctx.sync.defer(lambda: print("undone", flush=True))

    def invoke(self, inputs):
        if inputs["crash"]:
            ctypes.string_at(0)
        return {"pid": os.getpid()}

async def application(scope, receive, send):
    if scope["type"] == "http":
        if scope["path"].endswith("crash"):
            ctypes.string_at(0)
        await send({"type": "http.response.start", "status": 200, "headers": []})
        while (message := await receive())["more_body"]:
            await send({**message, "type": "http.response.body"})
        await send({**message, "type": "http.response.body"})

Echo = telo.asgi(application, replicas=2)
"""
LIBRARY = """
kind: Telo.Library
metadata: {name: Replicated, version: 0.1.0}
exports: {kinds: [Fragile, Echo]}
---
kind: Telo.Definition
metadata: {name: Fragile}
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Fragile"]
schema: {type: object}
---
kind: Telo.Definition
metadata: {name: Echo}
capability: Telo.Mount
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Echo"]
schema: {type: object}
"""
APPLICATION = """
kind: Telo.Application
metadata: {name: App, version: 0.1.0}
imports:
  Py: ./
  Http: oci://ghcr.io/telorun/http-server@0.26.0
ports: {http: {env: PORT, protocol: tcp}}
targets: [!ref server]
---
{kind: Py.Fragile, metadata: {name: fragile}}
---
{kind: Py.Echo, metadata: {name: echo}}
---
kind: Http.Server
metadata: {name: server}
host: 127.0.0.1
port: !cel ports.http
mounts: [{path: /api, mount: !ref api}, {path: /echo, mount: !ref echo}]
---
kind: Http.Api
metadata: {name: api}
routes:
  - request: {method: POST, path: /fragile, schema: {body: {type: object}}}
    handler: !ref fragile
    inputs: {crash: !cel request.body.crash}
    returns: [{status: 200, content: {application/json: {body: !cel result}}}]
"""


@pytest.fixture(scope="module")
def application(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicated")
    for name, text in {"fragile.py": SOURCE, "telo.yaml": LIBRARY, "app.yaml": APPLICATION}.items():
        (folder / name).write_text(text)
    telo_py("bundle", "fragile.py", "-o", "bundle", cwd=folder)
    return use_local_modules(folder / "app.yaml")


def test_a_segfault_costs_one_request(application):
    with serving(application) as server:
        status, before = server.post("/api/fragile", {"crash": False})
        assert (status, server.post("/api/fragile", {"crash": True})[0]) == (200, 500)
        status, after = server.post("/api/fragile", {"crash": False})
        assert status == 200 and after != before
        server.node.wait_for("SIGSEGV")

        assert server.send("/echo/crash", b"").getresponse().status >= 500
        body = json.dumps(list(range(100_000))).encode()
        assert server.send("/echo/back", body).getresponse().read() == body
    server.node.wait_for("undone")


def test_a_resource_that_cannot_start_again_stops_the_application(application):
    with serving(application) as server:
        (broken := application.with_name("broken")).touch()
        server.post("/api/fragile", {"crash": True})
        server.node.wait_for("no replica left")
        assert server.node.process.wait(60) == 1
        broken.unlink()
