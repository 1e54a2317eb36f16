"""Streams of values, short bodies and large payloads, which the extension adds."""

import asyncio
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypedDict

import pytest

import telo_abi as telo


@dataclass
class Reading:
    sensor_id: int


@dataclass
class Readings:
    input: telo.Stream[Reading]


@dataclass
class Doubled:
    output: telo.Stream[Reading]


@telo.controller
def double(inputs: Readings) -> Doubled:
    return Doubled(telo.Stream(Reading(each.sensor_id * 2) for each in inputs.input))


@telo.controller
async def double_in_a_task(inputs: Readings) -> Doubled:
    return Doubled(telo.Stream(Reading(each.sensor_id * 2) async for each in inputs.input))


both_kinds = pytest.mark.parametrize("controller", [double, double_in_a_task])


@both_kinds
def test_an_endless_stream_of_records_passes_through_lazily(extended, controller):
    source = telo.Stream({"sensorId": float(n)} for n in itertools.count())
    with extended.start(controller).invoke({"input": source})["output"] as output:
        assert list(itertools.islice(output, 5000)) == [{"sensorId": 2 * n} for n in range(5000)]


@both_kinds
def test_a_bad_item_raises_after_the_good_ones(extended, controller):
    source = telo.Stream([{"sensorId": 1}, {"sensorId": 2}, {"sensorId": "three"}])
    output = extended.start(controller).invoke({"input": source})["output"]
    assert [next(output), next(output)] == [{"sensorId": 2}, {"sensorId": 4}]
    with pytest.raises(telo.Error, match=r"ERR_INPUT_INVALID.* at /input/2/sensorId"):
        next(output)


@both_kinds
def test_an_error_in_mid_stream_keeps_its_code_and_data_both_ways(extended, controller):
    def broken():
        yield from ({"sensorId": n} for n in range(100))
        raise telo.Error("ERR_DISK", "it broke", {"row": 100})

    output = extended.start(controller).invoke({"input": telo.Stream(broken())})["output"]
    assert len(list(itertools.islice(output, 100))) == 100
    with pytest.raises(telo.Error) as raised:
        next(output)
    assert (raised.value.code, raised.value.data) == ("ERR_DISK", {"row": 100})


@telo.controller
def echo(inputs: telo.Stream[Any]):
    return telo.Stream(item for item in inputs)


@telo.controller
def pass_on(inputs):
    return inputs


EVERY_KIND = [
    None,
    "",
    "añ😀",
    {"nested": [1, 2.5, {"deep": b"\0" * 300}]},
    [0.5] * 100,
    -(2**63),
    False,
    [],
    "after",
]


@pytest.mark.parametrize("controller", [echo, pass_on])
@pytest.mark.parametrize("credit", [7, 1 << 20])
def test_any_value_is_an_item_whatever_the_credit(extended, controller, credit):
    extended.credit = credit
    items = [*EVERY_KIND, b"raw", *EVERY_KIND]
    assert list(extended.start(controller).invoke(telo.Stream(iter(items)))) == items


def test_an_item_may_be_larger_than_the_window_and_than_a_frame(extended):
    item = {"text": "x" * (17 << 20)}
    assert list(extended.start(echo).invoke(telo.Stream([item, 1]))) == [item, 1]


@telo.controller
def tokens(inputs):
    return telo.Stream(iter(["a", "", "b"]), text=inputs["text"])


@pytest.mark.parametrize("text", [True, None])
def test_a_text_stream_keeps_its_empty_chunks(extended, text):
    assert list(extended.start(tokens).invoke({"text": text})) == ["a", "", "b"]
    assert list(extended.start(pass_on).invoke(telo.Stream(["a", "", "b"]))) == ["a", "", "b"]


@telo.controller
def reuses_its_row(inputs):
    def rows():
        row = {}
        for row["n"] in range(100):
            yield row

    return telo.Stream(rows())


def test_an_item_is_sent_as_it_was_when_it_was_yielded(extended):
    assert [row["n"] for row in extended.start(reuses_its_row).invoke()] == list(range(100))


@telo.controller
def burst_then_silence(inputs, ctx):
    def in_thread():
        yield from range(50)
        while not ctx.token.cancelled:
            time.sleep(0.01)

    async def in_task():
        for n in range(50):
            yield n
        await asyncio.sleep(60)

    return telo.Stream(in_task() if inputs["async"] else in_thread())


@pytest.mark.parametrize("is_async", [False, True])
def test_a_ready_item_never_waits_for_the_next(extended, is_async):
    call = extended.start(burst_then_silence).begin({"async": is_async})
    with call.result() as stream:
        assert list(itertools.islice(stream, 50)) == list(range(50))
    call.cancel()


@telo.controller
async def share_between_tasks(inputs: telo.Stream[int]):
    async def work():
        return [await asyncio.sleep(0, each) async for each in inputs]

    return await asyncio.gather(*(work() for _ in range(4)))


@telo.controller
def share_between_threads(inputs: telo.Stream[int]):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(list, [inputs] * 4))


@pytest.mark.parametrize("controller", [share_between_tasks, share_between_threads])
def test_readers_that_share_a_stream_get_each_item_once(extended, controller):
    shares = extended.start(controller).invoke(telo.Stream(range(5000)))
    assert sorted(itertools.chain(*shares)) == list(range(5000))


class Countdown:
    def __iter__(self):
        self.left = 3
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        return b"%d" % self.left


@telo.controller
def count_down(inputs):
    return telo.Stream(Countdown())


def test_an_iterator_is_started_once(extended):
    assert list(itertools.islice(extended.start(count_down).invoke(), 5)) == [b"2", b"1", b"0"]


class Price(TypedDict):
    unit_price: Decimal


@telo.controller
def prices(inputs) -> telo.Stream[Price]:
    return [{"unit_price": Decimal("1.10")}]


def test_a_results_hint_converts_each_item_of_any_iterable(extended):
    assert list(extended.start(prices).invoke()) == [{"unitPrice": "1.10"}]


@telo.controller
def unsendable(inputs):
    return telo.Stream(iter([{"fine": 1}, {"rows": [object()]}]))


def test_an_item_that_cannot_be_sent_ends_the_stream_and_is_named(extended):
    stream = extended.start(unsendable).invoke()
    assert next(stream) == {"fine": 1}
    with pytest.raises(telo.Error, match="item at /rows/0: a object is not a Telo value"):
        next(stream)


@telo.controller
def as_text(inputs: telo.Stream[str]):
    return list(inputs)


@telo.controller
def as_pieces(inputs: telo.Stream):
    return list(inputs)


def test_a_hint_says_how_bytes_and_strings_are_read(extended):
    text, pieces = extended.start(as_text), extended.start(as_pieces)
    assert "".join(text.invoke(telo.Stream(bytes([byte]) for byte in "añ".encode()))) == "añ"
    assert text.invoke(telo.Stream("añ".encode())) == ["añ"]
    assert pieces.invoke(telo.Stream(iter(["añ"]))) == ["añ".encode()]
    assert pieces.invoke(telo.Stream(iter(["añ", ""]), text=True)) == ["añ", ""]
    with pytest.raises(telo.Error, match=r"not a map; .* telo.Stream\[Any\]"):
        pieces.invoke(telo.Stream([{"a": 1}]))


@telo.controller
def shout(inputs: telo.Stream):
    return telo.Stream(inputs.sync.read().upper())


@pytest.mark.parametrize("body", [b"", b"short", "short ñ"])
def test_a_short_body_costs_one_message_each_way(extended, body):
    resource, crossed = extended.start(shout), []
    extended._state.endpoint.tap = crossed.append
    try:
        assert resource.invoke(telo.Stream(body)).read() == body.upper()
    finally:
        extended._state.endpoint.tap = None
    assert [each.type for each in crossed] == ["Controller.Invoke"] * 2


@dataclass
class Next:
    target: telo.Ref


@telo.controller
def total(inputs, config: Next):
    rows: Iterator[Any] = (Reading(n) for n in range(1000))
    result = config.target.sync.invoke({"input": telo.Stream(rows)}, returns=Doubled)
    return sum(each.sensor_id for each in result.output)


def test_a_dispatch_sends_and_receives_values(extended):
    assert extended.start(total, target=extended.start(double)).invoke() == 999 * 1000


@telo.controller
def hand_over(inputs, config: Next):
    return config.target


@telo.controller
def call_given(inputs: telo.Ref):
    return [inputs.name, inputs.sync.invoke("there")]


def test_a_reference_crosses_as_an_attachment_both_ways(extended):
    stub = extended.stub(str.upper)
    reference = extended.start(hand_over, target=stub).invoke()
    assert reference == {"kind": stub.kind, "name": stub.name}
    assert reference._resource()["id"] == stub._id
    assert extended.start(call_given).invoke(reference) == [stub.name, "THERE"]


@telo.controller
def zeros(inputs: int):
    return [0] * inputs


def test_a_long_list_of_ints_arrives(extended):
    assert extended.start(zeros).invoke(600_000) == [0] * 600_000


def test_a_payload_larger_than_a_frame_crosses_both_ways(extended):
    value = {"text": "x" * (17 << 20), "bytes": bytes(range(256)) * (80 << 10)}
    assert extended.start(pass_on).invoke(value) == value


def test_without_the_extension_the_refusal_has_the_real_size_and_the_remedy(plain):
    with pytest.raises(telo.Error, match=r"takes 16,800,0\d\d bytes.* 16 MiB.*telo.Stream.*floats"):
        plain.start(zeros).invoke(600_000)


def test_without_the_extension_a_stream_of_values_says_why_it_cannot_cross(plain):
    with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_HOST_INCOMPATIBLE.*only bytes or text"):
        list(plain.start(prices).invoke())
    assert plain.start(as_text).invoke(telo.Stream("text")) == ["text"]
