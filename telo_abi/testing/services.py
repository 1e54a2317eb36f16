"""What the development kernel does for each of a controller's messages about its instance.

A service checks its handles at once. Whatever may wait goes to the pool, as a Future.
"""

import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from telo_abi import codes
from telo_abi.kernel.futures import follow
from telo_abi.runtime.errors import FUNCTION_FAILED, Body, Error, Violation, summary
from telo_abi.runtime.logs.records import TRACE_ID
from telo_abi.runtime.logs.routing import LEVELS
from telo_abi.testing.children import ChildRun
from telo_abi.testing.resources import Resource
from telo_abi.testing.schemas import decoded, issues_of, require_valid
from telo_abi.testing.standins import Fulfilment, Stub, at_pointer, evaluated
from telo_abi.testing.state import CancellationSource, State, context_in
from telo_abi.testing.targets import Target
from telo_abi.testing.zones import ZONE_SERVICES

Service = Callable[[State, Resource, Body], "Body | Future[Any] | None"]

SERVICES: dict[str, Service] = {**ZONE_SERVICES}

_ATTRIBUTE = re.compile(r"[a-z][a-z0-9_]*(\.[a-z][a-z0-9_]*)*")
_RESERVED = {"telo.resource.kind", "telo.resource.name", "error.type", "telo.cancellation.reason"}


def _serves(*names: str) -> Callable[[Service], Service]:
    def register(service: Service) -> Service:
        SERVICES.update(dict.fromkeys(names, service))
        return service

    return register


@_serves("Effect.Register")
def _register(state: State, resource: Resource, body: Body) -> "Body | Future[Any]":
    if state.number("registration") == state.controls.fail_at_effect:
        raise Error("ERR_INJECTED", f"the test fails the effect {body['reason']!r}")
    return resource._effects.serve("Effect.Register", body)


@_serves("Effect.Dispose")
def _dispose(state: State, resource: Resource, body: Body) -> "Body | Future[Any]":
    return resource._effects.serve("Effect.Dispose", body)


@_serves("Effect.Run")
def _run_chain(state: State, resource: Resource, body: Body) -> "Body | Future[Any]":
    return resource._effects.serve("Effect.Run", body)


@_serves("Hold.Acquire")
def _hold(state: State, resource: Resource, body: Body) -> Body:
    return {"hold": state.open_handle("hold", resource, body.get("reason", ""))}


@_serves("Hold.Release")
def _release_hold(state: State, resource: Resource, body: Body) -> None:
    state.release("hold", body["hold"], idempotent=True)


@_serves("Status.Set")
def _set_status(state: State, resource: Resource, body: Body) -> None:
    if not resource._started and "provide" not in resource._entry_points:
        raise Error(codes.ERR_OBSERVED_STATE_BEFORE_START, f"{resource.name!r} has not started")
    resource._contract.check_status(body["status"])
    resource.status = body["status"]


@_serves("Event.Emit")
def _emit(state: State, resource: Resource, body: Body) -> None:
    state.controls.events.append((body["event"], body.get("payload")))


def _named(state: State, value: Any) -> Target:
    stated = value if isinstance(value, dict) else {}
    target = state.targets.get(str(stated.get("name")))
    if target is None or target.kind != stated.get("kind", target.kind):
        raise Error(codes.ERR_REF_UNRESOLVED, f"the test has no resource or stub {value!r}")
    return target


def _target_of(state: State, body: Body) -> Target:
    target = _named(state, body["target"]["ref"] if "target" in body else body)
    if body.get("target", target._handle)["id"] != target._id:
        raise Violation(f"there is no instance {body['target']['id']!r}")
    return target


@_serves("Ref.Methods")
def _methods(state: State, resource: Resource, body: Body) -> Body:
    present = _target_of(state, body)._method_names()
    return {"methods": [name for name in body["names"] if name in present]}


@_serves("Dispatch.Method")
def _dispatch_method(state: State, resource: Resource, body: Body) -> "Future[Any]":
    target = _target_of(state, body)
    if body["method"] not in target._method_names():
        raise Violation(f"{target.name!r} has no method {body['method']!r}")
    request: Body = {key: body[key] for key in ("method", "args", "absent") if key in body}
    outcome = target._call_method(request, context_in(body))
    return follow(outcome, Future(), lambda result: {"result": state.outbound(result)})


@_serves("Dispatch.Invoke", "Dispatch.InvokeResolved")
def _dispatch(state: State, resource: Resource, body: Body) -> "Future[Any]":
    inputs = state.channels.with_streams(body["inputs"])
    outcome = _target_of(state, body)._invoke(inputs, context_in(body))
    return follow(outcome, Future(), lambda result: {"result": state.outbound(result)})


@_serves("Dispatch.Run")
def _dispatch_run(state: State, resource: Resource, body: Body) -> "Future[Any]":
    return follow(_named(state, body)._run(context_in(body)), Future(), lambda _: {})


@_serves("Dispatch.Detach")
def _detach(state: State, resource: Resource, body: Body) -> Body:
    return {"task": state.open_handle("task", resource, Future()), "context": context_in({})}


@_serves("Dispatch.DetachSettle")
def _settle_task(state: State, resource: Resource, body: Body) -> None:
    if body["outcome"] == "failed":
        state.controls.events.append(("detached.failed", body.get("error")))
    state.release("task", body["task"]).set_result(None)


@_serves("Cancellation.Create")
def _create_source(state: State, resource: Resource, body: Body) -> Body:
    source = CancellationSource(state)
    state.open_handle("source", resource, source, source.id)
    return {"source": source.id, "context": source.context()}


@_serves("Cancellation.Cancel")
def _cancel(state: State, resource: Resource, body: Body) -> None:
    source = state.handle("source", body["source"])
    if "atEpochMs" not in body:
        source.cancel(body.get("reason"))
        return
    delay = min(body["atEpochMs"] / 1000 - time.time(), threading.TIMEOUT_MAX)
    source.timer = threading.Timer(delay, source.cancel, [body.get("reason")])
    source.timer.daemon = True
    source.timer.start()


@_serves("Cancellation.Dispose")
def _dispose_source(state: State, resource: Resource, body: Body) -> None:
    if (timer := state.release("source", body["source"]).timer) is not None:
        timer.cancel()


@_serves("Span.Open")
def _open_span(state: State, resource: Resource, body: Body) -> Body:
    attributes = dict(body.get("attributes") or {})
    for name in map(str, attributes):
        if not _ATTRIBUTE.fullmatch(name) or len(name) > 255 or name in _RESERVED:
            raise Error(
                codes.ERR_SPAN_ATTRIBUTE_INVALID, f"{name!r} cannot name a span's attribute"
            )
    context = context_in(body, "base")
    inbound = re.match(r"00-([0-9a-f]{32})-", body.get("inbound", {}).get("traceparent", ""))
    trace = inbound[1] if inbound else context.get("traceId") or state.new_trace()
    span = {"label": body.get("label", resource.name), "attributes": attributes, "traceId": trace}
    state.controls.spans.append(span)
    id = state.open_handle("span", resource, span)
    return {"span": id, "context": {**context, "traceId": trace}}


@_serves("Span.Settle")
def _settle_span(state: State, resource: Resource, body: Body) -> None:
    if (span := state.release("span", body["span"], idempotent=True)) is not None:
        span["attributes"] |= body.get("attributes") or {}
        span["outcome"] = body["outcome"]


@_serves("Ref.Resolve")
def _resolve(state: State, resource: Resource, body: Body) -> Body:
    target = _named(state, body["value"])
    local = isinstance(target, Resource)
    return {"target": target._handle, "entryPoints": target._entry_points, "local": local}


@_serves("Ref.Ensure")
def _ensure(state: State, resource: Resource, body: Body) -> Body:
    """An inline definition is played by a stub that answers with its inputs."""
    value = body["value"]
    if not isinstance(value, dict) or "name" in value or "kind" not in value:
        return {"ref": _named(state, value)._to_telo()}
    stub = Stub(state, lambda inputs: inputs, value["kind"], body.get("resourceName"))
    stub._manifest |= value
    return {"ref": stub._to_telo()}


@_serves("Ref.Declaration")
def _declaration(state: State, resource: Resource, body: Body) -> Body:
    target = state.targets.get(body["name"])
    return {} if target is None else {"manifest": target._manifest}


@_serves("Schema.Validate")
def _validate(state: State, resource: Resource, body: Body) -> None:
    require_valid(body["value"], body["schema"])


@_serves("Schema.Compile")
def _compile(state: State, resource: Resource, body: Body) -> Body:
    return {"validator": state.open_handle("validator", resource, body["schema"])}


@_serves("Schema.Check")
def _check(state: State, resource: Resource, body: Body) -> Body:
    issues = issues_of(body["value"], state.handle("validator", body["validator"]))
    return {"valid": not issues, "issues": issues}


@_serves("Schema.Resolve")
def _resolve_schema(state: State, resource: Resource, body: Body) -> Body:
    stated = body["type"]
    if isinstance(stated, dict) and "name" not in stated:
        return {"schema": stated.get("schema", stated)}
    name = stated["name"] if isinstance(stated, dict) else stated
    if str(name) not in state.controls.types:
        raise Error(codes.ERR_CONTRACT_UNRESOLVABLE, f"kernel.types has no {name!r}")
    return {"schema": evaluated(state.controls.types[name], {})}


@_serves("Value.Decode")
def _decode(state: State, resource: Resource, body: Body) -> Body:
    return {"value": decoded(body["value"], body["schema"])}


@_serves("Value.Expand")
def _expand(state: State, resource: Resource, body: Body) -> "Future[Any]":
    try:
        node = at_pointer({**resource._manifest, **resource._config}, body["pointer"])
    except LookupError:
        message = f"the configuration of {resource.name!r} has nothing at {body['pointer']}"
        raise Error(codes.ERR_REF_UNRESOLVED, message) from None

    def evaluate() -> Body:
        try:
            return {"value": evaluated(node, body.get("scope") or {})}
        except Error:
            raise
        except Exception as error:
            raise Error(FUNCTION_FAILED, summary(error)) from None

    return state.pool.run(evaluate)


def _fulfilment(resource: Resource, pointer: str) -> Fulfilment:
    try:
        found = at_pointer(resource._config, pointer)
    except LookupError:
        found = None
    if not isinstance(found, Fulfilment):
        raise Error(
            codes.ERR_REF_UNRESOLVED,
            f"{pointer} of {resource.name!r} is not a need; use kernel.need",
        )
    return found


@_serves("Need.Resolve")
def _resolve_need(state: State, resource: Resource, body: Body) -> Body:
    need = _fulfilment(resource, body["pointer"])
    target = {"id": "need", "ref": {"kind": "Test.Need", "name": "need"}}
    members = {"fields": need.fields, "sensitive": need.sensitive, "constraints": need.constraints}
    return {"target": target, **members, **need.extras}


@_serves("Need.Verify")
def _verify(state: State, resource: Resource, body: Body) -> None:
    pointer = body["pointer"]
    _fulfilment(resource, pointer).verify(body["observation"], f"{resource.kind} {pointer}")
    resource._unobserved.discard(pointer)


@_serves("Log.Write")
def _log(state: State, resource: Resource, body: Body) -> None:
    record = {**body, "resource": resource._to_telo()}
    del record["instance"]
    if TRACE_ID in (attributes := dict(body.get("attributes", {}))):
        record |= {"traceId": attributes.pop(TRACE_ID), "attributes": attributes}
    state.controls.logs.append(record)
    state.sinks.write(record)


@_serves("Log.LevelFor")
def _level_for(state: State, resource: Resource, body: Body) -> Body:
    return {"severity": LEVELS.get(body.get("level", ""), state.controls.threshold)}


@_serves("Log.Drop")
def _drop(state: State, resource: Resource, body: Body) -> None:
    state.controls.drops[body["cause"]] += body.get("count", 1)


@_serves("Runtime.Run")
def _run_child(state: State, resource: Resource, body: Body) -> Body:
    def unknown(child: ChildRun) -> int:
        child.stderr.write(f"the test has no manifest {body['source']!r}\n")
        return 1

    child = ChildRun(state, body)
    state.open_handle("run", resource, child, child._id)
    state.pool.run(child._play, state.manifests.get(body["source"], (None,))[0] or unknown)
    return child._answer()


@_serves("Runtime.Cancel")
def _cancel_child(state: State, resource: Resource, body: Body) -> "Future[Any] | None":
    held = state.handles["run"].get(body["run"])
    if held is None:
        state.release("run", body["run"], idempotent=True)
        return None
    held[1].cancelled.set()
    return follow(held[1]._exited, Future())


@_serves("Runtime.Check")
def _check_manifest(state: State, resource: Resource, body: Body) -> Body:
    if body["source"] not in state.manifests:
        return {"diagnostics": [], "loadError": f"the test has no manifest {body['source']!r}"}
    return {"diagnostics": state.manifests[body["source"]][1]}


def _locate(state: State, name: str, code: str) -> Body:
    if name not in state.controls.files:
        raise Error(code, f"the development kernel has no file {name!r}")
    return {"uri": Path(state.controls.files[name]).absolute().as_uri()}


@_serves("Module.File", "Module.ControllerFile")
def _module_file(state: State, resource: Resource, body: Body) -> Body:
    folder, relative = resource._contract.folder, body["relative"]
    if relative not in state.controls.files and folder and os.path.exists(folder / relative):
        return {"uri": (folder / relative).as_uri()}
    return _locate(state, relative, codes.ERR_MODULE_FILES_UNAVAILABLE)


@_serves("Native.File")
def _native_file(state: State, resource: Resource, body: Body) -> Body:
    return _locate(state, body["name"], codes.ERR_NATIVE_FILE_UNAVAILABLE)


@_serves("Env.Read")
def _read_env(state: State, resource: Resource, body: Body) -> Body:
    value = state.controls.env.get(body["name"])
    return {} if value is None else {"value": value}
