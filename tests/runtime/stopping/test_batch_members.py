"""One member of a batch cannot hold up the others."""

import threading
from dataclasses import dataclass

import telo_abi as telo


@dataclass
class Upload:
    body: telo.Stream


def size_of(upload):
    try:
        return len(upload.body.sync.read())
    except telo.Error as error:
        return error


def test_a_caller_that_leaves_mid_upload_does_not_hang_its_batch(kernel):
    reading, over = threading.Event(), threading.Event()

    @telo.controller(concurrency=1)
    class Sizes:
        @telo.batched(max_size=2, max_wait=10)
        def invoke(self, inputs: list[Upload]):
            reading.set()
            return list(map(size_of, inputs))

    def stalled():
        yield b"a"
        over.wait(20)

    sizes = kernel.start(Sizes)
    try:
        leaving = sizes.begin({"body": telo.Stream(stalled())})
        staying = sizes.begin({"body": telo.Stream([b"four"])})
        assert reading.wait(10)
        leaving.cancel("gone")
        assert staying.result() == 4
    finally:
        over.set()
