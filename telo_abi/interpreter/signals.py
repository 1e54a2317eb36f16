"""Signal masks: our threads keep the opener's, and a controller's children start with none."""

# Not `signal`, whose enums take a millisecond of start-up and half a microsecond a call.
import _signal  # type: ignore[import-not-found]
import functools
import gc
import os
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from telo_abi.interpreter.import_hooks import after_import

# macOS's <sys/fcntl.h>. It applies to sockets too, where it sets SO_NOSIGPIPE.
_F_SETNOSIGPIPE = 73
# What one process sends to end another.
_ENDING = [getattr(_signal, f"SIG{name}") for name in ("HUP", "INT", "QUIT", "TERM", "ALRM")]
_forking = threading.local()

StartThread = Callable[[str, Callable[[], None]], None]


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

    Only for an interpreter that we started.
    """
    import _posixsubprocess

    original = _posixsubprocess.fork_exec
    _posixsubprocess.fork_exec = functools.partial(_fork_exec, original, _preexec_in(original))
    # A `.pth` file may have imported it already.
    if "subprocess" in sys.modules:
        vars(sys.modules["subprocess"])["_fork_exec"] = _posixsubprocess.fork_exec
    for name in ("posix_spawn", "posix_spawnp"):
        setattr(os, name, functools.partial(getattr(os, name), setsigmask=()))
    os.register_at_fork(
        before=_block_for_fork, after_in_parent=_restore_after_fork, after_in_child=_act_like_python
    )


def _preexec_in(fork_exec: Any) -> int:
    """Where `preexec_fn` is among arguments that can only be passed by position."""
    if sys.version_info < (3, 12):
        return 21  # It states no signature, and takes no more changes.
    names = [name.strip("() \n") for name in fork_exec.__text_signature__.split(",")]
    return names.index("preexec_fn") - names.count("$module")


def _fork_exec(original: Callable[..., int], preexec: int, *args: Any) -> int:
    blocked = _blocked()
    if args[preexec] is not None or not blocked:
        return original(*args)
    if blocked != {_signal.SIGPIPE}:
        # Any `preexec_fn` makes it a real fork, which runs `_act_like_python`.
        return original(*args[:preexec], lambda: None, *args[preexec + 1 :])
    # SIGPIPE alone is unblocked for the moment, which keeps the far cheaper vfork. This thread
    # writes nothing meanwhile, unless a collection runs a finaliser.
    collecting = gc.isenabled()
    gc.disable()
    try:
        while _signal.SIGPIPE in _signal.sigpending():
            _discard_sigpipe()
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, blocked)
        return original(*args)
    finally:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, blocked)
        if collecting:
            gc.enable()


def _discard_sigpipe() -> None:
    if hasattr(_signal, "sigtimedwait"):
        _signal.sigtimedwait([_signal.SIGPIPE], 0)
    else:
        _signal.sigwait([_signal.SIGPIPE])


def silence_sigpipe_by_descriptor() -> None:
    """For macOS, which sends SIGPIPE to the process, so that one thread's mask does not stop it.

    The sockets and pipes that Python makes are marked instead. The host's own are left alone.
    """
    import fcntl

    def silence(fd: int) -> None:
        try:
            fcntl.fcntl(fd, _F_SETNOSIGPIPE, 1)
        except OSError:
            return  # A socket whose peer has gone already refuses every option.

    def silence_sockets(module: ModuleType) -> None:
        create = module.socket.__init__

        @functools.wraps(create)
        def create_silenced(sock: Any, *args: Any, **options: Any) -> None:
            create(sock, *args, **options)
            silence(sock.fileno())

        module.socket.__init__ = create_silenced

    def silenced_pipe(pipe: Callable[[], tuple[int, int]] = os.pipe) -> tuple[int, int]:
        ends = pipe()
        silence(ends[1])
        return ends

    os.pipe = silenced_pipe
    after_import("socket", silence_sockets)


def _block_for_fork() -> None:
    """So that a signal sent to a newborn child waits until the host's handlers are gone."""
    _forking.mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _ENDING)


def _restore_after_fork() -> None:
    _signal.pthread_sigmask(_signal.SIG_SETMASK, _forking.mask)


def _act_like_python() -> None:
    """A forked child is the controller's own process, and none of the host runs in it."""
    _signal.signal(_signal.SIGPIPE, _signal.SIG_IGN)
    for number in _ENDING:
        if _signal.getsignal(number) in (None, _signal.SIG_DFL):
            _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
