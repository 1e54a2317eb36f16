"""The requests that run one of an author's handlers for its result (§5.2, §6)."""

import functools
import time
from threading import get_ident
from typing import Any

from telo_abi import codes
from telo_abi.protocol.link import LentThread
from telo_abi.runtime.concurrency import workers
from telo_abi.runtime.concurrency.waiting import LOOP_THREADS
from telo_abi.runtime.dispatch.calls import Call
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.limits import Limiter
from telo_abi.runtime.errors import INVALID, LIMIT, Body, Error
from telo_abi.runtime.loading.entries import METHOD, Entry

MAX_INVOCATIONS = 65_536
_WELL_FILLED = 256

Lent = bool | LentThread


def lacks(call: Call, name: str, code: str = INVALID) -> bytes | None:
    return call.fail(Error(code, f"{call.owner.label} has no `{name}`"))


def invoke(call: Call, body: Body, lent: Lent) -> bytes | None:
    instance = call.session.instance(body["instance"])
    inputs = body["inputs"]
    call.context = body["context"]
    call.owns_streams = True
    return _invoke(call, instance, "invoke", inputs, lent)


def method(call: Call, body: Body, lent: Lent) -> bytes | None:
    instance = call.session.instance(body["instance"])
    call.context = body["context"]
    call.owns_streams = True
    return _invoke(call, instance, METHOD + body["method"], body, lent)


def list_methods(call: Call, body: Body, lent: Lent) -> bytes | None:
    entries = call.session.instance(body["instance"]).entries.copy()
    methods = [
        {"name": name.removeprefix(METHOD), "stream": entry.is_stream}
        for name, entry in entries.items()
        if name.startswith(METHOD)
    ]
    return call.succeed({"methods": methods})


def refuse_excess(call: Call) -> None:
    if call.calls.invocations() > MAX_INVOCATIONS:
        raise Error(LIMIT, f"{MAX_INVOCATIONS:,} invocations are in flight already")


def _invoke(call: Call, instance: Instance, name: str, argument: Any, lent: Lent) -> bytes | None:
    if not _admit(call, instance):
        return call.turn_away()
    # Counting reads every shard, so it waits until this one is well filled.
    if len(call.table) > _WELL_FILLED:
        refuse_excess(call)
    entry = instance.entries.get(name)
    if entry is None:
        return lacks(call, name.removeprefix(METHOD), codes.ERR_RESOURCE_NOT_INVOKABLE)
    if instance.is_limited:
        return _start_within_limits(call, instance, entry, argument, lent)
    return _start_now(call, entry, argument, lent)


def provide(call: Call, body: Body, lent: Lent) -> bytes | None:
    instance = call.session.instance(body["instance"])
    if not _admit(call, instance):
        return call.turn_away()
    entry = instance.entries.get("provide")
    if entry is None:
        return lacks(call, "provide")
    return _start_within_limits(call, instance, entry, None, lent)


def snapshot(call: Call, body: Body, lent: Lent) -> bytes | None:
    instance = call.session.instance(body["instance"])
    entry = instance.entries.get("snapshot")
    if entry is None:
        return call.succeed({})
    return _start_now(call, entry, None, False) if call.admit(instance) else call.turn_away()


def call_function(call: Call, body: Body, lent: Lent) -> bytes | None:
    """The kernel is blocked on this, so it waits for no loop and no busy worker (law 2)."""
    instance = call.session.instance(body["instance"])
    if not _admit(call, instance):
        return call.turn_away()
    entry = instance.entries.get("call")
    if entry is None:
        return lacks(call, "call")
    call.convert_result = entry.convert_result
    if lent is True:
        return call.run(entry.run, body["args"])
    call.enqueue(instance.urgent, entry.run, body["args"])
    return None


def _admit(call: Call, instance: Instance) -> bool:
    if instance.observer is not None:
        call.arrived = time.monotonic()
    return call.admit(instance)


def _start_within_limits(
    call: Call, instance: Instance, entry: Entry, argument: Any, lent: Lent
) -> bytes | None:
    limiter = instance.part(Limiter)
    if limiter is not None:
        limiter.start_clock(call)
        if entry.batch is not None:
            instance.batchers[entry.run].add(call, argument)
            return None
        if not limiter.take_place(call, functools.partial(_start_later, call, entry, argument)):
            return None
        # A thread that is lent could not be given back at the timeout.
        lent = lent if limiter.timeout is None else False
    return _start_now(call, entry, argument, lent)


def _start_later(call: Call, entry: Entry, argument: Any) -> None:
    _start_now(call, entry, argument, False)


def _start_now(call: Call, entry: Entry, argument: Any, lent: Lent) -> bytes | None:
    call.convert_result = entry.convert_result
    if entry.is_async:
        call.spawn(entry.run, argument)
    elif lent is True and not (LOOP_THREADS and get_ident() in LOOP_THREADS):
        return call.run(entry.run, argument)
    elif not isinstance(lent, bool) and call.owner.activity.is_alone() and lent.begin():
        # Only a resource's one call, so that slow ones do not each take a reader.
        return _run_on_loan(call, entry, argument, lent)
    else:
        call.enqueue(call.owner.calls, entry.run, argument)
    return None


def _run_on_loan(call: Call, entry: Entry, argument: Any, loan: LentThread) -> bytes | None:
    lane = call.owner.calls
    workers.here.loan = loan
    lane.on_loan = True
    try:
        return call.run(entry.run, argument)
    finally:
        workers.here.loan = None
        lane.on_loan = False
