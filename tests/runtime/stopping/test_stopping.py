"""Stop admitting, end the work, then undo."""

import sys

import pytest

import telo_abi as telo
from tests.polling import until
from tests.runtime.stopping import busy, troubled
from tests.runtime.stopping.stage import CANCELLED, in_background, outcome

both = pytest.mark.parametrize("controller", [busy.Threads, busy.Tasks])
UNDONE = ["undo newer", "undo older"]
# Without a GIL, another thread's stack cannot be walked.
LINE = "busy.py:" if getattr(sys, "_is_gil_enabled", lambda: True)() else ""


@both
def test_law_12_stop_admitting_end_the_work_then_undo(stage, controller):
    resource = stage.start(controller, concurrency=3)
    running = resource.begin({"id": "running", "gate": "never", "traced": True})
    stalled = resource.invoke({"id": "stalled", "stream": True})
    waiting = resource.invoke({"id": "waiting", "stream": True, "gate": "never"})
    stage.wait_for("start", 3)
    queued = resource.begin({"id": "queued"})
    until(lambda: stage.probe()["calls"] == 3)
    stopping = in_background(resource.stop)
    with pytest.raises(telo.Error, match=f"{CANCELLED}.*is stopping"):
        queued.result()
    assert outcome(resource.begin({"id": "late"})) == CANCELLED
    with pytest.raises(telo.Error, match="is stopping"):
        resource.provide()
    stopping.result(30)
    notes = stage.notes()
    assert sorted(notes[:3]) == ["start running", "start stalled", "start waiting"]
    assert sorted(notes[3:6]) == ["end running", "end stalled", "end waiting"]
    assert notes[6:] == UNDONE
    assert outcome(running) == CANCELLED
    assert [span["outcome"] for span in stage.kernel.spans] == ["cancelled"]
    for stream in (stalled, waiting):
        with pytest.raises(telo.Error, match=CANCELLED):
            stream.read()


def test_calls_that_wait_for_a_worker_never_start_after_an_inverse(stage, route):
    resource = stage.start(busy.Threads)
    calls = [resource.begin({"id": "slow", "gate": "never"}) for _ in range(100)]
    # A kernel that lends its threads brings one for each call.
    started = 100 if route == "abi-lent" else 32
    stage.wait_for("start", started)
    resource.stop()
    assert {outcome(call) for call in calls} == {CANCELLED}
    assert stage.notes()[-2:] == UNDONE
    assert len(stage.notes("start")) == len(stage.notes("end")) == started


@both
def test_work_that_ends_within_the_grace_succeeds(stage, controller):
    resource = stage.start(controller, concurrency=2)
    call = resource.begin({"id": "call", "gate": "soon"})
    stream = resource.invoke({"id": "stream", "stream": True, "gate": "soon"})
    stage.wait_for("start", 2)
    queued = resource.begin()
    until(lambda: stage.probe()["calls"] == 3)
    stopping = in_background(resource.stop)
    assert outcome(queued) == CANCELLED
    stage.open("soon")
    assert (call.result(), stream.read()) == ("call", b"firstlast")
    stopping.result(30)
    assert stage.notes()[-2:] == UNDONE


def test_a_stream_that_was_only_just_returned_has_the_grace_too(stage):
    stage.open("open")
    for controller in [busy.Threads, busy.Tasks] * 15:
        with stage.start(controller) as resource:
            stream = resource.invoke({"stream": True, "gate": "open"})
        assert stream.read() == b"firstlast"


def test_what_outlasts_the_bound_is_answered_and_named(stage):
    resources = [stage.start(each) for each in (busy.Threads, busy.Tasks)]
    deaf = {"gate": "never", "deaf": True}
    calls = [each.begin({**deaf, "traced": True}) for each in resources]
    streams = [each.invoke({**deaf, "stream": True}) for each in resources]
    stage.wait_for("start", 4)
    for stopping in [in_background(each.stop) for each in resources]:
        stopping.result(30)
    assert [outcome(call) for call in calls] == [CANCELLED] * 2
    for stream in streams:
        with pytest.raises(telo.Error, match=CANCELLED):
            stream.read()
    named = [note for note in stage.notes() if "did not end within 5 s" in note]
    assert len(named) == 4 and all(LINE in note for note in named)
    assert sorted(stage.notes("undo")) == sorted(UNDONE * 2)
    assert [span["outcome"] for span in stage.kernel.spans] == ["cancelled"] * 2


def test_a_run_that_never_returns_ends_before_its_inverses(stage):
    service = stage.create(busy.Service)
    starting = in_background(service.start)
    stage.wait_for("start run")
    service.stop()
    assert CANCELLED in str(starting.exception(30))
    assert stage.notes() == ["start run", "end run", "undo run", *UNDONE]


@pytest.mark.parametrize("controller", [busy.FailingRun, busy.FailingChain])
def test_the_frame_of_a_failed_run_does_not_stop_the_resource(stage, controller):
    failing = stage.create(controller)
    failing.init()
    call = failing.begin({"id": "call", "gate": "later"})
    stage.wait_for("start")
    runner = stage.start(busy.runs)
    for _ in range(2):
        with pytest.raises(telo.Error, match="ERR_RUN"):
            runner.invoke([failing.kind, failing.name])
    assert failing.invoke({"id": "after"}) == "after"
    stage.open("later")
    assert call.result() == "call"
    assert stage.notes("undo") == ["undo run"] * 2


def test_disposing_of_an_effect_does_not_stop_the_resource(stage):
    resource = stage.start(busy.Disposer)
    call = resource.begin({"id": "call", "gate": "later"})
    stage.wait_for("start")
    resource.provide()
    assert (stage.notes("undo"), resource.invoke({"id": "after"})) == (["undo early"], "after")
    stage.open("later")
    assert call.result() == "call"


def test_a_sink_can_dispose_of_an_effect_as_it_writes(stage):
    sink = stage.start(busy.RotatingSink, level="fatal")
    for name in ("one", "two", "three"):
        sink.write({"message": name})
    stage.kernel.timeout = 10
    sink.flush()
    assert stage.kernel.reverted == ["one", "two"]


@both
def test_a_second_init_opens_the_resource_again(stage, controller):
    resource = stage.create(controller, deferred=True, concurrency=1)
    with pytest.raises(telo.Error, match="ERR_LOCAL_REF_PENDING"):
        resource.init()
    assert (stage.notes(), outcome(resource.begin())) == (UNDONE, CANCELLED)
    resource.start()
    assert resource.invoke({"id": "served"}) == "served"
    call = resource.begin({"id": "last", "gate": "never"})
    stage.wait_for("start last")
    resource.stop()
    assert (outcome(call), stage.notes()[-3:]) == (CANCELLED, ["end last", *UNDONE])


def test_detached_work_is_drained_after_the_frames_with_its_streams(stage):
    received = []
    stage.kernel.stub(lambda stream: received.append(stream.read()), name="store")
    resource = stage.start(busy.Detacher)
    resource.invoke({"upload": True})
    stage.wait_for("start up")
    stopping = in_background(resource.stop)
    stage.wait_for("undo older")
    stage.open("detached")
    stopping.result(30)
    assert (received, stage.kernel.events) == ([b"firstlast"], [])


@pytest.mark.parametrize("route", ["framed"])
def test_an_inverse_does_not_queue_behind_detached_work(stage):
    resource = stage.start(busy.Releaser)
    resource.invoke({"count": 1050})
    stage.kernel.timeout = 15
    resource.stop()
    assert stage.kernel.reverted == ["newer", "older", "the signal to stop"]


@pytest.mark.parametrize("flavour", ["def", "async"])
def test_the_iterator_of_a_streams_source_ends_before_the_inverse(stage, flavour):
    with stage.start(troubled.Iterables) as resource:
        stream = resource.invoke(flavour)
        next(stream)
        stream.close()
    assert stage.notes() == ["end", "undo"]


@pytest.mark.parametrize("controller", [busy.ThreadBatches, busy.TaskBatches])
def test_batches_end_before_the_inverses(stage, controller):
    resource = stage.start(controller, size=2, concurrency=1)
    calls = [resource.begin({"id": id, "gate": "never"}) for id in "abcde"]
    stage.wait_for("start")
    resource.stop()
    assert [outcome(call) for call in calls] == [CANCELLED] * 5
    assert [note.split()[0] for note in stage.notes()] == ["start", "end", "undo", "undo"]


@pytest.mark.parametrize("route", ["direct", "framed", "abi"])
def test_a_hung_inverse_is_named_and_holds_up_no_other(stage):
    hung = stage.start(busy.Hung)
    healthy = [stage.start(busy.Healthy) for _ in range(320)]
    stopping = in_background(hung.stop)
    stage.wait_for("hanging")
    for resource in healthy:
        resource.stop()
    until(lambda: stage.notes("the inverse"))
    [warning] = stage.notes("the inverse")
    assert "Hung.init" in warning and LINE in warning
    stage.open("inverse")
    stopping.result(30)
