"""Descriptors that cannot be written to, each for its own reason."""

import os
from contextlib import contextmanager, suppress


@contextmanager
def _pipe():
    ends = os.pipe()
    with open(ends[0], "rb", 0) as reader, open(ends[1], "wb", 0) as writer:
        yield reader, writer


@contextmanager
def _broken():
    with _pipe() as (reader, writer):
        reader.close()
        yield writer


@contextmanager
def _full():
    with _pipe() as (_, writer):
        os.set_blocking(writer.fileno(), False)
        with suppress(BlockingIOError):
            while True:
                os.write(writer.fileno(), bytes(4096))
        os.set_blocking(writer.fileno(), True)
        yield writer


TROUBLES = {"broken": _broken, "full": _full, "no-space": lambda: open("/dev/full", "wb")}  # noqa: SIM115
