"""Streams that do not move, and inputs that wait, cannot wedge or swamp a resource."""

import itertools
import threading
import time

import pytest

import telo_abi as telo
from telo_abi.protocol import credit
from telo_abi.runtime.concurrency import scopes
from telo_abi.runtime.dispatch import limits
from telo_abi.runtime.streams import channels, uploads
from tests.polling import until


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(limits, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(channels, "UNREAD_SECONDS", 0.1)
    monkeypatch.setattr(channels, "STALLED_SECONDS", 0.5)
    monkeypatch.setattr(credit, "_PROMPT_SECONDS", 0.02)


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


@telo.controller(concurrency=1)
def endless(inputs):
    return telo.Stream(itertools.repeat(bytes(1 << 20))) if inputs else "next"


@telo.controller(concurrency=1)
def rows(inputs):
    return telo.Stream(itertools.count()) if inputs else "next"


@pytest.mark.parametrize(("pieces_read", "seconds"), [(0, "0.1"), (2, "0.5")])
def test_a_stream_that_nobody_reads_gives_way_and_its_late_reader_is_told(
    either, pieces_read, seconds
):
    resource = either.start(endless)
    stream = resource.invoke("stream")
    list(itertools.islice(stream, pieces_read))
    assert resource.invoke("") == "next"
    with pytest.raises(telo.Error, match=f"ERR_STREAM_TRUNCATED.*nobody read it for {seconds} s"):
        list(stream)
    assert "nobody read it" in either.logs[-1]["message"]


def test_a_slow_source_that_nobody_reads_gives_way(kernel):
    @telo.controller(concurrency=1)
    def ticker(inputs):
        return telo.Stream(time.sleep(0.01) for _ in itertools.count()) if inputs else "next"

    resource = kernel.start(ticker)
    resource.invoke("stream")
    assert resource.invoke("") == "next"


def test_an_unread_stream_stays_while_no_call_waits(kernel):
    with kernel.start(rows).invoke("stream") as stream:
        time.sleep(0.25)
        assert sum(1 for _ in itertools.islice(stream, 200_000)) == 200_000


def test_a_slow_reader_of_values_keeps_its_stream(kernel, monkeypatch):
    monkeypatch.setattr(channels, "STALLED_SECONDS", 2)
    resource = kernel.start(rows)
    with resource.invoke("stream") as stream:
        next(stream)
        waiting = resource.begin("")
        for _ in range(50):
            time.sleep(0.06)
            next(stream)
        assert not kernel.logs
    assert waiting.result() == "next"


def stalled(release):
    def pieces():
        yield b"first"
        release.wait(20)
        yield b"last"

    return telo.Stream(pieces())


def length(inputs: telo.Stream):
    return len(inputs.sync.read())


def test_a_stalled_upload_gives_its_place_up(kernel, release):
    resource = kernel.start(telo.controller(concurrency=1)(length))
    upload = resource.begin(stalled(release))
    assert resource.invoke(telo.Stream(b"four")) == 4
    with pytest.raises(telo.Error, match=r"nothing came for 0.5 s"):
        upload.result()


def workers():
    return sum(each.name == "telo-worker" for each in threading.enumerate())


def test_stalled_uploads_take_few_threads_and_starve_nobody(either, release, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_STARTED_EARLY", 3)
    resource, before = either.start(telo.controller(length)), workers()
    calls = [resource.begin(stalled(release)) for _ in range(40)]
    assert resource.invoke(telo.Stream([b"fo", b"ur"])) == 4
    assert resource.invoke(telo.Stream([bytes(1 << 20)] * 5)) == 5 << 20
    assert workers() - before < 10
    until(lambda: "`async def` has no such limit" in str(either.logs))
    calls.pop().cancel()
    release.set()
    assert [call.result() for call in calls] == [9] * 39


def test_past_the_limit_of_threads_the_longest_wait_fails(kernel, release, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_WAITING_THREADS", 32)
    resource = kernel.start(telo.controller(length))
    calls = [resource.begin(stalled(release)) for _ in range(34)]
    until(lambda: sum(call.done() for call in calls) == 2)
    failed = [call for call in calls if call.done()]
    release.set()
    with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_LIMIT.*async def"):
        failed[0].result()
    assert [call.result() for call in calls if call not in failed] == [9] * 32


@pytest.mark.parametrize("as_stream", [False, True])
def test_waiting_inputs_are_bounded(kernel, release, monkeypatch, as_stream):
    monkeypatch.setattr(scopes, "MAX_WAITING_BYTES", 1 << 20)
    monkeypatch.setattr(channels, "STALLED_SECONDS", 60)

    @telo.controller(concurrency=1)
    def slow(inputs):
        assert release.wait(20)

    def begin():
        text = "x" * 300_000
        return resource.begin(telo.Stream([text.encode()]) if as_stream else text)

    resource = kernel.start(slow)
    for _ in range(2):  # What has left the queue no longer counts.
        release.clear()
        calls = []
        for _ in range(4):
            calls.append(begin())
            until(lambda: not kernel._state.channels.open)
        with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_LIMIT.*reached 1 MiB"):
            begin().result()
        release.set()
        assert [call.result() for call in calls] == [None] * 4
