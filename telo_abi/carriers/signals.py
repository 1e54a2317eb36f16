"""Signal masks: our threads keep the opener's, and a controller's children start with none."""

# Not `signal`, whose enums take a millisecond of start-up and half a microsecond a call.
import _signal  # type: ignore[import-not-found]
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from telo_abi.dispatch.workers import StartThread

# The position of `preexec_fn` among `fork_exec`'s arguments, in every supported version.
_PREEXEC = 21


def _blocked() -> set[int]:
    return set(_signal.pthread_sigmask(_signal.SIG_BLOCK, ()))


def thread_starter() -> StartThread:
    """Starts threads with this thread's mask, so they take no signal that the host blocks."""
    mask = _blocked() | {_signal.SIGPIPE}

    def start(name: str, target: Callable[[], None]) -> None:
        def run() -> None:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
            target()

        threading.Thread(target=run, name=name, daemon=True).start()

    return start


def unblock_signals_in_children() -> None:
    """A child inherits its thread's mask, so `terminate()` would not end it if the host blocks.

    Only for an interpreter that we started, and before `subprocess` is imported.
    """
    import _posixsubprocess

    fork_exec: Any = _posixsubprocess.fork_exec

    def unblock(then: Callable[[], object] | None) -> None:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
        if then is not None:
            then()

    def fork_exec_unblocked(*args: Any) -> Any:
        # With SIGPIPE alone, the far cheaper vfork is kept: the child's writes fail instead.
        if _blocked() - {_signal.SIGPIPE}:
            preexec = functools.partial(unblock, args[_PREEXEC])
            args = (*args[:_PREEXEC], preexec, *args[_PREEXEC + 1 :])
        return fork_exec(*args)

    _posixsubprocess.fork_exec = fork_exec_unblocked
    for name in ("posix_spawn", "posix_spawnp"):
        setattr(os, name, functools.partial(getattr(os, name), setsigmask=()))
