"""With OpenTelemetry's real SDK, which is set up in whichever process runs the controllers."""

import asyncio
import json
import sys
import threading
import urllib.request

import pytest
from fastapi import FastAPI, Request
from opentelemetry import metrics, propagate, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

import telo_abi as telo
from tests.polling import until
from tests.running import run
from tests.web.conftest import kernel, shared_kernel  # noqa: F401

# ruff: noqa: F811

READER = InMemoryMetricReader()
metrics.set_meter_provider(MeterProvider([READER]))
trace.set_tracer_provider(TracerProvider())
TRACER = trace.get_tracer(__name__)
TRACE, PARENT = "ab" * 16, "cd" * 8


def outgoing():
    headers = {}
    propagate.inject(headers)
    return headers.get("traceparent", "---").split("-")[1:]


def seen(ctx):
    """The kernel's trace, an outgoing request's, and that of a span that a library starts."""
    sent = outgoing()[0]
    with TRACER.start_as_current_span("query") as span:
        assert span.is_recording()
        return [ctx.trace_id, sent, trace.format_trace_id(span.get_span_context().trace_id)]


@telo.controller
def in_thread(inputs, ctx):
    return seen(ctx)


@telo.controller
async def in_task(inputs, ctx):
    return await asyncio.create_task(asyncio.to_thread(seen, ctx))


@pytest.mark.parametrize("controller", [in_thread, in_task])
def test_each_call_is_in_the_kernels_trace(kernel, controller):
    with kernel.start(controller) as resource:
        first, second = resource.invoke(), resource.invoke()
    assert len(set(first)) == len(set(second)) == 1
    assert first != second


@telo.controller
class InBatch:
    @telo.batched(max_size=2, max_wait=30)
    def invoke(self, inputs):
        return [outgoing()[0]] * 2


@telo.controller
async def calls_twice(inputs, config, ctx):
    batched = ctx.resolve(config["batched"])
    return [ctx.trace_id, *await asyncio.gather(batched.invoke(), batched.invoke())]


def test_a_batch_is_in_a_callers_trace(kernel):
    with kernel.start(InBatch) as batched, kernel.start(calls_twice, batched=batched) as caller:
        assert len(set(caller.invoke())) == 1


@telo.controller
def streams(inputs, ctx):
    def pieces():
        yield json.dumps(seen(ctx))

    async def async_pieces():
        yield json.dumps(seen(ctx))

    return [ctx.trace_id, *(telo.Stream(each(), text=True) for each in (pieces, async_pieces))]


def test_a_stream_is_in_its_calls_trace(kernel):
    with kernel.start(streams) as resource:
        trace_id, *bodies = resource.invoke()
        assert [json.loads(body.read()) for body in bodies] == [[trace_id] * 3] * 2


@telo.controller
def spans(inputs, ctx):
    with TRACER.start_as_current_span("outer"):
        before = outgoing()
        with ctx.span("same trace"):
            inside = outgoing()
        with ctx.span("inbound", **inputs):
            inbound = outgoing()
        return [before == inside == outgoing(), inbound]


@pytest.mark.parametrize("sampled", ["00", "01"])
def test_a_span_continues_an_inbound_trace_and_then_restores_the_calls(kernel, sampled):
    with kernel.start(spans) as resource:
        answer = resource.invoke({"traceparent": f"00-{TRACE}-{PARENT}-{sampled}"})
    assert answer == [True, [TRACE, PARENT, sampled]]


@telo.controller
async def detaches(inputs, ctx):
    async def work():
        await ctx.emit("detached", outgoing()[0])

    await ctx.detach(work)
    return ctx.trace_id


def test_detached_work_leaves_the_calls_trace(kernel):
    with kernel.start(detaches) as resource:
        trace_id = resource.invoke()
        until(lambda: kernel.events)
    assert trace_id not in str(kernel.events)


async def app(scope, receive, send):
    assert scope["type"] == "http"
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": json.dumps(seen(scope["telo.ctx"])).encode()})


# It starts a span of its own for each request, from the headers alone.
api = FastAPI()


@api.get("/")
def index(request: Request):
    assert trace.get_current_span().is_recording()
    return seen(request.scope["telo.ctx"])


Web, Api = telo.asgi(app), telo.asgi(api)


@pytest.mark.parametrize("controller", [Web, Api], ids=["plain", "instrumented"])
def test_each_web_request_has_its_own_trace(kernel, controller):
    def get(**headers):
        request = urllib.request.Request(f"http://127.0.0.1:{web.status['port']}", headers=headers)
        with urllib.request.urlopen(request, timeout=30) as response:
            return set(json.load(response))

    with kernel.start(controller, port=0) as web, kernel.start(controller) as mount:
        assert get(traceparent=f"00-{TRACE}-{PARENT}-01") == {TRACE}
        mounted = json.loads(mount.invoke({"method": "GET", "url": "/"})["body"].read())
        traces = [get(), get(traceparent="nonsense"), set(mounted)]
    assert [len(each) for each in traces] == [1, 1, 1]
    assert len({TRACE} | traces[0] | traces[1]) == 3


@telo.controller
def collected(inputs):
    """One resource's data points, by metric and error."""
    (scopes,) = READER.get_metrics_data().resource_metrics
    return {
        f"{metric.name} {point.attributes.get('error.type', '')}".strip(): (
            [point.count, point.sum] if hasattr(point, "count") else point.value
        )
        for scope in scopes.scope_metrics
        for metric in scope.metrics
        for point in metric.data.data_points
        if point.attributes.get("telo.resource.name") == inputs
    }


OPEN = threading.Semaphore(0)


@telo.controller(concurrency=1, queue=2)
def narrow(inputs):
    assert OPEN.acquire(timeout=30)


@telo.controller
def let_through(inputs):
    OPEN.release(inputs)


def test_calls_errors_durations_and_the_queue_are_measured(kernel):
    resource = kernel.create(narrow, name="measured_queue").start()
    with resource, kernel.start(collected) as reader, kernel.start(let_through) as opener:
        calls = [resource.begin() for _ in range(4)]
        until(lambda: any(call.done() for call in calls))
        assert reader.invoke(resource.name)["telo.queue.depth"] == 2
        opener.invoke(3)
        until(lambda: all(call.done() for call in calls))
        points = reader.invoke(resource.name)
    (served, seconds), (refused, _) = (
        points.pop(f"telo.call.duration{code}") for code in ("", " ERR_CONTROLLER_LIMIT")
    )
    assert (served, refused) == (3, 1) and 0 < seconds < 90
    assert points == {"telo.calls": 4, "telo.errors ERR_CONTROLLER_LIMIT": 1, "telo.queue.depth": 0}


@telo.controller
class Triples:
    @telo.batched(max_size=3, max_wait=30)
    def invoke(self, inputs):
        return [telo.Error("ERR_ODD", "odd") if each % 2 else each for each in inputs]


def test_batches_are_measured_and_so_is_each_of_their_calls(kernel):
    resource = kernel.create(Triples, name="measured_batches").start()
    with resource, kernel.start(collected) as reader:
        calls = [resource.begin(number) for number in range(6)]
        until(lambda: all(call.done() for call in calls))
        points = reader.invoke(resource.name)
    assert points["telo.batch.size"] == [2, 6]
    assert (points["telo.calls"], points["telo.errors ERR_ODD"]) == (6, 3)
    assert points["telo.queue.depth"] == 0


@pytest.mark.parametrize("when", ["never", "init"])
def test_it_is_loaded_only_once_the_author_has_loaded_it(when):
    script = f"""
import sys
import telo_abi as telo
from telo_abi.testing import Kernel

class Late:
    def init(self):
        if {when!r} == "init":
            import opentelemetry.trace

    def invoke(self, inputs, ctx):
        if {when!r} == "never":
            return not any(name.startswith("opentelemetry") for name in sys.modules)
        from opentelemetry import trace
        return trace.get_current_span().get_span_context().trace_id == int(ctx.trace_id, 16)

with Kernel() as kernel:
    print(kernel.start(Late).invoke())
"""
    assert run(sys.executable, "-c", script).stdout == "True\n"
