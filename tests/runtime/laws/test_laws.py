"""The laws of docs/kernels/rulings.md, on each real carrier. Law 1 is in test_equivalence.py."""

import sys
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress

import pytest

import telo_abi as telo
from telo_abi.protocol.framing import Frame
from telo_abi.protocol.link import EXITED, INCOMPATIBLE, VIOLATION, CarrierEnded
from telo_abi.testing import Kernel
from telo_abi.tools.conformance.peer import Peer
from telo_abi.values._codec import decode, encode
from tests.runtime.laws import law_controllers
from tests.runtime.laws.conftest import SOURCE
from tests.runtime.laws.every_message import until


def said(kernel, message):
    return sum(log["message"] == message for log in kernel.logs)


def descent(kernel):
    deeper = kernel.expr(lambda depth: resource.call(depth=depth))
    resource = kernel.start(law_controllers.Descent, deeper=deeper)
    return resource


def test_law_2_control_races_past_work(kernel, route, tmp_path):
    answer, gate = Future(), tmp_path / "gate"
    slow = kernel.stub(lambda inputs: answer, name="slow")
    watcher, function = kernel.start(law_controllers.Watcher), descent(kernel)
    sink = kernel.start(law_controllers.Journal, path=str(tmp_path / "journal"), level="error")
    blocker, occupier = (
        kernel.start(law_controllers.block_the_loop),
        kernel.start(law_controllers.occupy),
    )
    stream, dispatching = watcher.invoke("stream"), watcher.begin("dispatch")
    watching = watcher.begin("watch")
    until(lambda: slow.calls and said(kernel, "watching"))
    busy = [blocker.begin(str(gate)), *(occupier.begin(str(gate)) for _ in range(40))]
    until(lambda: said(kernel, "blocked") and said(kernel, "occupied") >= 31)  # and a watcher
    try:
        watching.cancel()
        with pytest.raises(telo.Error, match="ERR_INVOKE_CANCELLED"):
            watching.result()
        assert len(stream.read()) == 8 << 20
        answer.set_result("answered")
        assert dispatching.result() == "answered"
        assert function.call(depth=50) == 50
        sink.write({"message": "last words"})
        sink.flush(sync=True)
        assert law_controllers.lines_of(tmp_path / "journal") == ["last words"]
        assert not any(call.done() for call in busy)
        assert said(kernel, "occupied") == 32 or route == "abi-lent"
    finally:
        gate.touch()
    assert [call.result() for call in busy] == [None] * 41


def test_law_2_an_expression_on_the_loop_reaches_callables_50_deep(kernel):
    assert descent(kernel).invoke(50) == 50


@pytest.mark.parametrize("controller", [law_controllers.park_a_thread, law_controllers.park_a_task])
def test_law_3_cancel_wakes_a_park(kernel, controller):
    passages = []
    kernel._state.endpoint.tap = passages.append
    kernel.stub(lambda inputs: Future(), name="slow")
    kernel.manifest("deaf", lambda run: int(not run.cancelled.wait(30)))
    resource = kernel.start(controller)
    signs = {"kernel": "Dispatch.Invoke", "channel": "Log.Write", "credit": "Channel.Data"}
    for place, sign in signs.items():
        passages.clear()
        call = resource.begin(place)
        until(lambda sign=sign: any(each.type == sign for each in passages))
        assert not call.done()
        call.cancel(place)
        with pytest.raises(telo.Error, match=f"ERR_INVOKE_CANCELLED.*{place}"):
            call.result()
    for _, run in list(kernel._state.handles["run"].values()):
        run.cancelled.set()


def test_law_3_what_an_abandoned_answer_holds_is_released(peer):
    peer.create("s", "hold", "h")
    call = peer.invoke("s", "h", None, "source")
    asked = peer.take(lambda frame: frame.type == "Hold.Acquire")
    peer.post("Cancellation.Signal", "s", session="s", source="source")
    with pytest.raises(telo.Error, match="ERR_INVOKE_CANCELLED"):
        peer.answer_to(call)
    peer.send(asked._replace(payload=encode({"ok": {"hold": "late"}})))
    assert decode(peer.take(lambda frame: frame.type == "Hold.Release").payload)["hold"] == "late"


def test_law_4_notices_precede_the_report(kernel):
    passages = []
    resource = kernel.start(law_controllers.chatter)
    kernel._state.endpoint.tap = passages.append
    resource.invoke()
    types = [each.type for each in passages if not each.from_kernel]
    assert types == [
        *("Log.Write", "Channel.Open", "Channel.Data"),
        *("Log.Write", "Channel.Data") * 199,
        "Controller.Invoke",
    ]


def test_law_5_at_most_once(peer):
    peer.create("s", "echo", "e")
    sent = []
    for number in range(300):
        sent.append(peer.invoke("s", "e", number, f"source{number}"))
        peer.post("Cancellation.Signal", "s", session="s", source=f"source{number}")
    answered = Counter(peer.take().id for _ in sent)
    peer.ask("Session.Close", "s", session="s")
    assert (answered, peer.inbox) == (Counter(sent), [])


def test_law_6_deadlock_is_an_error(kernel):
    slow = kernel.stub(lambda inputs: Future(), name="slow")
    with pytest.raises(telo.Error, match=r"would block the event loop.*write .*await"):
        kernel.start(law_controllers.block_in_a_task).invoke()
    assert slow.calls == []


def test_law_7_both_ends_validate(peer, route):
    peer.create("s", "bad_value", "b")
    for inputs, pointer in (("result", "/rows/1"), ("event", "/when")):
        with pytest.raises(telo.Error, match=pointer):
            peer.answer_to(peer.invoke("s", "b", inputs))
    assert peer.inbox == []
    peer.send(Frame(2, "Controller.Snapshot", "s", b'{"extra":null,"instance":"b"}', None))
    with pytest.raises(CarrierEnded) as raised:
        peer.take()
    assert raised.value.code == (EXITED if route == "framed" else VIOLATION)


def test_law_8_severed_is_terminal_and_the_first_cause_wins(kernel, route, tmp_path):
    path = str(tmp_path / "journal")
    slow = kernel.stub(lambda inputs: Future(), name="slow")
    sink = kernel.start(law_controllers.Journal, path=path, level="fatal")
    call = kernel.start(law_controllers.Layers, path=path).begin()
    until(lambda: slow.calls)
    sink.write({"message": "flushed"})
    link = kernel._binding.link
    with suppress(CarrierEnded):  # The refusal may arrive before the sending call has returned.
        link.notify(2**40, "No.Such", "s1", b"{}", None)
    with pytest.raises(telo.Error) as raised:
        call.result()
    assert raised.value.code == (EXITED if route == "framed" else VIOLATION)
    with pytest.raises(CarrierEnded) as again:
        link.notify(2**40 + 2, "Nor.This", "s1", b"{}", None)
    assert again.value.message == raised.value.message
    assert kernel._binding.process.wait(20) == 1
    assert law_controllers.lines_of(path) == [VIOLATION, "undid newest", "undid oldest", "flushed"]


def test_law_9_containment(kernel):
    resource = kernel.start(law_controllers.Outliver)
    first = resource.begin("start")
    id = first.result()
    first.cancel("too late")
    assert resource.invoke("finish") == [None, False]
    assert int(resource.invoke("stream").read()) == id + 2


def test_law_10_the_attach_verdict_is_an_answer(route, tmp_path):
    source = tmp_path / "broken.py"
    source.write_text("import no_such_module")
    kernel = {"telo": "0.0.0", "runtime": {"name": "peer", "version": sys.platform}}
    with Peer(route, SOURCE) as peer, pytest.raises(telo.Error, match=INCOMPATIBLE):
        peer.ask("Session.Hello", None, generation=7, kernel=kernel)
    with Peer(route, source) as peer:
        peer.greet("s")
        with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_INVALID.*no_such_module"):
            peer.create("s", "any", "a")
        assert peer.ask("Session.Close", "s", session="s") == {}


def test_law_11_a_probe_is_a_pure_read(peer):
    peer.create("s", "echo", "e")
    peer.create("s", "probe", "p")
    first, *later = peer.answer_to(peer.invoke("s", "p", None))["result"]
    assert later == [first, first]
    live = {name: count for name, count in first.items() if count and name != "threads"}
    assert (live, peer.inbox) == ({"sessions": 1, "instances": 2, "calls": 1}, [])


def test_law_8_a_call_that_is_being_read_as_the_carrier_ends_never_starts():
    ran = []

    class Overtaken(int):
        """An id that ends the carrier just as its call is recorded."""

        def __hash__(self):
            assert dispatcher.close(10) == []
            return super().__hash__()

    with Kernel() as kernel:
        resource = kernel.start(telo.controller(lambda inputs: ran.append(inputs)))
        dispatcher = kernel._binding.dispatcher
        session = dispatcher.sessions["s1"]
        body = {"instance": resource._id, "inputs": 1, "context": {"cancellation": {"source": "c"}}}
        with pytest.raises(CarrierEnded):
            dispatcher.request(
                Overtaken(2**40), "Controller.Invoke", session.id, encode(body), True
            )
        kernel._state.endpoint.terminate(dispatcher.cause)
    assert (ran, dispatcher.probe()["calls"]) == ([], 0)


def test_a_child_that_outlives_its_parents_session_is_no_violation(peer):
    peer.create("s", "park_a_task", "p")
    peer.invoke("s", "p", "credit")
    asked = peer.take(lambda frame: frame.type == "Runtime.Run")
    run = {"run": "r", "session": "child", "stdin": "in", "stdout": "out", "stderr": "err"}
    peer.send(asked._replace(payload=encode({"ok": run})))
    output = {"session": "child", "channelId": "out"}
    peer.post("Channel.Open", "child", **output, purpose="runtime.stdout", credit=8)
    peer.post("Cancellation.Signal", "s", session="s", source="c")
    peer.ask("Session.Close", "s", session="s")
    peer.post("Channel.Close", "child", **output)
    assert peer.ask("Session.Open", "t", session="t") == {}
