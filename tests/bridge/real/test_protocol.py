"""The protocol under the real kernel, mostly through one HTTP server."""

import hashlib
import http.client
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from telo_abi.tools.bundle.standalone import write_standalone
from tests.bridge.controllers import MEBIBYTE
from tests.bridge.real.support import serving, telo, use_local_modules
from tests.bridge.support import CONTROLLERS, is_running
from tests.polling import until
from tests.running import run

INCOMPATIBLE = "ERR_CONTROLLER_HOST_INCOMPATIBLE"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """As publishing leaves it: moved, and with no exec bits."""
    made = tmp_path_factory.mktemp("made") / "bundle"
    write_standalone(CONTROLLERS, made, "telo-6", None)
    folder = shutil.copytree(Path(__file__).with_name("project"), made.with_name("project"))
    for path in made.rename(folder / "library" / "bundle").rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    for manifest in folder.glob("*.yaml"):
        use_local_modules(manifest)
    return folder


@pytest.fixture(scope="module")
def server(project):
    with serving(project / "server.yaml", SECRET="s3cret", VISIBLE="yes") as server:
        yield server


def noted(server, text):
    return until(lambda: text in server.probe("state")["notes"])


def test_the_manifests_pass_the_check(project):
    assert "No issues" in telo("check", *project.glob("*.yaml")).stdout


def test_a_route_reaches_python_and_back(server):
    body = {"text": "é😀", "list": [1.5, None, {"$telo": True}]}
    assert server.post("/api/echo", body) == (200, body)
    assert server.probe("config")["count"] == "3"


def test_the_id_of_a_channel_is_only_text(server):
    # One of the two waits for the other, with its stream not yet in any handler's hands.
    uploads = [server.connect(), server.connect()]
    for upload in uploads:
        upload.putrequest("POST", "/api/upload")
        upload.putheader("content-type", "application/octet-stream")
        upload.putheader("content-length", "7")
        upload.endheaders(b"pri")
    noted(server, "upload arrived")
    for text in (f"js:{number}" for number in range(40)):
        assert server.post("/api/read", {"text": text}) == (200, {"text": text})
    for upload in uploads:
        upload.send(b"vate")
    assert [json.load(each.getresponse()) for each in uploads] == [{"text": "private"}] * 2


def test_a_duration_and_a_uint_show_in_a_body(server):
    values = server.probe("values")
    assert (values["for"], values["uint"]) == ("-1.5s", 2**64 - 1)


def test_a_lone_surrogate_is_an_invalid_input(server):
    answer = server.post("/api/probe", {"op": "state", "name": "\ud800"})
    assert answer == (400, {"path": "/sent/name"})


def test_a_text_stream_keeps_its_empty_chunks(server):
    words = ["", "a", "", "é", ""]
    lines = server.send("/api/words", {"words": words}).getresponse().read().splitlines()
    assert list(map(json.loads, lines)) == words


def test_a_coded_error_matches_catches(server):
    assert server.post("/api/probe", {"op": "refuse"}) == (404, {"caught": "nobody to greet"})


def test_a_traceback_is_logged_and_never_served(server):
    status, answer = server.post("/api/probe", {"op": "panic"})
    assert status == 500 and "ERR_CONTROLLER_PANIC" in str(answer)
    assert "Traceback" not in str(answer) and "cannot use" not in str(answer)
    logged = server.node.wait_for(answer["error"]["data"]["reference"])
    assert "in _panic" in logged and "cannot use" in logged


def test_a_client_that_disconnects_cancels_the_handler(server):
    connection = server.send("/api/probe", {"op": "wait"})
    noted(server, "waiting")
    connection.close()
    noted(server, "cancelled: client-disconnect")


def test_python_calls_javascript_through_a_reference(server):
    assert server.probe("dispatch", inputs={"n": 1}) == {"n": 1, "by": "node"}
    refused = server.probe("dispatch", inputs={"fail": True})
    assert refused == ["ERR_JS", "JavaScript says no", {"n": 1}]
    assert server.probe("by_name", kind="Py.Echo", name="echo") == {"n": 1}
    assert server.probe("reference") == ["neighbour", ["invoke"], None]
    assert server.probe("give_up") == "timed out"


def test_real_expressions_see_pythons_types(server):
    assert server.probe("expand_values") == {
        "int": 2**63 - 2,
        "uint": str(2**64 - 2),
        "bytes": 2,
        "later": "623",
        "seconds": True,
        "map": "one",
    }
    assert server.probe("price") == 43


def test_zones_spans_schemas_and_effects(server):
    assert server.probe("zone") == [[{"atomic": "it is a test"}], ["Tested.Probe"]]
    assert len(server.probe("span")) == 32  # A trace id, though the kernel is not tracing.
    assert server.probe("schemas") == [True, [["", "must have required property 'x'"]]]
    assert server.probe("dispose") == 1
    server.probe("emit")
    server.probe("detach")
    assert "it failed late" in server.node.wait_for("Detached task failed")


def test_files_and_the_environment(server, project):
    assert server.probe("file", which="module") == (project / "a.txt").as_uri()
    assert server.probe("env", name="VISIBLE") == ["yes", "yes"]
    assert server.probe("env", name="SECRET") == [None, None]


def test_what_this_kernel_lacks_is_named(server):
    status, answer = server.post("/api/probe", {"op": "file", "which": "native"})
    assert status == 500 and "Native.File" in str(answer) and INCOMPATIBLE in str(answer)


def test_a_child_manifest_shares_the_host(server, project):
    pid = server.probe("state")["pid"]
    assert server.probe("child", source=str(project / "child.yaml")) == ["hello from me", "", 0]
    assert server.probe("check", source=str(project / "child.yaml")) == []
    assert server.probe("state")["pid"] == pid


def resident_megabytes(*pids):
    return [int(run("ps", "-o", "rss=", "-p", pid).stdout) / 1024 for pid in pids]


def test_a_stream_of_400_megabytes_passes_each_way_in_bounded_memory(server):
    pids = server.node.process.pid, server.probe("state")["pid"]
    before, peaks = resident_megabytes(*pids), []

    def upload():
        for count in range(400):
            peaks.extend([resident_megabytes(*pids)] if count % 40 == 39 else [])
            yield MEBIBYTE

    octets = {"content-type": "application/octet-stream"}
    answer = json.load(server.send("/api/consume", upload(), headers=octets).getresponse())
    response = server.send("/api/produce", {"mebibytes": 400}).getresponse()
    digest = hashlib.sha256()
    for count, piece in enumerate(iter(lambda: response.read(len(MEBIBYTE)), b"")):
        digest.update(piece)
        peaks.extend([resident_megabytes(*pids)] if count % 40 == 39 else [])
    assert answer == {"size": 400 * len(MEBIBYTE), "sha256": digest.hexdigest()}
    node, python = (max(each[at] for each in peaks) - before[at] for at in (0, 1))
    print(f"growth: Node {node:.0f} MB, Python {python:.0f} MB")
    # Node grows by about 100 MB of uncollected buffers, however long the stream is.
    assert node < 200 and python < 50


def test_10000_requests_64_at_a_time_lose_none(server):
    def client(first):
        connection, answered = server.connect(), []
        for n in range(first, 10_000, 64):
            connection.request(
                "POST", "/api/echo", f'{{"n":{n}}}', {"content-type": "application/json"}
            )
            assert json.load(connection.getresponse()) == {"n": n}
            answered.append(n)
        return answered

    with ThreadPoolExecutor(64) as pool:
        assert sum(map(len, pool.map(client, range(64)))) == 10_000


def test_a_mount_streams_both_ways_under_its_prefix(server):
    connection = server.connect()
    connection.putrequest("PUT", "/web/echo?q=a%20b")
    connection.putheader("transfer-encoding", "chunked")
    connection.putheader("content-type", "not a type")
    connection.endheaders(b"3\r\none\r\n")
    response = connection.getresponse()
    assert (response.status, response.read(3)) == (201, b"one")
    connection.send(b"3\r\ntwo\r\n0\r\n\r\n")
    assert response.read() == b"two"
    assert response.headers.get_all("set-cookie") == ["a=1", "b=2"]
    assert (response.headers["x-root"], response.headers["x-query"]) == ("/web", "q=a%20b")


def test_a_mount_keeps_its_connection_after_an_unread_body_and_a_head(server):
    connection = server.connect()
    for method, path, body in [("POST", "/web/unread", MEBIBYTE * 8), ("HEAD", "/web", None)] * 2:
        connection.request(method, path, body)
        response = connection.getresponse()
        assert (response.status, response.read()) == (201, b"")


@pytest.mark.parametrize("path", ["/events", "/silent"])
def test_a_disconnect_reaches_a_mounted_application(server, path):
    connection = server.send(f"/web{path}", method="GET")
    noted(server, f"{path} began")
    connection.close()
    noted(server, f"{path} disconnected")


def test_a_mount_at_the_root_stands_beside_cors(server):
    response = server.send("/echo", method="GET").getresponse()
    assert (response.status, response.headers["access-control-allow-origin"]) == (201, "*")


@pytest.mark.parametrize("path", ["/web/cut", "/web/too-long"])
def test_a_mount_that_fails_midway_cuts_the_response(server, path):
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        server.send(path, method="GET").getresponse().read()


def test_an_endless_response_does_not_stop_the_server_from_stopping(project):
    with serving(project / "server.yaml", SECRET="s3cret") as server:
        response = server.send("/web/events", method="GET").getresponse()
        assert response.readline() == b"first\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_services_hold_the_kernel_and_unwind_in_order(project, number):
    with serving(project / "services.yaml", ready="ready") as server:
        node = server.node
        assert node.lines[-1] == "ready 8080 2" and "undo attempt 1" in node.lines
        os.killpg(node.process.pid, number)
        lines = node.rest()
        assert node.process.wait(30) == 0
    for name in ("first", "second"):
        undone = [line for line in lines if line.startswith(name)]
        assert undone == [f"{name}: undo run", f"{name}: undo init"]
    assert "undo attempt 2" in lines and lines[-1] == "sink closed"


def test_killing_either_process_ends_the_other(project):
    for victim in ("node", "python"):
        with serving(project / "services.yaml", ready="ready") as server:
            node = server.node
            python = int(next(line for line in node.lines if "serving in" in line).split()[-1])
            os.kill(python if victim == "python" else node.process.pid, signal.SIGKILL)
            assert node.process.wait(30) == (1 if victim == "python" else -signal.SIGKILL)
            until(lambda: not is_running(python))  # noqa: B023


def test_a_tracing_kernel_continues_pythons_trace(project):
    with serving(project / "server.yaml", "--debug", SECRET="s3cret") as server:
        assert server.probe("span") == "b" * 32
        assert server.probe("zone")[1] == ["Tested.Probe"]
