"""Ordinary Python that a controller may contain."""

import asyncio
import contextlib
import functools
import logging
import sys
from dataclasses import dataclass

import pytest

import telo_abi as telo
from telo_abi.testing import Kernel


@pytest.fixture(scope="module", params=["direct", "framed", "abi"])
def kernel(request):
    with Kernel(request.param) as made:
        yield made


@dataclass
class Target:
    target: telo.Ref


def _detachable(way, ref, ctx):
    return {
        "method": ref.invoke,
        "blocking": ref.sync.invoke,
        "partial": functools.partial(ref.invoke, returns=None),
        "by name": functools.partial(ctx.invoke, ref.kind, ref.name),
    }[way]


@telo.controller
async def detach_from_a_task(inputs, config: Target, ctx):
    await ctx.detach(_detachable(inputs, config.target, ctx), inputs)


@telo.controller
def detach_from_a_thread(inputs, config: Target, ctx):
    ctx.sync.detach(_detachable(inputs, config.target, ctx), inputs)


@pytest.mark.parametrize("controller", [detach_from_a_task, detach_from_a_thread])
def test_a_detached_dispatch_happens(kernel, controller):
    stub, ways = kernel.stub(lambda inputs: None), ["blocking", "by name", "method", "partial"]
    with kernel.start(controller, target=stub) as resource:
        for way in ways:
            resource.invoke(way)
    assert (sorted(stub.calls), kernel.events) == (ways, [])


class _Awaitable:
    def __await__(self):
        yield


@telo.function
def lazy(kind: str):
    return asyncio.sleep(0, "awaited") if kind == "coroutine" else _Awaitable()


@pytest.mark.parametrize("kind", ["coroutine", "awaitable"])
def test_what_a_callable_returns_is_never_awaited(kernel, kind):
    with kernel.start(lazy) as function, pytest.raises(telo.Error, match="is synchronous"):
        function.call(kind=kind)


@telo.controller
class Files:
    def write(self, path, data):
        raise AssertionError("a domain method was called")


@telo.controller(sink=False)
class Queue:
    def write(self, item):
        raise AssertionError("a domain method was called")


@telo.controller
class Store(Queue):
    def invoke(self, inputs):
        return inputs


@telo.controller
def chatty(inputs):
    logging.getLogger(f"{__name__}.orders").warning("hello", extra={"order": 7})
    return sys._getframe().f_lineno - 1


@pytest.mark.parametrize("controller", [Files, Queue, Store])
def test_a_domain_method_called_write_makes_no_sink(kernel, controller):
    with kernel.start(controller) as resource, kernel.start(chatty) as talker:
        talker.invoke()
        with pytest.raises(RuntimeError, match="not a running sink"):
            resource.write({})
    assert not kernel.drops


def test_a_record_says_where_it_came_from(kernel):
    with kernel.start(chatty) as resource:
        line = resource.invoke()
    assert kernel.logs[-1]["attributes"] == {
        "otel.scope.name": f"{__name__}.orders",
        "code.file.path": __file__,
        "code.line.number": line,
        "code.function.name": "chatty",
        "order": 7,
    }
    assert len(kernel.logs[-1]["traceId"]) == 32


@telo.controller
def late_thread(inputs, ctx):
    if inputs == "own":
        raise TimeoutError("a socket's")
    caught = contextlib.suppress(TimeoutError) if inputs == "caught" else contextlib.nullcontext()
    with caught, ctx.cancellation(timeout=0.01):
        ctx.token.wait(30)
        ctx.token.raise_if_cancelled()


@telo.controller
async def late_task(inputs, ctx):
    async def wait():
        async with ctx.cancellation(timeout=0.01):
            await asyncio.sleep(30)

    if inputs == "alone":
        await wait()
    async with asyncio.TaskGroup() as group:
        for _ in range(inputs):
            group.create_task(wait())


def test_an_uncaught_deadline_is_a_timeout_and_no_panic(kernel):
    with kernel.start(late_thread) as thread, kernel.start(late_task) as task:
        for resource, inputs in [(thread, "alone"), (task, "alone"), (task, 1)]:
            with pytest.raises(telo.Error, match="ERR_CONTROLLER_TIMEOUT"):
                resource.invoke(inputs)
        assert thread.invoke("caught") is None
        with pytest.raises(telo.Error, match="ERR_CONTROLLER_PANIC"):
            thread.invoke("own")
    kernel.assert_clean()
