"""Where a carrier gets its dispatcher."""

import weakref

from telo_abi.interpreter.forks import FORKED, in_each_child
from telo_abi.interpreter.signals import StartThread
from telo_abi.protocol.link import EXITED, CarrierEnded, Link
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.dispatch.dispatcher import Dispatcher
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.loading.sources import Selector

_serving: weakref.WeakSet[Dispatcher] = weakref.WeakSet()


def _cut_off() -> None:
    """Not `terminate`, which would run the parent's inverses and close its connection."""
    STATE._at_fork_reinit()  # type: ignore[attr-defined]
    for dispatcher in _serving:
        dispatcher.exchange.cause = CarrierEnded(EXITED, FORKED)


in_each_child(_cut_off)


def _context_for(instance: Instance) -> object:
    """Imported here, since a controller that takes no `ctx` starts sooner without it."""
    from telo_abi.authoring.context import Context

    return Context(instance)


def serve(
    catalog: Selector, link: Link, guest: bool = False, start_thread: StartThread | None = None
) -> Dispatcher:
    """One carrier instance's dispatcher. A `guest` is in an interpreter that we did not start."""
    dispatcher = Dispatcher(catalog, link, _context_for, guest=guest, start_thread=start_thread)
    _serving.add(dispatcher)
    return dispatcher
