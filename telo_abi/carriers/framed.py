"""The framed carrier's host: one dispatcher on one connection, for as long as that lasts."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from telo_abi.carriers import _framed, status
from telo_abi.carriers.connection import CONTROLLER_END, STALL_SECONDS, Connection
from telo_abi.carriers.dispatchers import serve
from telo_abi.interpreter import debugger, process_pools, startup, stderr
from telo_abi.protocol.link import EXITED, CarrierEnded, End
from telo_abi.runtime.dispatch.dispatcher import Dispatcher
from telo_abi.runtime.loading.sources import Selector

UNWIND_SECONDS = 10.0

# What is left after the unwinding, to name what did not stop and to end pools.
_LAST_SECONDS = 2.0
# Raised when time is up, so that every thread's stack is printed without the GIL.
_PRINT_STACKS = getattr(signal, "SIGRTMAX", signal.SIGUSR2)

# Names the descriptor on which the bridge asks how this process is.
_SUPERVISOR = "TELO_PY_SUPERVISOR"

_watching = _supervised = False
_supervisor = -1


class _HostConnection(Connection):
    def _terminate(self, cause: CarrierEnded, *, cleanly: bool) -> CarrierEnded:
        # A signal shuts the socket down, which reads as if the kernel had.
        if name := _framed.signal_received():
            cause, cleanly = CarrierEnded(EXITED, f"the host received {name}"), False
        return super()._terminate(cause, cleanly=cleanly)

    def tell_end(self, cause: CarrierEnded) -> None:
        """Outputs that are broken are given up before any inverse can print."""
        _framed.begin_ending()
        super().tell_end(cause)


def prepare(
    sock: socket.socket | None = None, unwind: float = UNWIND_SECONDS, *, supervised: bool = False
) -> None:
    """Call it before loading the source, so that not even an import outlives the kernel.

    A `supervised` host is stopped by its parent. It survives a signal to their whole group, so
    that the calls in flight can finish.
    """
    global _watching, _supervised, _supervisor
    _framed.fill_standard_streams()
    startup.adopt_own_process()
    if _SUPERVISOR in os.environ:
        _supervisor, supervised = int(os.environ.pop(_SUPERVISOR)), True
        os.set_inheritable(_supervisor, False)
    if supervised:
        _supervised = True
        _framed.survive_signals(_supervisor)
        debugger.install()
    if sock is not None and not _watching:
        _watching = True
        sock.set_inheritable(False)
        startup.print_stacks_on(_PRINT_STACKS)
        _framed.watch(sock.fileno(), unwind + _LAST_SECONDS, _PRINT_STACKS)


def _flush_outputs() -> None:
    for output in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            output.flush()


def host(
    catalog: Selector,
    sock: socket.socket,
    stall: float = STALL_SECONDS,
    unwind: float = UNWIND_SECONDS,
    adapt: Callable[[Dispatcher], End] = lambda dispatcher: dispatcher,
) -> NoReturn:
    """Serve, unwind and exit. The status is 0 only if the kernel hung up and everything stopped."""
    prepare(sock, unwind)
    connection = _HostConnection(sock, CONTROLLER_END, stall, lend=True)
    dispatcher = serve(catalog, connection)
    if not _supervised:
        _framed.catch_signals()
    if _supervisor >= 0:
        status.answer_on(_supervisor, dispatcher)
        dispatcher.state.on_fatal = lambda cause: connection.terminate(CarrierEnded(EXITED, cause))
    # No handler runs on the main thread, on any carrier.
    threading.Thread(
        target=connection.read_until_terminated,
        args=[adapt(dispatcher)],
        name="telo-reader",
        daemon=True,
    ).start()
    exit_status = 1
    try:
        connection.terminated.wait()
        assert connection.cause is not None
        if not connection.ended_cleanly:
            stderr.write(f"telo-py host: {connection.cause.message}\n")
        deadline = time.monotonic() + unwind
        stragglers = dispatcher.close(unwind)
        for each in stragglers:
            stderr.write(f"telo-py host: did not stop in time: {each}\n")
        exit_status = 0 if connection.ended_cleanly and not stragglers else 1
        _flush_outputs()
        process_pools.end_workers(_LAST_SECONDS / 2)
        startup.run_exit_functions(max(0.0, deadline - time.monotonic()))
        _flush_outputs()
    except BaseException as error:
        # Such as one from a signal handler that the source installed.
        stderr.write(f"telo-py host: stopped by {error!r}\n")
        connection.terminate(CarrierEnded(EXITED, f"the host was stopped by {error!r}"))
        dispatcher.close(unwind)
    finally:
        # An ordinary exit would wait for any thread that a controller left running.
        os._exit(exit_status)
