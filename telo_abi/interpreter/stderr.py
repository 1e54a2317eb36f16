"""Diagnostics of last resort, on a standard error that may be closed, broken or full."""

import _signal  # type: ignore[import-not-found]
import _thread
import os
import sys

from telo_abi.interpreter.forks import in_each_child

_PATIENCE_SECONDS = 0.25

# Held from a write's start to its end, so that at most one thread is ever stuck on the descriptor.
_one_write = _thread.allocate_lock()
_gave_up_waiting = False
in_each_child(_one_write._at_fork_reinit)  # type: ignore[attr-defined]


def write(text: str) -> None:
    """Write to descriptor 2, or drop the text. Never raises, and never waits more than a moment.

    The descriptor's flags are the host's, so the write that may block is another thread's.
    """
    global _gave_up_waiting
    # If it was closed when Python started, its number may be some other file's by now.
    if sys.__stderr__ is None:
        return
    if not _one_write.acquire(timeout=0 if _gave_up_waiting else _PATIENCE_SECONDS):
        return
    written = _thread.allocate_lock()
    written.acquire()
    try:
        _thread.start_new_thread(_write, (text.encode(errors="backslashreplace"), written))
    except (RuntimeError, MemoryError):
        _one_write.release()
    else:
        _gave_up_waiting = not written.acquire(timeout=_PATIENCE_SECONDS)


def _write(data: bytes, written: _thread.LockType) -> None:
    try:
        # A SIGPIPE stays pending on this thread, and ends with it.
        _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGPIPE])
        while data and not _has_no_reader():
            data = data[os.write(2, data) :]
    except OSError:
        pass
    finally:
        _one_write.release()
        written.release()


def _has_no_reader() -> bool:
    """macOS sends SIGPIPE to the process, where one thread's mask does not stop it."""
    import select

    poller = select.poll()
    poller.register(2, select.POLLOUT)
    return any(events & (select.POLLHUP | select.POLLERR) for _, events in poller.poll(0))
