"""A resource whose replicas run its controller. In this process it has only its pool."""

import time

from telo_abi.protocol.attachments import outline_of
from telo_abi.runtime.concurrency.waiting import run_blocking
from telo_abi.runtime.dispatch import pools
from telo_abi.runtime.dispatch.calls import Call, Route
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.invocations import refuse_excess
from telo_abi.runtime.dispatch.observers import observer_for
from telo_abi.runtime.dispatch.sessions import Session
from telo_abi.runtime.errors import INVALID, Body, Error
from telo_abi.runtime.loading.entries import METHOD, Entry

_ENTRIES = {"Controller.Invoke": "invoke", "Controller.Provide": "provide"}


def build(session: Session, instance: Instance, plan: pools.Plan) -> Body:
    """Answer Controller.Create. To the kernel, the replicas are one effect of the resource."""
    instance.observer = observer_for(instance)
    pool = instance.pool = pools.make_pool(instance, plan)

    def stop() -> None:
        try:
            pool.stop()
        finally:
            session.pools.pop(instance.id, None)

    session.pools[instance.id] = pool
    run_blocking(instance.effects.register("started its replicas", stop, False), "", "")
    try:
        answer = pool.create()
        if "run" in answer["entryPoints"]:
            raise Error(
                INVALID,
                f"{instance.label} has `replicas`, so it cannot listen on a `port` of its own;"
                " leave `port` out, and mount it in an Http.Server",
            )
    except BaseException:
        stop()
        raise
    instance.teardown_priority = answer.get("teardownPriority", 0)
    instance.entries["init"] = Entry(lambda _: pool.init(), False, False, "")
    return {**answer, "entryPoints": with_init(answer["entryPoints"])}


def with_init(entry_points: list[str]) -> list[str]:
    """A pool needs Controller.Init even if its controller does not, and a kernel may skip that."""
    return entry_points if "init" in entry_points else [*entry_points, "init"]


def readable_part(session: Session, route: Route, payload: bytes) -> bytes:
    """Of a request with attachments. Those that are on their way to a replica are left unread."""
    outline = outline_of(payload)
    instance = route.decode(outline, lambda entry, data: None)["instance"]
    return outline if instance in session.pools else payload


def forward(call: Call, body: Body, payload: bytes) -> bytes | None:
    """Any request about a replicated resource that is no part of starting or stopping it."""
    instance = call.session.instance(body["instance"])
    assert instance.pool is not None
    entry = METHOD + body["method"] if "method" in body else _ENTRIES.get(call.route.message.name)
    call.context, call.owns_streams = body.get("context"), True
    call.is_invocation = call.context is not None
    if not call.is_invocation:
        call.calls.not_invocations.add(call.id)
    if instance.observer is not None and entry is not None:
        call.arrived = time.monotonic()
    if not call.admit(instance):
        return call.turn_away()
    if call.is_invocation:
        refuse_excess(call)
    instance.pool.submit(call, entry, payload)
    return None
