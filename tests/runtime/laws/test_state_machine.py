"""Random exchanges, mostly legal, get the same answers on every carrier."""

from contextlib import ExitStack

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from telo_abi.protocol.framing import Frame
from telo_abi.protocol.link import EXITED, VIOLATION, CarrierEnded
from telo_abi.tools.conformance.peer import ROUTES, Peer
from telo_abi.values._codec import decode, encode
from tests.runtime.laws.conftest import SOURCE

VALUES = st.recursive(
    st.none() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
ILLEGAL = [
    Frame(2, "No.Such", "s0", b"{}", None),
    Frame(2, "Hold.Acquire", "s0", b'{"instance":"i"}', None),
    Frame(2, "Controller.Init", "s0", b'{"instance":"unknown"}', None),
    Frame(2, "Controller.Init", "s0", b'{"instance":3}', None),
    Frame(2, "Controller.Init", "elsewhere", b'{"instance":"i"}', None),
    Frame(2, "Session.Open", "s0", b'{"session":"s0"}', None),
    Frame(3, "Hold.Acquire", "s0", b'{"ok":{"hold":"h"}}', None),
    Frame(2, "Channel.Credit", "s0", b'{"bytes":1,"channelId":"c","session":"s0"}', None),
]
pick = st.integers(0, 99)
has_instances = precondition(lambda self: self.counts and not self.ended)
is_live = precondition(lambda self: not self.ended)


class Carriers(RuleBasedStateMachine):
    """The model is each Counter's count."""

    endings = 0

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.peers = {route: self.stack.enter_context(Peer(route, SOURCE)) for route in ROUTES}
        self.sessions, self.counts, self.signalled = ["s0"], {}, set()
        self.made = self.steps = 0
        self.ended = False

    def teardown(self):
        self.stack.close()

    def answer(self, send):
        self.steps += 1
        ids = [(peer, send(peer)) for peer in self.peers.values()]
        payloads = {peer.take(lambda it, id=id: it.id == id).payload for peer, id in ids}
        assert len(payloads) == 1
        return decode(payloads.pop())

    def ask(self, type, within, /, **body):
        return self.answer(lambda peer: peer.post(type, within, **body))["ok"]

    def instance(self, number):
        return list(self.counts)[number % len(self.counts)]

    @initialize()
    def greet(self):
        for peer in self.peers.values():
            peer.greet("s0")
        self.create(0)

    @is_live
    @rule()
    def open_session(self):
        self.made += 1
        self.sessions.append(session := f"s{self.made}")
        self.ask("Session.Open", session, session=session)

    @precondition(lambda self: len(self.sessions) > 1 and not self.ended)
    @rule()
    def close_session(self):
        session = self.sessions.pop()
        self.ask("Session.Close", session, session=session)
        self.counts = {key: count for key, count in self.counts.items() if key[0] != session}

    @is_live
    @rule(number=pick)
    def create(self, number):
        self.made += 1
        session, id = self.sessions[number % len(self.sessions)], f"i{self.made}"
        for peer in self.peers.values():
            peer.create(session, "Counter", id)
        self.counts[session, id] = 0
        assert self.ask("Controller.Init", session, instance=id) == {}

    @has_instances
    @rule(number=pick, inputs=VALUES | st.just("fail"), source=st.sampled_from("abc"))
    def invoke(self, number, inputs, source):
        key = self.instance(number)
        reply = self.answer(lambda peer: peer.invoke(*key, inputs, source))
        if (key[0], source) in self.signalled:
            assert reply["error"]["code"] == "ERR_INVOKE_CANCELLED"
        elif inputs == "fail":
            assert reply["error"]["data"] == {"count": self.counts[key]}
        else:
            self.counts[key] += 1
            assert encode(reply["ok"]["result"]) == encode([self.counts[key], inputs])

    @has_instances
    @rule(number=pick)
    def snapshot(self, number):
        session, id = key = self.instance(number)
        state = self.ask("Controller.Snapshot", session, instance=id)["state"]
        assert state == {"count": self.counts[key]}

    @has_instances
    @rule(number=pick)
    def ask_for_what_it_lacks(self, number):
        session, id = self.instance(number)
        reply = self.answer(lambda peer: peer.post("Controller.Provide", session, instance=id))
        assert reply["error"]["code"] == "ERR_CONTROLLER_INVALID"

    @has_instances
    @rule(number=pick)
    def signal(self, number):
        session, _ = self.instance(number)
        self.signalled.add((session, "c"))
        for peer in self.peers.values():
            peer.post("Cancellation.Signal", session, session=session, source="c")

    @has_instances
    @rule(number=pick)
    def destroy(self, number):
        session, id = key = self.instance(number)
        assert self.ask("Controller.Destroy", session, instance=id) == {}
        del self.counts[key]

    @precondition(lambda self: self.steps > 25)
    @rule(frame=st.sampled_from(ILLEGAL))
    def break_the_protocol(self, frame):
        """Once ended, the same cause stands."""
        for route, peer in self.peers.items():
            before = peer.cause
            peer.send(frame)
            with pytest.raises(CarrierEnded) as raised:
                peer.take()
            assert raised.value.code == (EXITED if route == "framed" else VIOLATION)
            assert before in (None, peer.cause)
        assert self.peers["abi"].cause.message == self.peers["abi-lent"].cause.message
        Carriers.endings += not self.ended
        self.ended = True


def test_random_exchanges_agree():
    Carriers.TestCase.settings = settings(
        max_examples=14, stateful_step_count=60, phases=[Phase.generate]
    )
    Carriers.TestCase().runTest()
    assert Carriers.endings >= 3
