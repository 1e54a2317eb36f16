"""The `telo3` carrier, which calls a real telo-3 library in a native host."""

import asyncio
import os

import pytest

import telo_abi as telo
from telo_abi.testing import Kernel
from tests.tools.shipping.support import SOURCES


@telo.controller
class Worker:
    def __init__(self, config):
        self.config = config

    def init(self):
        yield
        if "down" in self.config:
            open(self.config["down"], "x").close()

    def snapshot(self):
        return self.config

    async def invoke(self, inputs):
        if inputs == "wait":
            await asyncio.sleep(600)
        elif inputs == "fail":
            raise telo.Error("ERR_MINE", "as asked", {"detail": 1})
        elif inputs == "exit":
            os._exit(3)
        return [inputs, b"\xfb\xff", os.getpid()]


@telo.controller
class Service:
    def run(self): ...


@pytest.fixture(scope="module")
def kernel3():
    with Kernel("telo3") as kernel:
        yield kernel


def test_a_resource_from_creation_to_its_inverse(kernel3, tmp_path):
    with kernel3.start(Worker, size=2, down=str(tmp_path / "down")) as worker:
        echoed, encoded, process = worker.invoke({"a": [1, 1.5, None, "ñ"]})
        assert (echoed, encoded) == ({"a": [1, 1.5, None, "ñ"]}, "-_8")
        assert process != os.getpid()
        assert repr(worker.snapshot()["size"]) == "2"
        assert not (tmp_path / "down").exists()
    assert (tmp_path / "down").exists()


def test_failures_and_cancellations_reach_their_own_call(kernel3):
    worker = kernel3.start(Worker)
    waiting = worker.begin("wait")
    with pytest.raises(telo.Error, match="ERR_MINE") as raised:
        worker.invoke("fail")
    assert raised.value.data == {"detail": 1}
    assert not waiting.done()
    waiting.cancel()
    with pytest.raises(telo.Error, match="ERR_INVOKE_CANCELLED"):
        waiting.result()


def test_what_generation_3_lacks_is_named(kernel3):
    with pytest.raises(telo.Error, match=r"INCOMPATIBLE.*Telo.Invocable"):
        kernel3.start(Service)
    with pytest.raises(telo.Error, match=r"INCOMPATIBLE.*streams"):
        kernel3.start(Worker).invoke({"body": telo.Stream(b"x")})
    kernel3.assert_clean()


def test_a_source_is_asked_by_name_whatever_the_kind():
    with Kernel("telo3", SOURCES / "assorted.py") as kernel:
        assert kernel.create("type_names", kind="Demo.Echo").invoke([1]) == ["int"]


def test_a_host_that_dies_fails_the_call():
    with Kernel("telo3") as kernel, pytest.raises(telo.Error, match="HOST_EXITED"):
        kernel.start(Worker).invoke("exit")
