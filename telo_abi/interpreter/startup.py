"""What we set up in an interpreter that we started inside a kernel, and in no other."""

import sys

from telo_abi.interpreter import process_pools, signals


def adopt() -> None:
    """Make children, pools and broken pipes behave as they do under `python`. Call it once."""
    signals.unblock_signals_in_children()
    process_pools.tie_workers_to_this_process()
    if sys.platform == "darwin":
        signals.silence_sigpipe_by_descriptor()
