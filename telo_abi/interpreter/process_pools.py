"""A process pool's workers end with this process.

Python ends them as it is finalised, which never happens here. This covers whatever is built on
`multiprocessing`, such as `ProcessPoolExecutor` and joblib.
"""

import _signal  # type: ignore[import-not-found]
import contextlib
import functools
import os
import sys
import threading
from types import ModuleType
from typing import Any

from telo_abi.interpreter.forks import in_each_child
from telo_abi.interpreter.import_hooks import after_import

# The two ends of each worker's pipe. Whoever takes an entry out closes them.
_ties: dict[Any, tuple[int, int]] = {}


def tie_workers_to_this_process() -> None:
    """However this process ends, Linux then kills its workers. Only in a Python that we started."""
    if sys.platform == "linux":
        after_import("multiprocessing.process", _tie_each_start)


def _tie_each_start(module: ModuleType) -> None:
    start = module.BaseProcess.start

    @functools.wraps(start)
    def start_tied(process: Any) -> None:
        start(process)
        # `start` has just dropped the finished ones from this set.
        for worker in _ties.copy().keys() - module._children.copy():
            _untie(worker)
        if isinstance(pid := process.pid, int) and pid != os.getpid():
            with contextlib.suppress(OSError):  # It has ended already, or no descriptor is left.
                _kill_with_parent(process, pid)

    module.BaseProcess.start = start_tied
    in_each_child(_forget_ties)


def _kill_with_parent(worker: Any, pid: int) -> None:
    """We hold both ends of a pipe. When the system closes one, the other signals its owner.

    PR_SET_PDEATHSIG would fire when the starting thread ends, and needs code in the worker.
    """
    import fcntl

    _ties[worker] = ends = os.pipe()
    for end in ends:
        fcntl.fcntl(end, fcntl.F_SETOWN, pid)
        fcntl.fcntl(end, fcntl.F_SETSIG, _signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)


def _untie(worker: Any) -> None:
    import fcntl

    ends = _ties.pop(worker, ())
    for end in ends:
        fcntl.fcntl(end, fcntl.F_SETFL, 0)
    for end in ends:
        os.close(end)


def _forget_ties() -> None:
    """A forked child's copies would keep the pipes open after we have gone."""
    while _ties:
        for end in _ties.popitem()[1]:
            os.close(end)


def end_workers(timeout: float) -> None:
    """Before an orderly exit, on any platform. It also frees the pools' semaphores and files."""
    if "multiprocessing.util" in sys.modules:
        ending = threading.Thread(target=_end_workers, name="telo-pools", daemon=True)
        ending.start()
        ending.join(timeout)


def _end_workers() -> None:
    import multiprocessing.util

    exiting: Any = multiprocessing.util
    # First, since a `Pool` that is still open replaces each worker that dies.
    exiting._run_finalizers(0)
    for worker in multiprocessing.active_children():
        # Not `kill()`, which joblib's workers lack.
        if worker.pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker.pid, _signal.SIGKILL)
    exiting._exit_function()
