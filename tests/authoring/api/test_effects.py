"""Effects unwind newest first, once, and where they were entered."""

import asyncio
import threading
from contextlib import asynccontextmanager, contextmanager

import pytest

import telo_abi as telo
from tests.runtime.laws.law_controllers import lines_of, note

STEPS = ["constructed", "entered", "deferred", "first step", "second step", "started"]


class Layers:
    def __init__(self, config, ctx):
        self.path, self.ctx = config["path"], ctx
        ctx.sync.enter(self.layer("constructed"))

    @contextmanager
    def layer(self, name):
        note(self.path, f"+{name}")
        try:
            yield
        finally:
            note(self.path, f"-{name}")

    def step(self, name):
        with self.layer(name):
            yield

    def steps(self):
        def first():
            yield from self.step("first step")

        def second():
            yield from self.step("second step")

        return telo.Chain().step("first", first).step("second", second)

    def init(self):
        self.ctx.sync.enter(self.layer("entered"))
        note(self.path, "+deferred")
        self.ctx.sync.defer(lambda: note(self.path, "-deferred"))
        return self.steps()

    def run(self):
        yield from self.step("started")


class AsyncLayers(Layers):
    @asynccontextmanager
    async def async_layer(self, name):
        with self.layer(name):
            yield

    async def init(self):
        await self.ctx.enter(self.async_layer("entered"))
        note(self.path, "+deferred")
        await self.ctx.defer(lambda: note(self.path, "-deferred"))
        return self.steps()

    async def run(self):
        async with self.async_layer("started"):
            yield


@telo.controller
def live(inputs, ctx):
    counts = ctx._instance.carrier.probe()
    return {name: count for name, count in counts.items() if count and name != "threads"}


@pytest.mark.parametrize("controller", [Layers, AsyncLayers])
def test_failing_at_each_effect_reverts_exactly_the_earlier_ones(kernel, controller, tmp_path):
    probe = kernel.start(live)
    before, registered = probe.invoke(), 0
    for count in range(1, len(STEPS) + 1):
        path = tmp_path / str(count)
        kernel.reverted.clear()
        kernel.fail_at_effect = registered = registered + count
        with pytest.raises(telo.Error, match="ERR_INJECTED"):
            kernel.start(controller, path=str(path))
        # The one that the kernel refused is undone on the spot.
        done = STEPS[:count]
        assert lines_of(path) == [f"+{it}" for it in done] + [f"-{it}" for it in reversed(done)]
        assert len(kernel.reverted) == count - 1
        assert probe.invoke() == before
        kernel.assert_clean()


class Homebody:
    def __init__(self, config, ctx):
        self.path, self.ctx = config["path"], ctx

    @contextmanager
    def staying(self, where):
        entered = where()
        yield
        note(self.path, entered == where())

    def init(self):
        self.ctx.sync.enter(self.staying(threading.get_ident))

    async def run(self):
        await self.ctx.enter(self.staying(asyncio.current_task))


def test_a_manager_exits_in_the_thread_or_task_that_entered_it(kernel, tmp_path):
    kernel.start(Homebody, path=str(tmp_path / "log")).stop()
    assert lines_of(tmp_path / "log") == ["True", "True"]


class Brittle:
    def init(self, ctx, config):
        ctx.sync.defer(lambda: note(config["path"], "older"))
        ctx.sync.defer(lambda: 1 / 0)


def test_an_inverse_that_fails_does_not_stop_the_rest(kernel, tmp_path):
    resource = kernel.start(Brittle, path=str(tmp_path / "log"))
    with pytest.raises(telo.Error, match=r"ERR_EFFECT_RECOVERY_FAILED.*ZeroDivisionError"):
        resource.stop()
    assert lines_of(tmp_path / "log") == ["older"]
