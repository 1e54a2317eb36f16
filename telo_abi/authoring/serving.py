"""Where a carrier gets its dispatcher."""

from telo_abi.authoring.context import Context
from telo_abi.concurrency.workers import StartThread
from telo_abi.dispatch.dispatcher import Dispatcher
from telo_abi.loading.sources import Selector
from telo_abi.protocol.link import Link


def serve(
    catalog: Selector, link: Link, guest: bool = False, start_thread: StartThread | None = None
) -> Dispatcher:
    """One carrier instance's dispatcher. A `guest` is in an interpreter that we did not start."""
    return Dispatcher(catalog, link, Context, guest=guest, start_thread=start_thread)
