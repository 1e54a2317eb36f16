"""What we set up in an interpreter that we started, and in no other."""

import functools
import gc
import site
import sys
import threading

from telo_abi.interpreter import process_pools, signals

_STACK_BYTES = 16 * 1024 * 1024
# Calls arrive in bursts. At Python's own threshold each burst sets the collector off, and its
# objects then count towards a full collection, which pauses every call and finds nothing.
_GC_THRESHOLD = 5000


def _set_up() -> None:
    threading.stack_size(_STACK_BYTES)
    process_pools.tie_workers_to_this_process()
    # An interpreter that starts without `site` has no `exit` or `quit`.
    site.setquit()


def adopt() -> None:
    """Inside a kernel: make children and broken pipes behave as they do under `python`."""
    _set_up()
    signals.unblock_signals_in_children()
    if sys.platform == "darwin":
        signals.silence_sigpipe_by_descriptor()


@functools.cache
def adopt_own_process() -> None:
    """In a process that only serves controllers, a native crash also prints Python's stacks."""
    import faulthandler

    _set_up()
    faulthandler.enable(file=2)
    gc.set_threshold(_GC_THRESHOLD)


def print_stacks_on(signal: int) -> None:
    """It works while another thread holds the GIL."""
    import faulthandler

    faulthandler.register(signal, file=2)


def run_exit_functions(timeout: float) -> None:
    """Libraries flush their buffers in `atexit`, which `os._exit` would skip."""
    import atexit

    running = threading.Thread(target=atexit._run_exitfuncs, name="telo-atexit", daemon=True)
    running.start()
    running.join(timeout)
