"""Concurrency, signals, fields and logging, as an author meets them."""

import asyncio
import logging
import sys
import time
from concurrent.futures import Future
from dataclasses import dataclass

import pytest

import telo_abi as telo
from telo_abi.testing import Kernel
from tests.runtime.laws.every_message import until


@telo.controller
async def forward(inputs, ctx):
    return await ctx.invoke("Test.Stub", "other", inputs)


@telo.controller
def threads(inputs, ctx):
    counts = ctx._instance.carrier.probe()
    return [counts["requests"], counts["threads"], len(sys._current_frames())]


def test_ten_thousand_calls_wait_on_the_kernel_with_few_threads(kernel):
    gate = Future()
    other = kernel.stub(lambda inputs: gate, name="other")
    forwarder, counter = kernel.start(forward), kernel.start(threads)
    calls = [forwarder.begin(number) for number in range(10_000)]
    until(lambda: len(other.calls) == 10_000)
    waiting, ours, in_process = counter.invoke()
    assert (waiting, ours < 50) == (10_000, True)
    # On the direct binding the process also holds the kernel's threads.
    assert in_process < 50 or kernel.carrier == "direct"
    gate.set_result("done")
    assert {call.result() for call in calls} == {"done"}


@telo.controller
async def swallow(inputs, ctx):
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.invoke("Test.Stub", "other"))
    except BaseException:
        return "swallowed"


def test_a_swallowed_suspension_is_raised_again(kernel):
    kernel.stub(lambda inputs: kernel.suspend(), name="other")
    with pytest.raises(telo.Error, match="SUSPENDED"):
        kernel.start(swallow).invoke()


@telo.controller
async def impatient_task(inputs, ctx):
    with pytest.raises(TimeoutError):
        async with ctx.cancellation(timeout=0.05):
            await ctx.invoke("Test.Stub", "other")
    return "gave up"


@telo.controller
def impatient_thread(inputs, ctx):
    with pytest.raises(TimeoutError), ctx.cancellation(timeout=0.05):
        ctx.sync.invoke("Test.Stub", "other")
    return "gave up"


@pytest.mark.parametrize("controller", [impatient_task, impatient_thread])
def test_a_deadline_ends_its_block_and_not_the_call(kernel, controller):
    kernel.stub(lambda inputs: Future(), name="other")
    assert kernel.start(controller).invoke() == "gave up"
    kernel.assert_clean()


@telo.controller
class Mount:
    def route(self, path):
        return f"routed {path}"


@dataclass
class Mounts:
    mount: telo.Ref


@telo.controller
def router(inputs, config: Mounts):
    return config.mount.local.route(inputs)


def test_domain_methods_reach_a_local_mount_and_never_a_proxy(kernel):
    assert kernel.start(router, mount=kernel.start(Mount)).invoke("/a") == "routed /a"
    with pytest.raises(telo.Error, match="ERR_REF_NOT_LOCAL"):
        kernel.start(router, mount=kernel.stub(str)).invoke("/a")


@dataclass
class Storage:
    database: telo.Need


class Late:
    def init(self, config: Storage):
        config.database.verify(version="1.0.0")
        yield


class Outdated:
    def init(self, config: Storage):
        config.database.verify(version="1.0.0")


@pytest.mark.parametrize(("controller", "said"), [(Late, "too late"), (Outdated, "NEED_UNMET")])
def test_a_need_is_verified_in_time(kernel, controller, said):
    with pytest.raises(telo.Error, match=said):
        kernel.start(controller, database=kernel.need({}, version=">=2"))


@telo.controller
def noisy(inputs, config: Storage):
    log = logging.getLogger(__name__)
    log.debug("detail")
    log.warning("as %s", config.database["token"], extra={"token": config.database["token"]})


def test_logs_follow_the_threshold_and_hide_secrets(kernel):
    resource = kernel.start(noisy, database=kernel.need({"token": "s3"}, sensitive=["token"]))
    resource.invoke()
    resource.set_threshold(5)
    resource.invoke()
    assert [log["message"] for log in kernel.logs] == ["as [redacted]", "detail", "as [redacted]"]
    assert kernel.logs[0]["attributes"]["token"] == "[redacted]"


class Stuck(telo.BatchSink):
    buffer = 4

    def __init__(self, ctx):
        self.ctx = ctx

    def write_batch(self, records):
        self.ctx.sync.invoke("Test.Stub", "other", [record["n"] for record in records])


class StuckByManifest(Stuck):
    buffer = None


@pytest.mark.parametrize(
    ("controller", "config", "kept"),
    [
        (Stuck, {}, [1, 2, 3, 4]),
        (StuckByManifest, {"buffer": 4}, [1, 2, 3, 4]),
        (Stuck, {"on_full": "drop_old"}, [7, 8, 9, 10]),
    ],
)
def test_a_sink_keeps_order_and_counts_what_overflows(kernel, controller, config, kept):
    gate = Future()
    other = kernel.stub(lambda inputs: gate, name="other")
    sink = kernel.start(controller, **config)
    sink.write({"n": 0})
    until(lambda: other.calls)
    for number in range(1, 11):
        sink.write({"n": number})
    sink.snapshot()
    gate.set_result(None)
    sink.flush()
    assert (other.calls, kernel.drops) == ([[0], kept], {"buffer_full": 6})


@pytest.mark.parametrize(("key", "value"), [("on_full", "block"), ("buffer", "many")])
def test_a_sinks_setting_that_cannot_be_honoured_is_refused(kernel, key, value):
    with pytest.raises(telo.Error, match=f"`{key}` of .* must be"):
        kernel.start(StuckByManifest, **{key: value})


@telo.controller
def describe(inputs, ctx):
    ctx.stdout.sync.write(ctx.stdin.sync.read())
    return [ctx.kind, ctx.name, ctx.owner_prefix, ctx.module.name, ctx.input_type]


def test_what_create_carries_and_the_standard_channels(kernel):
    schema = {"type": "object"}
    resource = kernel.create(describe, kind="Shop.Till", name="till", input_type=schema).start()
    resource.feed_stdin("é")
    assert resource.invoke() == ["Shop.Till", "till", "till", "Shop", schema]
    assert resource.stdout == "é".encode()


@telo.controller
async def exit_in_a_child_task(inputs, ctx):
    async def child():
        await ctx.invoke("Test.Stub", "other")
        sys.exit(2)

    await asyncio.gather(child())


def test_system_exit_in_a_child_task_fails_one_call(kernel):
    kernel.stub(lambda inputs: time.sleep(0.05), name="other")
    with pytest.raises(telo.Error, match=r"ERR_CONTROLLER_PANIC.*SystemExit"):
        kernel.start(exit_in_a_child_task).invoke()
    assert kernel.start(forward).invoke() is None


class Dawdling:
    async def write(self, record):
        await asyncio.sleep(60)


def test_an_async_sink_that_outlasts_close_leaves_no_thread():
    with Kernel() as kernel:
        sink = kernel.start(Dawdling)
        for number in range(100):
            sink.write({"n": number})
        dispatcher = kernel._binding.dispatcher
        dispatcher.close(0.5)
        kernel._state.endpoint.terminate(dispatcher.cause)
        until(lambda: not dispatcher.scheduler.threads)
