"""Releasing an instance or a session at the kernel's request, with whatever it left behind."""

from telo_abi.runtime.concurrency.waiting import Waiter
from telo_abi.runtime.concurrency.workers import Lane
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.limits import Limiter
from telo_abi.runtime.dispatch.sessions import Session
from telo_abi.runtime.dispatch.state import CarrierState
from telo_abi.runtime.errors import TRUNCATED, Body

# How long the close of a session waits for one resource before it goes on to the others.
_PATIENCE_SECONDS = 7.5


def release(instance: Instance) -> Body:
    """Once its work has ended. Blocks."""
    try:
        if instance.sink is not None:
            instance.sink.close()
    finally:
        _revert_leftovers(instance)
        # Work that is still running can close nothing once the guard is closed.
        for close, opened_in in reversed(instance.regions.copy().items()):
            if not opened_in.dead and not opened_in.is_root:
                close()
        instance.root.token.cancel("the resource was destroyed")
        instance.client.sender.guard.close()
        instance.standard.close()
        instance.log.update(live=False)
        instance.retire()
        # The author's object points back at the instance; this frees it without a collection.
        instance.object = None
        instance.entries.clear()
        instance.parts.pop(Limiter, None)
    return {}


def _revert_leftovers(instance: Instance) -> None:
    inverses = instance.effects.close()
    instance.chains.drop_all()
    for inverse in inverses:
        inverse.request((done := Waiter()).settle)
        done.block(serve_pinned=True)
        instance.effects.inverses.pop(inverse.id, None)
        if done.value is not None and not inverse.reverted:
            instance.report(f"{inverse.describe()} failed", done.value)


def end_session(state: CarrierState, session: Session) -> Body:
    """Session.Close. Blocks."""
    releases = []
    # Newest first within a tier, since the sort is stable.
    leaving = [it for it in state.leaving.copy() if it.shared is session.shared]
    newest_first = [*leaving, *session.every_instance()[::-1]]
    for instance in sorted(newest_first, key=lambda it: it.teardown_priority):
        releases.append(released := _start_releasing(instance))
        if not released.block(_PATIENCE_SECONDS):
            instance.report(
                f"{instance.label} has not unwound in {_PATIENCE_SECONDS:g} s;"
                " older resources unwind without waiting for it"
            )
    for released in releases:
        released.block()
    session.channels.client.guard.close()
    session.end_channels(TRUNCATED, f"session {session.id!r} has closed")
    session.instances.clear()
    session.failed_creations.clear()
    state.sessions.pop(session.id, None)
    return {}


def _start_releasing(instance: Instance) -> Waiter:
    released = Waiter()

    def job() -> None:
        try:
            release(instance)
        except Exception as error:
            instance.report(f"{instance.label} failed to close", error)
        finally:
            released.settle()

    instance.activity.stop(lambda: instance.scheduler.workers.submit(Lane(1), job))
    return released
