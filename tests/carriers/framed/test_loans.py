"""The framed host runs a call on the thread that read it, and law 2 still holds."""

import sys
from pathlib import Path

import pytest

from tests.carriers.framed.wire import Wire
from tests.polling import until

SOURCE = Path(__file__).with_name("borrowers.py")


@pytest.fixture(scope="module")
def wire():
    with Wire([sys.executable, "-m", "telo_abi.tools.cli", "host", SOURCE]) as made:
        made.greet().create("borrower")
        yield made
        assert made.hang_up() == 0


def test_a_lent_handler_can_ask_the_kernel(wire):
    assert until(lambda: wire.invoke("borrower", "ask") == "on the reader")


@pytest.mark.parametrize("how", ["spin", "wait"])
def test_a_cancellation_reaches_a_lent_handler(wire, how):
    sources = (f"{how}{number}" for number in range(10_000))

    def ran_on_the_reader():
        source = next(sources)
        call = wire.invocation("borrower", how, {"cancellation": {"source": source}})
        signal = wire.frame("Cancellation.Signal", session="s", source=source)
        wire.socket.sendall(call + signal)
        wire.answer()
        return how in wire.invoke("borrower", "report")

    until(ran_on_the_reader)
    assert wire.invoke("borrower", "report")[how] is True


def test_slow_calls_that_arrive_together_run_together(wire):
    wire.socket.sendall(b"".join(wire.invocation("borrower", "meet") for _ in range(8)))
    assert {wire.answer()["ok"]["result"] for _ in range(8)} == set(range(8))
