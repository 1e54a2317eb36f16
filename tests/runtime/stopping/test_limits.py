"""`concurrency`, `queue` and `timeout`."""

import itertools

import pytest

import telo_abi as telo
from telo_abi.testing.services import SERVICES
from tests.polling import until
from tests.runtime.stopping import busy, troubled
from tests.runtime.stopping.stage import CANCELLED, LIMIT, TIMEOUT, in_background, outcome

pytestmark = pytest.mark.parametrize("controller", [busy.Threads, busy.Tasks])


def arrive(stage, resource, orders):
    """One by one, since a kernel that lends its threads keeps no order between them."""
    calls = []
    for order in orders:
        before = stage.probe()["calls"]
        calls.append(call := resource.begin(order))
        until(lambda before=before, call=call: call.done() or stage.probe()["calls"] > before)
    return calls


@pytest.mark.parametrize("concurrency", [1, 3, 40])
def test_that_many_run_at_once_and_no_more(stage, controller, concurrency):
    resource = stage.start(controller, concurrency=concurrency)
    calls = [resource.begin({"id": "x", "gate": "later"}) for _ in range(60)]
    stage.wait_for("start", concurrency)
    stage.open("later")
    assert {call.result() for call in calls} == {"x"}
    changes = [1 if note == "start x" else -1 for note in stage.notes()]
    assert max(itertools.accumulate(changes)) == concurrency


def test_the_rest_wait_in_order_and_the_excess_is_refused(stage, controller):
    resource = stage.start(controller, concurrency=1, queue=4)
    calls = arrive(stage, resource, [{"id": id, "gate": "later"} for id in "abcde"])
    with pytest.raises(telo.Error, match=f"{LIMIT}.*queue of 4 is full"):
        resource.invoke()
    with pytest.raises(telo.Error, match=LIMIT):
        resource.provide()
    stage.open("later")
    assert [call.result() for call in calls] == list("abcde")
    assert stage.notes("start") == [f"start {id}" for id in "abcde"]
    assert resource.invoke({"id": "again"}) == "again"


def test_a_caller_that_waits_for_each_answer_is_never_refused(stage, controller):
    resource = stage.start(controller, concurrency=1, queue=0)
    assert {resource.invoke({"id": "x"}) for _ in range(100)} == {"x"}


def test_each_resource_has_limits_of_its_own(stage, controller):
    first, second = (stage.start(controller, concurrency=1, queue=0) for _ in range(2))
    first.begin({"gate": "later"})
    stage.wait_for("start")
    assert {outcome(call) for call in [first.begin() for _ in range(200)]} == {LIMIT}
    assert second.invoke({"id": "served"}) == "served"
    assert stage.probe()["calls"] == 2


def test_a_waiting_call_holds_no_thread_and_can_be_cancelled(stage, controller):
    resource = stage.start(controller, concurrency=1, queue=300)
    resource.begin({"gate": "later"})
    stage.wait_for("start")
    threads = stage.probe()["threads"]
    waiting = [resource.begin({"id": "waiting"}) for _ in range(300)]
    until(lambda: stage.probe()["calls"] == 302)
    assert stage.probe()["threads"] <= threads + 2
    for call in waiting:
        call.cancel()
    assert {outcome(call) for call in waiting} == {CANCELLED}
    following = resource.begin({"id": "following"})
    stage.open("later")
    assert (following.result(), stage.notes("start waiting")) == ("following", [])


def test_a_call_is_cancelled_at_its_timeout(stage, controller):
    resource = stage.start(controller, timeout=0.5)
    with pytest.raises(telo.Error, match=rf"{TIMEOUT}.*0\.5 s"):
        resource.invoke({"id": "slow", "gate": "never"})
    stage.wait_for("end slow")
    assert resource.invoke({"id": "quick"}) == "quick"


def test_a_deaf_call_is_answered_but_keeps_its_place_and_the_queue_times_out(stage, controller):
    resource = stage.start(controller, concurrency=1, timeout=0.5)
    deaf = resource.begin({"id": "deaf", "gate": "later", "deaf": True})
    stage.wait_for("start")
    queued = [resource.begin({"id": "queued"}) for _ in range(5)]
    assert {outcome(call) for call in [deaf, *queued]} == {TIMEOUT}
    assert outcome(resource.begin()) == TIMEOUT
    stage.open("later")
    assert resource.invoke({"id": "next"}) == "next"
    assert stage.notes() == ["start deaf", "end deaf", "start next", "end next"]


@pytest.mark.parametrize("ending", ["read", "close"])
def test_a_stream_keeps_its_calls_place(stage, controller, ending):
    resource = stage.start(controller, concurrency=1, queue=0)
    stream = resource.invoke({"id": "stream", "stream": True, "gate": "later"})
    assert (next(stream), outcome(resource.begin())) == (b"first", LIMIT)
    if ending == "read":
        stage.open("later")
        assert stream.read() == b"last"
    else:
        stream.close()
        until(lambda: not stage.probe()["background"])
    assert resource.invoke({"id": "next"}) == "next"


def test_a_stream_keeps_its_calls_clock(stage, controller):
    resource = stage.start(controller, timeout=0.5)
    orders = [{"gate": "never"}, {"gate": "never", "deaf": True}]
    streams = [resource.invoke({"stream": True, **order}) for order in orders]
    stage.kernel.timeout = 10
    for stream in streams:
        with pytest.raises(telo.Error, match=TIMEOUT):
            stream.read()


@pytest.mark.parametrize("others", [0, 1, 2])
def test_dispatching_to_itself_at_its_limit_is_an_error(stage, controller, others):
    resource = stage.start(controller, concurrency=1)
    route = [*(stage.start(controller) for _ in range(others)), resource]
    with pytest.raises(telo.Error, match="dispatches to itself at its limit of 1"):
        resource.invoke({"via": [[each.kind, each.name] for each in route]})
    assert resource.invoke({"id": "next"}) == "next"


def test_dispatching_to_itself_below_its_limit_is_served(stage, controller):
    resource = stage.start(controller, concurrency=3)
    itself = [resource.kind, resource.name]
    assert resource.invoke({"id": "deep", "via": [itself] * 2}) == "deep"
    with pytest.raises(telo.Error, match="dispatches to itself at its limit of 3"):
        resource.invoke({"via": [itself] * 3})


def test_a_dispatch_from_another_resource_waits_its_turn(stage, controller):
    resource, other = stage.start(controller, concurrency=1), stage.start(controller)
    resource.begin({"gate": "later"})
    stage.wait_for("start")
    order = {"id": "through", "via": [[resource.kind, resource.name]]}
    through = in_background(lambda: other.invoke(order))
    until(lambda: stage.probe()["calls"] == 4)
    stage.open("later")
    assert through.result(30) == "through"


@pytest.mark.parametrize("route", ["direct"])
@pytest.mark.parametrize(
    "config", [{"concurrency": 0}, {"concurrency": 1.5}, {"queue": -1}, {"timeout": "5"}]
)
def test_an_unusable_limit_in_the_configuration_is_named(stage, controller, config):
    with pytest.raises(telo.Error, match=f"ERR_CONTROLLER_INVALID.*`{next(iter(config))}` must"):
        stage.start(controller, **config)


def test_ancestors_are_followed_through_spans_and_then_forgotten(stage, controller, monkeypatch):
    open_span, ids = SERVICES["Span.Open"], itertools.count(10**6)

    def as_an_invocation(state, resource, body):
        answer = open_span(state, resource, body)
        own = {"parentInvocationId": answer["context"]["invocationId"], "invocationId": next(ids)}
        return {**answer, "context": answer["context"] | own}

    monkeypatch.setitem(SERVICES, "Span.Open", as_an_invocation)
    resource, other = stage.start(troubled.traced_dispatcher), stage.start(controller)
    route = [[each.kind, each.name] for each in (other, resource)]
    assert resource.invoke({"via": route[:1]}) == 0
    with pytest.raises(telo.Error, match="dispatches to itself"):
        resource.invoke({"via": route})
