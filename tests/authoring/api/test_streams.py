"""Streams move under credit, and both ends learn how they ended."""

import asyncio
import resource
import sys
import time

import pytest

import telo_abi as telo
from telo_abi.testing import Kernel
from tests.compiling import ROOT
from tests.running import run
from tests.runtime.laws.every_message import until
from tests.runtime.laws.law_controllers import lines_of, note

MIB = 1 << 20


@telo.controller
def through(inputs: telo.Stream):
    return telo.Stream(chunk for chunk in inputs)


@telo.controller
async def through_a_task(inputs: telo.Stream):
    return telo.Stream(chunk async for chunk in inputs)


@telo.controller
def peak_mib(inputs):
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        MIB if sys.platform == "darwin" else 1024
    )


def growth_over_a_gibibyte(carrier):
    """Run in a process of its own, since a peak is inherited and never falls."""
    from tests.authoring.api.test_streams import peak_mib, through

    with Kernel(carrier) as kernel:
        peak, passing = kernel.start(peak_mib), kernel.start(through)
        before, total = peak.invoke(), 0
        for chunk in passing.invoke(telo.Stream(b"x" * MIB for _ in range(1024))):
            # The writer could finish in these pauses, if nothing held it back.
            time.sleep(0.5 if total == 0 else 0.001)
            total += len(chunk)
        assert total == 1024 * MIB
        return peak.invoke() - before


@pytest.mark.parametrize("carrier", ["direct", "framed", "abi"])
def test_a_gibibyte_reaches_a_slow_reader_in_bounded_memory(carrier):
    script = f"from {__name__} import *; print(growth_over_a_gibibyte({carrier!r}))"
    # Through a shell that stays, so that the peak does not start at pytest's.
    command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-c", script]
    assert float(run(*command, cwd=ROOT, timeout=110).stdout) < 64


@pytest.mark.parametrize("controller", [through, through_a_task])
def test_text_survives_a_credit_of_one_byte(kernel, controller):
    kernel.credit = 1
    assert kernel.start(controller).invoke(telo.Stream("añ😀")).read() == "añ😀"
    kernel.assert_clean()


@telo.controller
def endless(inputs):
    def in_thread():
        try:
            while True:
                yield bytes(MIB)
        finally:
            note(inputs["path"], "finally")

    async def in_task():
        try:
            while True:
                yield bytes(MIB)
        finally:
            await asyncio.sleep(0)
            note(inputs["path"], "finally")

    return telo.Stream(in_task() if inputs["async"] else in_thread())


@pytest.mark.parametrize("is_async", [False, True])
def test_a_reader_that_leaves_early_runs_the_producers_finally(kernel, tmp_path, is_async):
    (path := tmp_path / "log").touch()
    with kernel.start(endless).invoke({"path": str(path), "async": is_async}) as stream:
        next(stream)
        assert lines_of(path) == []
    until(lambda: lines_of(path) == ["finally"])
    kernel.assert_clean()


def test_a_writers_failure_never_reads_as_the_end(kernel):
    def broken():
        yield b"half"
        raise telo.Error("ERR_DISK", "it broke")

    stream = kernel.start(through).invoke(telo.Stream(broken()))
    assert next(stream) == b"half"
    with pytest.raises(telo.Error, match="ERR_DISK"):
        next(stream)
