"""Random interleavings of work and unwinding keep law 12, and leave nothing behind."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from telo_abi.protocol.framing import Frame
from telo_abi.tools.conformance.peer import ROUTES, Peer
from telo_abi.values._codec import decode, encode
from tests.polling import until
from tests.runtime.stopping.stage import CANCELLED, LIMIT, TIMEOUT, live

SOURCE = Path(__file__).with_name("interleaved.py")
KINDS = ["Threads", "Tasks", "ThreadBatches", "TaskBatches"]
LIMITS = [{}, {"concurrency": 1}, {"concurrency": 2, "queue": 1}, {"timeout": 0.02}]
ORDERS = ["slow", "stream", "quick", "fail", "endless"]
EFFECTS = 3
pick = st.integers(0, 999)


class Recorder(Peer):
    """It takes every effect, and keeps what arrives in order."""

    def __init__(self, route):
        self.answers, self.notes, self.inverses = Counter(), {}, {}
        super().__init__(route, SOURCE)

    def notify(self, id, type, session, payload, chunk, /):
        body = decode(payload)
        if type == "Effect.Register":
            self.inverses.setdefault(body["instance"], []).append(body["inverse"])
            self.send(Frame(id, type, session, encode({"ok": {"effect": f"e{id}"}}), None))
        elif type == "Log.Write":
            self.notes.setdefault(body["instance"], []).append(body["message"])
        elif id % 2 == 0:
            self.answers[id] += 1
            super().notify(id, type, session, payload, chunk)


@dataclass
class Resource:
    id: str
    # Then a call may be waiting behind a stream that nobody reads.
    is_limited: bool
    is_unwinding: bool = False
    revert: int | None = None
    # The calls that were sent once it was known to be unwinding.
    late: set[str] = field(default_factory=set)


class Interleavings(RuleBasedStateMachine):
    peer: Recorder
    seen: Counter

    def __init__(self):
        super().__init__()
        self.session = self.fresh("s")
        self.peer.ask("Session.Open", self.session, session=self.session)
        self.made, self.live, self.calls, self.others, self.streams = [], [], {}, [], []
        self.replies = {}

    def fresh(self, prefix):
        self.seen["names"] += 1
        return f"{prefix}{self.seen['names']}"

    def post(self, type, **body):
        return self.peer.post(type, self.session, **body)

    def reply(self, id):
        if id not in self.replies:
            self.replies[id] = decode(self.peer.take(lambda frame: frame.id == id).payload)
        return self.replies[id]

    @initialize(kinds=st.permutations(KINDS), all_limits=st.permutations(LIMITS))
    def begin(self, kinds, all_limits):
        for kind, limits in zip(kinds, all_limits, strict=True):
            self.create(kind, limits)

    @rule(kind=st.sampled_from(KINDS), limits=st.sampled_from(LIMITS))
    def create(self, kind, limits):
        resource = Resource(self.fresh("i"), "concurrency" in limits)
        self.peer.create(self.session, kind, resource.id, limits)
        self.peer.ask("Controller.Init", self.session, instance=resource.id)
        self.made.append(resource)
        self.live.append(resource)

    @precondition(lambda self: self.live)
    @rule(
        which=pick,
        orders=st.lists(st.sampled_from(ORDERS), min_size=2, max_size=8),
    )
    def invoke(self, which, orders):
        resource = self.live[which % len(self.live)]
        for order in orders:
            name = self.fresh("c")
            id = self.peer.invoke(self.session, resource.id, [name, order], name)
            self.calls[id] = (name, resource)
            if resource.is_unwinding:
                resource.late.add(name)
            if order in ("stream", "endless"):
                self.streams.append(id)

    @precondition(lambda self: self.calls)
    @rule(back=st.integers(1, 6))
    def cancel(self, back):
        name, _ = list(self.calls.values())[-back:][0]
        self.post("Cancellation.Signal", session=self.session, source=name)

    @precondition(lambda self: self.streams)
    @rule(leaves=st.booleans())
    def read_or_leave_a_stream(self, leaves):
        id = self.streams.pop()
        if self.is_sure_of_an_answer(id) and "ok" in (reply := self.reply(id)):
            channel = {"session": self.session, "channelId": reply["ok"]["result"]}
            self.post("Channel.Credit", bytes=1000, **channel)
            self.seen["streams"] += 1
            if leaves:
                self.post("Channel.Close", **channel)

    def is_sure_of_an_answer(self, id):
        return self.peer.answers[id] or not self.calls[id][1].is_limited

    @precondition(lambda self: self.calls)
    @rule()
    def wait_for_the_last_calls(self):
        for id in filter(self.is_sure_of_an_answer, list(self.calls)[-4:]):
            self.reply(id)

    def settle(self, resource):
        """A kernel waits for one revert before it sends the next."""
        if resource.revert is not None:
            assert self.reply(resource.revert) == {"ok": {}}

    def all_have_arrived(self):
        """A kernel that lends its threads sends each request on another, in no order."""
        if self.route == "abi-lent":
            sent = {*self.calls, *self.others}
            until(lambda: set(self.ask_probe()["ids"]) | set(dict.copy(self.peer.answers)) >= sent)

    def ask_probe(self):
        return self.peer.answer_to(self.peer.invoke("probe", "probe", None))["result"]

    @precondition(lambda self: self.live)
    @rule(which=pick)
    def revert(self, which):
        resource = self.live[which % len(self.live)]
        self.settle(resource)
        if inverses := self.peer.inverses[resource.id]:
            body = {"instance": resource.id, "effect": "e", "inverse": inverses.pop()}
            resource.revert = self.post("Effect.Revert", **body)
            self.others.append(resource.revert)
            if self.route == "abi-lent":
                until(lambda: resource.id in self.ask_probe()["closed"])
            resource.is_unwinding = True

    @precondition(lambda self: len(self.live) > 1)
    @rule(which=pick)
    def destroy(self, which):
        self.all_have_arrived()
        resource = self.live.pop(which % len(self.live))
        self.others.append(self.post("Controller.Destroy", instance=resource.id))

    def teardown(self):
        self.all_have_arrived()
        self.others.append(self.post("Session.Close", session=self.session))
        assert [self.reply(id) for id in self.others] == [{"ok": {}}] * len(self.others)
        for id, (name, resource) in self.calls.items():
            code = self.reply(id).get("error", {}).get("code")
            assert code in (None, CANCELLED, LIMIT, TIMEOUT, "ERR_ASKED")
            assert code == CANCELLED or name not in resource.late
            self.seen[code] += 1
        for resource in self.made:
            self.check_notes(resource, self.peer.notes[resource.id])
        idle = {"sessions": 1, "instances": 1, "calls": 1}
        until(lambda: live(self.ask_probe()["counts"]) == idle)
        assert (set(self.peer.answers.values()), self.peer.inbox) == ({1}, [])

    def check_notes(self, resource, notes):
        work, undoing = notes[:-EFFECTS], notes[-EFFECTS:]
        assert undoing == [f"undo {number}" for number in reversed(range(EFFECTS))]
        started, ended = ([it.split()[1] for it in work if it.startswith(at)] for at in "+-")
        assert sorted(started) == sorted(ended) and len(work) == 2 * len(started)
        assert len(set(started)) == len(started) and resource.late.isdisjoint(started)
        self.seen["late"] += len(resource.late)


@pytest.mark.parametrize("route", ROUTES)
def test_random_interleavings_keep_law_12(route):
    with Recorder(route) as peer:
        peer.greet("probe")
        peer.create("probe", "probe", "probe")
        shared = {"peer": peer, "route": route, "seen": Counter()}
        run_state_machine_as_test(
            type("Interleavings", (Interleavings,), shared),
            settings=settings(max_examples=30, stateful_step_count=40, phases=[Phase.generate]),
        )
    reached = [None, CANCELLED, LIMIT, TIMEOUT, "ERR_ASKED", "late", "streams"]
    assert [each for each in reached if not shared["seen"][each]] == []
