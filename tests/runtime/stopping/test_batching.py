"""`@telo.batched`. Unless a test says otherwise, a partial batch would wait for a minute."""

import pytest

import telo_abi as telo
from tests.polling import until
from tests.runtime.stopping import busy
from tests.runtime.stopping.stage import CANCELLED, LIMIT, PANIC, TIMEOUT, outcome

pytestmark = pytest.mark.parametrize("controller", [busy.ThreadBatches, busy.TaskBatches])


def batches(stage):
    return [sorted(note.split()[1:]) for note in stage.notes("start")]


def begin(resource, ids, **order):
    return [resource.begin({"id": id, **order}) for id in ids]


def test_a_full_batch_starts_at_once_and_each_caller_gets_its_own(stage, controller):
    ids = [f"n{number}" for number in range(200)]
    assert [call.result() for call in begin(stage.start(controller), ids)] == ids
    assert [len(batch) for batch in batches(stage)] == [4] * 50


def test_a_partial_batch_starts_after_its_wait(stage, controller):
    resource = stage.start(controller, wait=0.02)
    assert [resource.invoke({"id": id}) for id in "ab"] == ["a", "b"]
    assert batches(stage) == [["a"], ["b"]]


def test_the_next_batch_fills_while_this_one_runs(stage, controller):
    resource = stage.start(controller, wait=0)
    calls = begin(resource, "a", gate="later")
    stage.wait_for("start")
    calls += begin(resource, "bcd")
    # Inputs are converted in order, so once this one is refused the others have joined the batch.
    with pytest.raises(telo.Error, match="ERR_INPUT_INVALID"):
        resource.invoke({"id": 3.5})
    assert resource.provide() == "provided"
    stage.open("later")
    assert [call.result() for call in calls] == list("abcd")
    assert batches(stage) == [["a"], ["provide"], ["b", "c", "d"]]


def test_a_full_batch_starts_beside_a_running_one(stage, controller):
    resource = stage.start(controller)
    begin(resource, "abcd", gate="later")
    stage.wait_for("start")
    assert [call.result() for call in begin(resource, "efgh")] == list("efgh")


def test_one_callers_trouble_is_its_own(stage, controller):
    resource = stage.start(controller, size=5)
    with pytest.raises(telo.Error, match="ERR_INPUT_INVALID") as raised:
        resource.invoke({"id": 3.5})
    assert raised.value.data["path"] == "/id"
    calls = begin(resource, ["good", "coded", "plain", "unsendable"])
    stream = resource.invoke({"id": "streamed", "stream": True})
    assert [outcome(call) for call in calls[:3]] == ["good", "ERR_OWN", PANIC]
    with pytest.raises(telo.Error, match="cannot send the result"):
        calls[3].result()
    assert stream.read() == "streamed"


@pytest.mark.parametrize(
    ("shape", "said"),
    [
        ("short", "length 1 for a batch of 2"),
        ("long", "length 4 for a batch of 2"),
        ("none", "returned None"),
        ("set", "of type set"),
        ("mapping", "of type dict"),
        ("raise", "ZeroDivisionError"),
    ],
)
def test_a_result_of_the_wrong_shape_fails_the_batch(stage, controller, shape, said):
    resource = stage.start(controller, size=2, concurrency=1)
    for call in begin(resource, [shape] * 2):
        with pytest.raises(telo.Error, match=f"{PANIC}.*{said}"):
            call.result()
    assert [call.result() for call in begin(resource, "ab")] == ["a", "b"]


def test_a_caller_that_is_cancelled_while_it_waits_is_left_out(stage, controller):
    resource = stage.start(controller, size=2)
    [gone] = begin(resource, "x")
    until(lambda: stage.probe()["calls"] == 2)
    gone.cancel()
    assert outcome(gone) == CANCELLED
    assert [call.result() for call in begin(resource, "ab")] == ["a", "b"]
    assert batches(stage) == [["a", "b"]]


def test_a_caller_that_is_cancelled_in_a_running_batch_is_answered_alone(stage, controller):
    gone, *others = begin(stage.start(controller), "abcd", gate="later")
    stage.wait_for("start")
    gone.cancel()
    assert outcome(gone) == CANCELLED
    stage.open("later")
    assert [call.result() for call in others] == list("bcd")


def test_a_batch_is_cancelled_with_the_last_of_its_callers(stage, controller):
    calls = begin(stage.start(controller), "abcd", gate="never")
    stage.wait_for("start")
    for call in calls:
        call.cancel()
    stage.wait_for("end")
    assert {outcome(call) for call in calls} == {CANCELLED}


def test_under_overload_the_excess_is_refused_at_once(stage, controller):
    resource = stage.start(controller, concurrency=1, queue=8)
    running = begin(resource, "abcd", gate="later")
    stage.wait_for("start")
    more = begin(resource, ["x"] * 100)
    until(lambda: sum(call.done() for call in more) == 92)
    assert len(batches(stage)) == 1
    stage.open("later")
    assert sorted(map(outcome, running + more)) == [LIMIT] * 92 + list("abcd") + ["x"] * 8


def test_callers_time_out_whether_running_or_waiting(stage, controller):
    resource = stage.start(controller, size=2, concurrency=1, timeout=0.7)
    calls = begin(resource, "abcde", gate="later", deaf=True)
    assert {outcome(call) for call in calls} == {TIMEOUT}
    stage.open("later")
    assert [call.result() for call in begin(resource, "fg")] == ["f", "g"]
    assert len(batches(stage)) == 2


def test_a_batch_that_dispatches_to_itself_at_its_limit_gets_an_error(stage, controller):
    resource = stage.start(controller, wait=0, concurrency=1)
    with pytest.raises(telo.Error, match="dispatches to itself at its limit of 1"):
        resource.invoke({"via": [[resource.kind, resource.name]]})


def test_with_no_limit_a_batch_can_dispatch_to_itself(stage, controller):
    resource = stage.start(controller, wait=0)
    assert resource.invoke({"id": "a", "via": [[resource.kind, resource.name]] * 2}) == "a"
