"""Items to units and back, with no thread or socket."""

import random

import pytest

from telo_abi.protocol.link import Violation
from telo_abi.protocol.units import ItemReader, UnitWriter
from telo_abi.values.lowering import lower

KINDS = [None, "", "],[", {"a": [1, 2.5]}, [0.5] * 40, bytes(300), b"\0", [], 2**62]


def drain(reader, items):
    counted = 0
    while True:
        taken, read = reader.take()
        counted += read
        items += taken
        if not taken:
            return counted


@pytest.mark.parametrize("seed", range(20))
def test_items_survive_any_grouping_and_any_chunks_and_every_byte_is_credited(seed):
    chance, sent, data = random.Random(seed), [], b""
    writer = UnitWriter(lower, lambda: None)
    for item in chance.choices(KINDS[: chance.randint(1, len(KINDS))], k=300):
        sent.append(item)
        if writer.add(item) or chance.random() < 0.05:
            data += writer.take()
    data += writer.take()
    reader, received, at, counted = ItemReader(False), [], 0, 0
    while at < len(data):
        reader.add(chunk := data[at : at + chance.choice([1, 3, 50, 5000])], True)
        at += len(chunk)
        counted += drain(reader, received)
        assert counted == at
    reader.finish()
    assert received == sent


@pytest.mark.parametrize(
    "payload", [b"[]", b"{}", b"[1", b'[null]\0[{"at":"/0","stream":"c"}]\0', b"[null]\0[]\0a"]
)
def test_a_malformed_unit_is_refused(payload):
    reader = ItemReader(False)
    reader.add(len(payload).to_bytes(4) + payload, True)
    with pytest.raises(Violation):
        reader.take()
