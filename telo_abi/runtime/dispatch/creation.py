"""Controller.Bind and Controller.Create (§5.1)."""

import functools
import logging

from telo_abi.protocol.link import INCOMPATIBLE
from telo_abi.protocol.messages import GENERATION, KERNEL, MESSAGES
from telo_abi.runtime.dispatch import replication
from telo_abi.runtime.dispatch.calls import Call
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.limits import Limiter
from telo_abi.runtime.dispatch.observers import observer_for
from telo_abi.runtime.dispatch.pools import Plan
from telo_abi.runtime.dispatch.sessions import Session, remember
from telo_abi.runtime.dispatch.state import CarrierState
from telo_abi.runtime.errors import CANCELLED, INVALID, Body, Error, Violation, failure, summary
from telo_abi.runtime.loading.arguments import Composed
from telo_abi.runtime.loading.descriptions import ControllerDescription
from telo_abi.runtime.loading.entries import METHOD, Entry, Injectables
from telo_abi.runtime.loading.options import Limits
from telo_abi.runtime.loading.sources import SourceError
from telo_abi.runtime.logs.routing import package_of
from telo_abi.runtime.logs.sinks import TEARDOWN_PRIORITY, SinkQueue
from telo_abi.runtime.streams.stream import Stream
from telo_abi.values.contract import contract_converter


def bind(state: CarrierState, call: Call, body: Body) -> None:
    """Import the controller on a worker, and answer with what it implements."""
    call.attach(state.owner)
    call.submit(state.scheduler.loading, functools.partial(_load, state, call.session), body)


def _load(state: CarrierState, session: Session, body: Body) -> Body:
    try:
        target = state.catalog.select(body["controller"], body["kind"])
    except SourceError as error:
        raise Error(INVALID, str(error)) from None
    except BaseException as error:
        message = f"importing the controller for {body['kind']} failed: {summary(error)}"
        raise Error(INVALID, message, failure(error).get("data")) from None
    controller = ControllerDescription(target)
    controller.check_replication()
    controller.binding = body
    if package := package_of(target):
        state.capture_logs(logging.getLogger(package))
    answer: Body = {
        "controller": session.bind(controller),
        "entryPoints": controller.entry_points(),
    }
    if controller.replication.replicas is not None:
        answer["entryPoints"] = replication.with_init(answer["entryPoints"])
    return {**answer, "requires": controller.requires} if controller.requires else answer


def create(state: CarrierState, call: Call, body: Body, payload: bytes) -> None:
    """Record the instance now, and run the author's constructor on a worker."""
    session = call.session
    controller = session.controllers.get(body["controller"])
    if controller is None:
        raise Violation(f"session {session.id!r} has no controller {body['controller']!r}")
    if session.closing:
        raise Error(CANCELLED, f"session {session.id!r} is closing")
    instance = Instance(state, session.shared, body)
    if session.instances.setdefault(instance.id, instance) is not instance:
        raise Violation(f"session {session.id!r} has an instance {instance.id!r} already")
    session.failed_creations.pop(instance.id, None)
    if not state.guest:
        instance.log.package, instance.log.session = package_of(controller.target), session
    instance.log.update(live=True, threshold=session.early_thresholds.pop(instance.id, None))
    call.admit(instance)
    call.on_failure = functools.partial(_discard, session, instance)
    build = functools.partial(_build, state, session, controller, payload)
    call.submit(state.scheduler.loading, build, instance)


def _discard(session: Session, instance: Instance) -> None:
    if session.instances.get(instance.id) is instance:
        remember(session.failed_creations, instance.id, instance)
        session.instances.pop(instance.id, None)
    instance.log.update(live=False)
    instance.entries.clear()
    instance.sink = None
    if not instance.effects.inverses:
        instance.retire()


def _build(
    state: CarrierState,
    session: Session,
    controller: ControllerDescription,
    payload: bytes,
    instance: Instance,
) -> Body:
    for name in controller.requires:
        if name not in MESSAGES or MESSAGES[name].direction == KERNEL:
            raise Error(
                INCOMPATIBLE,
                f"the controller {controller.name} for {instance.handle['ref']['kind']} requires"
                f" {name}, which generation {GENERATION} does not offer to a controller",
            )
    manifest, schema = instance.creation["manifest"], instance.creation.get("inputType")
    contract = None
    if schema is not None and "invoke" in controller.entry_points():
        contract = contract_converter(schema, lambda id: Stream._from_telo(id, ""))
    context = functools.cache(functools.partial(state.make_context, instance))
    injectables = Injectables(instance.label, manifest, context, contract)
    if state.replica is None and (settings := controller.settle_replication(injectables)):
        plan = Plan(*settings, state.catalog.path, controller.binding, payload, state.on_fatal)
        return replication.build(session, instance, plan)
    instance.object, entries, limits = controller.build(injectables)
    if state.replica is not None:
        limits = Limits(limits.concurrency)  # The queue and the clock are its pool's.
    answer: Body = {"entryPoints": controller.entry_points(entries)}
    if "sink.write" in answer["entryPoints"]:
        instance.sink = SinkQueue(instance.object, manifest, entries, instance.client, instance.log)
        answer["sink"] = instance.sink.describe()
    priority = getattr(instance.object, "teardown_priority", None)
    if priority is None and instance.sink is not None:
        priority = TEARDOWN_PRIORITY
    if priority is not None:
        if not isinstance(priority, int) or isinstance(priority, bool):
            raise Error(INVALID, f"`teardown_priority` of {controller.name} must be an int")
        answer["teardownPriority"] = instance.teardown_priority = priority
    _limit(instance, limits, entries)
    _check_fields(instance, entries)
    instance.observer = observer_for(instance)
    instance.entries.update(entries)
    for warning in () if state.replica else controller.warnings:
        instance.report(f"{instance.label}: {warning}")
    return answer


def _check_fields(instance: Instance, entries: dict[str, Entry]) -> None:
    """Now, and again before `init`, since a kernel may make a field's resource only in between."""
    checks, instance.start_checks = instance.start_checks, None

    def check(_: None) -> None:
        for each in checks or ():
            each()

    if checks:
        check(None)
        init = entries.get("init")
        entries["init"] = (
            Entry(check, False, False, "")
            if init is None
            else init._replace(run=Composed(check, init.run).run)
        )


def _limit(instance: Instance, limits: Limits, entries: dict[str, Entry]) -> None:
    handlers = [it for name, it in entries.items() if name == "invoke" or name.startswith(METHOD)]
    batched = [(each, each.batch) for each in handlers if each.batch is not None]
    shared = None
    if (limits != Limits() and not batched) or (batched and len(handlers) > 1):
        if limits.queue is not None and limits.concurrency is None:
            limits = limits._replace(concurrency=instance.calls.limit)
        instance.parts[Limiter] = shared = Limiter(instance.label, limits)
    for entry, batch in batched:
        from telo_abi.runtime.dispatch.batching import Batcher

        instance.batchers[entry.run] = batcher = Batcher(instance, limits, entry, batch, shared)
        instance.parts.setdefault(Limiter, batcher)
    if limits.concurrency is not None:
        # The author has asked for this many threads, so they are not a share of a budget.
        instance.calls.limit, instance.calls.fair = limits.concurrency + 1, False
    instance.is_limited = Limiter in instance.parts
