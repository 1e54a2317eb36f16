"""What works in a replica, and which replica gets a call."""

import contextlib
import os

import numpy as np
import pytest

import telo_abi as telo
from telo_abi.protocol.attachments import outline_of, refuse_live_value
from telo_abi.protocol.messages import EXTENDED
from telo_abi.values._codec import encode
from tests.polling import until
from tests.replicas import controllers
from tests.replicas.controllers import Batched, Row, Worker


def test_each_replica_is_constructed_started_used_and_undone(anywhere):
    first = anywhere.kernel.start(controllers.probe).invoke()["pid"]
    with anywhere.start(replicas=2) as pool:
        served = [pool.invoke(["who"]) for _ in range(2)]
        assert pool.snapshot() in served
    assert {each["replica"] for each in served} == {0, 1}
    assert first not in anywhere.pids()
    for each in served:
        life = [(number, what) for pid, number, what in anywhere.lines() if pid == each["pid"]]
        assert life == [(each["replica"], it) for it in ("constructed", "up", "undone")]


def test_with_no_count_it_runs_where_it_always_has(scene):
    assert scene.start(replicas=None).invoke(["who"]) == {"pid": os.getpid(), "replica": 0}


def test_replicas_start_side_by_side(scene):
    scene.touch("slow start")
    starting = scene.kernel._state.pool.run(lambda: scene.start(replicas=2))
    scene.wait_for("starting", 2)
    scene.touch("go on")
    starting.result(30)


def test_if_one_fails_to_start_the_others_are_undone(scene):
    scene.touch("fail 1")
    with pytest.raises(telo.Error, match="ERR_NO_MODEL: the model is missing"):
        scene.start(replicas=2)
    assert [(n, what) for _, n, what in scene.lines() if what != "constructed"] == [
        (0, "up"),
        (0, "undone"),
    ]


def test_a_resource_that_was_put_off_starts_again(scene):
    scene.touch("fail")
    resource = scene.kernel.create(Worker, {"folder": str(scene.folder)})
    with pytest.raises(telo.Error, match="ERR_NO_MODEL"):
        resource.init()
    (scene.folder / "fail").unlink()
    assert resource.start().invoke(["echo", 1]) == 1


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", True, 10**6])
def test_a_bad_count_is_named(scene, count):
    with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_INVALID.*`replicas` m"):
        scene.start(replicas=count)
    with pytest.raises(ValueError, match="`replicas` m"):
        telo.controller(replicas=count)


def test_what_cannot_have_replicas_is_refused_with_the_reason(scene):
    refused = {
        "it has `run`": {"run": lambda self: None},
        "it is a sink": {"write": lambda self, record: None},
        "it is a callable": {"call": lambda self: None},
    }
    for why, methods in refused.items():
        with pytest.raises(telo.Error, match=f"cannot have `replicas`, since {why}"):
            scene.kernel.create(telo.controller(replicas=2)(type("Kind", (), methods)))
    with pytest.raises(telo.Error, match="`max_calls`, which needs `replicas`"):
        scene.kernel.create(telo.controller(max_calls=2)(lambda inputs: None))


@pytest.mark.parametrize("address", [None, "", "local"])
def test_no_placement_can_start_a_cluster(address):
    with pytest.raises(ValueError, match="the address of a running cluster"):
        telo.Ray(address)


def test_its_object_is_out_of_reach(scene):
    with pytest.raises(telo.Error, match=r"ERR_REF_NOT_LOCAL.*has `replicas`"):
        scene.kernel.start(controllers.peek, other=scene.start()).invoke()


def test_provide(scene):
    assert scene.kernel.start(controllers.Provider).provide() != os.getpid()


@pytest.mark.parametrize("extension", [True, False])
def test_the_context_and_streams_work_there(anywhere, extension):
    kernel = anywhere.kernel
    kernel.extension, kernel.credit = extension, 1000
    other = kernel.stub(lambda inputs: {"body": telo.Stream(iter([inputs["body"].read() * 2]))})
    pool = anywhere.start(other=other, greeting=kernel.expr(lambda name: f"Hello, {name}"))
    assert pool.invoke(["use_the_context"]) == b"abab"
    assert (kernel.events, kernel.spans[0]["outcome"]) == ([("Worked", "Hello, Ada")], "ok")
    assert anywhere.logged("from a replica") and not anywhere.logged("quiet")
    pool.set_threshold(5)
    pool.invoke(["use_the_context"])
    assert anywhere.logged("quiet")

    pieces = [os.urandom(5000).hex().encode() for _ in range(30)]
    assert pool.invoke(["shout", telo.Stream(iter(pieces))]).read() == b"".join(pieces).upper()
    with pool.invoke(["endless"]) as endless:
        assert next(iter(endless))
    anywhere.wait_for("stream closed")

    call = pool.begin(["await_cancellation"])
    anywhere.wait_for("awaits cancellation")
    call.cancel("enough")
    with pytest.raises(telo.Error, match="ERR_INVOKE_CANCELLED"):
        call.result()
    pool.stop()
    last = ["cancelled: enough", "deferred", "deferred", "undone"]
    assert [what for *_, what in anywhere.lines()][-4:] == last


def test_values_and_errors_cross_exactly(scene):
    pool = scene.start()
    value = {"raw": os.urandom(20 << 20), "big": 2**60, "one": 1.0, "numbers": [0.25] * 1000}
    assert pool.invoke(["echo", value]) == value
    assert pool.invoke(["echo", np.eye(40)]) == np.eye(40).tolist()
    with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_PANIC.*no_such"):
        pool.invoke(["no_such"])
    with pytest.raises(telo.Error, match="a replica has no stdin"):
        pool.invoke(["read_stdin"])


def test_methods_and_streams_of_values(anywhere):
    table = anywhere.kernel.start(controllers.Rows)
    rows = list(table.methods.scan(2000))
    assert rows == [Row(number, [0.5] * 64) for number in range(2000)]
    assert table.methods.total(telo.Stream(iter(rows))) == 64_000
    assert anywhere.kernel.start(controllers.add_up, table=table).invoke(100) == 4950


def test_a_mount(scene):
    request = {"method": "POST", "url": "/", "body": telo.Stream(b"hello")}
    pid, body = scene.kernel.start(controllers.Mount).invoke(request)["body"].read().split()
    assert (int(pid) != os.getpid(), body) == (True, b"hello")
    with pytest.raises(telo.Error, match="cannot listen on a `port`"):
        scene.kernel.start(controllers.Mount, port=0)


@pytest.mark.parametrize("concurrency", [1, None])
def test_a_call_never_waits_behind_one_replica_while_another_is_free(scene, concurrency):
    pool = scene.start(replicas=2, concurrency=concurrency)
    slow = pool.begin(["wait", "go on"])
    busy = scene.wait_for("waits for go on")
    assert busy not in {pool.invoke(["who"])["pid"] for _ in range(6)}
    scene.touch("go on")
    slow.result()


def test_there_is_one_queue_and_the_first_replica_to_be_free_serves_it(scene):
    pool = scene.start(replicas=2, queue=3)
    running = [pool.begin(["wait", name]) for name in "ab"]
    upload = telo.Stream(iter([b"sent while ", b"it waited"]))
    cancelled, shouted, last = (pool.begin(it) for it in (["crash"], ["shout", upload], ["who"]))
    with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_LIMIT.*queue of 3 is full"):
        pool.invoke(["who"])
    cancelled.cancel()
    with pytest.raises(telo.Error, match="ERR_INVOKE_CANCELLED"):
        cancelled.result()
    scene.touch("b")
    assert shouted.result().read() == b"SENT WHILE IT WAITED"
    assert last.result() == running[1].result()
    scene.touch("a")


def test_a_stream_keeps_its_place_until_it_ends(scene):
    pool = scene.start(replicas=2)
    dripping = pool.invoke(["drip", "go on"])
    assert dripping["pid"] not in {pool.invoke(["who"])["pid"] for _ in range(4)}
    scene.touch("go on")
    assert dripping["body"].read() == b"firstsecond"
    until(lambda: pool.invoke(["who"])["pid"] == dripping["pid"])


def test_a_batch_is_filled_before_another_is_begun(scene):
    pool = scene.start(Batched, replicas=2)
    assert [call.result() for call in [pool.begin(n) for n in range(8)]] == [4] * 8
    assert len(set(scene.pids("batch of 4"))) == 2


def test_generation_3_has_replicas_too(tmp_path):
    from telo_abi.testing import Kernel

    with Kernel("telo3") as kernel:
        pool = kernel.start(Worker, folder=str(tmp_path))
        with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_HOST_EXITED.*SIGSEGV"):
            pool.invoke(["crash"])
        assert pool.invoke(["echo", "again"]) == "again"


def test_arguments_that_are_packed_as_a_whole_are_passed_on(scene):
    scores = scene.start(controllers.Scores)
    context = {"cancellation": {"source": "packed"}}
    body = {"instance": scores._id, "method": "score", "args": [[0.5] * 64], "context": context}
    payload = encode(body, None, True)
    assert b'"at":"/args"' in payload  # As the Node kernel writes it.
    answer = scene.kernel._state.endpoint.ask_with("Controller.Method", "s1", payload)
    assert answer.result(30) == {"result": 32.0}


def test_rows_of_the_protocols_own_are_read_on_their_way():
    text = b'{"ok":{"valid":false,"issues":[["/a"],["is odd"]]}}'
    answer = text + b'\0[{"at":"/ok/issues","keys":["path","message"]}]\0'
    reply = EXTENDED["Schema.Check"].reply.decode(outline_of(answer), refuse_live_value)
    assert reply["ok"]["issues"] == [{"path": "/a", "message": "is odd"}]


def test_a_stream_keeps_its_place_when_the_answer_overtakes_the_sender(scene, monkeypatch):
    pool = scene.start()
    (replicas,) = scene.kernel._binding.dispatcher.sessions["s1"].pools.values()
    (replica,) = replicas._current()
    request = replica.link.request

    def dawdle(id, type, *rest):
        request(id, type, *rest)
        until(lambda: type != "Controller.Invoke" or id not in replica.pending)
        if type == "Controller.Invoke":
            # The second is asked once the call's answer has been dealt with.
            for _ in range(2):
                replica.ask_status(is_needed=False).result(30)

    monkeypatch.setattr(replica.link, "request", dawdle)
    dripping = pool.invoke(["drip", "go on"])
    assert replicas.statistics()[0]["calls"] == 1
    scene.touch("go on")
    assert dripping["body"].read() == b"firstsecond"


def test_an_unread_stream_gives_its_place_up_to_calls_that_may_not_wait(scene):
    pool = scene.start(queue=0)
    pool.invoke(["lose_patience"])
    unread = pool.invoke(["endless"])

    def is_served():
        with contextlib.suppress(telo.Error):
            return pool.invoke(["who"])

    until(is_served)
    with pytest.raises(telo.Error, match="nobody read it"):
        unread.read()


def test_a_full_batch_starts_beside_one_that_is_running(scene):
    pool = scene.start(Batched, concurrency=None)
    running = pool.begin("wait")
    scene.wait_for("batch of 1")
    assert [call.result() for call in [pool.begin(n) for n in range(4)]] == [4] * 4
    scene.touch("go on")
    running.result()


def test_a_batch_does_not_wait_for_another_method(scene):
    scores = scene.start(controllers.Scores)
    waiting = scene.kernel._state.pool.run(scores.methods.wait, "go on")
    scene.wait_for("waits for go on")
    assert scores.methods.score([1.0, 2.0]) == 3
    scene.touch("go on")
    waiting.result(30)


def test_a_batch_gives_its_place_up_while_its_streams_go_on(scene):
    pool = scene.start(Batched)
    with pool.invoke("stream"):
        assert pool.invoke("next") == 1
