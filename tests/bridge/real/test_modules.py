"""The template and every example pass `telo check`, and boot. Neither implies the other."""

import json
import re
import shutil

import pytest

from tests.bridge.real.support import serving, telo, telo_py, use_local_modules
from tests.compiling import ROOT

HEAD = "kind: Telo.Application\nmetadata: {name: App, version: 0.1.0}\nimports: {Py: ./}\n"
# What follows an application's head, and a file that it must write.
APPLICATIONS = {
    "sqlite": (
        """
targets:
  - {name: ask, invoke: !ref both, inputs: {}}
---
{kind: Py.Database, metadata: {name: db}, path: made.db}
---
{kind: Py.Query, metadata: {name: make}, database: !ref db, sql: "create table t (n)"}
---
{kind: Py.Query, metadata: {name: fill}, database: !ref db, sql: "insert into t values (1)"}
---
{kind: Py.Transaction, metadata: {name: both}, database: !ref db, steps: [!ref make, !ref fill]}
""",
        "made.db",
    ),
    "jsonl_sink": ("logging: {level: trace, sinks: [{kind: Py.File, path: log.jsonl}]}", None),
    "csv_to_parquet": ("---\n{kind: Py.Converter, metadata: {name: converter}}", None),
}


def bundled(name, tmp_path):
    folder = shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    telo_py("bundle", ".", "-o", "bundle", cwd=folder, timeout=600)
    assert "No issues" in telo("check", use_local_modules(folder / "telo.yaml")).stdout
    return folder


def test_every_example_is_tried():
    found = {path.parent.name for path in ROOT.glob("examples/*/telo.yaml")}
    assert found == {*APPLICATIONS, "http_api", "asgi_service", "embeddings"}


def test_a_new_project_greets_ada(tmp_path):
    project = tmp_path / "greeter"
    telo_py("new", project)
    telo_py("bundle", ".", "-o", "native/greeter", cwd=project)
    application = use_local_modules(project / "app.yaml")
    assert "No issues" in telo("check", project / "telo.yaml", application).stdout
    assert "Hello, Ada!" in telo("run", "app.yaml", cwd=project).stdout

    # The kernel has left its link in the bundle, which must not stop the next one.
    telo_py("bundle", ".", "-o", "native/greeter", "--editable", cwd=project)
    source = project / "src" / "greeter" / "__init__.py"
    source.write_text(source.read_text().replace("}!", "}?!"))
    assert "Hello, Ada?!" in telo("run", "app.yaml", cwd=project).stdout


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", APPLICATIONS)
def test_an_example_boots(name, tmp_path):
    folder = bundled(name, tmp_path)
    rest, made = APPLICATIONS[name]
    (folder / "app.yaml").write_text(HEAD + rest)
    telo("run", "app.yaml", cwd=folder, timeout=300)
    assert made is None or (folder / made).stat().st_size


def test_the_http_example_serves(tmp_path):
    with serving(use_local_modules(bundled("http_api", tmp_path) / "app.yaml")) as server:
        summary = {"count": 3, "mean": 3, "median": 2}
        assert server.post("/v1/summary", {"numbers": [1, 2, 6]}) == (200, summary)
        assert server.post("/v1/summary", {"numbers": []})[0] == 422


def test_the_retrieval_example_streams_its_answer(tmp_path):
    passages = {
        "cats": "Cats hunt at dusk. They sleep for 15 hours a day.",
        "rates": "Interest rates rose again. Bonds fell.",
        "tea": "Green tea steeps for two minutes.",
    }
    with serving(use_local_modules(bundled("embeddings", tmp_path) / "app.yaml")) as server:
        for id, text in passages.items():
            assert server.post("/v1/passages", {"id": id, "text": text}) == (200, {"ids": [id]})
        question = {"question": "How long does a kitten nap?"}
        response = server.send("/v1/questions", question).getresponse()
        assert response.getheader("content-type").startswith("text/event-stream")
        events = re.findall(r"(?m)^data: (.*)", response.read().decode())
    assert {json.loads(each)["text"] for each in events} == set(
        re.split(r"(?<=\.) ", passages["cats"])
    )


def test_the_asgi_example_serves(tmp_path):
    folder = bundled("asgi_service", tmp_path)
    (folder / "app.yaml").write_text(
        """kind: Telo.Application
metadata: {name: App, version: 0.1.0}
imports:
  Py: ./
  Run: oci://ghcr.io/telorun/run@0.24.2
  Console: oci://ghcr.io/telorun/console@0.17.3
ports: {http: {env: PORT, protocol: tcp}}
targets:
  - !ref server
  - {invoke: !ref Console.writeLine, inputs: {output: ready}}
---
{kind: Run.Value, metadata: {name: quote}, value: {price: 2.5}}
---
kind: Py.Server
metadata: {name: server}
host: 127.0.0.1
port: !cel ports.http
handler: !ref quote
"""
    )
    with serving(use_local_modules(folder / "app.yaml"), ready="ready") as server:
        response = server.send("/prices/tea", method="GET").getresponse()
        assert response.read() == b'{"item":"tea","price":2.5}'
