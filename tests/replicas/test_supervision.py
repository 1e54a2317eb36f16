"""What a replica's crash, hang or wear costs."""

import os
import signal
import subprocess
import sys

import pytest

import telo_abi as telo
from telo_abi.replicas import pool as pools
from telo_abi.replicas import processes, routing
from telo_abi.testing import Kernel
from tests.polling import until
from tests.replicas import controllers
from tests.replicas.conftest import Scene, is_alive
from tests.running import run

EXITED = "ERR_CONTROLLER_HOST_EXITED"


def test_a_crash_fails_its_call_once_and_loses_none_that_waits(anywhere):
    pool = anywhere.start()
    before = pool.invoke(["who"])
    fatal = pool.begin(["crash", "go on"])
    anywhere.wait_for("crashes")
    waiting = pool.begin(["who"])
    anywhere.touch("go on")
    with pytest.raises(telo.Error, match=f"{EXITED}: replica 0 of .* killed by SIGSEGV$"):
        fatal.result()
    assert waiting.result()["replica"] == 0 and waiting.result() != before
    assert anywhere.pids("crashes") == [before["pid"]]
    (record,) = anywhere.logged("SIGSEGV")
    assert "controllers.py" in record and "in crash" in record
    probe = anywhere.kernel.start(controllers.probe)
    counts = until(lambda: (it := probe.invoke())["worker.replica0.restarts"] and it)
    assert counts["worker.replica0.ready"] == 1 and counts["worker.replica0.memory"] > 2**20


def test_a_death_costs_only_the_calls_of_that_replica(scene):
    pool = scene.start(replicas=2)
    doomed, spared = pool.begin(["wait", "never"]), pool.begin(["wait", "go on"])
    os.kill(scene.wait_for("waits for never"), signal.SIGKILL)
    with pytest.raises(telo.Error, match=r"SIGKILL.*when memory runs out"):
        doomed.result()
    scene.touch("go on")
    assert spared.result()["pid"] == scene.wait_for("waits for go on")


def test_calls_that_have_no_thread_yet_are_not_lost(scene):
    pool = scene.start(concurrency=None)
    calls = [pool.begin(["wait", "go on"]) for _ in range(40)]
    os.kill(scene.wait_for("waits for go on", 32), signal.SIGKILL)
    until(lambda: calls[31].done())
    scene.touch("go on")
    assert len({call.result()["pid"] for call in calls[32:]}) == 1


def test_calls_that_wait_for_the_next_batch_are_not_lost(scene):
    pool = scene.start(controllers.Batched)
    fatal = pool.begin("crash")
    scene.wait_for("batch of 1")
    waiting = [pool.begin(number) for number in range(3)]
    scene.touch("go on")
    with pytest.raises(telo.Error, match=EXITED):
        fatal.result()
    assert [call.result() for call in waiting] == [3, 3, 3]


def test_what_a_dead_replica_held_is_released(scene):
    pool = scene.start(concurrency=3)
    child, stream = pool.invoke(["spawn"]), pool.invoke(["drip", "never"])["body"]
    assert next(iter(stream)) == b"first"
    with pytest.raises(telo.Error, match=EXITED):
        pool.invoke(["crash_holding"])
    assert (scene.kernel.holds, scene.kernel.spans[0]["outcome"]) == ([], "failed")
    with pytest.raises(telo.Error, match=f"{EXITED}.*SIGSEGV"):
        stream.read()
    until(lambda: not is_alive(child))


def test_crashes_in_calls_never_stop_the_resource(scene, monkeypatch):
    monkeypatch.setattr(pools, "MOST_FAILED_STARTS", 1)
    pool = scene.start()
    for _ in range(2):
        with pytest.raises(telo.Error, match="SIGSEGV"):
            pool.invoke(["crash"])
    assert pool.invoke(["echo", 1]) == 1


def test_after_five_failed_starts_with_no_replica_left_it_has_failed(scene):
    pool = scene.start()
    scene.touch("fail")
    fatal, waiting = pool.begin(["crash"]), pool.begin(["who"])
    for call in (waiting.result, lambda: pool.invoke(["who"])):
        with pytest.raises(telo.Error, match=f"{EXITED}.*5 failed starts.*the model is missing"):
            call()
    assert fatal.done()
    assert len(scene.logged("failed to start")) == 5 == len(scene.pids("constructed")) - 1


def test_while_a_replica_is_left_it_goes_on_trying(scene, monkeypatch):
    monkeypatch.setattr(pools, "MOST_FAILED_STARTS", 1)
    pool = scene.start(replicas=2)
    scene.touch("fail")
    os.kill(scene.wait_for("up"), signal.SIGKILL)
    until(lambda: len(scene.logged("failed to start")) >= 2)
    assert pool.invoke(["echo", 1]) == 1
    (scene.folder / "fail").unlink()
    scene.wait_for("up", 3)


def test_a_timeout_ends_work_that_holds_the_gil(scene, monkeypatch):
    sent, send = [], subprocess.Popen.send_signal
    monkeypatch.setattr(
        subprocess.Popen, "send_signal", lambda it, number: (sent.append(number), send(it, number))
    )
    monkeypatch.setattr(processes, "_STACKS_SECONDS", 30)
    pool = scene.start(timeout=2)
    with pytest.raises(telo.Error, match="ERR_CONTROLLER_TIMEOUT"):
        pool.invoke(["hold_the_gil"])
    scene.wait_for("up", 2)
    (record,) = until(lambda: scene.logged("after its timeout"))
    assert "in hold_the_gil" in record
    # A second one would end it while it was printing its stacks.
    assert sent == [processes.STACKS_AND_DIE]
    assert not is_alive(scene.wait_for("holds the GIL"))


def test_a_stuck_replica_is_killed_only_once_its_other_calls_have_ended(scene):
    pool = scene.start(concurrency=2, timeout=2)
    stuck = pool.begin(["ignore_cancellation"])
    # The timeout is the pool's, so the calls that follow can be given none.
    (replicas,) = scene.kernel._binding.dispatcher.sessions["s1"].pools.values()
    with pytest.raises(telo.Error, match="ERR_CONTROLLER_TIMEOUT"):
        stuck.result()
    replicas._router.timeout = None
    other = pool.begin(["wait", "go on"])
    old = scene.wait_for("waits for go on")
    assert scene.wait_for("up", 2) == pool.invoke(["who"])["pid"]
    scene.touch("go on")
    assert other.result()["pid"] == old
    until(lambda: not is_alive(old))


def test_a_handler_that_heeds_its_timeout_keeps_its_replica(scene, monkeypatch):
    monkeypatch.setattr(routing, "OVERRUN_SECONDS", 1.5)
    pool = scene.start(timeout=2)
    with pytest.raises(telo.Error, match="ERR_CONTROLLER_TIMEOUT"):
        pool.invoke(["await_cancellation"])
    with pytest.raises(telo.Error, match="ERR_CONTROLLER_TIMEOUT"):
        pool.invoke(["await_cancellation"])
    assert scene.wait_for("cancelled: it passed its timeout", 2) == scene.wait_for("up")


def test_renewal_fails_no_call_and_the_replacement_is_ready_first(scene):
    pool = scene.start(max_calls=3, concurrency=2)
    dripping = pool.invoke(["drip", "go on"])
    until(lambda: pool.invoke(["who"])["pid"] != dripping["pid"])
    assert not scene.pids("undone")
    scene.touch("go on")
    assert dripping["body"].read() == b"firstsecond"
    assert scene.wait_for("undone") == dripping["pid"]
    until(lambda: pool.invoke(["who"]) and len(scene.pids("undone")) == 2)
    assert not scene.kernel.logs


def test_a_clean_up_that_hangs_does_not_stop_later_renewals(scene, monkeypatch):
    pool = scene.start(max_calls=1)
    scene.touch(f"hung clean-up {(hung := scene.wait_for('up'))}")
    with monkeypatch.context() as patch:
        patch.setattr(pools, "_RETIRE_SECONDS", 0.5)
        pool.invoke(["who"])
        (record,) = until(lambda: scene.logged("its clean-up was still running after 0.5 s"))
    assert "in await_file" in record and not is_alive(hung)
    until(lambda: pool.invoke(["who"])["pid"] != scene.wait_for("up", 2))


def test_a_replica_above_max_memory_is_renewed(scene):
    pool = scene.start(max_memory=150)
    leaked = pool.invoke(["leak", 160])
    assert scene.wait_for("undone") == leaked["pid"] != pool.invoke(["who"])["pid"]


def test_a_stop_does_not_wait_for_ever_for_a_replica(scene, monkeypatch):
    monkeypatch.setattr(pools, "_BUSY_STOP_SECONDS", 0.1)
    monkeypatch.setattr("telo_abi.runtime.concurrency.activity.GRACE_SECONDS", 0.05)
    monkeypatch.setattr("telo_abi.runtime.concurrency.activity.BOUND_SECONDS", 0.1)
    pool = scene.start(replicas=2)
    stuck = pool.begin(["hold_the_gil"])
    scene.wait_for("holds the GIL")
    pool.stop()
    assert stuck.done() and len(scene.pids("undone")) == 1


@pytest.mark.parametrize("carrier", ["framed", "abi"])
def test_replicas_unwind_and_end_when_the_first_process_is_killed(carrier, tmp_path):
    with Kernel(carrier) as kernel:
        scene = Scene(kernel, tmp_path)
        scene.start(replicas=2).begin(["await_cancellation"])
        scene.wait_for("awaits cancellation")
        kernel._binding.process.kill()
        until(lambda: not any(map(is_alive, scene.pids())))
        assert len(scene.pids("undone")) == 2


def test_closing_the_carrier_unwinds_them(scene):
    scene.start(replicas=2)
    assert scene.kernel._binding.close() == []
    assert len(scene.pids("undone")) == 2 and not any(map(is_alive, scene.pids()))


METRICS = """
import sys
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from telo_abi.testing import Kernel
from tests.replicas.controllers import Worker

metrics.set_meter_provider(MeterProvider([reader := InMemoryMetricReader()]))
with Kernel() as kernel:
    pool = kernel.start(Worker, folder=sys.argv[1])
    pool.begin(["crash"]), pool.invoke(["who"])
    for metric in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics:
        for point in metric.data.data_points:
            if getattr(point, "value", 0):
                print(metric.name, point.attributes.get("telo.replica.state"), min(point.value, 9))
"""


def test_metrics_show_state_restarts_and_memory(tmp_path):
    assert set(run(sys.executable, "-c", METRICS, tmp_path).stdout.splitlines()) == {
        "telo.calls None 2",
        "telo.errors None 1",
        "telo.replica.count ready 1",
        "telo.replica.restarts None 1",
        "telo.replica.memory None 9",
    }


def test_nothing_of_the_pool_is_imported_until_it_is_asked_for():
    script = "import sys, telo_abi.carriers.framed; print(*sys.modules)"
    assert "telo_abi.replicas" not in run(sys.executable, "-c", script).stdout


@pytest.mark.parametrize("is_cancelled_first", [False, True])
def test_a_timeout_ends_a_batch_that_is_stuck(scene, is_cancelled_first):
    pool = scene.start(controllers.Batched, timeout=2)
    call, stuck = pool.begin("wait"), scene.wait_for("batch of 1")
    if is_cancelled_first:
        call.cancel()
    with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_TIMEOUT|ERR_INVOKE_CANCELLED"):
        call.result()
    assert scene.wait_for("up", 2) != stuck
    until(lambda: not is_alive(stuck))


def test_credit_may_cross_the_close_of_any_number_of_its_streams(scene, monkeypatch):
    monkeypatch.setattr("telo_abi.runtime.streams.channels._REMEMBERED", 1)
    pool, state = scene.start(concurrency=3), scene.kernel._state
    streams = [pool.invoke(["drip", "never"])["body"] for _ in range(2)]
    with pytest.raises(telo.Error, match=EXITED):
        pool.invoke(["crash"])
    for stream in streams:
        stream._source.tell("Channel.Credit", bytes=1)
    assert state.endpoint.cause is None
