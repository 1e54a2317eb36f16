"""§3.5: each refusal calls `refuse` once, before its slot returns, and is terminal."""

import pytest

from tests.carriers.abi.hosting import ERR, HELLO, OK, PENDING, invocation

VIOLATION = "ERR_CONTROLLER_PROTOCOL_VIOLATION"
INVOKE, ECHO = "Controller.Invoke", invocation("echo")
SIGNAL = {"session": "s1", "source": "c9"}
DATA = {"session": "s1", "channelId": "c", "seq": 0, "byteLength": 1}

BAD = {
    "not JSON": ("request", INVOKE, b"{", {}, "not strict JSON"),
    "no payload": ("request", INVOKE, None, {}, "not strict JSON"),
    "a bad tag": (
        "request",
        INVOKE,
        invocation("echo", b'{"$telo":"x","value":""}'),
        {},
        "/inputs",
    ),
    "against its schema": ("request", INVOKE, {"instance": "echo"}, {}, "is missing"),
    "too deep": ("request", INVOKE, invocation("echo", b"[" * 513 + b"]" * 513), {}, "512"),
    "an unknown type": ("request", "Controller.Dance", {}, {}, "no message of that type"),
    "a type that is not UTF-8": ("request", b"\xff", {}, {}, "not UTF-8"),
    "a wrong direction": ("request", "Hold.Acquire", {"instance": "echo"}, {}, "direction"),
    "a request as a notification": ("notify", INVOKE, ECHO, {}, "is a request"),
    "a notification as a request": ("request", "Cancellation.Signal", SIGNAL, {}, "notification"),
    "an odd id": ("request", INVOKE, ECHO, {"id": 3}, "even"),
    "an id too large": ("request", INVOKE, ECHO, {"id": 2**53}, "2^53-1"),
    "an outstanding id": ("request", INVOKE, ECHO, {"id": 2}, "outstanding"),
    "an outstanding id, told": ("notify", "Cancellation.Signal", SIGNAL, {"id": 2}, "outstanding"),
    "an unknown session": ("request", INVOKE, ECHO, {"session": "s2"}, "no session 's2'"),
    "no session": ("request", INVOKE, ECHO, {"session": None}, "names no session"),
    "a handshake in a session": ("request", "Session.Hello", HELLO, {}, "must be null"),
    "a session opened twice": ("request", "Session.Open", {"session": "s1"}, {}, "open already"),
    "an unknown instance": ("request", INVOKE, invocation("h9"), {}, "no instance 'h9'"),
    "an unknown channel": ("notify", "Channel.Data", DATA, {"chunk": b"x"}, "no channel 'c'"),
    "a chunk of another length": ("notify", "Channel.Data", DATA, {"chunk": b"xy"}, "byteLength"),
    "a stray chunk": ("request", INVOKE, ECHO, {"chunk": b"x"}, "only Channel.Data"),
    "an answer to nothing": ("respond", "Env.Read", {"ok": {}}, {"id": 99}, "outstanding"),
}


def assert_terminal(host, returned, explanation):
    (refusal,) = host.seen("refuse")
    cause = {"error": {"code": VIOLATION, "message": refusal.buffers[0].decode()}}
    assert explanation in cause["error"]["message"]
    later = [
        host.send("request", INVOKE, ECHO, flags=1),
        host.send("notify", "Controller.Dance", b"{"),
        host.send("respond", "Env.Read", {"ok": {}}, id=1),
    ]
    assert [(each.number, each.body) for each in (returned, *later)] == [(ERR, cause)] * 4
    assert host.do("close", 20_000).number == OK
    host.take("release")
    assert [event.name for event in host.events if event.name != "free"] == ["refuse"]


@pytest.mark.parametrize("case", BAD)
def test_a_bad_message_is_refused(host, case):
    slot, type, payload, options, explanation = BAD[case]
    host.create("echo")
    host.create("sleep")
    assert host.send("request", INVOKE, invocation("sleep"), id=2).number == PENDING
    assert_terminal(host, host.send(slot, type, payload, flags=1, **options), explanation)


@pytest.mark.parametrize(
    ("type", "payload", "session", "explanation"),
    [
        ("Env.Read", {"ok": {"value": 1}}, "s1", "/ok/value"),
        ("Env.Read", {"ok": {}, "error": {"code": "E", "message": ""}}, "s1", "exactly one"),
        ("Hold.Release", {"ok": {}}, "s1", "that id is our Env.Read"),
        ("Env.Read", {"ok": {}}, "s2", "in session 's1'"),
    ],
)
def test_a_bad_response_is_refused(host, type, payload, session, explanation):
    host.create("ask_later")
    host.invoke("ask_later")
    id = host.take("request").id
    assert_terminal(host, host.send("respond", type, payload, id=id, session=session), explanation)


@pytest.mark.parametrize(("status", "explanation"), [(OK, "/ok/value"), (7, "status 7")])
def test_a_bad_inline_answer_is_refused_on_our_own_thread(host, status, explanation):
    host.create("read_env")
    host.answer_with("request", status, {"ok": {"value": 1}})
    # Not lent, so no call of the kernel's need be in progress when a worker asks.
    host.send("request", INVOKE, invocation("read_env"))
    host.take("request")
    host.events.append(host.take("refuse"))
    assert_terminal(host, host.send("request", INVOKE, ECHO), explanation)


def test_the_kernels_own_refusal_is_recorded_without_refuse(host):
    cause = {"error": {"code": VIOLATION, "message": "the kernel will not have it"}}
    host.create("log")
    host.answer_with("notify", ERR, cause)
    for _ in range(2):
        returned = host.send("request", INVOKE, invocation("log"), flags=1)
        assert (returned.number, returned.body) == (ERR, cause)
    assert [event.name for event in host.events] == ["notify", "free"]


def test_a_code_inside_a_response_ends_nothing(host):
    host.create("read_env")
    host.answer_with("request", OK, {"error": {"code": VIOLATION, "message": "elsewhere"}})
    for _ in range(2):
        assert b'"message":"elsewhere"' in host.invoke("read_env")
    assert not host.seen("refuse")
