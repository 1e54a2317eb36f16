"""What each of the kernel's requests means (§4 to §6).

A handler checks the handles that the body names, and then answers or hands the work on. It
returns the payload, or None when the answer will follow.
"""

import functools
import logging
import threading
from collections.abc import Callable
from typing import Any

from telo_abi.concurrency.affinity import Home
from telo_abi.concurrency.waiting import LOOP_THREADS
from telo_abi.dispatch.calls import Call
from telo_abi.dispatch.instances import Instance
from telo_abi.dispatch.sessions import remember
from telo_abi.dispatch.unwinding import end_session, release
from telo_abi.effects.chains import Chain, Progress, Step, chain_of
from telo_abi.errors import INVALID, Body, Error, Violation, failure, summary
from telo_abi.loading.descriptions import Entry, Plan
from telo_abi.loading.sources import SourceError
from telo_abi.logs.sinks import TEARDOWN_PRIORITY, SinkQueue
from telo_abi.protocol.link import INCOMPATIBLE
from telo_abi.protocol.messages import GENERATION, KERNEL, MESSAGES

Handler = Callable[[Call, Body, bool], bytes | None]

HANDLERS: dict[str, Handler] = {}


def _handles(name: str) -> Callable[[Handler], Handler]:
    return lambda handler: HANDLERS.setdefault(name, handler)


def _entry(call: Call, body: Body, name: str) -> Entry | None:
    call.instance = call.session.instance(body["instance"])
    return call.instance.entries.get(name)


def _lacks(call: Call, name: str, code: str = INVALID) -> bytes:
    return call.reject(code, f"{call.instance.label} has no `{name}`")


def _hand_on(call: Call, entry: Entry, argument: Any, lent: bool) -> bytes | None:
    if entry.is_async:
        call.spawn(entry.work, argument)
    elif lent and threading.get_ident() not in LOOP_THREADS:
        return call.run(entry.work, argument)
    else:
        call.submit(call.dispatcher.workers.calls, entry.work, argument)
    return None


def _at_once(call: Call, work: Callable[[Any], Any], argument: Any, lent: bool) -> bytes | None:
    """The kernel is blocked on this, so it waits for no loop and no busy worker (law 2)."""
    if lent:
        return call.run(work, argument)
    call.submit(call.dispatcher.workers.control, work, argument)
    return None


@_handles("Controller.Invoke")
def _invoke(call: Call, body: Body, lent: bool) -> bytes | None:
    entry = _entry(call, body, "invoke")
    if entry is None:
        return _lacks(call, "invoke", "ERR_RESOURCE_NOT_INVOKABLE")
    call.context = body["context"]
    call.member = "result"
    call.owns_streams = True
    return _hand_on(call, entry, body["inputs"], lent)


@_handles("Callable.Call")
def _call(call: Call, body: Body, lent: bool) -> bytes | None:
    entry = _entry(call, body, "call")
    call.member = "result"
    return _lacks(call, "call") if entry is None else _at_once(call, entry.work, body["args"], lent)


@_handles("Controller.Provide")
def _provide(call: Call, body: Body, lent: bool) -> bytes | None:
    entry = _entry(call, body, "provide")
    call.member = "value"
    return _lacks(call, "provide") if entry is None else _hand_on(call, entry, None, lent)


@_handles("Controller.Snapshot")
def _snapshot(call: Call, body: Body, lent: bool) -> bytes | None:
    entry = _entry(call, body, "snapshot")
    call.member = "state"
    return call.succeed({}) if entry is None else _hand_on(call, entry, None, False)


@_handles("Controller.Bind")
def _bind(call: Call, body: Body, lent: bool) -> None:
    call.submit(call.dispatcher.workers.lifecycle, functools.partial(_load, call), body)


def _load(call: Call, body: Body) -> Body:
    dispatcher = call.dispatcher
    try:
        target = dispatcher.catalog.select(body["controller"], body["kind"])
    except SourceError as error:
        raise Error(INVALID, str(error)) from None
    except BaseException as error:
        message = f"importing the controller for {body['kind']} failed: {summary(error)}"
        raise Error(INVALID, message, failure(error).get("data")) from None
    plan = Plan(target)
    if dispatcher.guest and (module := getattr(target, "__module__", None)):
        dispatcher.capture_logs(logging.getLogger(module.partition(".")[0]))
    answer: Body = {"controller": call.session.bind(plan), "entryPoints": plan.entry_points()}
    return {**answer, "requires": plan.requires} if plan.requires else answer


@_handles("Controller.Create")
def _create(call: Call, body: Body, lent: bool) -> bytes | None:
    session = call.session
    plan = session.controllers.get(body["controller"])
    if plan is None:
        raise Violation(f"session {session.id!r} has no controller {body['controller']!r}")
    call.instance = instance = Instance(session, body)
    if session.instances.setdefault(instance.id, instance) is not instance:
        raise Violation(f"session {session.id!r} has an instance {instance.id!r} already")
    session.stillborn.pop(instance.id, None)
    instance.log.update(live=True)
    if (threshold := session.early_thresholds.pop(instance.id, None)) is not None:
        instance.log.update(threshold=threshold)
    call.submit(call.dispatcher.workers.lifecycle, functools.partial(_build, plan), instance)
    return None


def _build(plan: Plan, instance: Instance) -> Body:
    try:
        for name in plan.requires:
            if name not in MESSAGES or MESSAGES[name].direction == KERNEL:
                raise Error(
                    INCOMPATIBLE,
                    f"the controller {plan.name} for {instance.handle['ref']['kind']} requires"
                    f" {name}, which generation {GENERATION} does not offer to a controller",
                )
        instance.entries = plan.build(instance)
        return _describe(plan, instance)
    except BaseException:
        session = instance.session
        remember(session.stillborn, instance.id, instance)
        session.instances.pop(instance.id, None)
        instance.log.update(live=False)
        instance.entries, instance.sink = {}, None
        raise


def _describe(plan: Plan, instance: Instance) -> Body:
    answer: Body = {"entryPoints": plan.entry_points(instance.entries)}
    if "sink.write" in answer["entryPoints"]:
        instance.sink = SinkQueue(instance)
        answer["sink"] = instance.sink.describe()
    priority = getattr(instance.object, "teardown_priority", None)
    if priority is None and instance.sink is not None:
        priority = TEARDOWN_PRIORITY
    if priority is not None:
        if not isinstance(priority, int) or isinstance(priority, bool):
            raise Error(INVALID, f"`teardown_priority` of {plan.name} must be an int")
        answer["teardownPriority"] = instance.teardown_priority = priority
    for warning in plan.warnings:
        instance.log.report(f"{instance.label}: {warning}")
    return answer


@_handles("Controller.Init")
def _init(call: Call, body: Body, lent: bool) -> bytes | None:
    entry = _entry(call, body, "init")
    return call.succeed({}) if entry is None else _start(call, entry)


@_handles("Controller.Run")
def _run(call: Call, body: Body, lent: bool) -> bytes | None:
    entry = _entry(call, body, "run")
    call.context = body["context"]
    return _lacks(call, "run") if entry is None else _start(call, entry)


def _start(call: Call, entry: Entry) -> bytes | None:
    """A generator is a chain of one step. A plain `init` or `run` runs now, and may return one."""
    if entry.is_generator:
        step = Step(entry.reason, entry.work, entry.is_async)
        return call.succeed(_offer(call, chain_of(step)))
    call.home = home = Home(call)

    async def finish(outcome: Any) -> Body:
        return _offer(call, await outcome)

    def in_thread(_: None) -> Any:
        home.settle_on_worker()
        outcome = entry.work(None)
        return finish(outcome) if hasattr(outcome, "__await__") else _offer(call, outcome)

    workers = call.dispatcher.workers
    if entry.is_async:
        call.spawn(lambda _: finish(entry.work(None)))
    else:
        call.submit(workers.lifecycle if call.context is None else workers.lasting, in_thread)
    return None


def _offer(call: Call, outcome: Any) -> Body:
    if not isinstance(outcome, Chain) or not outcome._steps:
        return {}
    call.raise_latched()
    return {"chain": Progress(call.instance, outcome, call, lazy=True).describe()}


@_handles("Effect.Perform")
def _perform(call: Call, body: Body, lent: bool) -> None:
    call.instance = instance = _even_stillborn(call, body)
    progress = instance.effects.chains.get(body["chain"])
    if progress is None:
        raise Violation(f"{instance.label} has no chain {body['chain']!r}")
    progress.perform(call, body["step"])


def _even_stillborn(call: Call, body: Body) -> Instance:
    session, id = call.session, body["instance"]
    return session.instances.get(id) or session.stillborn.get(id) or session.instance(id)


@_handles("Effect.Revert")
def _revert(call: Call, body: Body, lent: bool) -> None:
    call.instance = instance = _even_stillborn(call, body)
    call.cancellable = False
    inverse = instance.effects.named(body["inverse"])

    def done(error: BaseException | None) -> None:
        instance.effects.inverses.pop(inverse.id, None)
        call.answer(call.succeed({}) if error is None else call.fail(error))

    if (sink := instance.sink) is None:
        return inverse.request(done)

    def after_draining() -> None:
        # What the inverse closes is what the queued records are to be written to.
        sink.drain()
        inverse.request(done)

    call.dispatcher.workers.submit(call.dispatcher.workers.lasting, after_draining)


@_handles("Controller.Destroy")
def _destroy(call: Call, body: Body, lent: bool) -> None:
    call.instance = instance = _even_stillborn(call, body)
    call.cancellable = False
    session = call.session
    if not (session.instances.pop(instance.id, None) or session.stillborn.pop(instance.id, None)):
        raise Violation(f"{instance.label} is being destroyed already")
    call.submit(call.dispatcher.workers.lifecycle, release, instance)


@_handles("Session.Close")
def _close_session(call: Call, body: Body, lent: bool) -> None:
    if body["session"] != call.session.id:
        raise Violation(f"its body names another session, {body['session']!r}")
    if call.session.closing:
        raise Violation("that session is closing already")
    call.session.closing, call.cancellable = True, False
    call.submit(call.dispatcher.workers.lifecycle, end_session, call.session)


def _sink(call: Call, body: Body) -> SinkQueue:
    call.instance = call.session.instance(body["instance"])
    call.cancellable = False
    if call.instance.sink is None:
        raise Error(INVALID, f"{call.instance.label} is not a sink")
    return call.instance.sink


@_handles("Controller.SinkFlush")
def _flush(call: Call, body: Body, lent: bool) -> None:
    call.submit(call.dispatcher.workers.lasting, _sink(call, body).flush)


@_handles("Controller.SinkFlushSync")
def _flush_sync(call: Call, body: Body, lent: bool) -> bytes | None:
    sink = _sink(call, body)
    return _at_once(call, sink.flush_sync, None, lent) if sink.sync_flushable else call.succeed({})


@_handles("Controller.SinkClose")
def _close_sink(call: Call, body: Body, lent: bool) -> None:
    call.submit(call.dispatcher.workers.lasting, _sink(call, body).close)
