"""A stream belongs to the call that carried it, and is never confused with text."""

import threading
from dataclasses import dataclass

import pytest

import telo_abi as telo
from tests.polling import until


@dataclass
class Upload:
    body: telo.Stream


@dataclass
class Note:
    body: str


@dataclass
class Either:
    body: telo.Stream | str


def chunks():
    return telo.Stream([b"pri", b"vate"])


def read(inputs: Upload):
    return inputs.body.sync.read()


def read_either(inputs: Either):
    return inputs.body if isinstance(inputs.body, str) else inputs.body.sync.read()


def test_the_id_of_a_waiting_calls_stream_is_only_text(either):
    go, opened = threading.Event(), []

    @telo.controller(concurrency=1)
    def queued(inputs: Upload):
        assert go.wait(10)
        return read(inputs)

    resource, channels = either.start(queued), either._state.channels
    either._state.endpoint.tap = opened.append
    calls = [resource.begin({"body": chunks()}) for _ in range(2)]
    id = f"{[each for each in opened if each.type == 'Channel.Open'][1].payload}"
    id = id.split('"channelId":"')[1].split('"')[0]
    with pytest.raises(telo.Error, match=r"ERR_INPUT_INVALID.*expected a stream, not a string"):
        either.start(telo.controller(read)).invoke({"body": id})
    assert either.start(telo.controller(read_either)).invoke({"body": id}) == id
    go.set()
    assert [call.result() for call in calls] == [b"private"] * 2
    until(lambda: not channels.open)


@pytest.mark.parametrize("stream", [chunks, lambda: telo.Stream(b"private")])
def test_a_stream_is_never_read_as_text(either, stream):
    @telo.controller
    def echo(inputs: Note):
        return inputs.body

    with pytest.raises(telo.Error, match=r"ERR_INPUT_INVALID.*expected a string, not Stream"):
        either.start(echo).invoke({"body": stream()})
    assert either.start(telo.controller(read_either)).invoke({"body": stream()}) == b"private"
    either.assert_clean()


def test_a_handler_with_no_hint_gets_the_stream(either):
    @telo.controller
    def unhinted(inputs):
        return inputs["deep"][0].sync.read()

    assert either.start(unhinted).invoke({"deep": [chunks()]}) == b"private"


def test_a_stream_that_outlives_its_call_raises_and_does_not_end_early(either):
    kept = []

    @telo.controller
    def keep(inputs: telo.Stream):
        kept.append(inputs)

    resource = either.start(keep)
    resource.invoke(telo.Stream(b"short"))
    resource.invoke(chunks())
    for stream in kept:
        with pytest.raises(telo.Error, match=r"ERR_STREAM_TRUNCATED.*was answered"):
            next(stream)
