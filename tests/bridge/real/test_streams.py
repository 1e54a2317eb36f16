"""Streams of values, and the limits on streams, behind the real Http.Server."""

import json
import shutil
from http.client import IncompleteRead
from pathlib import Path

import pytest

from telo_abi.tools.bundle.editable import write_editable
from tests.bridge.real.support import serving, use_local_modules
from tests.polling import until

OCTETS = {"content-type": "application/octet-stream"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams") / "project"
    shutil.copytree(Path(__file__).with_name("streams"), folder)
    write_editable(folder / "controllers.py", folder / "bundle")
    use_local_modules(folder / "telo.yaml")
    with serving(use_local_modules(folder / "app.yaml"), SHORT_LIMITS="1") as server:
        yield server


def state(server, **orders):
    status, answer = server.post("/control", orders)
    assert status == 200, answer
    return answer


def convert(server, accept, count):
    body = "".join(f"{n},ñ{n}\n" for n in range(count)).encode()
    return server.send("/convert", body, headers={**OCTETS, "accept": accept}).getresponse().read()


def test_python_is_a_decoder_and_an_encoder(server):
    lines = convert(server, "text/plain", 5000).decode().splitlines()
    assert lines == [f"{n}=ñ{n}" for n in range(5000)]


def test_a_standard_encoder_takes_pythons_records(server):
    lines = convert(server, "application/x-ndjson", 2).splitlines()
    assert list(map(json.loads, lines)) == [{"rowId": n, "name": f"ñ{n}"} for n in range(2)]


def test_a_stream_that_the_manifest_never_reads_gives_its_place_up(server):
    for _ in range(2):
        assert server.send("/unread").getresponse().status == 200
    server.node.wait_for("nobody read it for 0.3 s")


def test_a_client_that_stops_reading_gives_its_place_up_and_sees_no_clean_end(server):
    connection = server.send("/download")
    stalled = connection.getresponse()
    assert stalled.read(1000) == bytes(1000)
    assert server.send("/unread").getresponse().status == 200
    server.node.wait_for("nobody read it for 1 s")
    with pytest.raises((ConnectionError, IncompleteRead)):
        stalled.read()


def test_stalled_uploads_take_few_threads_and_starve_nobody(server):
    before = state(server)
    uploads = [
        server.send("/length", b"first", headers={**OCTETS, "content-length": "9"})
        for _ in range(300)
    ]
    until(lambda: state(server)["calls"] >= before["calls"] + 300)
    for size in (4, 3 << 20):
        answer = server.send("/length", bytes(size), headers=OCTETS).getresponse()
        assert json.load(answer) == {"length": size}
    assert state(server)["threads"] < before["threads"] + 80
    for upload in uploads:
        upload.send(b"last")
    assert [json.load(upload.getresponse()) for upload in uploads] == [{"length": 9}] * 300


def test_waiting_inputs_are_bounded(server):
    body, before = {"text": "x" * 900_000}, state(server)["calls"]
    calls = [server.send("/busy", body) for _ in range(5)]
    until(lambda: state(server)["calls"] == before + 5)
    status, refusal = server.post("/busy", body)
    assert status >= 500 and "ERR_CONTROLLER_LIMIT" in json.dumps(refusal)
    state(server, release=True)
    assert [call.getresponse().status for call in calls] == [200] * 5
