"""A resource's trace and metrics, for OpenTelemetry. Loaded only once an author has loaded that."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry import context as otel_context
from opentelemetry import metrics, propagate, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from telo_abi.protocol.version import VERSION

_TRACE_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")
_W3C = TraceContextTextMapPropagator()
# With no provider set, only these are worth the cost of reading a request's headers.
_CARRIED = frozenset([b"traceparent", b"baggage"])

# These forward to whichever provider the author sets, before or after now.
_meter = metrics.get_meter("telo_abi", VERSION)


def _histogram(name: str, unit: str, description: str, bounds: list[float]) -> metrics.Histogram:
    # Releases before 1.30 take no advice.
    advice = "explicit_bucket_boundaries_advisory"
    takes_it = advice in inspect.signature(_meter.create_histogram).parameters
    options: dict[str, Any] = {advice: bounds} if takes_it else {}
    return _meter.create_histogram(name, unit, description, **options)


_calls = _meter.create_counter("telo.calls", "{call}", "Calls answered")
_errors = _meter.create_counter("telo.errors", "{call}", "Calls answered with an error")
_waiting = _meter.create_up_down_counter("telo.queue.depth", "{call}", "Calls waiting to start")
_duration = _histogram(
    "telo.call.duration",
    "s",
    "From a call's arrival to its answer",
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60],
)
_batch_size = _histogram("telo.batch.size", "{call}", "Calls in a batch", [2**n for n in range(11)])


class Telemetry:
    """One resource's observer."""

    def __init__(self, kind: str, name: str) -> None:
        self._attributes = {"telo.resource.kind": kind, "telo.resource.name": name}

    def enter(
        self, context: Mapping[str, Any] | None, inbound: Mapping[str, str] | None = None
    ) -> Callable[[], object]:
        """Make the kernel's trace the current one. Returns what restores the one before."""
        before = otel_context.get_current()
        parent = _parent(context.get("traceId") if context else None, inbound, before)
        if parent is None:
            return _nothing
        otel_context.attach(trace.set_span_in_context(parent, before))
        # Not `detach`, which logs an error if the block is left in another task, as an effect is.
        return functools.partial(otel_context.attach, before)

    def answered(self, seconds: float, code: str | None) -> None:
        """Count a call."""
        _calls.add(1, self._attributes)
        if code is None:
            return _duration.record(seconds, self._attributes)
        # Apart, or quick refusals would make an overloaded resource look fast.
        failed = {**self._attributes, "error.type": code}
        _errors.add(1, failed)
        _duration.record(seconds, failed)

    def queued(self, change: int) -> None:
        """Count a call into the queue, or out of it."""
        _waiting.add(change, self._attributes)

    def batched(self, size: int) -> None:
        """Count a batch."""
        _batch_size.record(size, self._attributes)


def enter_request(headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Ready this task for a web request. Returns its headers, made to name the current trace.

    An instrumented framework looks only there, and would otherwise start a trace of its own.
    """
    is_idle = type(trace.get_tracer_provider()) is trace.ProxyTracerProvider
    if is_idle and _CARRIED.isdisjoint(dict(headers)):
        return headers
    if not (current := trace.get_current_span().get_span_context()).is_valid:
        return headers
    sent = {name.decode("latin-1"): value.decode("latin-1") for name, value in headers}
    inbound = propagate.extract(sent)
    if trace.get_current_span(inbound).get_span_context().trace_id != current.trace_id:
        inbound = trace.set_span_in_context(trace.get_current_span(), inbound)
        ours: dict[str, str] = {}
        propagate.inject(ours, inbound)
        added = {name.lower().encode(): value.encode() for name, value in ours.items()}
        headers = [*(pair for pair in headers if pair[0] not in added), *added.items()]
    # This one reads the headers, and makes a SERVER span, only if no span is current.
    if "opentelemetry.instrumentation.asgi" in sys.modules:
        inbound = trace.set_span_in_context(trace.INVALID_SPAN, inbound)
    otel_context.attach(inbound)
    return headers


def _nothing() -> None:
    return


def _parent(
    trace_id: str | None, inbound: Mapping[str, str] | None, current: otel_context.Context
) -> trace.Span | None:
    """The span that new ones belong under, or None if the current one will do."""
    wanted = int(trace_id, 16) if trace_id and _TRACE_ID.fullmatch(trace_id) else None
    if inbound:
        remote = trace.get_current_span(_W3C.extract(inbound))
        if (context := remote.get_span_context()).is_valid and wanted in (None, context.trace_id):
            return remote
    if wanted is None:
        return None
    if current and wanted == trace.get_current_span(current).get_span_context().trace_id:
        return None
    return _KernelSpan(wanted)


class _KernelSpan(trace.NonRecordingSpan):
    """Described only when asked, since most processes that load OpenTelemetry never use it."""

    def __init__(self, trace_id: int) -> None:
        self._trace_id = trace_id
        self._described: trace.SpanContext | None = None

    def get_span_context(self) -> trace.SpanContext:
        """The kernel names no span of its own, and does not say whether to record."""
        if self._described is None:
            sampler = getattr(trace.get_tracer_provider(), "sampler", None)
            verdict = sampler and sampler.should_sample(otel_context.Context(), self._trace_id, "")
            flags = trace.TraceFlags(int(not verdict or verdict.decision.is_sampled()))
            stand_in = self._trace_id % 2**64 or 1
            self._described = trace.SpanContext(self._trace_id, stand_in, True, flags)
        return self._described

    def __repr__(self) -> str:
        return f"<the kernel's span in the trace {self._trace_id:032x}>"
