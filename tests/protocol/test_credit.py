"""The arithmetic of credit, with a writer and a reader and no thread."""

import random

import pytest

from telo_abi.protocol.credit import DEFAULT_WINDOW, ReaderCredit, WriterCredit
from telo_abi.protocol.link import MAX_CHUNK, MAX_FIRST_CREDIT, Violation


@pytest.mark.parametrize("first", [0, 1, 7, 4096])
def test_a_writer_never_stalls_nor_runs_past_the_window(first):
    chance, unread = random.Random(first), []
    writer, reader = WriterCredit(first), ReaderCredit(first)
    for _ in range(2000):
        seq, size = writer.spend(chance.randint(1, 100_000))
        if size:
            reader.receive(seq, size)
            unread.append(size)
            assert sum(unread) <= (first or DEFAULT_WINDOW)
        elif unread:
            writer.grant(reader.consume(unread.pop(0), waiting=False))
        else:
            writer.grant(reader.consume(0, waiting=True))
            assert writer.available == (first or DEFAULT_WINDOW)


def test_a_chunk_is_at_most_8_mib():
    assert WriterCredit(MAX_FIRST_CREDIT).spend(MAX_FIRST_CREDIT) == (0, MAX_CHUNK)


def test_a_reader_refuses_what_breaks_the_rules():
    with pytest.raises(Violation, match="64 MiB"):
        ReaderCredit(MAX_FIRST_CREDIT + 1)
    with pytest.raises(Violation, match="expects seq 0, not 1"):
        ReaderCredit(4).receive(1, 1)
    with pytest.raises(Violation, match="exceeds the credit"):
        ReaderCredit(4).receive(0, 5)
