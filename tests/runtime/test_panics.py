"""What a kernel is told of an unplanned exception, which it may show to anyone."""

import pytest

import telo_abi as telo
from tests.polling import until

SECRET = "hunter" + "2"


def leak():
    raise ValueError(SECRET)


@telo.controller
class Leaky:
    def __init__(self, config, ctx):
        self.ctx = ctx
        if config.get("early"):
            leak()

    def invoke(self, inputs):
        if inputs == "stream":
            return telo.Stream(leak() for _ in range(1))
        return self.ctx.sync.detach(leak) if inputs == "detach" else leak()


@telo.function
def leaky_function():
    leak()


ATTEMPTS = {
    "create": lambda kernel: kernel.start(Leaky, early=True),
    "call": lambda kernel: kernel.start(Leaky).invoke("call"),
    "stream": lambda kernel: kernel.start(Leaky).invoke("stream").read(),
    "function": lambda kernel: kernel.start(leaky_function).call(),
}


@pytest.mark.parametrize("attempt", ATTEMPTS.values(), ids=ATTEMPTS)
def test_a_test_sees_what_the_kernel_is_not_told(kernel, attempt, monkeypatch):
    with pytest.raises(telo.Error, match=f"ValueError: {SECRET}"):
        attempt(kernel)
    monkeypatch.setattr("telo_abi.testing.tracebacks.Tracebacks._reveal", lambda *_: None)
    with pytest.raises(telo.Error, match=r"ValueError \(reference \w+\)$") as caught:
        attempt(kernel)
    assert SECRET not in repr(caught.value.args) and "leak()" not in repr(caught.value.args)
    reference = caught.value.message[-13:-1]
    (record,) = [each for each in kernel.logs if reference in each["message"]]
    assert record["error"]["message"] == SECRET and "in leak" in record["error"]["stack"]


def test_detached_work_keeps_its_message_in_the_log(kernel):
    kernel.start(Leaky).invoke("detach")
    until(lambda: kernel.events)
    assert SECRET in str(kernel.logs) and SECRET not in str(kernel.events)
