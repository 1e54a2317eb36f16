"""Where a carrier gets its dispatcher."""

from telo_abi.interpreter.signals import StartThread
from telo_abi.protocol.link import Link
from telo_abi.runtime.dispatch.dispatcher import Dispatcher
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.loading.sources import Selector


def _context_for(instance: Instance) -> object:
    """Imported here, since a controller that takes no `ctx` starts sooner without it."""
    from telo_abi.authoring.context import Context

    return Context(instance)


def serve(
    catalog: Selector, link: Link, guest: bool = False, start_thread: StartThread | None = None
) -> Dispatcher:
    """One carrier instance's dispatcher. A `guest` is in an interpreter that we did not start."""
    return Dispatcher(catalog, link, _context_for, guest=guest, start_thread=start_thread)
