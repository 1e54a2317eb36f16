"""Zones in the development kernel, which reads their marks from a resource's schema (§6.4)."""

from collections.abc import Callable
from typing import Any

from telo_abi import codes
from telo_abi.runtime.errors import Body, Error, Violation
from telo_abi.testing.resources import Resource
from telo_abi.testing.standins import at_pointer
from telo_abi.testing.state import State, context_in
from telo_abi.testing.targets import Target


def _mark(resource: Resource, slot: str, annotation: str, short_for: str) -> Body:
    """The annotation, in its long form."""
    members = (resource._contract.config or {}).get("properties", {})
    mark = members.get(slot.removeprefix("/"), {}).get(annotation)
    if not mark:
        message = f"the schema of {resource.name!r} does not mark {slot!r} with {annotation}"
        raise Error("ERR_ZONE_ANNOTATION_MISSING", message)
    return mark if isinstance(mark, dict) else {short_for: mark} if isinstance(mark, str) else {}


def _key(resource: Resource, mark: Body) -> Body | None:
    try:
        target = at_pointer(resource._config, "/" + mark["key"].removeprefix("/"))
    except LookupError:
        return None
    return target._handle if isinstance(target, Target) else None


def _ambient(body: Body) -> list[Body]:
    """Innermost first."""
    return list(reversed(body.get("context", {}).get("zones", [])))


def _open(state: State, resource: Resource, body: Body) -> Body:
    mark = _mark(resource, body["slot"], "x-telo-provides-zone", "key")
    key = _key(resource, mark)
    entry = {"kind": resource.kind, "provider": resource._handle, **({"key": key} if key else {})}
    attributes = {name: reason for name, reason in mark.items() if name != "key"}
    state.open_handle("zone", resource, (entry, attributes))
    base = context_in(body, "base")
    return {"entry": entry, "context": {**base, "zones": [*base.get("zones", []), entry]}}


def _held(state: State, entry: Body) -> tuple[str, Body] | None:
    for id, (_, (opened, attributes)) in state.handles["zone"].copy().items():
        if opened == entry:
            return id, attributes
    return None


def _close(state: State, resource: Resource, body: Body) -> None:
    while (held := _held(state, body["entry"])) is not None:
        # Two zones of one provider are alike, so another thread may take this one first.
        if state.handles["zone"].pop(held[0], None):
            state.waits.wake()
            return
    raise Violation("that zone is not open")


def _find(state: State, resource: Resource, body: Body) -> Body:
    mark = _mark(resource, body["field"], "x-telo-requires-zone", "zone")
    key = _key(resource, mark)
    for entry in _ambient(body):
        if entry["kind"] == mark.get("zone") and key in (None, entry.get("key")):
            return {"entry": entry}
    return {}


def _require(state: State, resource: Resource, body: Body) -> Body:
    if found := _find(state, resource, body):
        return found
    raise Error(codes.ERR_ZONE_REQUIRED, f"{body['field']!r} of {resource.name!r} has no open zone")


def _list(state: State, resource: Resource, body: Body) -> Body:
    id = body["correlatedOn"]["id"]
    return {"entries": [each for each in _ambient(body) if each.get("key", {}).get("id") == id]}


def _attributes(state: State, resource: Resource, body: Body) -> Body:
    held = [(entry, _held(state, entry)) for entry in _ambient(body)]
    return {"zones": [{"entry": entry, "attributes": it[1] if it else {}} for entry, it in held]}


ZONE_SERVICES: dict[str, Callable[[State, Resource, Body], Any]] = {
    "Zone.Open": _open,
    "Zone.Close": _close,
    "Zone.Find": _find,
    "Zone.Require": _require,
    "Zone.List": _list,
    "Zone.Attributes": _attributes,
}
