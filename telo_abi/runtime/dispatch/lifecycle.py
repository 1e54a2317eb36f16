"""The requests that start an instance, and those that unwind it (§5.2 to §5.4).

Each checks the handles that its body names, and then answers or hands the work on. It returns the
payload, or None when the answer will follow.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

from telo_abi.runtime.concurrency.affinity import Affinity
from telo_abi.runtime.concurrency.workers import Lane
from telo_abi.runtime.dispatch.calls import Call
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.invocations import lacks
from telo_abi.runtime.dispatch.observers import observer_for
from telo_abi.runtime.dispatch.state import CarrierState
from telo_abi.runtime.dispatch.unwinding import end_session, release
from telo_abi.runtime.effects.chains import Chain, Step, chain_of
from telo_abi.runtime.errors import INVALID, Body, Error, Violation
from telo_abi.runtime.loading.entries import Entry
from telo_abi.runtime.logs.sinks import SinkQueue


def init(state: CarrierState, call: Call, body: Body) -> bytes | None:
    """Controller.Init."""
    instance = call.session.instance(body["instance"])
    # A deferral unwinds the first `init` and keeps the instance.
    if not call.session.closing:
        instance.activity.reopen()
    if not call.admit(instance):
        return call.turn_away()
    entry = instance.entries.get("init")
    return call.succeed({}) if entry is None else _enter(call, instance, entry)


def run(state: CarrierState, call: Call, body: Body) -> bytes | None:
    """Controller.Run."""
    instance = call.session.instance(body["instance"])
    call.context = body["context"]
    if not call.admit(instance):
        return call.turn_away()
    entry = instance.entries.get("run")
    call.on_failure = instance.effects.open_frame()
    return lacks(call, "run") if entry is None else _enter(call, instance, entry)


def _enter(call: Call, instance: Instance, entry: Entry) -> bytes | None:
    """A generator is a chain of one step. A plain `init` or `run` runs now, and may return one."""
    if entry.is_generator:
        step = Step(entry.reason, entry.run, entry.is_async)
        return call.succeed(_offer(call, instance, chain_of(step)))
    call.affinity = Affinity(call.cancel)
    call.on_end(functools.partial(_look_for_an_observer, instance))

    async def finish(outcome: Any) -> Body:
        return _offer(call, instance, await outcome)

    def enter(_: None) -> Any:
        outcome = entry.run(None)
        return finish(outcome) if hasattr(outcome, "__await__") else _offer(call, instance, outcome)

    if entry.is_async:
        call.spawn(enter, None)
    else:
        is_init = call.context is None
        call.enqueue(
            instance.scheduler.starting if is_init else _lane_of_runs(instance), enter, None
        )
    return None


def _lane_of_runs(instance: Instance) -> Lane:
    """Each run may keep its thread for its inverses, and a job is run again and again."""
    instance.parts.setdefault(Lane, Lane(1024, max_pinned=32))
    return cast(Lane, instance.parts[Lane])


def _look_for_an_observer(instance: Instance) -> None:
    if instance.observer is None and not instance.activity.closed:
        instance.observer = observer_for(instance)


def _offer(call: Call, instance: Instance, outcome: Any) -> Body:
    if not isinstance(outcome, Chain) or not outcome._steps:
        return {}
    call.raise_latched()
    progress = instance.chains.hold(outcome, call, lazy=True, on_failure=call.on_failure)
    return {"chain": progress.describe()}


def perform(state: CarrierState, call: Call, body: Body) -> bytes | None:
    """Effect.Perform: one step of a chain."""
    instance = call.session.instance_even_if_failed(body["instance"])
    progress = instance.chains.held.get(body["chain"])
    if progress is None:
        raise Violation(f"{instance.label} has no chain {body['chain']!r}")
    is_async = progress.prepare(call, body["step"])
    call.on_failure = progress.on_failure
    call.on_end(functools.partial(_look_for_an_observer, instance))
    if not call.admit(instance) and progress.lazy:
        return call.turn_away()
    # A step of `ctx.perform` is part of work that has been admitted already.
    call.needs_admission = progress.lazy
    if is_async:
        call.spawn(progress.perform, body["step"])
    else:
        call.enqueue(instance.scheduler.starting, progress.perform, body["step"])
    return None


def _unwinds(call: Call, instance: Instance) -> None:
    call.cancellable = False
    call.attach(instance)


def revert(state: CarrierState, call: Call, body: Body) -> None:
    """Effect.Revert. Unless it was expected, it is the sign that the resource is stopping."""
    instance = call.session.instance_even_if_failed(body["instance"])
    inverse = instance.effects.named(body["inverse"])
    _unwinds(call, instance)

    def done(error: BaseException | None) -> None:
        instance.effects.inverses.pop(inverse.id, None)
        call.report(call.succeed({}) if error is None else call.fail(error))

    def drain_then_undo(sink: SinkQueue) -> None:
        # What the inverse closes is what the queued records are to be written to.
        try:
            sink.drain()
        finally:
            inverse.request(done)

    def undo() -> None:
        if (sink := instance.sink) is None:
            inverse.request(done)
        else:
            instance.scheduler.workers.submit(Lane(1), functools.partial(drain_then_undo, sink))

    if inverse.expected:
        # No drain: a sink that is rotating its file waits for this in the middle of a write.
        inverse.request(done)
    else:
        instance.activity.stop(undo)


def destroy(state: CarrierState, call: Call, body: Body) -> None:
    """Controller.Destroy: stop, and then release whatever is left."""
    session = call.session
    instance = session.instance_even_if_failed(body["instance"])
    removed = session.instances.pop(instance.id, None)
    if not (removed or session.failed_creations.pop(instance.id, None)):
        raise Violation(f"{instance.label} is being destroyed already")
    _unwinds(call, instance)
    state.leaving.add(instance)
    call.on_end(functools.partial(state.leaving.discard, instance))
    instance.activity.stop(lambda: call.submit(Lane(1), release, instance))


def close_session(state: CarrierState, call: Call, body: Body) -> None:
    """Session.Close: all its resources stop at once, and then unwind in turn."""
    session = call.session
    if body["session"] != session.id:
        raise Violation(f"its body names another session, {body['session']!r}")
    if session.closing:
        raise Violation("that session is closing already")
    session.closing, call.cancellable = True, False
    call.attach(state.owner)
    for instance in session.every_instance():
        instance.activity.stop(lambda: None)
    call.submit(state.owner.lasting, functools.partial(end_session, state), session)


def _sink_request(call: Call, body: Body, method: Callable[[SinkQueue], Body]) -> None:
    instance = call.session.instance(body["instance"])
    call.submit(instance.lasting, method, _sink_of(call, instance))


def _sink_of(call: Call, instance: Instance) -> SinkQueue:
    _unwinds(call, instance)
    if instance.sink is None:
        raise Error(INVALID, f"{instance.label} is not a sink")
    return instance.sink


def flush_sink(state: CarrierState, call: Call, body: Body) -> None:
    """Controller.SinkFlush."""
    _sink_request(call, body, SinkQueue.flush)


def close_sink(state: CarrierState, call: Call, body: Body) -> None:
    """Controller.SinkClose."""
    _sink_request(call, body, SinkQueue.close)


def flush_sink_at_once(call: Call, body: Body, lent: object) -> bytes | None:
    """The kernel is blocked on this, so it waits for no loop and no busy worker (law 2)."""
    instance = call.session.instance(body["instance"])
    sink = _sink_of(call, instance)
    if not sink.sync_flushable:
        return call.succeed({})
    if lent is True:
        return call.run(SinkQueue.flush_sync, sink)
    call.submit(instance.urgent, SinkQueue.flush_sync, sink)
    return None
