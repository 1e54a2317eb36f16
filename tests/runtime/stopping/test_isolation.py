"""One resource's trouble is not another's, nor the next call's."""

import inspect
import itertools
import time
from concurrent.futures import Future

import pytest

import telo_abi as telo
from telo_abi.runtime.effects.inverses import Inverse
from telo_abi.testing import Kernel
from tests.polling import until
from tests.runtime.stopping import busy, troubled
from tests.runtime.stopping.stage import CANCELLED, PANIC, outcome


def test_stuck_resources_do_not_starve_another(stage):
    stuck = [stage.start(busy.Threads) for _ in range(3)]
    calls = [each.begin({"gate": "later", "deaf": True}) for each in stuck for _ in range(64)]
    stage.wait_for("start", 96)
    stage.open("open")
    for controller in (busy.Threads, busy.Tasks):
        with stage.start(controller) as other:
            assert other.invoke({"id": "served"}) == "served"
            assert other.invoke({"stream": True, "gate": "open"}).read() == b"firstlast"
    assert not any(call.done() for call in calls)


@pytest.mark.parametrize("route", ["framed", "abi"])
def test_workers_are_shared_fairly(stage):
    for resource in [stage.start(busy.Threads) for _ in range(20)]:
        for _ in range(32):
            resource.begin({"gate": "later", "deaf": True})
    stage.wait_for("start", 512)
    late = stage.start(busy.Threads)
    for _ in range(20):
        late.begin({"id": "late", "gate": "later", "deaf": True})
    stage.wait_for("start late", 20)


@pytest.mark.parametrize("route", ["direct", "framed", "abi"])
def test_a_cancelled_call_leaves_the_queue_without_a_worker(stage):
    resource = stage.start(busy.Threads)
    calls = [resource.begin({"gate": "later", "deaf": True}) for _ in range(32)]
    stage.wait_for("start", 32)
    queued = [resource.begin({"id": "queued"}) for _ in range(50)]
    for call in queued:
        call.cancel("no longer wanted")
    for call in queued:
        with pytest.raises(telo.Error, match=f"{CANCELLED}.*no longer wanted"):
            call.result()
    stage.open("later")
    assert ({call.result() for call in calls}, stage.notes("start queued")) == ({""}, [])


@pytest.mark.parametrize("route", ["framed", "abi"])
def test_stalled_streams_share_threads_and_each_stays_on_its_own(stage):
    cursors = stage.start(troubled.Cursors)
    streams = [it for _ in range(30) for it in cursors.invoke({"count": 50})]
    assert stage.start(busy.Threads).invoke({"id": "served"}) == "served"
    assert stage.probe()["threads"] < 1024
    assert {stream.read() for stream in streams[::10]} == {b"abcdef"}
    for stream in streams:
        stream.close()


@pytest.mark.parametrize("route", ["abi"])
def test_streams_that_block_their_threads_fail_no_other_resource(stage):
    streams = stage.start(troubled.Cursors).invoke({"count": 1100, "gate": "later"})
    other = stage.start(busy.Threads)
    stage.open("open")
    assert other.invoke({"stream": True, "gate": "open"}).read() == b"firstlast"
    assert other.invoke({"id": "call", "via": [[other.kind, other.name]]}) == "call"
    stage.open("later")
    assert streams[-1].read() == b"abcdef"
    for stream in streams:
        stream.close()


@pytest.mark.parametrize("route", ["framed", "abi"])
@pytest.mark.parametrize("shape", troubled.EXTRAS)
def test_an_extra_that_repeats_itself_is_cut_short(stage, shape):
    stage.start(troubled.log_extra).invoke(shape)
    [record] = stage.kernel.logs
    assert (record["message"], record["attributes"]["order"]) == (shape, 7)
    assert len(str(record)) < (16 << 20 if "text" in shape else 500_000)


def endless():
    return telo.Stream(itertools.repeat(busy.BLOCK))


@pytest.mark.parametrize(
    "controller",
    [
        troubled.ignores_streams,
        troubled.hints_another_member,
        troubled.refuses_its_inputs,
        troubled.batch_ignores_streams,
    ],
)
def test_a_stream_that_no_hint_claims_is_released(stage, controller):
    first, second = endless(), endless()
    outcome(stage.start(controller).begin({"label": "x", "a": first, "b": [{"c": second}]}))
    until(lambda: not any(map(stage.probe().get, ("unclaimed", "channels"))))
    stage.kernel.assert_clean()


def test_the_streams_of_a_call_that_never_starts_are_released(stage):
    resource = stage.start(busy.Tasks, concurrency=1, queue=1)
    resource.begin({"gate": "later"})
    stage.wait_for("start")
    calls = [resource.begin({"body": endless()}) for _ in range(2)]
    until(lambda: any(call.done() for call in calls))
    for call in calls:
        call.cancel()
    assert sorted(map(outcome, calls)) == ["ERR_CONTROLLER_LIMIT", CANCELLED]
    until(lambda: not any(map(stage.probe().get, ("unclaimed", "channels"))))


def test_a_stream_in_a_result_that_no_hint_claims_is_released(stage):
    stage.kernel.stub(lambda _: {"body": endless()}, name="source")
    stage.start(troubled.ignores_a_result).invoke()
    until(lambda: not any(map(stage.probe().get, ("unclaimed", "channels"))))


UNMARKED = [None, 28]


@pytest.mark.parametrize("controller", [troubled.ThreadMarks, troubled.TaskMarks])
def test_context_variables_die_with_their_call(stage, controller):
    resource, batches = stage.start(controller), stage.start(troubled.batch_marks)
    for number in range(1, 5):
        assert [call.result() for call in [resource.begin() for _ in range(4)]] == [UNMARKED] * 4
        assert resource.provide() == resource.call() == batches.invoke() == UNMARKED
        assert resource.invoke("stream").read() == str(UNMARKED)
        resource.invoke("detach")
        stage.wait_for("found", number)
    assert set(stage.notes()) == {f"found {UNMARKED}"}


@pytest.mark.parametrize("controller", [troubled.ThreadResets, troubled.TaskResets])
@pytest.mark.parametrize("ending", ["dispose", "keep"])
def test_a_context_manager_can_reset_its_variable(stage, controller, ending):
    with stage.start(controller) as resource:
        assert resource.invoke(ending) == (None if ending == "dispose" else "entered")
    assert stage.notes() == []


def test_a_variable_is_reset_though_the_stop_overtakes_the_end_of_its_task():
    def hold_the_task_up(_):
        time.sleep(0.3)

    with Kernel() as kernel, kernel.start(troubled.TaskResets) as resource:
        gate = Future()
        kernel.stub(lambda inputs: gate, name="gate")
        call = resource.begin("gate")
        # On the direct carrier, the task that answers a call also runs this.
        call._outcome.add_done_callback(hold_the_task_up)
        gate.set_result(None)
        assert call.result() == "entered"
    assert len(kernel.reverted) == 4


@pytest.mark.parametrize(
    ("controller", "effects"), [(troubled.ThreadResets, 3), (troubled.TaskResets, 4)]
)
def test_a_variable_is_reset_though_the_last_inverse_is_slow_to_leave_its_context(
    monkeypatch, controller, effects
):
    finish = Inverse._finish
    monkeypatch.setattr(Inverse, "_finish", lambda *it: (finish(*it), time.sleep(0.2)))
    with Kernel() as kernel, kernel.start(controller) as resource:
        assert resource.invoke("keep") == "entered"
    assert len(kernel.reverted) == effects


OWN_CODES = {"code of None": "None", "empty code": "", "cyclic data": "ERR_OWN"}


@pytest.mark.parametrize(
    "controller",
    [
        troubled.raises_in_a_thread,
        troubled.raises_in_a_task,
        troubled.raises_in_a_batch,
        troubled.raises_in_a_span,
        troubled.raises_in_a_stream,
        troubled.raises_in_an_async_stream,
    ],
)
def test_an_exception_that_is_hard_to_describe_fails_one_call(stage, controller):
    resource = stage.start(controller)
    stage.kernel.timeout = 10

    def answer(name):
        try:
            result = resource.invoke(name)
            return result.read().decode() if isinstance(result, telo.Stream) else result
        except telo.Error as error:
            return error.code
        except TimeoutError:
            return "no answer"

    codes = {name: answer(name) for name in troubled.AWKWARD}
    assert codes == {name: OWN_CODES.get(name, PANIC) for name in troubled.AWKWARD}
    assert answer("") == "fine"


def test_such_an_exception_in_an_inverse_a_log_or_detached_work_is_reported(stage):
    resource = stage.start(troubled.RaisesAside)
    assert {resource.invoke(name) for name in troubled.AWKWARD} == {"fine"}
    until(lambda: len(stage.kernel.events) == len(troubled.AWKWARD))
    assert len(stage.notes("caught")) == len(troubled.AWKWARD)


@pytest.mark.parametrize(
    "controller", [troubled.raises_in_a_stream, troubled.raises_in_an_async_stream]
)
def test_the_traceback_of_a_streams_failure_is_logged(stage, controller):
    with pytest.raises(telo.Error, match=PANIC):
        stage.start(controller).invoke("frozen").read()
    [record] = stage.kernel.logs
    assert (record["severity"], record["error"]["type"]) == (17, "Frozen")
    assert "in produce_pieces" in record["error"]["stack"]


@pytest.mark.parametrize("controller", [busy.Threads, busy.Tasks])
def test_a_reader_that_leaves_is_no_failure(stage, controller):
    with stage.start(controller) as resource, resource.invoke({"stream": True}) as stream:
        next(stream)
    assert {record["severity"] for record in stage.kernel.logs} == {9}


def test_the_watchdog_names_the_line_that_blocks_the_loop(stage):
    resource = stage.start(troubled.blocks_the_loop, "blocker")
    resource.invoke("politely")
    assert stage.notes() == ["done"]
    resource.invoke(2)
    stage.wait_for(resource.kind)
    lines = inspect.getsource(troubled).splitlines()
    line = next(number for number, it in enumerate(lines, 1) if "the blocking line" in it)
    [warning] = stage.notes(resource.kind)
    assert "'blocker' has blocked the event loop" in warning and f"troubled.py:{line};" in warning


def test_the_watchdog_counts_the_time_that_it_was_kept_from_the_gil(stage):
    resource = stage.start(troubled.blocks_the_loop, "blocker")
    resource.invoke("holding the GIL")
    stage.wait_for(resource.kind)
    [warning] = stage.notes(resource.kind)
    assert "has blocked the event loop" in warning


def test_one_resources_calls_of_to_thread_hold_up_no_others(stage):
    held, other = stage.start(troubled.offloads), stage.start(troubled.offloads)
    calls = [held.begin("later") for _ in range(40)]
    stage.wait_for("offloading", 40)
    stage.open("now")
    assert other.invoke("now") == "now"
    stage.open("later")
    assert {call.result() for call in calls} == {"later"}


def test_a_job_that_is_run_again_and_again_does_not_keep_a_thread_for_each(stage):
    job, runner = stage.start(busy.Job), stage.start(busy.runs)
    for _ in range(149):
        runner.invoke([job.kind, job.name])
    assert stage.probe()["threads"] < 100
    job.stop()
    assert stage.notes() == ["same thread: True"] * 150
