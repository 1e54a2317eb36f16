"""One member of a batch cannot hold up the others."""

import threading
from dataclasses import dataclass

import pytest

import telo_abi as telo
from telo_abi.testing import Kernel
from tests.polling import until


@dataclass
class Upload:
    body: telo.Stream


def size_of(upload):
    try:
        return len(upload.body.sync.read())
    except telo.Error as error:
        return error


@telo.controller(concurrency=1)
class Sizes:
    @telo.batched(max_size=2, max_wait=10)
    def invoke(self, inputs: list[Upload], ctx):
        ctx.log.info("reading")
        return list(map(size_of, inputs))


@pytest.mark.parametrize("carrier", ["direct", "framed", "abi"])
def test_a_caller_that_leaves_mid_upload_does_not_hang_its_batch(carrier):
    over = threading.Event()

    def stalled():
        yield b"a"
        over.wait(60)

    with Kernel(carrier) as kernel:
        sizes = kernel.start(Sizes)
        try:
            leaving = sizes.begin({"body": telo.Stream(stalled())})
            staying = sizes.begin({"body": telo.Stream([b"four"])})
            until(lambda: kernel.logs)
            leaving.cancel("gone")
            assert staying.result() == 4
        finally:
            over.set()
