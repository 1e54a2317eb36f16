"""Each limit, at its edge and past it, with the controller's memory capped."""

import resource
import subprocess
import sys
import sysconfig
from functools import partial
from unittest import mock

import pytest

import telo_abi as telo
from telo_abi.protocol.framing import Frame
from telo_abi.protocol.link import EXITED, MAX_CHUNK, MAX_FIRST_CREDIT, VIOLATION, CarrierEnded
from telo_abi.tools.conformance.peer import Peer
from telo_abi.values._codec import decode
from tests.runtime.laws.conftest import SOURCE

MIB = 1 << 20
# Without a GIL, Python's allocator reserves 1 GiB at a time, and 32 MiB of that for each thread.
CAP = (4096 if sysconfig.get_config_var("Py_GIL_DISABLED") else 1024) * MIB


@pytest.fixture
def peer(route, tmp_path):
    """Its process writes its stderr to `peer.stderr`."""
    with (
        (tmp_path / "stderr").open("wb") as stderr,
        mock.patch("subprocess.Popen", partial(subprocess.Popen, stderr=stderr)),
    ):
        made = Peer(route, SOURCE)
    with made:
        if sys.platform == "linux":
            resource.prlimit(made.binding.process.pid, resource.RLIMIT_DATA, (CAP, CAP))
        made.stderr = tmp_path / "stderr"
        made.greet("s")
        yield made


def refusal(peer):
    with pytest.raises(CarrierEnded) as raised:
        peer.take(lambda frame: False)
    assert raised.value.code in (EXITED, VIOLATION)
    peer.binding.process.wait(20)
    return raised.value.message + peer.stderr.read_text()


def open_channel(peer, credit):
    peer.post("Channel.Open", "s", session="s", channelId="c", purpose="stream", credit=credit)


def send_chunk(peer, seq, size):
    peer.post(
        "Channel.Data", "s", bytes(size), session="s", channelId="c", seq=seq, byteLength=size
    )


def test_a_result_past_a_frame_fails_its_call_and_points_to_streams(peer):
    peer.create("s", "sized", "i")
    assert len(peer.answer_to(peer.invoke("s", "i", 16 * MIB - 200))["result"]) > 15 * MIB
    for size in (16 * MIB - 50, 200 * MIB):
        with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_LIMIT.*16 MiB.*Stream"):
            peer.answer_to(peer.invoke("s", "i", size))


def test_a_value_that_would_expand_for_ever_fails_at_once(peer):
    peer.create("s", "doubling", "i")
    with pytest.raises(telo.Error, match="ERR_CONTROLLER_LIMIT"):
        peer.answer_to(peer.invoke("s", "i", 100))


def test_a_large_write_is_split(peer):
    peer.create("s", "write_much", "i")
    peer.invoke("s", "i", 20 * MIB)
    opened = decode(peer.take(lambda frame: frame.type == "Channel.Open").payload)
    peer.post("Channel.Credit", "s", session="s", channelId=opened["channelId"], bytes=32 * MIB)
    sizes = []
    while sum(sizes) < 20 * MIB:
        sizes.append(len(peer.take(lambda frame: frame.type == "Channel.Data").chunk))
    assert max(sizes) == MAX_CHUNK


def test_a_chunk_past_8_mib_is_refused(peer):
    open_channel(peer, MAX_FIRST_CREDIT)
    send_chunk(peer, 0, MAX_CHUNK)
    peer.ask("Session.Open", "t", session="t")
    send_chunk(peer, 1, MAX_CHUNK + 1)
    assert "8 MiB" in refusal(peer)


def test_a_first_credit_past_64_mib_is_refused(peer):
    open_channel(peer, MAX_FIRST_CREDIT + 1)
    assert "64 MiB" in refusal(peer)


def test_bytes_past_the_credit_are_refused(peer):
    open_channel(peer, 10)
    send_chunk(peer, 0, 10)
    send_chunk(peer, 1, 1)
    assert "exceeds the credit" in refusal(peer)


def test_nesting_past_512_is_refused(peer):
    peer.create("s", "echo", "i")
    template = b'{"context":{"cancellation":{"source":"c"}},"inputs":%b,"instance":"i"}'
    peer.send(Frame(2, "Controller.Invoke", "s", template % (b"[" * 510 + b"]" * 510), None))
    assert peer.take().payload.count(b"[") == 510
    peer.send(Frame(4, "Controller.Invoke", "s", template % (b"[" * MIB + b"]" * MIB), None))
    assert "512" in refusal(peer)


@pytest.mark.parametrize("route", ["framed", "abi"])
def test_one_invocation_too_many_gets_an_error_and_the_rest_are_served(peer):
    peer.create("s", "wait_to_be_cancelled", "i")
    last = [peer.invoke("s", "i", None) for _ in range(65_537)][-1]
    with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_LIMIT.*65,536"):
        peer.answer_to(last)
    assert peer.inbox == []
    assert peer.ask("Controller.Snapshot", "s", instance="i") == {"state": {}}
    peer.binding.process.kill()


def test_a_sink_queues_8192_records(peer):
    peer.post("Controller.Bind", "s", controller="pkg:a/b#StuckSink", kind="A.B")
    handle = decode(peer.take().payload)["ok"]["controller"]
    instance = {"id": "i", "ref": {"kind": "A.B", "name": "sink"}}
    creation = {"manifest": {}, "ownerPrefix": "", "module": {"name": "A"}}
    created = peer.post("Controller.Create", "s", controller=handle, instance=instance, **creation)
    peer.send(peer.take()._replace(payload=b'{"ok":{"severity":9}}'))
    peer.answer_to(created)
    peer.post("Controller.SinkWrite", "s", instance="i", record="stick")
    stuck = peer.take()
    for _ in range(8200):
        peer.post("Controller.SinkWrite", "s", instance="i", record="queued")
    peer.send(stuck._replace(payload=b'{"ok":{}}'))
    assert decode(peer.take().payload)["count"] == 8
