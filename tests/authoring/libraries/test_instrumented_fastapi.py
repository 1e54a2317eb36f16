"""OpenTelemetry's own instrumentation of FastAPI, in a process of its own."""

import pytest

from telo_abi.testing import Kernel
from tests.polling import until
from tests.web.clients import served

SOURCE = """
from fastapi import FastAPI
from opentelemetry import baggage, trace
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import telo_abi as telo

spans, provider, app = InMemorySpanExporter(), TracerProvider(), FastAPI()
provider.add_span_processor(SimpleSpanProcessor(spans))

@app.get("/baggage")
def carried():
    return [dict(baggage.get_all()), f"{trace.get_current_span().get_span_context().trace_id:x}"]

@app.get("/servers")
def servers():
    ended = spans.get_finished_spans()
    return [f"{it.context.trace_id:x}" for it in ended if it.kind.name == "SERVER"]

FastAPIInstrumentor.instrument_app(app, tracer_provider=provider)
Web = telo.asgi(app)
"""


@pytest.mark.parametrize("form", ["service", "mount"])
def test_a_request_has_a_server_span_and_its_baggage(tmp_path, form):
    (tmp_path / "shop.py").write_text(SOURCE)
    with Kernel("framed", tmp_path / "shop.py") as kernel, served(kernel, "Web", form) as client:
        carried, trace = client.get("/baggage", headers={"baggage": "tenant=acme"}).json()
        assert carried == {"tenant": "acme"}
        until(lambda: trace in client.get("/servers").json())
